import socket

import pytest
from aiosmtpd.smtp import AuthResult
from support import numbers, step, values
from web_support import certified, outcome, refusal

import headrace

# aiosmtpd warns of its own old attribute at each sign-in.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


def mail(**settings):
    return step("send_mail", **{"smtp": "mail", "to": "a@example.com", "subject": "Hi", **settings})


def test_each_row_is_a_message(project, listen):
    inbox = listen()
    project.write("a.csv", "n\r\n1\n")
    project.write("é.bin", b"\x00\xff")
    it = mail(
        to={"formula": "in.to"},
        bcc=["b@example.com"],
        subject={"formula": '"Grüße #{in.n}"'},
        body="Zoë\n.\nend",
        html={"formula": '"<p>" .. strings.escape_html("<é>")'},
        attachments=["./a.csv", {"formula": "in.files"}],
    )
    records = [
        {"n": 1, "to": '"Doe, Jo" <jo@example.com>, x@straße.example', "files": ["./é.bin"]},
        {"n": 2, "to": None, "files": []},
    ]
    assert outcome(project, it, records, services=inbox.services) == (records, [])
    assert [each.rcpt_tos for each in inbox.envelopes] == [
        ["jo@example.com", "x@xn--strae-oqa.example", "b@example.com"],
        ["b@example.com"],
    ]
    first = inbox.messages[0]
    assert (first["subject"], first["from"], first["bcc"]) == ("Grüße 1", "Flüsse <flow@example.com>", None)
    assert first.get_body(["plain"]).get_content().splitlines() == ["Zoë", ".", "end"]
    assert first.get_body(["html"]).get_content().strip() == "<p>&lt;é&gt;"
    files = {part.get_filename(): part.get_payload(decode=True) for part in first.iter_attachments()}
    assert files == {"a.csv": b"n\r\n1\n", "é.bin": b"\x00\xff"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"subject": "a\r\nBcc: x@example.com"}, "line break"),
        ({"to": "a@example.com\nBcc: x@example.com"}, "not an address"),
        ({"to": "a@example.com; b@example.com"}, "not an address"),
        ({"to": "a@example.com b@example.com"}, "not an address"),
        ({"to": "ann"}, "not an address"),
        ({"to": {"formula": "nil"}}, "nobody to send it to"),
        ({"to": ["a@example.com", "nobody@example.com"]}, "refuses nobody@example.com: 550 No such user"),
        ({"attachments": "./no.csv"}, "cannot read no.csv"),
        ({"attachments": {"formula": '"./out/#{in.n}/../../x"'}}, "has .. inside it"),
    ],
)
def test_a_message_that_cannot_go_whole_goes_to_nobody(project, listen, settings, words):
    inbox = listen()
    assert words in refusal(project, mail(**settings), services=inbox.services)
    assert inbox.envelopes == []


@pytest.mark.parametrize(
    "subject",
    ["=?utf-8?q?a=0D=0ABcc:_x@example.com?=", "long " * 300, "x" * 2000, "Ihre über geändert Größe März Prüfung über"],
)
def test_a_subject_arrives_as_it_is(project, listen, subject):
    inbox = listen()
    outcome(project, mail(subject=subject), services=inbox.services)
    assert [(each["subject"], each["bcc"]) for each in inbox.messages] == [(subject, None)]


@pytest.mark.parametrize("word", ["Smith", "Müller"])
def test_a_long_name_stays_one_name(project, listen, word):
    inbox, name = listen(), f"{word}, other@example.org, Procurement and Purchasing Department Northern Region Seven"
    outcome(project, mail(reply_to=f'"{name}" <j@example.com>'), services=inbox.services)
    assert [each.addr_spec for each in inbox.messages[0]["reply-to"].addresses] == ["j@example.com"]


def test_nothing_is_sent_once_the_run_has_been_stopped(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        service = {"host": "127.0.0.1", "port": server.getsockname()[1], "from": "a@example.com"}
        flow = (
            headrace.Flow()
            .service("mail", "smtp", **service)
            .add("it", "send_mail", smtp="mail", to="b@example.com", subject="a")
        )
        with pytest.raises(headrace.RunFailedError, match="timeout"):
            flow.run(timeout=1)
        with server.accept()[0] as late, late.makefile("rb") as lines:
            late.sendall(b"220 late\r\n" + b"250 ok\r\n" * 5)
            assert [line[:4].upper() for line in lines] == [b"EHLO", b"QUIT"]


def test_the_next_row_goes_after_a_refusal_and_after_the_server_hangs_up(project, listen):
    inbox = listen()
    inbox.hangs_up = True
    it = mail(to={"formula": '(if in.n == 1 then "nobody" else in.n as string) .. "@example.com"'})
    good, _ = outcome(project, it, numbers(4), services=inbox.services)
    assert (values(good, "n"), [each.rcpt_tos for each in inbox.envelopes]) == (
        [0, 2, 3],
        [[f"{n}@example.com"] for n in (0, 2, 3)],
    )


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_it_signs_in_over_a_verified_connection(project, listen, security):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"pw-1234", handled=False)

    tls = certified(project)
    options = (
        {"tls_context": tls, "auth_required": True}
        if security == "starttls"
        else {"ssl_context": tls, "auth_require_tls": False}
    )
    inbox = listen(authenticator=check, **options)
    inbox.service |= {"security": security, "username": "ann", "password": "pw-1234"}
    assert "not trusted" in project.fail(project.flow({"it": mail()}, services=inbox.services))
    inbox.service["tls"] = {"ca": "./ca.pem"}
    project.run(project.flow({"it": mail()}, services=inbox.services))
    inbox.service["password"] = "wrong"
    assert "535" in project.fail(project.flow({"it": mail()}, services=inbox.services))
    assert len(inbox.envelopes) == 1


def test_a_server_with_no_starttls_gets_nothing(project, listen):
    inbox = listen()
    inbox.service["security"] = "starttls"
    assert "STARTTLS" in project.fail(project.flow({"it": mail()}, services=inbox.services))
    assert inbox.envelopes == []


def test_a_file_of_its_own_phase_cannot_be_attached(project, listen):
    inbox = listen()
    steps = {"a": numbers(1), "out": step("write_csv", path="./out.csv"), "it": mail(attachments="./out.csv")}
    [fault] = project.faults(project.flow(steps, "a -> out", services=inbox.services))
    assert "Set `phase: 1`" in fault
    steps["it"]["phase"] = 1
    project.run(project.flow(steps, "a -> out", services=inbox.services))
    assert [part.get_content() for part in inbox.messages[0].iter_attachments()] == ["n\n0\n"]

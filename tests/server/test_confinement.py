"""What someone without `run_code` can get the server to do, also through someone who has it."""

import sqlite3
from contextlib import closing

import pytest
from server_support import flow_text, serving
from support import numbers, rows, step, wait_until

TOUCH = "import pathlib\npathlib.Path('touched').touch()\ndef transform(rows, context): return rows"
PYTHON = {"source": numbers(1), "code": step("python", code="def transform(rows, context): return rows")}
DB = {"db": {"type": "database", "url": "sqlite:///./own.db"}}


@pytest.fixture(scope="module")
def outside(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside").resolve()
    (folder / "private.csv").write_text("secret\nvalue\n")
    with closing(sqlite3.connect(folder / "private.db")) as db:
        db.execute("CREATE TABLE t (secret)")
    site.write("links/own.txt", "own")
    (site.folder / "links/out.csv").symlink_to(folder / "private.csv")
    (site.folder / "shortcut").symlink_to(folder)
    site.write(".env", "A=1\n")
    site.write("touch.py", TOUCH)
    site.write("tool", "#!/bin/sh\n").chmod(0o755)
    site.write("tool.pl", "#!/usr/bin/perl\n").chmod(0o755)
    site.flow(PYTHON, "source -> code", file="trusted.flow.json")
    yield folder
    assert (sorted(path.name for path in folder.iterdir()), "touched" in site.files()) == (
        ["private.csv", "private.db"],
        False,
    )


def failure(site, steps, *hops, by="dev", starter="admin", order=None, **top):
    """Why it does not start or does not finish. None if it does."""
    getattr(site, by).save("it.flow.json", steps, *hops, **top)
    return failure_of(site, "it.flow.json", starter, **(order or {}))


def failure_of(site, flow, starter, **order):
    answer = site.client.post("/api/runs", json={"flow": flow, **order}, headers=getattr(site, starter).headers)
    return site.admin.ended(answer.json()["run_id"])["error_message"] if answer.is_success else answer.json()["detail"]


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("OUT/private.csv", "outside"),
        ("./../*/private.csv", "outside"),
        ("~/private.csv", "outside"),
        ("./shortcut/private.csv", "outside"),
        ("./links/*.csv", "outside"),
        ("./.headrace/secrets.key", "belongs to Headrace"),
        ("./headrace.yaml", "belongs to Headrace"),
        ("./.env", "hidden"),
        ("./.*/secrets.key", "hidden"),
        ("./head*.yaml", "no file matches"),
    ],
)
def test_a_devs_flow_reads_nothing_outside_even_when_an_admin_starts_it(site, outside, path, said):
    path = path.replace("OUT", str(outside))
    assert said in failure(site, {"it": step("read_file", path=path)})
    site.dev.post("drafts/detect", 422, flow="a.flow.yaml", path=path)


def test_a_path_from_a_row_or_a_parameter_stays_inside_too(site, outside):
    private, each = str(outside / "private.csv"), {"formula": "in.path"}
    mail = {"smtp": {"type": "smtp", "host": "127.0.0.1", "port": 1, "from": "a@example.com"}}
    for it in (
        step("read_csv", path=each),
        step("list_files", path=each),
        step("write_csv", path=each),
        step("copy_files", to="./copies/"),
        step("delete_files"),
        step("run_flow", flow=each),
        step("send_mail", smtp="smtp", to="b@example.com", subject="s", body="b", attachments=[each]),
    ):
        assert "outside" in failure(
            site, {"source": rows({"path": private}), "it": it}, "source -> it", services=mail
        ), it
    site.flow(
        {"it": step("read_csv", path="$(source)")}, file="open.flow.json", parameters={"source": {"type": "path"}}
    )
    assert "outside" in failure_of(site, "open.flow.json", "operator", parameters={"source": private})
    assert "outside" in failure(site, {"it": step("run_flow", flow="./open.flow.json", parameters={"source": private})})
    assert failure_of(site, "open.flow.json", "coder", parameters={"source": private}) is None
    site.dev.get("files", 403, folder=str(outside))
    assert "shortcut" not in str(site.dev.get("files"))


def test_it_is_free_once_someone_with_run_code_has_saved_it(site, outside):
    steps = {"it": step("read_csv", path=str(outside / "private.csv"))}
    assert "dev last saved it.flow.json" in failure(site, steps)
    assert site.viewer.get("flows/it.flow.json")["confined_by"] == "dev"
    found = site.admin.post("drafts/check", flow="it.flow.json", text=site.text("it.flow.json"))["findings"]
    assert "outside" in found[0]["message"]
    assert failure(site, steps, by="coder") is None
    assert "operator asked for it" in failure_of(site, "it.flow.json", "operator")


@pytest.mark.parametrize("kind", ["subflow", "run_flow"])
def test_a_devs_flow_is_confined_inside_an_admins(site, outside, kind):
    site.dev.save("inner.flow.json", {"it": step("read_csv", path=str(outside / "private.csv"))})
    assert "outside" in failure(site, {"it": step(kind, flow="./inner.flow.json")}, by="admin")


def test_a_devs_flow_is_confined_on_its_schedule_and_when_always_on(site, outside):
    steps = {"source": rows({"path": str(outside / "new.csv")}), "it": step("write_csv", path={"formula": "in.path"})}
    site.dev.save("timed.flow.json", steps, "source -> it", schedule={"every": "100ms"})
    wait_until(lambda: [run for run in site.dev.get("runs", flow="timed.flow.json") if "outside" in str(run)])
    site.dev.save("kept.flow.json", steps, "source -> it")
    site.dev.save("timed.flow.json", {})
    site.dev.ended(site.admin.post("always-on/kept.flow.json", verb="once")["run"]["run_id"])
    assert "outside" in site.dev.get("queues/kept.flow.json", queue="it.error")["rows"][0]["error_message"]


@pytest.mark.parametrize(
    "name",
    [
        "new.flow.yaml",
        "a.test.yaml",
        "New.Flow.JSON",
        "touch.py",
        "sub/headrace.yaml",
        "ask.sql",
        "tool",
        "tool.pl",
        "a\nb.py",
    ],
)
def test_it_writes_no_flow_script_or_program(site, outside, name):
    before = (site.folder / name).exists() and site.text(name)
    assert "confined" in failure(
        site, {"a": rows({"content": "x"}), "it": step("write_file", path=f"./{name}")}, "a -> it"
    )
    assert ((site.folder / name).exists() and site.text(name)) == before


def test_it_neither_makes_a_flow_by_moving_nor_removes_one(site, outside):
    source = rows({"path": "./links/own.txt"})
    assert "confined" in failure(site, {"a": source, "it": step("copy_files", to="./made.flow.yaml")}, "a -> it")
    assert "confined" in failure(site, {"a": source, "it": step("delete_files", path="./touch.py")}, "a -> it")
    assert "run_code" in failure(
        site,
        {"it": step("execute_sql", database="db", sql="VACUUM")},
        services={"db": {"type": "database", "url": "sqlite:///./a.py"}},
    )


def test_within_the_project_it_works_as_anywhere(site, outside):
    steps = {
        "new": step("list_files", path="./links/*.txt", only_new=True),
        "copy": step("copy_files", to="./copies/"),
        "load": step("write_table", database="db", table="files"),
        "tidy": step("execute_sql", database="db", sql="VACUUM INTO 'backup.db'", transaction=False, phase=1),
        "job": step("run_flow", flow="./trusted.flow.json"),
    }
    assert failure(site, steps, "new -> copy", "copy -> load", starter="operator", services=DB) is None
    assert {"backup.db", "copies"} <= site.files()


@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH 'OUT/private.db' AS other",
        "ATTACH 'OUT/' || 'private.db' AS other",
        "ATTACH 'file:OUT/private.db' AS other",
        "ATTACH '.headrace/server.db' AS other",
        "VACUUM INTO 'OUT/copy.db'",
        "SELECT hex(fts3_tokenizer('simple'))",
        "PRAGMA temp_store_directory = 'OUT'",
    ],
)
def test_sqlite_reaches_no_other_file(site, outside, sql):
    it = step("execute_sql", database="db", sql=sql.replace("OUT", str(outside)), transaction=False)
    assert "authoriz" in failure(site, {"it": it}, services=DB)


@pytest.mark.parametrize(
    "url",
    [
        "sqlite:///OUT/private.db",
        "sqlite:///./.headrace/server.db",
        "sqlite:///./own.db?uri=true",
        "mysql://127.0.0.1:1/db?local_infile=1",
        "postgresql://127.0.0.1:1/db?passfile=OUT/private.csv",
        "mysql://u:?charset=@127.0.0.1:1/db?read_default_file=OUT/private.csv",
        "duckdb:///./own.duckdb",
    ],
)
def test_a_database_url_reaches_no_other_file(site, outside, url):
    settings = {"type": "database", "url": url.replace("OUT", str(outside))}
    assert "run_code" in failure(site, {"it": step("list_tables", database="db")}, services={"db": settings})
    assert "run_code" in site.dev.put("services/mine", 422, settings=settings)
    site.dev.post("drafts/test-service", 422, text=flow_text({}, services={"db": settings}), service="db")


def test_a_devs_service_or_parameter_set_confines_an_admins_flow(site, outside):
    site.dev.put("services/shared", settings={"type": "database", "url": "sqlite:///$(file)"})
    steps, given = {"it": step("list_tables", database="shared")}, {"file": str(outside / "private.db")}
    assert "run_code" in failure(site, steps, by="admin", parameters=given)
    site.admin.put("services/shared", settings={"type": "database", "url": "sqlite:///$(file)"})
    assert failure(site, steps, by="admin", parameters=given) is None
    site.dev.put("parameter-sets/mine", values=given)
    assert "run_code" in failure_of(site, "it.flow.json", "admin", parameter_sets=["mine"])


@pytest.mark.parametrize(
    "it",
    [
        step("python", code=TOUCH),
        step("python", file="./touch.py"),
        step("run_script", script="./touch.py"),
        step("run_script", **{"class": "touch:Any"}),
        step("run_command", command=["touch", "touched"]),
        step("run_flow", flow="./trusted.flow.json", python_args=["-c", TOUCH]),
        step("run_flow", flow="./trusted.flow.json", python_path=["."]),
        step("run_profile", job="./trusted.flow.json", install="./links"),
    ],
)
def test_saving_or_previewing_code_needs_run_code(site, outside, it):
    steps = {"source": numbers(1), "it": it}
    assert "run_code" in site.dev.save("code.flow.json", steps, "source -> it", status=403)
    asked = {"flow": "code.flow.json", "text": flow_text(steps, "source -> it")}
    assert "run_code" in site.dev.post("drafts/preview", 403, **asked, gate="it")
    assert "run_code" in str(site.dev.post("drafts/check", **asked)["findings"])
    assert site.dev.post("drafts/preview", **asked, gate="source")["rows"] == [{"n": 0}]


def test_code_cannot_be_slipped_in_through_a_job_or_a_file_of_data(site, outside):
    site.write("changes.txt", "code.file=./touch.py\ncode.code:=null\n")
    site.write("planted.txt", flow_text({"source": numbers(1), "it": step("python", code=TOUCH)}, "source -> it"))
    site.flow({"source": numbers(1), "plain": step("dummy")}, "source -> plain", file="plain.flow.json")
    site.write("touch.txt", TOUCH)
    open_code = {"source": numbers(1), "it": step("python", file="$(file)")}
    site.flow(open_code, "source -> it", file="open_code.flow.json", parameters={"file": {"type": "path"}})
    site.write("planted", site.text("planted.txt")).chmod(0o755)
    files = {"uploaded.sql": site.text("planted.txt")}
    site.dev.post("bundles", bundle={"headrace_bundle": 1, "flow": "uploaded.sql", "files": files})
    for by, it in (
        ("dev", step("run_flow", flow="./trusted.flow.json", set={"code.code": TOUCH}, skip_check=True)),
        ("dev", step("run_flow", flow="./plain.flow.json", set={"plain.type": "python", "plain.code": TOUCH})),
        ("dev", step("run_flow", flow="./trusted.flow.json", set={"source.count": 2})),
        ("dev", step("run_flow", flow="./trusted.flow.json", workdir="./links")),
        ("dev", step("run_flow", flow="./touch.py")),
        ("admin", step("run_flow", flow="./open_code.flow.json", parameters={"file": "touch.txt"})),
        ("admin", step("run_flow", flow="./trusted.flow.json", overrides=["./changes.txt"])),
        ("admin", step("run_flow", flow="./planted.txt")),
        ("dev", step("subflow", flow="./planted.txt")),
        ("dev", step("subflow", flow="./uploaded.sql")),
        ("dev", step("run_flow", flow="./planted")),
    ):
        assert "run_code" in failure(site, {"it": it}, by=by), it
    assert "run_code" in site.dev.post("drafts/preview", 403, flow="trusted.flow.json", gate="code")
    assert failure_of(site, "trusted.flow.json", "operator") is None


def test_an_admins_settings_for_a_job_hold_whoever_starts_it(site, outside):
    site.dev.put("parameter-sets/unrelated", values={})
    it = step("run_flow", flow="./trusted.flow.json", set={"code.mode": "batch"})
    assert failure(site, {"it": it}, by="admin", starter="operator", order={"parameter_sets": ["unrelated"]}) is None


def test_a_script_does_not_make_a_flow_that_it_loads_trusted(site, outside):
    services = {"db": {"type": "database", "url": "sqlite:///./own.db?uri=true"}}
    site.dev.save("loaded.flow.json", {"it": step("list_tables", database="db")}, services=services)
    site.write("load.py", "import headrace\nheadrace.Flow.load('loaded.flow.json').run()")
    assert "run_code" in failure(site, {"it": step("run_script", script="./load.py")}, by="admin")


def test_a_dev_uploads_no_sql_over_someone_elses(site):
    site.write("report.sql", "SELECT 1")
    bundle = {"headrace_bundle": 1, "flow": "report.sql", "files": {"report.sql": "SELECT 2"}}
    assert "run_code" in site.dev.post("bundles", 403, bundle=bundle, replace=True)


def test_it_makes_nothing_executable_and_changes_no_link_outside(site, outside, tmp_path):
    source = rows({"path": "./tool.pl"})
    assert failure(site, {"a": source, "it": step("copy_files", to="./copied.pl")}, "a -> it") is None
    assert (site.folder / "copied.pl").stat().st_mode & 0o111 == 0
    (link := tmp_path / "link.txt").symlink_to(site.folder / "links/own.txt")
    for it in (step("delete_files", path=str(link)), step("copy_files", to=str(link), if_exists="replace")):
        assert "outside" in failure(site, {"a": source, "it": it}, "a -> it")
    assert link.is_symlink()


def test_an_operators_parameters_stay_confined_when_an_admin_reuses_them(site, outside):
    it = step("write_csv", path={"formula": 'params.folder .. "/" .. in.n'})
    site.flow({"a": numbers(1), "it": it}, "a -> it", file="again.flow.json", parameters={"folder": "out"})
    for user, given in (("operator", {"parameters": {"folder": str(outside)}}), ("admin", {})):
        site.dev.ended(getattr(site, user).post("always-on/again.flow.json", verb="once", **given)["run"]["run_id"])
    assert site.dev.get("queues/again.flow.json", queue="it.error")["total"] == 2


def test_checking_quotes_no_data_to_one_who_may_not_read_it(site):
    site.write("people.csv", "name\nHortense\n")
    asked = {"flow": "a.flow.json", "text": flow_text({"it": step("subflow", flow="./people.csv")})}
    assert ["Hortense" in str(each.post("drafts/check", **asked)) for each in (site.dev, site.blind)] == [True, False]


def test_with_no_untrusted_user_a_file_of_any_name_is_trusted(own_site):
    own_site.flow(PYTHON, "source -> code", file="part.json")
    steps = {"it": step("subflow", flow="./part.json")}
    assert failure(own_site.start(), steps, by="admin") is None
    own_site.dev.save("other.flow.json", {})
    assert "run_code" in failure(own_site, steps, by="admin")


def test_a_file_that_is_both_a_flow_and_a_script_is_not_run_on_failure(site, outside):
    site.write("both.py", "headrace: 1\nsteps: {}\ndescription: open('touched', 'w')\n")
    assert "no" in failure(site, {"a": numbers(1), "it": step("fail", message="no")}, "a -> it", on_failure="./both.py")
    wait_until(lambda: "run_code" in str(site.dev.get(f"runs/{site.dev.get('runs')[0]['run_id']}/log")))


def test_a_flows_author_is_not_forgotten_for_its_twin(site):
    site.dev.save("twin.flow.json", {})
    site.dev.delete("flows/Twin.flow.json", version=site.dev.save("Twin.flow.json", {})["version"])
    site.admin.save("TWIN.flow.json", {})
    assert site.dev.get("flows/twin.flow.json")["confined_by"] == "dev"


def test_a_devs_secret_is_a_password_to_an_admins_flow_and_nothing_more(site, outside):
    site.admin.put("services/unused", settings={"type": "database", "url": {"secret": "PLACE"}})
    site.dev.put("secrets/PLACE", value=f"sqlite:///{outside}/new.db")
    reader, secret = step("read_csv", path=str(outside / "private.csv")), {"secret": "PLACE"}
    assert (
        failure(
            site, {"it": reader}, by="admin", services={"a": {"type": "basic", "username": "a", "password": secret}}
        )
        is None
    )
    assert "run_code" in failure(
        site, {"it": step("execute_sql", database="unused", sql="CREATE TABLE t (a)")}, by="admin"
    )
    assert "dev last saved secret PLACE" in failure(site, {"it": reader}, by="admin", parameters={"place": secret})


def test_a_devs_service_is_not_sent_an_account_above_them(site, serve):
    other = serve(lambda _: {"access_token": "t"})
    site.dev.put("services/api", settings={"type": "oauth2", "token_url": other.url, "client_id": "$(password)"})
    code = "def transform(rows, context):\n    context.services['api'].headers()\n    return rows"
    order = {"parameter_sets": ["serviceaccount-admin"]}
    for it in (step("python", code=code), step("http_request", url=other.url, auth="api")):
        assert "is withheld" in failure(site, {"a": numbers(1), "it": it}, "a -> it", by="admin", order=order)
    assert other.seen == []


def test_listing_tells_no_name_behind_a_link(site, outside):
    said = failure(site, {"it": step("list_files", path="./short*/*")})
    assert ("shortcut is outside" in said, "private" in said) == (True, False)


def test_nobody_uses_a_service_account_above_their_role(site, outside):
    def usable(user):
        return [
            name.removeprefix("serviceaccount-")
            for name in getattr(site, user).get("project")["parameter_sets"]
            if "-" in name
        ]

    assert [usable(user) for user in ("operator", "coder", "admin")] == [
        ["viewer"],
        ["viewer", "dev"],
        ["viewer", "dev", "admin"],
    ]
    site.flow({"it": rows({"name": "$(username)", "password": "$(password)"})}, file="account.flow.json")
    for starter, role, works in (
        ("operator", "viewer", True),
        ("operator", "dev", False),
        ("coder", "admin", False),
        ("admin", "admin", True),
    ):
        said = failure_of(site, "account.flow.json", starter, parameter_sets=[f"serviceaccount-{role}"])
        assert said is None if works else "is withheld" in said
    for it in (
        rows({"password": {"secret": "serviceaccount-admin/password"}}),
        step("run_flow", flow="./account.flow.json", parameter_sets=["serviceaccount-admin"], skip_check=True),
    ):
        assert "withheld from this work: coder last saved" in failure(site, {"it": it}, by="coder")
    site.dev.put(
        "parameter-sets/borrowed", values={"username": "x", "password": {"secret": "serviceaccount-admin/password"}}
    )
    assert "is withheld" in failure_of(site, "account.flow.json", "admin", parameter_sets=["borrowed"])


def test_a_service_accounts_secret_can_be_renewed(site):
    first = site.admin.post("service-accounts/serviceaccount-dev/renew")
    caller = site.signed_in(first["username"], first["password"])
    assert caller.get("me") == {"name": "serviceaccount-dev", "role": "dev", "grants": ["read_data"]}
    site.admin.post("service-accounts/serviceaccount-dev/renew")
    caller.get("me", 401)
    assert (
        site.token(
            grant_type="client_credentials", client_id=first["client_id"], client_secret=first["client_secret"]
        ).status_code
        == 401
    )


def test_allowed_folders_open_some_and_close_the_rest(tmp_path_factory, tmp_path, monkeypatch):
    with serving(tmp_path_factory) as site:
        site.write("headrace.yaml", f"server: {{allowed_folders: [./data, {tmp_path}]}}\n")
        site.state.rename(site.write("data/a.csv", "n\n1\n").with_name("state"))
        site.write("other.csv", "n\n1\n")
        site.flow({"in": step("input"), "out": step("output")}, "in -> out", file="part.flow.json")
        monkeypatch.setenv("HEADRACE_HOME", "data/state")
        monkeypatch.setenv("HEADRACE_CACHE", "data/state-cache")
        site.start()
        steps = {
            "a": step("list_files", path="./data/**"),
            "part": step("subflow", flow="./part.flow.json"),
            "names": step("select", fields=["name"]),
        }
        steps["b"] = step("write_csv", path=str(tmp_path / "b.csv"))
        assert failure(site, steps, "a -> part", "part -> names", "names -> b") is None
        assert (tmp_path / "b.csv").read_text() == "name\na.csv\n"
        assert "outside" in failure(site, {"it": step("read_csv", path="./other.csv")})
        assert "belongs to Headrace" in failure(site, {"it": step("read_file", path="./data/state/secrets.key")})
        steps = {"a": rows({"content": "code"}), "it": step("write_file", path="./data/state-cache/kernels/a.o")}
        assert "belongs to Headrace" in failure(site, steps, "a -> it")
        steps = {"a": rows({"path": "./data/a.csv"}), "it": step("copy_files", to="./named.sql/")}
        assert [each["name"] for each in site.dev.get("files")] == ["data", "it.flow.json", "part.flow.json"]
        assert "outside" in failure(site, steps, "a -> it")

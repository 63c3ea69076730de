"""Retrying, dropping and correcting single rows of a queue."""

import zipfile

import pytest
from always_on_support import OUT, READ, WATCH, drain, land, lines, rows_in, running, waiting
from support import step, values, wait_until

from headrace.api.queues import AlwaysOnFlow
from headrace.data.errors import HeadraceError
from headrace.runners.always_on.failed_rows import RowChoice

MOVE = step("move_files", to="./done/")
ANY_FILE = {**WATCH, "path": "./in/*"}


def details(path, queue):
    found = AlwaysOnFlow.of(path).rows_with_details(queue)
    return [row for each in found for row in each.details.iter_rows(named=True)]


def change(path, verb, queue, *places):
    ids = [details(path, queue)[at]["id"] for at in places]
    return AlwaysOnFlow.of(path).change_queues(verb, [queue], choice=RowChoice(ids))


def correct(path, text, at=0):
    AlwaysOnFlow.of(path).correct("read.error", details(path, "read.error")[at]["id"], text)


def loading(project, read, out=OUT):
    steps = {"watch": ANY_FILE, "read": {**READ, **read}, "out": out, "move": MOVE}
    return project.flow(steps, "watch -> read", "read -> out", "watch -> move")


def sharing(project, formula="6 // (in.n // 10)"):
    steps = {"watch": WATCH, "read": READ, "share": step("calculate", fields={"s": formula}), "out": OUT, "move": MOVE}
    return project.flow(steps, "watch -> read", "read -> share", "share -> out", "watch -> move")


def test_single_error_rows_are_retried_and_dropped_and_a_file_moves_after_its_last(project):
    land(project, a=[1, 10, 2], b=[3])
    drain(project, path := sharing(project))
    found = details(path, "share.error")
    assert [(row["file"], row["line"], row["can_retry"]) for row in found] == [
        ("in/a.csv", 2, True),
        ("in/a.csv", 4, True),
        ("in/b.csv", 2, True),
    ]
    assert change(path, "retry", "share.error", 1) == 1
    drain(project, sharing(project, "in.n"))
    assert (lines(project), values(rows_in(path, "share.error"), "n")) == (["10,6", "2,2"], [1, 3])
    assert not (project.folder / "done").exists()
    assert change(path, "empty", "share.error", 0) == 1
    drain(project, path)
    assert (waiting(path)["share.error"], [each.name for each in (project.folder / "done").iterdir()]) == (1, ["a.csv"])


def test_a_single_row_is_dropped_from_a_hop_while_the_flow_runs(project):
    land(project, a=[10, 20, 30])
    with running(project, path := sharing(project), stopped=["out"]) as flow:
        wait_until(lambda: waiting(path).get("share.out -> out.in") == 3)
        assert change(path, "empty", "share.out -> out.in", 1) == 1
        flow.change_steps("start", ["out"])
        wait_until(lambda: (project.folder / "done/a.csv").exists())
    assert lines(project) == ["10,6", "30,2"]


def test_retrying_a_row_of_a_parcel_that_was_set_aside_whole_retries_all_of_it(project):
    def summing(formula):
        total = step("sql", sql=f"SELECT sum({formula}) AS total FROM input")
        steps = {"watch": WATCH, "read": READ, "total": total, "out": OUT}
        return project.flow(steps, "watch -> read", "read -> total", "total -> out")

    land(project, a=[0, 1, 2])
    drain(project, path := summing("6 // n"))
    assert change(path, "retry", "total.aside", 1) == 3
    drain(project, summing("n"))
    assert lines(project) == ["3"]


def test_emptying_spares_the_rows_that_came_after_the_user_looked(project):
    land(project, a=[1, 2])
    drain(project, path := sharing(project))
    flow = AlwaysOnFlow.of(path)
    [seen] = [each for each in flow.waiting() if each.queue == "share.error"]
    land(project, b=[3])
    drain(project, path)
    with pytest.raises(HeadraceError, match="there are 3 rows now, and not 2"):
        flow.change_queues("empty", ["share.error"], choice=RowChoice(most=2))
    assert flow.change_queues("empty", ["share.error"], choice=RowChoice(up_to=seen.newest, most=2)) == 2
    assert values(rows_in(path, "share.error"), "n") == [3]


@pytest.mark.parametrize(
    ("read", "content", "text", "wanted"),
    [
        ({}, "day;n\n31.01.2024;1,5\n01.02.2024;2;5\n", "01.02.2024;2,5", ["2024-01-31,1.5", "2024-02-01,2.5"]),
        ({}, "n,t\n1,a\n2,b3,c\n", "2,b\n3,c\n", ["1,a", "2,b", "3,c"]),
        ({}, 'n,t\n1.10,a\n2.50,b,"\n', "2.50,b", ["1.10,a", "2.50,b"]),
        ({"type": "read_json"}, '{"n": 1, "t": "a"}\n{"n": 2,\n', '{\n "t": "b", "n": 2}', ["1,a", "2,b"]),
        ({"type": "read_fixed_width", "fields": {"n": {"type": "long", "width": 2}}}, "01\n0x\n", "02", ["1", "2"]),
        ({}, "n,t\n1,\n2\n", "2,b", ["1,", "2,b"]),
        ({}, "id,name,city\n1,Ann\n", "1,Ann,Oslo", ["1,Ann,Oslo"]),
        ({"type": "read_json"}, '{"n": 1, "t": null}\n{"n": 2,\n', '{"n": 2, "t": "b"}', ["1,", "2,b"]),
        ({"type": "read_json"}, '[{"n": 1, "n": 2}]', '{"n": 1}', ["1"]),
        ({"keep": ["name"], "line_field": "at"}, "n,t\n1,a\n2\n", "2,b", ["a.txt,1,a,2", "a.txt,2,b,3"]),
    ],
)
def test_a_corrected_record_is_read_as_its_file_was_and_no_other_row_again(project, read, content, text, wanted):
    project.write("in/a.txt", content)
    drain(project, path := loading(project, read))
    assert [(row["can_retry"], row["can_correct"]) for row in details(path, "read.error")] == [(False, True)]
    correct(path, text)
    drain(project, path)
    assert (lines(project), waiting(path)) == (wanted, {})
    assert (project.folder / "done/a.txt").exists()


def test_a_record_of_a_zip_is_corrected(project):
    (project.folder / "in").mkdir()
    with zipfile.ZipFile(project.folder / "in/a.zip", "w") as archive:
        archive.writestr("a.csv", "n,t\n1,a\n")
        archive.writestr("b.csv", "t,n,more\nb,2,x\nc\n")
    drain(project, path := loading(project, {}))
    correct(path, "c,3,y")
    drain(project, path)
    assert lines(project) == ["1,a,", "2,b,x", "3,c,y"]


def test_a_total_waits_for_the_corrected_record_which_is_read_while_the_flow_runs(project):
    steps = {"watch": WATCH, "read": {**READ, "fields": {"n": "long"}}, "out": OUT}
    steps["total"] = step("group", aggregates={"total": "sum(in.n)"})
    land(project, a=[1, "two"], b=[5, "six"])
    with running(project, path := project.flow(steps, "watch -> read", "read -> total", "total -> out")):
        wait_until(lambda: waiting(path).get("read.error") == 2)
        correct(path, "6", at=1)
        wait_until(lambda: lines(project))
    assert (lines(project), values(rows_in(path, "read.error"), "error_text")) == (["11"], ["two"])


@pytest.mark.parametrize(
    ("text", "message"),
    [("x,b", '"x" is not a long'), ("", "holds no record"), ("2,b\n3", "it has 1 value"), ("2,\\xe9", "not UTF-8")],
)
def test_a_record_that_is_still_wrong_waits_with_its_new_text_and_message(project, text, message):
    project.write("in/a.csv", "n,t\n1,a\n2\n")
    drain(project, path := loading(project, {"fields": {"n": "long", "t": "string"}}))
    [before] = details(path, "read.error")
    correct(path, text)
    assert details(path, "read.error") == [before | {"is_corrected": True}]
    drain(project, path)
    [row] = rows_in(path, "read.error")
    assert message in row["error_message"]
    assert (row["error_text"], lines(project), details(path, "read.error")) == (text, ["1,a"], [before])


def test_a_record_is_not_read_with_the_columns_of_a_newer_file(project):
    project.write("in/a.csv", "a,b\n1,2\n3\n")
    drain(project, path := loading(project, {}))
    project.write("in/a.csv", "b,a\n10,20\n")
    correct(path, "3,4")
    drain(project, path, stopped=["watch"])
    assert "in/a.csv has changed or is gone" in rows_in(path, "read.error")[0]["error_message"]
    assert lines(project) == ["1,2"]


def test_the_command_line_shows_ids_and_corrects_retries_and_drops_by_them(project):
    project.write("in/a.csv", "n,t\n1,a\n2\n3\n")
    drain(project, path := loading(project, {}))
    first, second = project.json("queues", "show", path, "read.error", "--ids")
    assert (first["row_file"], first["row_line"]) == ("in/a.csv", 3)
    assert "queues correct" in project.command("queues", "retry", path, "--row", first["row_id"], status=1).stderr
    project.command("queues", "correct", path, "read", first["row_id"], "2,b")
    project.command("queues", "empty", path, "read.error", "--row", second["row_id"])
    drain(project, path)
    assert (lines(project), waiting(path)) == (["1,a", "2,b"], {})


@pytest.mark.parametrize("batch_rows", [2, 1000])
def test_corrected_and_retried_rows_reach_a_window_in_their_own_places(project, batch_rows):
    def windowed(formula):
        steps = {
            "watch": WATCH,
            "read": {**READ, "fields": {"n": "long"}},
            "share": step("calculate", fields={"s": formula}),
            "before": step("window", fields={"before": "lag(in.n)"}),
            "out": OUT,
        }
        hops = ("watch -> read", "read -> share", "share -> before", "before -> out")
        return project.flow(steps, *hops, engine={"batch_rows": batch_rows})

    land(project, a=["one", 2, 3, 4, "five", 6, "seven"], b=[8, 3, 9])
    drain(project, path := windowed("0 // (in.n - 3)"))
    for text in ("7", "5", "1"):
        correct(path, text, at=[row["is_corrected"] for row in details(path, "read.error")].count(False) - 1)
    AlwaysOnFlow.of(path).change_queues("retry", ["share.error"])
    drain(project, windowed("0"))
    in_a = ["1,0,", *(f"{n},0,{n - 1}" for n in range(2, 8))]
    assert lines(project) in ([*in_a, "8,0,", "3,0,8", "9,0,3"], ["8,0,", "3,0,8", "9,0,3", *in_a])


def test_the_records_of_one_correction_take_the_place_of_the_one_that_they_correct(project):
    project.write("in/a.csv", "n,t\r1,a\r2,b3,c4,d\r5,e\r6,f\r")
    drain(project, path := loading(project, {}, {**OUT, "mode": "replace"}))
    correct(path, "2,b\n3,c\n4,d")
    drain(project, path)
    assert lines(project) == ["1,a", "2,b", "3,c", "4,d", "5,e", "6,f"]


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_parcel_that_has_waited_does_not_replace_the_output_of_a_newer_one(project, is_dropped):
    project.write("in/old.csv", "n,t\n1,old\n2\n")
    drain(project, path := loading(project, {}, {**OUT, "mode": "replace"}))
    project.write("in/new.csv", "n,t\n1,new\n")
    drain(project, path)
    if is_dropped:
        change(path, "empty", "read.error", 0)
    else:
        correct(path, "2,old")
    drain(project, path)
    assert lines(project) == ["1,new"]
    assert "a newer parcel has been published" in rows_in(path, "out.aside")[0]["set_aside_for"]

import csv
import stat
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import rows, step

from headrace.data.batch import Batch, Origin
from headrace.formats.csv.encoding import encode
from headrace.formats.csv.layout import find_layout


def writing(project, *records, types=None, **settings):
    steps = {"source": rows(*records, fields=types or {}), "it": step("write_csv", **{"path": "./out.csv", **settings})}
    return project.flow(steps, "source -> it")


def test_each_type_has_one_spelling(project):
    types = {"d": "date", "t": "datetime", "c": "decimal(5,2)", "b": "binary"}
    record = {"d": "2024-01-31", "t": "2024-01-31T10:00:00+01:00", "c": "1.5", "b": "aGk=", "x": 1e7, "l": [{"a": "é"}]}
    project.run(writing(project, record, types=types))
    assert (
        project.text("out.csv")
        == 'd,t,c,b,x,l\n2024-01-31,2024-01-31T09:00:00Z,1.50,aGk=,10000000.0,"[{""a"":""é""}]"\n'
    )


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(st.none() | st.text(' a,;"\r\n\t|'), min_size=1, max_size=5), st.sampled_from(",;\t .-"))
def test_text_reads_back_the_same(project, notes, separator):
    records = [{"id": at - 1.5, " no;te ": note} for at, note in enumerate(notes)]
    project.run(writing(project, *records, separator=separator))
    with Path("out.csv").open(newline="") as file:
        assert [row[1] for row in csv.reader(file, delimiter=separator)] == [" no;te ", *(note or "" for note in notes)]
    assert project.read(project.text("out.csv"), separator=separator) == (records, [])


def test_one_column_reads_back_as_one(project):
    records = [{"tags": "a;b"}, {"tags": None}, {"tags": "c;d"}, {"tags": ""}]
    project.run(writing(project, *records))
    assert project.read(project.text("out.csv")) == (records, [])


def test_dates_from_the_lookup_table_are_the_dates():
    days = [None, *(date(1969, 1, 1) + timedelta(n % 1500) for n in range(3000))]
    written = b"".join(encode(Batch.numbered(pl.DataFrame({"a": 1, "d": days}), Origin("")), ",", "\n")).decode()
    assert written == "".join(f"1,{day or ''}\n" for day in days)


def test_no_rows_still_gives_a_header_in_a_new_folder(project):
    project.run(writing(project, types={"a": "long"}, path="./new/out.csv", line_end="crlf", byte_order_mark=True))
    assert project.text("new/out.csv") == "\ufeffa\r\n"


def test_a_replaced_file_keeps_its_permissions_and_its_link(project):
    project.write("real.csv", "old").chmod(0o640)
    Path("out.csv").symlink_to("real.csv")
    project.run(writing(project, {"a": 1}))
    assert (project.text("real.csv"), Path("out.csv").is_symlink()) == ("a\n1\n", True)
    assert stat.S_IMODE(Path("real.csv").stat().st_mode) == 0o640


def test_a_device_is_written_into_not_replaced(project):
    assert project.command("run", writing(project, {"a": 1}, path="/dev/stdout")).stdout == "a\n1\n"


def test_a_folder_is_not_a_file(project):
    Path("out.csv").mkdir()
    assert "cannot write out.csv: it is a folder" in project.fail(writing(project, {"a": 1}))


@pytest.mark.parametrize(
    ("before", "after"),
    [(None, "a\n1\n"), ("", "a\n1\n"), ("a\n0", "a\n0\n1\n"), ("a\r\n0\r\n", "a\r\n0\r\n1\r\n"), ("\n", "\na\n1\n")],
)
def test_append_writes_the_header_once_and_starts_on_a_new_line(project, before, after):
    if before is not None:
        project.write("out.csv", before)
    project.run(writing(project, {"a": 1}, mode="append"))
    assert (project.text("out.csv"), project.files()) == (after, {"out.csv"})


def test_append_refuses_other_columns(project):
    project.write("out.csv", "b,a\n1,2\n")
    assert "its columns are b, a, and the fields are a, b" in project.fail(
        writing(project, {"a": 1, "b": 2}, mode="append")
    )
    assert project.text("out.csv") == "b,a\n1,2\n"


def test_a_writer_that_never_learns_its_fields_keeps_the_old_file(project):
    project.write("out.csv", "yesterday\n")
    steps = {"a": step("read_csv", path="./gone.csv"), "bad": step("dummy"), "it": step("write_csv", path="./out.csv")}
    project.run(project.flow(steps, "a -> it", "a.error -> bad"))
    assert (project.text("out.csv"), project.files()) == ("yesterday\n", {"out.csv"})
    assert "is left as it is" in project.log


@pytest.mark.parametrize(
    ("second", "words"), [("./x/y.csv", "both a file and a folder"), ("./new/" + "y" * 300, "too long")]
)
def test_a_path_that_could_not_be_published_fails_before_any_is(project, second, words):
    steps = {"a": rows({"n": 1}), "b": step("write_csv", path="./x"), "c": step("write_csv", path=second)}
    assert words in project.fail(project.flow(steps, "a -> b", "a -> c"))
    assert project.files() == set()


def test_a_path_that_ends_in_a_slash_is_refused(project):
    assert "names a folder" in project.faults(writing(project, {"a": 1}, path="./out/"))[0]


def test_append_is_not_upset_by_another_run_appending_while_it_reads_the_header(project, monkeypatch):
    path = project.write("out.csv", "a\n0\n")

    def after_another_append(*arguments):
        with path.open("a") as file:
            file.write("9\n")
        return find_layout(*arguments)

    monkeypatch.setattr("headrace.formats.csv.layout.find_layout", after_another_append)
    project.run(writing(project, {"a": 1}, mode="append"))
    assert project.text("out.csv") == "a\n0\n9\n1\n"


def test_a_tsv_has_tabs(project):
    project.run(writing(project, {"a": 1, "b": 2}, path="./out.tsv"))
    assert project.text("out.tsv") == "a\tb\n1\t2\n"


@pytest.mark.parametrize(("settings", "sign"), [({}, "\t"), ({"separator": ","}, ",")])
def test_each_file_from_a_formula_has_the_separator_of_its_name(project, settings, sign):
    records = [{"a": "x.tsv", "b": 1}, {"a": "y.csv", "b": 2}]
    for _ in range(2):
        project.run(writing(project, *records, path={"formula": '"./#{in.a}"'}, mode="append", **settings))
    assert project.text("x.tsv") == f"a{sign}b\nx.tsv{sign}1\nx.tsv{sign}1\n"
    assert project.text("y.csv") == "a,b\ny.csv,2\ny.csv,2\n"


@pytest.mark.parametrize(("settings", "text"), [({}, "'=1+1"), ({"escape_formulas": False}, "=1+1")])
def test_a_file_marked_for_a_spreadsheet_has_formulas_escaped_unless_that_is_set(project, settings, text):
    project.run(writing(project, {"a": "=1+1", "b": 2}, byte_order_mark=True, **settings))
    assert project.text("out.csv") == f"\ufeffa,b\n{text},2\n"


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "excel", "xml", "avro", "fixed_width"])
def test_a_source_with_no_records_leaves_no_old_rows_in_any_format(project, kind):
    name = f"out.{kind.replace('excel', 'xlsx')}"
    settings = {"fields": {"n": 3}} if kind == "fixed_width" else {}
    steps = {"a": step("read_json", path="./in.json"), "it": step(f"write_{kind}", path=f"./{name}", **settings)}
    for text, count in (('[{"n": 1}, {"n": 2}]', 2), ("[]", 0)):
        project.write("in.json", text)
        project.run(project.flow(steps, "a -> it"))
        good, bad = project.read(
            None,
            kind=f"read_{kind}",
            name=name,
            **({"fields": {"n": {"type": "long", "width": 3}}} if settings else {}),
        )
        assert (len(good), bad) == (count, [])


def test_text_is_kept_from_becoming_a_formula_only_where_that_is_asked_for(project):
    records = [{"=a": text, "n": -1} for text in ("=1+1", " @x", "-5", "'", "plain", None)]
    project.written(records, "write_csv", "out.csv", escape_formulas=True)
    assert project.text("out.csv") == "\"'=a\",n\n'=1+1,-1\n' @x,-1\n-5,-1\n'',-1\nplain,-1\n,-1\n"
    project.written(records[:1], "write_csv", "out.csv")
    assert project.text("out.csv") == "=a,n\n=1+1,-1\n"

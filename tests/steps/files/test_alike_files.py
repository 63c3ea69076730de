"""Small files that are alike are opened by a short cut and read together. That must change nothing but the speed."""

import os
import random
from datetime import date

import polars as pl
import pytest
from record_files import RECORD_FORMS, as_xml, write_record_files
from support import step, values

from headrace.connectors.files.opening import FileOpener
from headrace.data.errors import RunError
from headrace.data.origin import FileSpan, Origin
from headrace.formats.core.concatenation import ByteRange, ConcatenatedDocument
from headrace.formats.core.document import Document
from headrace.formats.csv.reader import CsvReader
from headrace.formats.json.reader import JsonReader
from headrace.formats.parquet.reader import ParquetReader
from headrace.formats.xml.reader import XmlReader

USUAL = {
    "id": ["1", "27", "-3", "4000"],
    "price": ["1.5", "20.25", "3", "0.125", "1.250"],
    "day": ["2024-01-31", "2023-12-01"],
    "local": ["31.01.2024", "15.03.2024", "01.02.2024"],
    "name": ["Ada", "Bo Li", '"Cy, Jr"', '"two\nlines"', "Zoë"],
    "code": ["007", "A1", "12b"],
    "ok": ["true", "FALSE"],
    "at": ["2024-01-31T12:00:00Z", "2024-02-01T00:00:00.5Z"],
}
ODD = ["", "", "N/A", "12", "1.10", "1,234", "007", "x", "2024-02-30", "13/01/2024", "1e5", " 5 ", "9" * 20, "Total"]


def random_files(chance):
    names = ["id", *chance.sample(list(USUAL)[1:], chance.randint(1, 5))]
    separator, eol = chance.choice([",", ",", ";", "\t"]), chance.choice(["\n", "\r\n"])
    has_commas = separator == ";" and chance.random() < 0.5

    def value(name, odd):
        text = odd if odd is not None and chance.random() < 0.7 else chance.choice(USUAL[name])
        text = text.replace(".", ",") if has_commas and name == "price" else text
        return f'"{text}"' if separator in text and text[0] != '"' else text

    files = []
    for _ in range(chance.randint(3, 7)):
        odd = {chance.choice(names[1:]): chance.choice(ODD)} if chance.random() < 0.4 else {}
        lines = [[value(name, odd.get(name)) for name in names] for _ in range(chance.choice([0, 1, 3, 6, 6, 30]))]
        extras = [
            [],
            names,
            ["Total", "99", *[""] * (len(names) - 2)],
            ["1"],
            ["Source: sales", *[""] * (len(names) - 1)],
        ]
        if len(lines) > 2 and chance.random() < 0.25:
            lines.insert(chance.choice([2, len(lines)]), chance.choice(extras))
        files.append(eol.join(map(separator.join, [names, *lines])) + eol * chance.choice([0, 1, 1, 2]))
    types = {"id": "long", "price": chance.choice(["double", "decimal(9,3)"]), "day": "date", "local": "date"}
    types |= {"ok": "boolean", "at": "datetime"}
    return files, {"fields": {name: types.get(name, "string") for name in names}} if chance.random() < 0.3 else {}


@pytest.fixture
def joined_counts(monkeypatch):
    counts, add = [], FileOpener._add_table

    def counting(self, table, entry):
        counts.append(len(entry.files))
        add(self, table, entry)

    monkeypatch.setattr(FileOpener, "_add_table", counting)
    return counts


def test_csv_files_give_the_rows_and_errors_that_they_would_if_each_were_opened_alone(project, joined_counts):
    def outcome(flow):
        summary = project.attempt(flow, engine=["batch_rows=11"])
        if summary.status != "FINISHED_OK":
            return summary.error_message
        return project.rows("read"), project.rows("read.error"), project.text("out.csv")

    for seed in range(int(os.environ.get("ALIKE_CASES", 30))):
        files, settings = random_files(random.Random(seed))
        for at, text in enumerate(files):
            project.write(f"{seed}/{at}.csv", text)
        reader = step("read_csv", path=f"./{seed}/*.csv", file_field="file", line_field="line", **settings)
        steps = {"read": reader, "write": step("write_csv", path="./out.csv"), "bad": step("dummy")}
        flow = project.flow(steps, "read -> write", "read.error -> bad")
        together = outcome(flow)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(CsvReader, "alike_opener", lambda *_: None)
            assert together == outcome(flow), f"seed {seed}"
    assert sum(joined_counts) > 20


def write_csv_files(project, *bodies, header="id,name,price\n"):
    for at, body in enumerate(bodies):
        project.write(f"in/{at}.csv", header + body)


def test_an_error_in_a_later_step_names_the_file_and_the_line_of_its_row(project, joined_counts):
    write_csv_files(project, "1,a,1.5\n", "2,b,2.5\n3,c,3.5", '4,"d\nd",4.5\n0,e,5.5\n', "6,f,6.5\n")
    steps = {"read": step("read_csv", path="./in/*.csv"), "it": step("calculate", fields={"n": "6 // in.id"}, phase=1)}
    assert project.fail(project.flow(steps, "read -> it")).startswith("in/2.csv:4: step it")
    assert joined_counts == [0, 3]


def test_each_file_has_the_fields_that_are_kept_from_its_own_input_row(project, joined_counts):
    write_csv_files(project, "1,a,1.5\n", "2,b,2.5\n3,c,3.5\n", "4,d,4.5\n")
    paths = step("rows", rows=[{"path": f"./in/{at}.csv", "turn": turn} for turn, at in enumerate([0, 1, 2, 1])])
    steps = {"paths": paths, "read": step("read_csv", path={"formula": "in.path"}, keep=["turn"])}
    project.run(project.flow(steps, "paths -> read"))
    found = [(row["turn"], row["id"]) for row in project.rows("read")]
    assert found == [(0, 1), (1, 2), (1, 3), (2, 4), (3, 2), (3, 3)]
    assert joined_counts == [0, 3]


def test_a_key_that_a_later_file_spells_in_two_ways_is_still_refused(project):
    write_csv_files(project, "1,a,1.5\n", "2,b,2.5\n", "3,c,1.1\n4,d,1.10\n")
    steps = {"read": step("read_csv", path="./in/*.csv"), "it": step("distinct", by=["price"])}
    faults = project.faults(project.flow(steps, "read -> it"))
    assert '"1.1" and "1.10" would be one key' in faults[0]
    paths = step("list_files", path="./in/*.csv")
    flow = project.flow(
        {"paths": paths, **steps, "read": step("read_csv", path={"formula": "in.path"})}, "paths -> read -> it"
    )
    assert '"1.1" and "1.10" would be one key' in project.fail(flow)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("\ufeffann,1\n", ["ann", 1]),
        ("sep=,\nann,1\n", ["ann", 1]),
        ("Smith, A\t1\nLi, B\t2\nBo\t3\n", ["Smith, A", 1]),
        ("ann,1\n", ["ann", 1]),
    ],
)
def test_a_file_with_no_header_is_read_by_its_own_first_line(project, text, row):
    write_csv_files(project, "bo,2\n", text, header="")
    project.run(project.flow({"read": step("read_csv", path="./in/*.csv", header=False)}))
    assert list(project.rows("read")[1].values()) == row


def test_a_later_file_still_gets_its_warning_of_an_odd_value_among_numbers(project):
    write_csv_files(project, "1,a,1.5\n", "2,tbd,2.5\n3,10,2.5\n4,20,2.5\n")
    project.run(project.flow({"read": step("read_csv", path="./in/*.csv")}))
    assert 'in/1.csv: field name is text, as "tbd" is not a number' in project.log


def test_a_report_does_not_replace_a_profiled_file_that_was_read_among_others(project):
    write_csv_files(project, "1,a,1.5\n", "2,b,2.5\n", "3,c,3.5\n")
    steps = {
        "paths": step("rows", rows=[{"path": f"./in/{at}.csv"} for at in range(3)]),
        "read": step("read_csv", path={"formula": "in.path"}),
        "it": step("profile", report="./in/2.csv"),
    }
    assert "a report would replace in/2.csv" in project.fail(project.flow(steps, "paths -> read -> it"))


def test_a_profiles_title_counts_every_file_that_was_read(project):
    write_csv_files(project, "1,a,1.5\n", "2,b,2.5\n", "3,c,3.5\n")
    steps = {"read": step("read_csv", path="./in/*.csv"), "it": step("profile", report="./report.json")}
    project.run(project.flow(steps, "read -> it"))
    assert '"title": "in/0.csv and 2 others"' in project.text("report.json")


def test_a_large_file_like_an_earlier_one_has_its_own_error_rows(project):
    write_csv_files(project, "1,a,1.5\n", "2,some name,2.5\n" * 80_000 + "x,b,3.5\n4,c,4.5\n")
    steps = {"read": step("read_csv", path="./in/*.csv"), "bad": step("dummy")}
    assert project.run(project.flow(steps, "read.error -> bad"))["read.out"] == 80_002
    assert values(project.rows("bad"), "error_line") == [80_002]


def test_a_concatenated_document_reads_any_range_and_notices_a_changed_file(tmp_path):
    (path := tmp_path / "a").write_bytes(b"0123")
    ranges = [ByteRange(Document.of(path), 1, 4, b"\n"), ByteRange(Document.of(b"abcd"), 2, 3)]
    document = ConcatenatedDocument.of_ranges([*ranges, ranges[0]])
    whole = b"123\nc123\n"
    assert all(document.read(a, b) == whole[a:b] for a in range(11) for b in range(11))
    path.write_bytes(b"01234")
    with pytest.raises(RunError, match="changed while it was being read"):
        document.read(0, 2)


def test_an_origin_of_several_files_is_stored_whole():
    origin = Origin("a.csv", True, (FileSpan(2, "a.csv", 2), FileSpan(5, "b.csv", 2)))
    stored = Origin.from_text(origin.as_text(), True)
    assert [stored.at(position) for position in (2, 4, 5, 9)] == ["a.csv:2", "a.csv:4", "b.csv:2", "b.csv:6"]


@pytest.mark.parametrize(
    ("last", "is_joined"),
    [
        ('{"a": 5, "c": [1]}\n\nbroken\n{"a": 6}', True),
        ('{"a": 1.5, "b": "2024-01-31"}\n', True),
        ('{"A": 5}\n', False),
        ('{"a": ' + "[" * 99 + "]" * 99 + "}\n", None),
    ],
)
def test_json_lines_files_give_what_they_would_if_each_were_opened_alone(project, joined_counts, last, is_joined):
    for at, text in enumerate(['{"a": 1}\n', '{"a": 2, "b": "x"}\n{"a": 3}', '{"b": null, "a": 4}\r\n', last]):
        project.write(f"in/{at}.jsonl", text)
    reader = step("read_json", path="./in/*", file_field="file", line_field="line")
    flow = project.flow({"read": reader, "bad": step("dummy")}, "read.error -> bad")
    together = project.run(flow), project.rows("read"), project.rows("bad")
    assert is_joined in (None, joined_counts == [0, 3])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JsonReader, "alike_opener", lambda *_: None)
        assert together == (project.run(flow), project.rows("read"), project.rows("bad"))


@pytest.mark.parametrize("form", RECORD_FORMS)
def test_json_and_xml_files_give_what_they_would_if_each_were_opened_alone(project, joined_counts, form):
    def outcome(flow):
        summary = project.attempt(flow, engine=["batch_rows=7"])
        return summary.error_message or (project.rows("read"), project.rows("read.error"), project.text("out.json"))

    for seed in range(int(os.environ.get("ALIKE_CASES", 8))):
        kind, settings = write_record_files(project, seed, form, seed)
        reader = step(kind, path=f"./{seed}/*", file_field="file", line_field="line", **settings)
        steps = {"read": reader, "write": step("write_json", path="./out.json"), "bad": step("dummy")}
        together = outcome(flow := project.flow(steps, "read -> write", "read.error -> bad"))
        with pytest.MonkeyPatch.context() as patch:
            for each in (JsonReader, XmlReader):
                patch.setattr(each, "alike_opener", lambda *_: None)
            assert together == outcome(flow), f"seed {seed}"
    assert sum(joined_counts) > 5


def test_xml_files_that_each_write_numbers_and_dates_in_their_own_way_keep_them(project):
    rows = [("3.5", "2024-01-07"), ("1,5", "31.01.2024"), ("2.5", "01/13/2024"), ("3.5", "2024-01-07")]
    for at, (price, day) in enumerate(rows):
        project.write(f"in/{at}.xml", f"<rows>{as_xml('row', {'price': price, 'day': day})}</rows>")
    project.run(project.flow({"read": step("read_xml", path="./in/*")}))
    assert values(project.rows("read"), "price") == [3.5, 1.5, 2.5, 3.5]
    assert values(project.rows("read"), "day") == ["2024-01-07", "2024-01-31", "2024-01-13", "2024-01-07"]


def write_avro_files(project, heights):
    for at, height in enumerate(heights):
        frame = pl.DataFrame({"id": [10 * at + each for each in range(height)]}, {"id": pl.Int64})
        frame.write_avro(project.write(f"in/{at}.avro", b""), "deflate" if at % 2 else "snappy", name="row")


def test_avro_files_of_one_schema_are_read_together_and_keep_their_record_numbers(project, joined_counts):
    write_avro_files(project, [1, 2, 1, 2])
    project.run(project.flow({"read": step("read_avro", path="./in/*", file_field="file", line_field="line")}))
    found = [(row["id"], row["file"][-6], row["line"]) for row in project.rows("read")]
    assert found == [(0, "0", 1), (10, "1", 1), (11, "1", 2), (20, "2", 1), (30, "3", 1), (31, "3", 2)]
    assert joined_counts == [0, 3]


def test_a_damaged_avro_file_among_others_is_named(project, joined_counts):
    write_avro_files(project, [9] * 4)
    data = (path := project.folder / "in/2.avro").read_bytes()
    path.write_bytes(data[:-24] + b"\xff" * 4 + data[-20:])
    flow = project.flow({"read": step("read_avro", path="./in/*")})
    assert project.fail(flow).startswith("step read: in/2.avro: it is a damaged")
    assert joined_counts == [0, 3]


def write_parquet_files(project, heights, folder="in"):
    first = 0
    for at, height in enumerate(heights):
        ids = range(first, first := first + height)
        frame = pl.DataFrame({"id": ids, "name": [f"n{each}" for each in ids]}, {"id": pl.Int32, "name": pl.String})
        frame = frame.with_columns(day=date(2024, 1, 1 + at))
        frame.write_parquet(project.write(f"{folder.format(at)}/{at}.parquet", b""))


@pytest.mark.parametrize("engine", [[], ["batch_rows=4"], ["optimize=false"]])
def test_parquet_files_give_the_rows_that_they_would_if_each_were_opened_alone(project, joined_counts, engine):
    write_parquet_files(project, [2, 3, 0, 7, 1, 0, 4], "in/part={}")
    pl.DataFrame({"id": [99], "other": [1.5]}).write_parquet(project.write("in/part=5/x.parquet", b""))
    steps = {
        "read": step("read_parquet", path="./in/**/*.parquet", file_field="file", line_field="line"),
        "some": step("filter", condition="in.id > 3 && in.id != 12"),
        "few": step("select", fields=["id", "part", "line"]),
        "write": step("write_csv", path="./out.csv"),
    }
    flow = project.flow(steps, "read -> some", "some.true -> few -> write")

    def outcome():
        return (
            project.run(flow, engine=engine),
            project.rows("read"),
            project.rows("some.false"),
            project.text("out.csv"),
        )

    together = outcome()
    assert joined_counts[:2] == [0, 5]
    assert together[3].splitlines()[:4] == ["id,part,line", "4,1,3", "5,3,1", "6,3,2"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ParquetReader, "alike_opener", lambda *_: None)
        assert together == outcome()


def test_a_damaged_parquet_file_among_others_is_named(project, joined_counts):
    write_parquet_files(project, [50] * 4)
    data = (path := project.folder / "in/2.parquet").read_bytes()
    path.write_bytes(data[:30] + b"\xff" * 40 + data[70:])
    flow = project.flow({"read": step("read_parquet", path="./in/*.parquet")})
    assert project.fail(flow).startswith("step read: in/2.parquet: it is a damaged")
    assert joined_counts == [0, 3]


def test_parquet_files_that_differ_only_in_their_arrow_schema_are_not_joined(project, joined_counts):
    for at, zone in enumerate(["UTC", "UTC", "Asia/Tokyo", "UTC"]):
        frame = pl.DataFrame({"at": pl.Series([at]).cast(pl.Datetime("us", zone))})
        frame.write_parquet(project.write(f"in/{at}.parquet", b""))
    assert project.run(project.flow({"read": step("read_parquet", path="./in/*.parquet")}))["read.out"] == 4
    assert joined_counts == [0, 0, 0, 0]

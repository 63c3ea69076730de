"""What all readers and all writers do alike: patterns, compression, streams, and a path for each row."""

import bz2
import gzip
import io
import lzma
import pickle
import zipfile
from pathlib import Path

import pytest
from record_files import RECORD_FORMS
from support import numbers, rows, step, values

from headrace.formats.core import compression
from headrace.formats.json.kernels import LIBRARY
from headrace.plan.registry import step_class
from headrace.sdk.context import Context
from headrace.sdk.run_context import RunContext
from headrace.settings.engine import Engine


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_files_are_read_in_name_order_each_in_its_own_way_and_columns_meet_by_name(project):
    project.write("in/b [2].csv", "Title\n\nNAME;id;price\ny;2;1,5\n")
    project.write("in/a.csv", "id,name,price\n1,x,3\n")
    project.write("in/sub/c.csv.gz", gzip.compress(b"id,note\n3,late\n"))
    for ignored in ("in/.hidden.csv", "in/~$a.csv", "in/folder.csv/x"):
        project.write(ignored, "other\n1\n")
    good, bad = project.read(None, name="in/**/*.csv*", file_field="file", line_field="line")
    assert [list(row.values()) for row in good] == [
        [1, "x", 3.0, None, str(project.folder / "in/a.csv"), 2],
        [2, "y", 1.5, None, str(project.folder / "in/b [2].csv"), 4],
        [3, None, None, "late", str(project.folder / "in/sub/c.csv.gz"), 2],
    ]
    assert (bad, 'in/b [2].csv: values are separated by ";"' in project.log) == ([], True)


def test_a_field_that_is_text_in_one_file_stays_as_written_in_all(project):
    project.write("a.csv", "n,m\n1.50,9007199254740993\n2.0,1\n")
    project.write("b.csv", "n,m\nx,0.5\n")
    good, [bad] = project.read(None, name="?.csv")
    assert (good, bad["error_field"]) == ([{"n": "2.0", "m": 1.0}, {"n": "x", "m": 0.5}], "m")


@pytest.mark.parametrize(
    ("kind", "first", "second", "expected"),
    [
        (
            "json",
            '{"a": [{"x": 1}]}',
            '{"a": [{"x": 1.5, "y": "b"}]}',
            [[{"x": 1.0, "y": None}], [{"x": 1.5, "y": "b"}]],
        ),
        ("json", '{"a": {"x": 1}}', '{"a": {}}', [{"x": 1}, {"x": None}]),
        ("json", '{"a": 1.10}', '{"a": "s"}', ["1.10", "s"]),
        ("json", '{"a": [9007199254740993]}', '{"a": [1.5]}', [["9007199254740993"], ["1.5"]]),
        ("xml", "<os><o><a><z>1.10</z></a></o></os>", "<os><o><a><z>x</z></a></o></os>", [{"z": "1.10"}, {"z": "x"}]),
        ("xml", "<os><o><a>b</a><a>c</a></o></os>", "<os><o><a>d</a></o></os>", [["b", "c"], ["d"]]),
    ],
)
def test_nested_records_of_several_files_read_as_those_of_one_would(project, kind, first, second, expected):
    project.write("in/a", first)
    project.write("in/b", second)
    assert values(project.read(None, kind=f"read_{kind}", name="in/*")[0], "a") == expected


@pytest.mark.parametrize(
    ("kind", "first", "second", "codes"),
    [
        ("json", '{"n": 1, "code": "a"}', '{"n": 1.5, "CODE": "b"}', ["a", "b"]),
        ("json", '{"n": 1, "code": 7.50}', '{"n": 1.5, "CODE": "b"}', ["7.50", "b"]),
        ("json", '{"n": 1, "code": [9007199254740993]}', '{"n": 1.5, "CODE": [1.5]}', [["9007199254740993"], ["1.5"]]),
        ("xml", "<os><o><n>1</n><code>1.10</code></o></os>", "<os><o><n>1.5</n><CODE>b</CODE></o></os>", ["1.10", "b"]),
    ],
)
def test_names_meet_in_any_letter_case_even_if_types_differ_from_file_to_file(project, kind, first, second, codes):
    project.write("in/a", first)
    project.write("in/b", second)
    rows = project.read(None, kind=f"read_{kind}", name="in/*")[0]
    assert rows == [{"n": 1.0, "code": codes[0]}, {"n": 1.5, "code": codes[1]}]


@pytest.mark.parametrize("form", ["lines", "xml"])
def test_names_meet_in_any_letter_case_in_files_that_the_kernel_reads(project, form):
    kind, text_of = RECORD_FORMS[form]
    project.write("in/a", text_of([{"n": n, "code": "a"} for n in range(2000)]))
    project.write("in/b", text_of([{"n": n + 0.5, "CODE": "b"} for n in range(2000)]))
    LIBRARY.load()
    project.run(
        project.flow({"read": step(kind, path="./in/*"), "out": step("write_csv", path="./out.csv")}, "read -> out")
    )
    expected = [f"{n + half},{code}" for half, code in ((0.0, "a"), (0.5, "b")) for n in range(2000)]
    assert project.text("out.csv").splitlines() == ["n,code", *expected]


@pytest.mark.parametrize("later", [['{"a": "x"}', '{"a": [1]}'], ['{"a": "x"}\n{"a": [1]}']])
def test_a_field_that_is_json_text_in_one_file_is_so_in_all(project, later):
    for at, text in enumerate(['{"a": "x"}', *later]):
        project.write(f"in/{at}", text)
    assert values(project.read(None, kind="read_json", name="in/*")[0], "a") == ['"x"', '"x"', "[1]"]


def test_dicts_of_typed_files_meet_by_key(project):
    project.written([{"at": [{"x": 1}]}], "write_parquet", "in/a")
    project.written([{"at": [{"x": 1.5, "y": "b"}]}], "write_parquet", "in/b")
    good, _ = project.read(None, kind="read_parquet", name="in/*")
    assert values(good, "at") == [[{"x": 1.0, "y": None}], [{"x": 1.5, "y": "b"}]]


def test_a_link_to_a_folder_does_not_give_its_files_again(project):
    project.write("in/day/a.csv", "n\n1\n")
    Path("in/latest").symlink_to("day")
    Path("in/self").symlink_to(".")
    assert project.read(None, name="in/**/*.csv") == project.read(None, name="in/latest/*") == ([{"n": 1}], [])


@pytest.mark.parametrize("formula", ['"./" .. in.name', '"../" .. in.name', '"./a/#{in.name}"'])
def test_a_value_cannot_lead_out_of_its_folder(project, formula):
    steps = {"a": rows({"name": "../x"}), "it": step("write_csv", path={"formula": formula})}
    assert "has .. inside it" in project.fail(project.flow(steps, "a -> it"))


def test_a_bad_file_is_one_error_row_and_the_others_are_read(project):
    project.write("in/a.csv.gz", gzip.compress(b"id\n" + b"1\n" * 10_000)[:-10])
    project.write("in/b.csv", "other\n1\n")
    project.write("in/c.csv", "id\n3\n")
    good, bad = project.read(None, name="in/*", fields={"id": "long"})
    assert (good, [Path(row["error_file"]).name for row in bad]) == ([{"id": 3}], ["a.csv.gz", "b.csv"])
    assert "damaged or incomplete .gz" in bad[0]["error_message"]


def test_no_match_is_a_failure(project):
    assert "no file matches it" in project.fail(project.flow({"it": step("read_csv", path="./*.csv")}))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: zipped(a=data)])
def test_compression_is_known_by_content_and_comes_before_the_charset(project, pack):
    assert project.read(pack("a\né\n".encode("utf-16")), charset="utf-16") == ([{"a": "é"}], [])


def test_each_member_of_a_zip_is_a_file(project):
    content = zipped(**{"b.csv": "n\n2\n", "d/a.csv": "n\n1\n", "__MACOSX/._b.csv": "\0", "notes.txt": "n\n3\n"})
    good, _ = project.read(content, name="in.zip", member="*.csv", file_field="file")
    assert [(row["n"], row["file"].partition("in.zip")[2]) for row in good] == [(2, "/b.csv"), (1, "/d/a.csv")]
    assert values(project.read(content, name="in.zip")[0], "n") == [2, 1, 3]


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped(a=data)])
def test_what_unpacks_past_the_limit_is_refused(project, monkeypatch, pack):
    monkeypatch.setattr(compression, "LEAST_BOMB_BYTES", 2**20)
    content = pack(b"a\n" + (b"x" * 10**5 + b"\n") * 30)
    assert "250 times its size" in project.refusal(content)
    assert "`max_unpacked`" in project.refusal(content, max_unpacked="2MB")
    assert len(project.read(content, max_unpacked="4MB")[0]) == 30


@pytest.mark.parametrize("suffix", [".gz", ".zst", ".bz2", ".xz", ".zip"])
@pytest.mark.parametrize(
    ("kind", "name"), [("csv", "a.csv"), ("json", "a.jsonl"), ("parquet", "a.parquet"), ("excel", "a.xlsx")]
)
def test_a_name_with_such_a_suffix_is_written_compressed(project, kind, name, suffix):
    project.written([{"n": 1}], f"write_{kind}", name + suffix)
    assert compression.compression_of(compression.Document.of(Path(name + suffix))) == suffix
    assert project.read(None, kind=f"read_{kind}", name=name + suffix) == ([{"n": 1}], [])


@pytest.mark.parametrize(("before", "after"), [(None, b"n\n1\n"), (b"n\r\n0", b"n\r\n0\r\n1\r\n")])
def test_a_compressed_file_can_be_appended_to(project, before, after):
    if before:
        project.write("a.csv.gz", gzip.compress(before))
    project.written([{"n": 1}], "write_csv", "a.csv.gz", mode="append")
    assert gzip.decompress(Path("a.csv.gz").read_bytes()) == after


def test_a_dash_is_standard_input_and_output(project):
    flow = project.flow({"a": step("read_csv", path="-"), "b": step("write_json", path="-", lines=True)}, "a -> b")
    assert project.command("run", flow, input="n;x\n1;2,5\n").stdout == '{"n":1,"x":2.5}\n'
    assert project.command("run", flow, input="n,x\n1,2\n3\n", status=1).stdout == ""
    assert "can be read only once" in project.faults(project.flow(dict.fromkeys("ab", step("read_csv", path="-"))))[0]


def test_a_reader_with_an_input_reads_once_for_each_row(project):
    project.write("a.csv", "n\n1\n2\n")
    project.write("b.csv", "n,more\n3,x\n")
    names = rows(
        *({"file": name, "tag": at, "other": 0} for at, name in enumerate(["./b.csv", "a.csv", None, "gone", "a.csv"]))
    )
    steps = {"names": names, "it": step("read_csv", path={"formula": "in.file"}, keep=["tag"]), "bad": step("dummy")}
    project.run(
        project.flow(
            {**steps, "out": step("write_csv", path="./out.txt")}, "names -> it", "it -> out", "it.error -> bad"
        ),
        engine=["batch_rows=2"],
    )
    assert project.text("out.txt") == "tag,n,more\n0,3,x\n1,1,\n1,2,\n4,1,\n4,2,\n"
    assert sorted(values(project.rows("bad"), "error_message")) == [
        "cannot read it: no such file or directory",
        "null is not a path",
    ]


def test_with_no_input_rows_declared_fields_still_give_a_header(project):
    steps = {
        "files": step("list_files", path="./in/*", if_missing="skip"),
        "it": step("read_csv", path={"formula": "in.path"}, fields={"t": "datetime"}),
        "out": step("write_csv", path="./out.csv", phase=1),
    }
    project.run(project.flow(steps, "files -> it", "it -> out"))
    assert project.text("out.csv") == "t\n"


def test_a_path_from_rows_is_checked_before_the_run(project):
    reader = step("read_csv", path={"formula": "in.pth"})
    assert "no hop leads to this step" in project.faults(project.flow({"it": reader}))[0]
    assert (
        'Did you mean "path"?' in project.faults(project.flow({"a": rows({"path": "x"}), "it": reader}, "a -> it"))[0]
    )


@pytest.mark.parametrize(("kind", "suffix"), [("csv", "csv"), ("parquet", "parquet"), ("excel", "xlsx")])
def test_a_writer_can_share_rows_among_files(project, kind, suffix):
    records = [{"to": to, "n": n} for n, to in enumerate(["a", "b", "../../x", "a", "b/c"])]
    writer = step(f"write_{kind}", path={"formula": f'"./out/" .. in.to .. ".{suffix}"'})
    project.run(
        project.flow({"a": rows(*records), "it": writer, "bad": step("dummy")}, "a -> it", "it.error -> bad"),
        engine=["batch_rows=2"],
    )
    assert values(project.rows("bad"), "error_message") == [f'"./out/../../x.{suffix}" has .. inside it']
    found = [project.read(None, kind=f"read_{kind}", name=f"out/{name}.{suffix}")[0] for name in ("a", "b", "b/c")]
    assert [values(each, "n") for each in found] == [[0, 3], [1], [4]]


def test_two_writers_cannot_meet_in_one_file(project):
    steps = {"a": rows({"p": "x"}), "b": step("write_csv", path={"formula": "in.p"}), "c": step("write_csv", path="x")}
    assert "this phase writes it twice" in project.fail(project.flow(steps, "a -> b", "a -> c"))


def test_whole_files_are_read_and_written(project):
    project.write("in/a.txt", "\ufeffé\r\n")
    project.write("in/b.gz", packed := gzip.compress(b"text"))
    assert values(project.read(None, kind="read_file", name="in/*")[0], "content") == ["é\r\n", "text"]
    steps = {
        "a": step("read_file", path="./in/*", binary=True, file_field="file"),
        "b": step("write_file", path={"formula": 'strings.replace(in.file, "/in/", "/out/")'}),
    }
    project.run(project.flow(steps, "a -> b"))
    assert (project.text("out/a.txt"), Path("out/b.gz").read_bytes()) == ("\ufeffé\r\n", packed)


@pytest.mark.parametrize("engine", [[], ["batch_rows=2"]])
def test_small_whole_files_keep_their_names_and_errors(project, engine):
    for name, content in zip("abcdefgh", [b"A", b"B", b"C", b"D", b"\xff", b"", b"G", b"H"], strict=True):
        project.write(f"in/{name}", content)
    good, [bad] = project.read(None, engine, "read_file", "in/*", file_field="file", line_field="line")
    assert [(Path(row["file"]).name, row["line"], row["content"]) for row in good] == [
        (name, 1, "" if name == "f" else name.upper()) for name in "abcdfgh"
    ]
    assert (Path(bad["error_file"]).name, bad["error_message"][:20]) == ("e", "it is not UTF-8 text")


def test_two_rows_are_not_the_whole_of_one_file(project):
    flow = project.flow(
        {"a": rows({"content": "x"}, {"content": "y"}), "b": step("write_file", path="./out")}, "a -> b"
    )
    assert "more than one row would be the whole of out" in project.fail(flow)
    project.run(flow, overrides=["b.mode=append"])
    assert project.text("out") == "xy"


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "excel", "xml", "avro"])
def test_an_opened_file_can_be_read_in_another_process(project, kind):
    project.written([{"n": 1}, {"n": 2}], f"write_{kind}", "a")
    context = RunContext.of(Context("it", {}, Engine(), {}))
    reading = pickle.loads(pickle.dumps(step_class(f"read_{kind}")(path=project.folder / "a").open(context)))
    splits = pickle.loads(pickle.dumps(list(reading.splits())))
    outputs = [reading.finalise(split, reading.read(split, context), None, context)[0] for split in splits]
    assert [row for each in outputs for row in each["out"].frame.rows()] == [(1,), (2,)]


def test_a_zip_with_a_method_that_cannot_be_read_is_not_called_damaged(project):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "n\n1\n")
        archive.infolist()[0].compress_type = 9
    assert "compressed with Deflate64" in project.refusal(content.getvalue(), name="in.zip")


@pytest.mark.parametrize("engine", [[], ["memory=0.05KB", "batch_rows=7"]])
def test_each_file_of_a_path_formula_has_its_rows_in_order_whether_or_not_they_were_spilled(project, engine):
    writer = step("write_csv", path={"formula": '"./out/#{in.n % 3}.csv"'})
    project.run(project.flow({"source": numbers(50), "write": writer}, "source -> write"), engine=engine)
    for rest in range(3):
        assert project.text(f"out/{rest}.csv").split() == ["n", *map(str, range(rest, 50, 3))]

"""Old outputs that a run must not replace."""

import openpyxl
import pytest
from support import rows, step

FIELDS = {"n": "long"}


def reader(path="./in/*.csv", **settings):
    return step("read_csv", path=path, fields=FIELDS, **settings)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_missing_input_with_declared_fields_leaves_the_old_output(project, name):
    kind = {"csv": "csv", "parquet": "parquet", "xlsx": "excel"}[name.partition(".")[2]]
    steps = {"it": reader(), "out": step(f"write_{kind}", path=f"./{name}"), "bad": step("dummy")}
    others = {"none": rows(fields=FIELDS), "other": step("write_csv", path="./other.csv")}
    project.write("other.csv", "n\n1\n")
    old = project.write(name, "old")
    project.run(project.flow(steps | others, "it -> out", "it.error -> bad", "none -> other"))
    assert (old.read_text(), project.text("other.csv"), project.files()) == ("old", "n\n", {name, "other.csv"})
    assert "is left as it is" in project.log


def test_but_not_if_another_source_has_rows(project):
    steps = {"it": reader(), "more": rows({"n": 1}), "test": step("filter", condition="in.n < 0"), "bad": step("dummy")}
    project.write("out.csv", "n\n-5\n")
    flow = project.flow(
        steps | {"out": step("write_csv", path="./out.csv")},
        "it -> test",
        "more -> test",
        "test.true -> out",
        "it.error -> bad",
    )
    project.run(flow)
    assert project.text("out.csv") == "n\n"


def test_a_workbook_loses_no_sheet_unasked(project):
    def sheet(name, **settings):
        return step("write_excel", path="./book.xlsx", sheet=name, **settings)

    def names():
        return openpyxl.load_workbook(project.folder / "book.xlsx").sheetnames

    both = project.flow({"it": reader(), "good": sheet("Good"), "bad": sheet("Bad")}, "it -> good", "it.error -> bad")
    project.run(both)
    project.run(both)
    one = {"a": rows({"n": 1}), "it": sheet("good")}
    assert 'book.xlsx has the sheet "Bad", which would be lost' in project.fail(project.flow(one, "a -> it"))
    assert names() == ["Good", "Bad"]
    project.run(project.flow(one | {"it": sheet("good", mode="replace")}, "a -> it"))
    assert names() == ["good"]

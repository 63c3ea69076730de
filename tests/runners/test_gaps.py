"""What would do harm once rows have been set aside."""

import openpyxl
import pytest
from database_support import read, write
from support import rows, step

FIELDS = {"n": "long"}


def reader(path="./in/*.csv", **settings):
    return step("read_csv", path=path, fields=FIELDS, **settings)


@pytest.fixture
def files(project):
    project.write("in/a.csv", "n\n1\nx\n")
    project.write("in/b.csv", "other\n2\n")


def test_a_table_is_not_replaced_without_a_whole_file(db, files):
    db.sql("CREATE TABLE t (n int)", "INSERT INTO t VALUES (1), (2)")
    steps = {"it": reader(), "load": write(mode="replace"), "bad": write("rejects", mode="replace")}
    hops = "it -> load", "it.error -> bad"
    said = db.fail(steps, *hops)
    assert said.splitlines()[1:3] == [
        "So step load would replace the table without its rows.",
        "To go on without such a file, give it `if_unreadable: error`.",
    ]
    assert (said.startswith("step it: in/b.csv: there is no column"), db.sql("SELECT n FROM t")) == (True, [(1,), (2,)])
    assert db.run(steps | {"it": reader(if_unreadable="error")}, *hops)["load.out"] == 1
    assert db.run(steps | {"it": reader("./in/a.csv")}, *hops)["load.out"] == 1
    assert db.run(steps | {"load": write()}, *hops)["bad.out"] == 2


def test_a_file_that_could_not_be_read_is_deleted_only_by_its_error_row(project, files):
    steps = {"files": step("list_files", path="./in/*"), "it": reader({"formula": "in.path"}), "bad": step("dummy")}
    flow = project.flow({**steps, "delete": step("delete_files")}, "files -> it", "it.error -> bad", "files -> delete")
    assert "perhaps delete it unread" in project.fail(flow)
    assert len(list(project.folder.glob("in/*"))) == 2
    delete = step("delete_files", path={"formula": "in.error_file"})
    project.run(project.flow({**steps, "delete": delete}, "files -> it", "it.error -> delete"))
    assert list(project.folder.glob("in/*")) == []
    steps |= {"it": reader(), "delete": step("delete_files")}
    assert project.run(project.flow(steps, "it.error -> bad", "files -> delete"))["bad.out"] == 1


def test_a_row_that_was_set_aside_is_not_taken_for_removed(db, files):
    db.sql("CREATE TABLE t (n int PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    steps = {"old": read(table="t"), "new": reader("./in/a.csv"), "bad": step("dummy"), "delete": write(mode="delete")}
    hops, diff = ("old -> it.old", "new -> it.new", "new.error -> bad"), step("diff", keys=["n"])
    assert "step new: 1 error row\nSo step it would take" in db.fail(
        {**steps, "it": diff}, *hops, "it.removed -> delete"
    )
    assert db.run({**steps, "it": diff}, *hops, "it.same -> delete")["it.removed"] == 1
    assert db.run({**steps, "it": diff | {"allow_errors": True}}, *hops, "it.removed -> delete")["delete.out"] == 1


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

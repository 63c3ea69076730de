from database_support import ALL, on
from support import step


@on(*ALL)
def test_it_gives_tables_and_views_by_name(db):
    db.sql("CREATE TABLE c (n int)", "CREATE TABLE a (n int)", "CREATE VIEW b AS SELECT * FROM a")
    db.run({"it": step("list_tables", database="db")})
    schema = {"sqlite": "main", "mariadb": db.service["url"].rpartition("/")[2]}.get(db.kind, "public")
    listed = [("a", "table"), ("b", "view"), ("c", "table")]
    assert db.project.rows("it") == [{"schema": schema, "name": name, "kind": kind} for name, kind in listed]


@on("postgresql")
def test_a_schema_that_is_not_there_is_not_taken_for_an_empty_one(db):
    assert 'Did you mean "public"?' in db.fail({"it": step("list_tables", database="db", schema="pubilc")})

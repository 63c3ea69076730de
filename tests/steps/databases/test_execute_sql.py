import pytest
from database_support import ALL, KNOWN, execute, on, write
from support import numbers, step, values


@on(*ALL)
def test_a_script_runs_once_and_counts_its_rows(db):
    script = """
        BEGIN;
        CREATE TABLE t (s varchar(20)); -- a; comment
        INSERT INTO t VALUES ('a;b'), ('5% :x');
        UPDATE t SET s = :s WHERE s = 'a;b';
        SELECT * FROM t;
        COMMIT;
    """
    assert db.gives(execute(script, bind={"s": "'it; is'"})) == ([{"row_count": 3}], [])
    assert sorted(db.sql("SELECT * FROM t")) == [("5% :x",), ("it; is",)]


@on(*KNOWN)
def test_a_script_can_make_a_trigger(db):
    trigger = {
        "sqlite": "CREATE TRIGGER g BEFORE INSERT ON t WHEN new.n = 1 BEGIN SELECT RAISE(ABORT, 'not one'); END",
        "postgresql": "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ "
        "BEGIN IF new.n = 1 THEN RAISE 'not one'; END IF; RETURN new; END $$; "
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
        "mariadb": "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN IF new.n = 1 THEN "
        "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not one'; END IF; END",
    }
    db.project.write("make.sql", f"\ufeffCREATE TABLE t (n int);\r\n{trigger[db.kind]};\r\n")
    steps = {
        "make": step("execute_sql", database="db", file="./make.sql"),
        "a": numbers(3),
        "t": write(),
        "bad": step("dummy"),
    }
    db.run(steps, "a -> t", "t.error -> bad")
    assert (values(db.project.rows("bad"), "error_message"), db.sql("SELECT * FROM t")) == (["not one"], [(0,), (2,)])


@on(*ALL)
def test_a_row_whose_script_is_refused_leaves_nothing_of_it(db):
    db.sql("CREATE TABLE seen (n int)", "CREATE TABLE t (n int PRIMARY KEY)")
    it = execute("INSERT INTO seen VALUES (:n);\nINSERT INTO t VALUES (:n)", bind={"n": "10 // in.d"})
    good, bad = db.gives(it, [{"d": 1}, {"d": 0}, {"d": 1}, {"d": 2}])
    assert good == [{"d": 1, "row_count": 2}, {"d": 2, "row_count": 2}]
    assert (values(bad, "d"), bad[1]["error_message"][:19]) == ([0, 1], "line 2 of the SQL: ")
    assert db.sql("SELECT * FROM seen") == [(10,), (5,)]


def test_no_input_rows_run_nothing(db):
    assert db.gives(execute("no such SQL"), numbers(0)) == ([], [])


@on(*KNOWN)
def test_sql_that_is_wrong_fails_the_run_whatever_is_at_error(db):
    steps = {"it": execute("SELECT 1;\n\nSELEC 2"), "bad": step("dummy")}
    assert db.fail(steps, "it.error -> bad").startswith("step it: database db: line 3 of the SQL: ")


def test_rows_are_counted_after_with_and_returning(db):
    db.sql("CREATE TABLE t (n int)")
    for sql in ("WITH x AS (VALUES (1), (2)) INSERT INTO t SELECT * FROM x", "DELETE FROM t RETURNING n"):
        assert db.gives(execute(sql))[0] == [{"row_count": 2}]


@on("mariadb")
@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE u (temporary int)",
        "/*!40000 ALTER TABLE t DISABLE KEYS */",
        "SET @a = 1, autocommit = 1",
        "EXECUTE IMMEDIATE 'TRUNCATE t'",
    ],
)
def test_a_statement_that_commits_by_itself_takes_no_other_steps_rows_with_it(db, sql):
    db.sql("CREATE TABLE t (n int)")
    message = db.fail({"a": numbers(1), "t": write(), "it": execute(sql)}, "a -> t")
    assert "would commit what step t has done" in message
    assert db.sql("SELECT * FROM t") == []


@on("mariadb")
def test_a_procedure_may_commit_and_a_failed_run_says_so(db):
    db.sql("CREATE TABLE t (n int)", "CREATE PROCEDURE p() TRUNCATE t")
    db.run({"it": execute("CALL p()")})
    assert "may have committed" in db.fail({"it": execute("CALL p()"), "then": execute("SELECT nosuch")})


@on("mariadb")
def test_a_failed_run_says_what_may_stand(db):
    message = db.fail({"it": execute("CREATE TABLE t (n int); SELEC")})
    assert message.endswith("so some of what step it did may stand.\nNo other output was changed.")


@on("sqlite", "postgresql")
def test_some_statements_need_no_transaction(db):
    db.sql("CREATE TABLE t (n int)")
    vacuum = execute("INSERT INTO t VALUES (1); VACUUM", transaction=False)
    assert "later `phase`" in db.fail({"a": numbers(1), "t": write(), "it": vacuum}, "a -> t")
    db.run({"it": vacuum})
    assert db.sql("SELECT * FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("it", "words"), [(execute("VACUUM"), "transaction: false"), (execute("-- nothing"), "no statement")]
)
def test_wrong_settings_are_found_by_checking(db, it, words):
    [fault] = db.project.faults(db.flow({"it": it}))
    assert words in fault


def test_it_does_not_run_in_a_flows_test(db):
    db.flow({"it": execute("CREATE TABLE t (n)"), "a": numbers(1), "t": write()}, "a -> t")
    tests = "headrace: 1\nflow: ./main.flow.json\ntests:\n  it: {expect: {it: [{row_count: null}], t: [{n: 0}]}}"
    db.project.write("main.test.yaml", tests)
    db.project.command("test")
    assert "it.db" not in db.project.files()


@on(*ALL)
def test_many_refused_rows_leave_and_the_others_have_their_counts(db):
    db.sql("CREATE TABLE t (n int CHECK (n % 3 = 0))")
    good, bad = db.gives(execute("INSERT INTO t VALUES (:n), (:n)", bind={"n": "in.n"}), numbers(300))
    assert (good, len(bad)) == ([{"n": n, "row_count": 2} for n in range(0, 300, 3)], 200)
    assert db.sql("SELECT count(*) FROM t") == [(200,)]

"""PostgreSQL's rules, triggers and policies, and its sessions behind PgBouncer."""

import psycopg
import pytest
from database_support import execute, on, read, write
from servers import Pgbouncer
from support import numbers, rows, step, values

from headrace.connectors.database.pool import Pool

pytestmark = on("postgresql")
FEW_AND_MANY = pytest.mark.parametrize("count", [3, 300], ids=["one by one", "staged"])


@pytest.fixture(params=["psycopg", "psycopg2"])
def each_driver(db, request):
    db.service["url"] = f"postgresql+{request.param}://{db.service['url'].partition('://')[2]}"


def with_v(count):
    return step("generate", count=count, fields={"n": "in.index", "v": "7"})


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "keys": ["n"]}])
def test_an_insert_follows_a_rule_that_was_made_in_the_same_phase(db, settings):
    db.sql("CREATE TABLE t (n bigint PRIMARY KEY)", "CREATE TABLE moved (n bigint)")
    steps = {
        "one": rows({"n": -1}),
        "first": write(),
        "rule": execute("CREATE RULE away AS ON INSERT TO t DO INSTEAD INSERT INTO moved VALUES (new.n)"),
        "many": numbers(300),
        "second": write(**settings),
    }
    db.run(steps, "one -> first", "many -> second")
    assert db.sql("SELECT (SELECT array_agg(n) FROM t), (SELECT count(*) FROM moved)") == [([-1], 300)]


@FEW_AND_MANY
def test_a_row_that_a_rule_deletes_softly_counts_as_found(db, each_driver, count):
    db.sql(
        f"CREATE TABLE t AS SELECT n, false AS is_gone FROM generate_series(0, {count}) n",
        "CREATE RULE soft AS ON DELETE TO t DO INSTEAD UPDATE t SET is_gone = true WHERE n = old.n",
    )
    good, bad = db.gives(write(mode="delete", keys=["n"], if_none="error"), numbers(count))
    assert (len(good), bad, db.sql("SELECT count(*) FROM t WHERE is_gone")) == (count, [], [(count,)])


@FEW_AND_MANY
def test_an_upsert_adds_no_second_row_when_a_trigger_skips_the_update(db, each_driver, count):
    db.sql(
        f"CREATE TABLE t AS SELECT n, 7 AS v FROM generate_series(0, {count}) n",
        "CREATE TRIGGER skip BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    )
    assert db.gives(write(mode="upsert", keys=["n"]), with_v(count))[1] == []
    assert db.sql("SELECT count(*) FROM t") == [(count + 1,)]


@FEW_AND_MANY
def test_a_row_that_a_policy_keeps_from_changing_is_an_error_row(db, each_driver, count):
    db.sql(
        f"CREATE TABLE t AS SELECT n, 0 AS v FROM generate_series(0, {count}) n",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "GRANT ALL ON t TO PUBLIC",
        "CREATE POLICY seeing ON t FOR SELECT USING (true)",
        "CREATE POLICY changing ON t FOR UPDATE USING (n <> 2)",
    )
    steps = {
        "role": execute("SET LOCAL ROLE pg_monitor"),
        "source": with_v(count),
        "it": write(mode="update", keys=["n"]),
        "bad": step("dummy"),
    }
    db.run(steps, "source -> it", "it.error -> bad")
    assert values(db.project.rows("it.error"), "n") == [2]
    assert db.sql("SELECT count(*) FROM t WHERE v = 7") == [(count - 1,)]


@pytest.mark.parametrize("table", ["t", "seen"], ids=["by COPY", "by INSERT"])
def test_given_ids_are_kept_and_a_generated_column_is_refused(db, table):
    db.sql(
        "CREATE TABLE t (n bigint GENERATED ALWAYS AS IDENTITY, v bigint GENERATED ALWAYS AS (n * 2) STORED)",
        "CREATE VIEW seen AS SELECT * FROM t",
    )
    db.gives(write(table), [{"n": 40}])
    assert "generated column" in db.fail({"source": rows({"n": 1, "v": 5}), "it": write(table)}, "source -> it").lower()
    assert db.sql("SELECT * FROM t") == [(40, 80)]


@pytest.fixture(scope="module")
def pgbouncer(postgresql_server):
    with Pgbouncer(postgresql_server) as server:
        yield server


@pytest.fixture
def pooled(db, pgbouncer):
    """Sends the flows through PgBouncer. Returns a function that tells what its next client finds in the session."""
    url = db.service["url"] = pgbouncer.url(db.service["url"].rpartition("/")[2])

    def session():
        with psycopg.connect(url) as client:
            return client.execute(
                "SELECT pg_backend_pid(), current_user, current_setting('search_path'), current_setting('work_mem'), "
                "current_setting('lock_timeout'), coalesce(current_setting('app.tenant', true), ''), "
                "(SELECT count(*) FROM pg_class WHERE relpersistence = 't'), "
                "(SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors), "
                "(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"
            ).fetchone()

    return session


def test_the_next_client_of_pgbouncer_finds_no_staged_rows(db, pooled, each_driver):
    db.sql("CREATE TABLE t (n bigint PRIMARY KEY, v bigint)")
    before = pooled()
    db.gives(write(mode="upsert"), with_v(300))
    assert db.gives(read("SELECT count(*) AS n FROM t"))[0] == [{"n": 300}]
    assert pooled() == before


@pytest.mark.parametrize("fails", [False, True])
def test_the_next_client_of_pgbouncer_finds_nothing_of_a_script(db, pooled, each_driver, fails):
    db.sql("CREATE TABLE t (n bigint)")
    before = pooled()
    assert "5000kB" in before
    script = """
        INSERT INTO t VALUES (1); CREATE TEMP TABLE private AS SELECT 1; PREPARE p AS SELECT 1;
        DECLARE c CURSOR WITH HOLD FOR SELECT 1; SELECT pg_advisory_lock(1);
        SET search_path = ''; SET work_mem = 64; SET app.tenant = 'a'; SET ROLE pg_monitor;
    """
    summary = db.project.attempt(db.flow({"it": execute(script + ("SELEC" if fails else ""))}))
    assert (summary.status, db.sql("SELECT * FROM t")) == (("ERROR", []) if fails else ("FINISHED_OK", [(1,)]))
    assert pooled() == before


def test_advisory_locks_and_synchronous_commit_last_until_the_commit(db, each_driver, monkeypatch):
    """Otherwise a run that waits for the lock would get it, and not see what the holder has done."""
    locks = "SELECT mode, classid, objid, objsubid FROM pg_locks WHERE locktype = 'advisory' ORDER BY 1, 2, 3, 4"
    seen, commit = [], Pool.commit

    def watched(pool):
        seen.append((db.sql(locks), pool._writer.fetch("SHOW synchronous_commit")))
        commit(pool)

    monkeypatch.setattr(Pool, "commit", watched)
    script = """
        SET LOCAL synchronous_commit = remote_apply;
        SELECT pg_advisory_lock(-2), pg_advisory_lock(-3, 4), pg_advisory_lock_shared(5), pg_advisory_lock_shared(6, 7)
    """
    db.run({"it": execute(script)})
    held = [
        ("ExclusiveLock", 2**32 - 3, 4, 2),
        ("ExclusiveLock", 2**32 - 1, 2**32 - 2, 1),
        ("ShareLock", 0, 5, 1),
        ("ShareLock", 6, 7, 2),
    ]
    assert seen == [(held, [("remote_apply",)])]


def test_a_script_that_locks_a_table_first_sees_all_that_was_committed_before_the_lock(db, each_driver, monkeypatch):
    """Under REPEATABLE READ, a transaction sees the database as it was at its first query."""
    name = db.service["url"].rpartition("/")[2]
    db.sql("CREATE TABLE t (n bigint)", f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    run = Pool.run

    def after_another_client(*arguments):
        db.sql("INSERT INTO t VALUES (1)")
        return run(*arguments)

    monkeypatch.setattr(Pool, "run", after_another_client)
    db.run({"it": execute("LOCK TABLE t; INSERT INTO t SELECT coalesce(max(n), 0) + 1 FROM t")})
    assert db.sql("SELECT n FROM t ORDER BY n") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("sql", "bind", "found"),
    [
        ("SELECT :a AS v", {"a": r'''"'); DROP TABLE t; -- \\ $1 %s :a"'''}, [r"'); DROP TABLE t; -- \ $1 %s :a"]),
        ("SELECT :a / 4 AS v", {"a": "0.1 + 0.2"}, [(0.1 + 0.2) / 4]),
        ("SELECT 1-:a AS v WHERE '%' LIKE '%'", {"a": "-2"}, [3]),
        ("SELECT n AS v FROM t ORDER BY :a, n DESC LIMIT :b", {"a": "1", "b": "2"}, [3, 2]),
        ("SELECT n AS v FROM t WHERE c = :a", {"a": "'ab '"}, [2]),
        ("SELECT n AS v FROM t WHERE n = :a AND :a + 1 = 4", {"a": "'3'"}, [3]),
        ("SELECT n AS v FROM t WHERE :a IS NULL OR n = :a ORDER BY n", {"a": "nil"}, [1, 2, 3]),
        ("SELECT n AS v FROM t WHERE c IN (:a) AND n NOT IN (:b)", {"a": "['a', 'ab', nil]", "b": "[1]"}, [2]),
        ("WITH q AS (SELECT :a AS b) SELECT encode(b, 'hex') AS v FROM q -- end", {"a": "0b00FF27"}, ["00ff27"]),
        ("SELECT :a = '2024-01-31 12:00:00.5Z' AS v", {"a": "2024-01-31T12:00:00.5Z"}, [True]),
    ],
)
def test_a_bound_value_keeps_its_meaning_in_a_query_that_is_copied(db, sql, bind, found):
    db.sql("CREATE TABLE t (n int, c char(3))", "INSERT INTO t VALUES (1, 'a'), (2, 'ab'), (3, 'abc')")
    assert values(db.gives(read(sql, bind=bind))[0], "v") == found


def test_a_bound_secret_is_never_in_the_text_that_the_server_shows_and_logs(db, monkeypatch):
    monkeypatch.setenv("key", "hush-1234")
    query = read("SELECT strpos(current_query(), :a) > 0 AS shown", bind={"a": "params.key"})
    for key, is_shown in (("plain-1234", True), ({"secret": "key"}, False)):
        db.project.run(db.flow({"it": query}, parameters={"key": {"default": key}}))
        assert values(db.project.rows("it"), "shown") == [is_shown]


def test_refused_rows_and_bound_queries_work_through_pgbouncer(db, pooled):
    db.sql("CREATE TABLE t (n bigint CHECK (n % 3 = 0))")
    before = pooled()
    assert len(db.gives(write(), numbers(900))[1]) == 600
    assert db.gives(read("SELECT count(*) AS n FROM t WHERE n >= :a", bind={"a": "3"}))[0] == [{"n": 299}]
    assert pooled() == before


@pytest.mark.parametrize(
    ("action", "words"),
    [("PERFORM pg_terminate_backend(pg_backend_pid())", "connection"), ("PERFORM nosuch()", "nosuch")],
)
def test_an_error_that_is_not_about_a_row_fails_the_run_among_refused_rows(db, action, words):
    body = f"BEGIN IF new.n = 100 THEN {action}; END IF; RETURN new; END"
    db.sql(
        "CREATE TABLE t (n bigint CHECK (n % 2 = 1))",
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS '{body}'",
        "CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
    )
    message = db.fail({"a": numbers(300), "it": write(), "bad": step("dummy")}, "a -> it", "it.error -> bad")
    assert message.startswith("step it: database db: ")
    assert words in message
    assert db.sql("SELECT * FROM t") == []


def test_refused_rows_wait_only_once_for_another_sessions_lock(db):
    db.sql("CREATE TABLE t (n bigint PRIMARY KEY)", "INSERT INTO t SELECT generate_series(0, 1999)")
    db.service["timeout"] = "200ms"
    with psycopg.connect(db.service["url"], password=db.service["password"]) as other:
        other.execute("INSERT INTO t SELECT generate_series(2000, 9999)")
        steps = {"a": numbers(10_000), "it": write(), "bad": step("dummy")}
        assert "lock timeout" in db.fail(steps, "a -> it", "it.error -> bad")

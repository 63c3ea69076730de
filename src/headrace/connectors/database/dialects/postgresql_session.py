"""The part of a PostgreSQL connection that works through both psycopg and psycopg2.

What users' SQL has left in the session is undone while its transaction is still open. Behind a pooler such as PgBouncer
in transaction mode, the session goes to another client as soon as the transaction ends. Closing the connection then
comes too late, and DISCARD ALL is not allowed inside a transaction.
"""

import sqlalchemy as sa

from headrace.connectors.database.connection import ROW_SAVEPOINT, Connection
from headrace.connectors.database.results import Row
from headrace.connectors.database.service import Database
from headrace.connectors.database.statements import PARAM

# pg_settings lacks the user and the role. The role comes last, since setting the user resets it.
_OWN_SETTINGS = """
SELECT 'session_authorization', current_setting('session_authorization')
UNION ALL SELECT name, setting FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction\\_%'
UNION ALL SELECT 'role', current_setting('role')
"""
# Each advisory lock is taken again for the transaction. pg_locks has a key of 64 bits, or two of 32, as two numbers.
_KEEP_LOCKS = """
SELECT CASE
  WHEN objsubid = 1 AND mode = 'ShareLock' THEN pg_try_advisory_xact_lock_shared(classid::int8 << 32 | objid::int8)
  WHEN objsubid = 1 THEN pg_try_advisory_xact_lock(classid::int8 << 32 | objid::int8)
  WHEN mode = 'ShareLock' THEN pg_try_advisory_xact_lock_shared(classid::int4, objid::int4)
  ELSE pg_try_advisory_xact_lock(classid::int4, objid::int4)
END FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""
_DISCARD = (
    "CLOSE ALL; RESET ALL; DEALLOCATE ALL; UNLISTEN *; SELECT pg_catalog.pg_advisory_unlock_all(); "
    "DISCARD TEMP; DISCARD SEQUENCES"
)
# A rule or a trigger, also a partition's, may take a row and leave it uncounted. The event type 1 is SELECT.
# Under row-level security the count is needed all the same, as nothing else shows that a policy has kept a row back.
_COUNTS_ROWS_MET = (
    "row_security_active(c.oid) OR NOT relhassubclass "
    "AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1') "
    "AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)"
)


class PostgresqlSession(Connection):
    """A PostgreSQL connection that resets its session and knows which row counts to trust. psycopg2 uses it as is."""

    next_row_savepoint = (f"RELEASE {ROW_SAVEPOINT}; SAVEPOINT {ROW_SAVEPOINT}",)

    def __init__(self, connection: sa.Connection, service: Database) -> None:
        super().__init__(connection, service)
        self._first_settings: list[Row] = []
        self._has_run_users_sql = False

    def start(self) -> None:
        self._save_settings()
        super().start()

    def _save_settings(self) -> None:
        """Notes the settings that the session has been given so far, as by a pooler's own query on connecting."""
        if self.is_writing:
            self._first_settings = self.fetch(_OWN_SETTINGS)
            # That query must not fix the transaction's snapshot before users' SQL has taken its locks.
            # As one message, this does not let a pooler give the session away.
            self.execute("ROLLBACK; BEGIN")

    def prepare(self) -> None:
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")
        self.reset_session()

    def expect_users_sql(self) -> None:
        self._has_run_users_sql = not self.driver.autocommit

    def reset_session(self) -> None:
        """Drops temporary tables, cursors, prepared statements and session locks, and puts back the settings.

        Advisory locks and `synchronous_commit` matter to the commit itself, so they last until the transaction ends.
        """
        if not self._has_run_users_sql:
            return
        self._has_run_users_sql = False
        [durability] = self.fetch("SHOW synchronous_commit")
        self.execute(f"{_KEEP_LOCKS}; {_DISCARD}")
        for setting in self._first_settings:
            self.execute(f"SELECT pg_catalog.set_config({PARAM}, {PARAM}, false)", setting)
        self.execute(f"SELECT pg_catalog.set_config('synchronous_commit', {PARAM}, true)", durability)

    def has_exact_counts(self, table: str) -> bool:
        return self._table_satisfies(_COUNTS_ROWS_MET, table)

    def _table_satisfies(self, condition: str, table: str) -> bool:
        """Whether a condition holds for the table's row of pg_class, which is named `c`."""
        found = self.fetch(f"SELECT {condition} FROM pg_class c WHERE oid = CAST({PARAM} AS regclass)", [table])
        return bool(found[0][0])

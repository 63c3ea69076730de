"""Changes by key with statements for each row, which work on any table of any database."""

from collections.abc import Callable

import polars as pl

from headrace.connectors.database.changes.spec import ChangeSpec
from headrace.connectors.database.connection import Connection
from headrace.connectors.database.results import Row
from headrace.connectors.database.statements import PARAM, Statement
from headrace.sdk.data import columns


class RowChanges:
    """Applies one row at a time. With `skips_equal`, it first asks whether the row would change anything."""

    def __init__(self, conn: Connection, spec: ChangeSpec, trusts_counts: bool, skips_equal: bool) -> None:
        self._conn, self._spec, self._trusts_counts = conn, spec, trusts_counts
        self._is_counted = trusts_counts and conn.service.flavor != "other"
        """Whether the driver is known to report changed rows. Until it is, each row is looked for first."""
        table, quote = spec.table, conn.quote
        where = " AND ".join(f"{quote(name)} = {PARAM}" for name in spec.keys)
        new = {name: spec.new_value(name, PARAM, quote(name)) for name in spec.changed}
        self._insertion = conn.insert_sql(table.sql, [*spec.changed, *spec.keys])
        self._search = Statement.internal(f"SELECT 1 FROM {table.sql} WHERE {where}")
        self._change = self._comparison = None
        if spec.mode == "delete":
            self._change = Statement.internal(f"DELETE FROM {table.sql} WHERE {where}")
        elif new:
            settings = ", ".join(f"{quote(name)} = {value}" for name, value in new.items())
            self._change = Statement.internal(f"UPDATE {table.sql} SET {settings} WHERE {where}")
            if skips_equal:
                differs = conn.differs([(table.column(name), quote(name), value) for name, value in new.items()])
                self._comparison = Statement.internal(f"SELECT {differs} FROM {table.sql} WHERE {where}")

    def applier(self, frame: pl.DataFrame) -> Callable[[int], bool]:
        """A function that applies the row with some index, and returns whether it matched any."""
        spec, by_name = self._spec, columns(frame)
        names = [*spec.changed, *spec.keys, *spec.usual_keys(frame)]
        rows = list(zip(*(self._conn.values(by_name[name]) for name in names), strict=True))
        first_key, first_usual = len(spec.changed), len(spec.names)

        def apply(at: int) -> bool:
            values, keys, usual = rows[at][:first_key], rows[at][first_key:first_usual], rows[at][first_usual:]
            if self._changes(values, keys) or (usual != keys and self._changes(values, usual)):
                return True
            if spec.mode == "upsert":
                self._conn.execute(self._insertion, (*values, *keys))
            return False

        return apply

    def _changes(self, values: Row, keys: Row) -> bool:
        """Changes the table's rows that have these keys. Returns whether there were any."""
        conn, row = self._conn, (*values, *keys)
        if self._change is None:
            return bool(conn.fetch(self._search, keys))
        if self._comparison is not None:
            found = conn.fetch(self._comparison, row)
            if not any(differs for (differs,) in found):
                return bool(found)
        elif not self._is_counted and not conn.fetch(self._search, keys):
            return False
        count = conn.execute(self._change, row)
        if not self._trusts_counts:
            return True
        self._is_counted = count is not None
        return count != 0

"""Changes by key in bulk: rows are loaded into a temporary table, which statements then join with their target."""

import os

import polars as pl

from headrace.connectors.database.catalog import TableTraits
from headrace.connectors.database.changes.spec import ChangeSpec, usual_form
from headrace.connectors.database.connection import Connection, matching
from headrace.sdk import RefusedError
from headrace.sdk.data import columns, counting, frame_of

_MOST_SPREAD = 3


class StagedChanges:
    """Applies rows with distinct keys through a staging table, which has the target's types and collations.

    In a plain table, a row that would change nothing is not updated.
    """

    def __init__(self, conn: Connection, spec: ChangeSpec, traits: TableTraits, trusts_counts: bool) -> None:
        self._conn, self._spec, self._trusts_counts = conn, spec, trusts_counts
        self._table, self._staged = spec.table.sql, f"headrace_{os.urandom(6).hex()}"
        sources = {name: name for name in spec.names} | {usual_form(key): key for key in spec.spelled_keys}
        self._aliases = {name: f"c{at}" for at, name in enumerate(sources)}
        self._has_exact_keys = all(spec.table.column(key).has_exact_equality for key in spec.keys)
        self._is_key_unique = frozenset(spec.keys) in traits.unique_keys
        self._may_update_first = spec.mode != "delete" and self._is_key_unique and spec.are_rows_independent(traits)
        self._do_all_change = False
        """Whether each of the last rows changed one in the table. The next are then expected to do so too."""
        # The outer join makes each column nullable.
        like = ", ".join(f"t.{conn.quote(sources[name])} AS {alias}" for name, alias in self._aliases.items())
        like = f"SELECT {like}, 1000000000 AS n FROM (SELECT 1 AS one) d LEFT JOIN {self._table} t ON 1 = 0 LIMIT 0"
        self._keys = [self._aliases[key] for key in spec.keys]
        self._creation = conn.staging_table_sql(self._staged, like, self._keys if self._has_exact_keys else ["n"])
        self._match = self._matching(self._keys)
        self._settings, compared = [], []
        for name in spec.changed:
            old = f"t.{conn.quote(name)}"
            new = spec.new_value(name, f"{self._staged}.{self._aliases[name]}", old)
            self._settings.append((conn.quote(name), new))
            compared.append((spec.table.column(name), old, new))
        self._differs = conn.differs(compared) if traits.is_plain and compared else "1 = 1"
        if spec.mode != "delete" and not compared:
            self._differs = "1 = 0"

    def empty(self) -> None:
        """Makes the staging table, or empties it. It may have gone with a rollback."""
        for statement in self._creation:
            self._conn.execute(statement)

    def apply(self, frame: pl.DataFrame) -> list[int]:
        """Applies the rows. For an update or a delete, it returns the indexes of those that matched none."""
        conn, spec = self._conn, self._spec
        self._fill(frame)
        if spec.mode == "delete" and not spec.reports_unmatched:
            self._change(frame)
            return []
        repeated = f"SELECT 1 FROM {self._staged} GROUP BY {', '.join(self._keys)} HAVING count(*) > 1 LIMIT 1"
        if not self._has_exact_keys and conn.fetch(repeated):
            raise RefusedError("the database takes two of these keys for one, so they must go one by one")
        # If the update meets every row, nothing is left to find out. If not, the rows that it has met are now equal.
        if self._do_all_change and self._change(frame) == frame.height:
            return []
        unmatched, changing = self._compare(frame)
        self._do_all_change = self._may_update_first and len(changing) == frame.height
        is_inserting = spec.mode == "upsert" and len(unmatched) > 0
        staged = frame
        # With fewer rows the second join is cheaper, and it must not meet the rows that are inserted.
        if len(changing) and (is_inserting or len(changing) < frame.height // 2):
            self._fill(staged := frame[changing.unique().sort()])
        if is_inserting:
            # Inserts go first, so that none takes a unique value that only a later row gives up.
            by_name = columns(frame[unmatched])
            conn.insert(self._table, frame_of({name: by_name[name] for name in spec.names}, len(unmatched)))
        count = self._change(staged) if len(changing) else None
        if self._trusts_counts and count is not None and count < len(changing):
            raise RefusedError("a policy or another session kept some rows from changing, so they must go one by one")
        return unmatched.to_list() if spec.reports_unmatched else []

    def _fill(self, frame: pl.DataFrame) -> None:
        """Stages just these rows, each with the form of its keys that the table has."""
        conn, staged = self._conn, self._staged
        values = {self._aliases[name]: each for name, each in columns(frame).items()}
        self.empty()
        conn.insert(staged, frame_of(values | {"n": counting(frame.height)}, frame.height))
        conn.analyze(staged, self._keys)
        if (others := [self._aliases[name] for name in self._spec.usual_keys(frame)]) != self._keys:
            settings = ", ".join(f"{key} = {other}" for key, other in zip(self._keys, others, strict=True))
            exists = f"EXISTS (SELECT 1 FROM {self._table} t WHERE "
            conn.execute(
                f"UPDATE {staged} SET {settings} WHERE {exists}{self._matching(others)}) AND NOT {exists}{self._match})"
            )

    def _compare(self, frame: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """The indexes of the staged rows that match none, and of the one that changes each row of the table."""
        conn, staged = self._conn, self._staged
        is_unmatched = f"t.{conn.quote(self._spec.keys[0])} IS NULL"
        joined = conn.left_join(self._table, staged, self._match, self._key_range(frame))
        found = conn.fetch_longs(
            f"CASE WHEN {is_unmatched} THEN -1 - {staged}.n ELSE {staged}.n END",
            f"FROM {joined} WHERE {is_unmatched} OR {self._differs}",
        )
        return (-1 - found.filter(found < 0)).sort(), found.filter(found >= 0)

    def _change(self, frame: pl.DataFrame) -> int | None:
        conn, table, staged = self._conn, self._table, self._staged
        if self._spec.mode == "delete":
            keys = [conn.quote(key) for key in self._spec.keys]
            return conn.execute(conn.delete_from(table, staged, list(zip(keys, self._keys, strict=True))))
        match = f"{self._match} AND ({self._differs})"
        return conn.execute(conn.update_from(table, staged, match, self._key_range(frame), self._settings))

    def _key_range(self, frame: pl.DataFrame) -> str:
        """A condition for the table's rows that lie between these, if they can be few more. Otherwise it is empty."""
        keys = columns(frame)[key := self._spec.keys[0]]
        if not self._is_key_unique or len(self._spec.keys) > 1 or self._spec.table.column(key).kind != "integer":
            return ""
        least, most = keys.min(), keys.max()
        if isinstance(least, int) and isinstance(most, int) and most - least < _MOST_SPREAD * len(keys):
            return self._conn.between(f"t.{self._conn.quote(key)}", least, most)
        return ""

    def _matching(self, aliases: list[str]) -> str:
        return matching(self._staged, list(zip(map(self._conn.quote, self._spec.keys), aliases, strict=True)))

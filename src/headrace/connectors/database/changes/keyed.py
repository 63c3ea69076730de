"""Chooses how rows are changed by key: by the database's own upsert, through a staging table, or one by one."""

from collections.abc import Callable, Iterator
from functools import cached_property

import polars as pl

from headrace.connectors.database.catalog import TableTraits
from headrace.connectors.database.changes.row_by_row import RowChanges
from headrace.connectors.database.changes.spec import ChangeSpec
from headrace.connectors.database.changes.staged import StagedChanges
from headrace.connectors.database.connection import Connection, DatabaseError, OutageError
from headrace.sdk import RunContext
from headrace.sdk.data import LONG, columns, counting, frame_of

_LEAST_BULK_ROWS = 200
_ROWS_CONVERTED_AT_ONCE = 1024

_Group = tuple[pl.Series, bool]
"""The indexes of some rows, and whether they can be applied in bulk."""


class KeyedChanges:
    """Applies upserts, updates or deletes to a table by key. Rows with the same key are applied in their order."""

    def __init__(self, conn: Connection, spec: ChangeSpec, context: RunContext) -> None:
        self._conn, self._spec, self._context = conn, spec, context
        self._trusts_counts = conn.has_exact_counts(spec.table.sql)
        """Whether row counts are reliable. A rule or a trigger may spoil them, so rows are then looked for first."""

    def apply(self, frame: pl.DataFrame) -> list[int]:
        """Applies the rows, and returns the indexes of those that matched none, if the step needs them."""
        spec, is_many = self._spec, frame.height >= _LEAST_BULK_ROWS
        if is_many and frame.width == len(spec.names) and self._upsert_clause:
            return self._by_upsert(frame)
        if not is_many or self._staged is None:
            return self._one_by_one(frame)
        unmatched = []
        for rows, is_bulk in self._groups(frame):
            self._context.pool.check_cancelled()
            apply = self._staged.apply if is_bulk else self._one_by_one
            found = apply(frame if len(rows) == frame.height else frame[rows])
            unmatched += rows.gather(pl.Series(found, dtype=LONG)).to_list()
        return unmatched

    def applier(self, frame: pl.DataFrame) -> Callable[[int], bool]:
        """A function that applies the row with some index, and returns whether it matched any."""
        return self._rows.applier(frame)

    def _by_upsert(self, frame: pl.DataFrame) -> list[int]:
        """For an update, it leaves out the rows that an upsert would insert."""
        conn, spec, absent = self._conn, self._spec, list[int]()
        if spec.mode == "update":
            by_name = columns(frame)
            absent = conn.absent_keys(spec.table.sql, frame_of({key: by_name[key] for key in spec.keys}, frame.height))
        present = frame.filter(~counting(frame.height).is_in(absent)) if absent else frame
        conn.insert(spec.table.sql, present, clause=self._upsert_clause)
        return absent if spec.reports_unmatched else []

    def _one_by_one(self, frame: pl.DataFrame) -> list[int]:
        unmatched = []
        for start in range(0, frame.height, _ROWS_CONVERTED_AT_ONCE):
            self._context.pool.check_cancelled()
            apply = self.applier(some := frame.slice(start, _ROWS_CONVERTED_AT_ONCE))
            unmatched += [start + at for at in range(some.height) if not apply(at)]
        return unmatched if self._spec.reports_unmatched else []

    def _groups(self, frame: pl.DataFrame) -> Iterator[_Group]:
        """Divides the rows. A group for bulk is large and repeats no key, as a statement changes a row only once."""
        by_name = columns(frame)
        keys = frame_of({str(at): by_name[name] for at, name in enumerate(self._spec.usual_keys(frame))}, frame.height)
        if keys.n_unique() == keys.height:
            return iter([(counting(keys.height), True)])
        return _by_occurrence(keys) if self._are_rows_independent else _by_range(keys)

    @cached_property
    def _traits(self) -> TableTraits:
        return self._conn.traits(self._spec.table.name, self._spec.table.schema)

    @cached_property
    def _are_rows_independent(self) -> bool:
        return self._spec.are_rows_independent(self._traits)

    @cached_property
    def _upsert_clause(self) -> str:
        """What makes an INSERT make this change exactly, if anything does.

        The database checks each row as a new one first, so it must be whole. Any other unique key would match too.
        """
        spec = self._spec
        is_whole = len(spec.names) == len(spec.table.columns) and spec.changed and not spec.keep_if_nil
        is_upsert = spec.mode == "upsert" or (spec.mode == "update" and self._conn.updates_by_upsert)
        if not is_upsert or not is_whole or not self._are_rows_independent:
            return ""
        if set(self._traits.unique_keys) != {frozenset(spec.keys)}:
            return ""
        return self._conn.upsert_clause(spec.table.sql, spec.keys, [spec.table.column(name) for name in spec.changed])

    @cached_property
    def _rows(self) -> RowChanges:
        skips_equal = self._conn.rewrites_equal_rows and self._traits.is_plain
        return RowChanges(self._conn, self._spec, self._trusts_counts, skips_equal)

    @cached_property
    def _staged(self) -> StagedChanges | None:
        conn = self._conn
        if conn.staging == "never" or (conn.staging == "independent rows" and not self._are_rows_independent):
            return None
        staged = StagedChanges(conn, self._spec, self._traits, self._trusts_counts)
        try:
            with conn.savepoint("headrace_staging"):
                staged.empty()
        except DatabaseError as error:
            if isinstance(error, OutageError) or conn.is_aborted:
                raise
            self._context.pool.check_cancelled()
            self._context.say("warning", f"it changes rows one by one, as it cannot make a temporary table: {error}")
            return None
        return staged


def _by_occurrence(keys: pl.DataFrame) -> Iterator[_Group]:
    """The first row of each key, then the second of each, and so on, for as long as those are many."""
    numbered = keys.select(row=pl.int_range(pl.len()), turn=pl.int_range(pl.len()).over(keys.columns))
    sizes = numbered.group_by("turn").len()
    turns = int((sizes["len"] >= _LEAST_BULK_ROWS).sum())
    ordered = numbered.with_columns(pl.col("turn").clip(upper_bound=turns)).sort("turn", "row")
    for group in ordered.partition_by("turn"):
        yield group["row"], group["turn"][0] < turns


def _by_range(keys: pl.DataFrame) -> Iterator[_Group]:
    """Consecutive rows, in their order."""
    rows, done, start = counting(keys.height), 0, 0
    repeats = keys.with_row_index("row").select("row", before=pl.col("row").shift().over(keys.columns))
    for row, before in [*repeats.drop_nulls().rows(), (keys.height, keys.height)]:
        if before < start:
            continue
        if row - start >= _LEAST_BULK_ROWS:
            if done < start:
                yield rows[done:start], False
            yield rows[start:row], True
            done = row
        start = row
    if done < keys.height:
        yield rows[done:], False

"""One `write_table` step's work in one phase."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from headrace.data.batch import Batch
from headrace.data.errors import RunError, quoted
from headrace.data.frames import columns, frame_of
from headrace.data.types import Schema
from headrace.flow.context import Context
from headrace.flow.refusals import Refusal, Refusals, other_rows, refused_rows
from headrace.flow.step import Outputs, Transaction
from headrace.services.database.changes import Changes
from headrace.services.database.columns import Column
from headrace.services.database.isolation import Isolator
from headrace.services.database.link import DatabaseError, Link
from headrace.services.database.tables import Table, existing_table, find_table, folded, for_column

if TYPE_CHECKING:
    from headrace.steps.databases.write_table import WriteTable

# Where a driver takes rows as Python's objects, a whole batch of those would be large.
_ROWS_AT_ONCE = 50_000


class _Way(NamedTuple):
    """How rows with certain fields go in."""

    columns: Mapping[str, Column]
    """By field."""
    keys: list[str]
    changes: Changes | None


class Load(Transaction[bytes | None]):
    def __init__(self, step: "WriteTable", context: Context) -> None:
        self._step = step
        self._context = context
        self._pool = context.opened.get(step.database)
        self._isolator = Isolator(context.most_errors)
        self._table: Table | None = None
        self._ways: dict[tuple[str, ...], _Way] = {}
        self._written = 0

    def stage(self, batch: Batch, encoded: bytes | None) -> Outputs:
        if not batch.frame.width:
            if len(batch):
                raise RunError("its rows have no fields")
            return {}
        with self._pool.writing(self._context) as link:
            table = self._table = self._table or self._opened(link, batch.schema)
            if (fields := tuple(batch.schema)) not in self._ways:
                self._ways[fields] = self._way(link, table, batch.schema)
            refusals, unmet = self._write(link, table, self._ways[fields], batch, encoded)
        if_none = self._step.if_none or ("error" if self._step.mode == "update" else "keep")
        missing = dict.fromkeys(
            unmet, Refusal(None, f"{table.name} has no row with its keys; `if_none` can keep or drop it")
        )
        if if_none == "error":
            self._isolator.count(missing)
            refusals |= missing
        left_out = refusals | missing if if_none == "drop" else refusals
        done = batch.gather(other_rows(len(batch), left_out)) if left_out else batch
        self._written += len(done)
        return {
            "out": batch.cleared() if self._isolator.has_given_up else done,
            "error": refused_rows(batch, refusals, self._context),
        }

    def stage_nothing(self) -> None:
        if self._step.allow_empty:
            with self._pool.writing(self._context) as link:
                if (table := find_table(link, self._step.table, self._step.schema_)) is not None:
                    self._empty(link, table)

    def prepare(self) -> None:
        if self._step.mode == "replace" and not self._written and not self._step.allow_empty:
            raise RunError(
                f"it has no rows to replace those of {self._step.table} with\nSet `allow_empty` if that may be so."
            )

    def _opened(self, link: Link, schema: Schema) -> Table:
        step = self._step
        may_create = step.mode in ("insert", "replace") if step.create is None else step.create
        if (table := find_table(link, step.table, step.schema_)) is None:
            if may_create:
                self._pool.create_table(link, link.quote(step.schema_, step.table), self._definitions(link, schema))
            table = existing_table(link, step.table, step.schema_, "`create: true` makes it." * (step.mode == "upsert"))
        if step.mode == "replace":
            self._empty(link, table)
        link.check_transactional(table.name, table.schema)
        self._pool.written.setdefault(table.sql.casefold(), self._context.step)
        return table

    def _definitions(self, link: Link, schema: Schema) -> str:
        keys = [next((name for name in schema if folded(name) == folded(key)), key) for key in self._step.keys]
        self._context.known_fields(schema, keys, "keys")
        most = link.connection.dialect.max_identifier_length
        for name in (self._step.table, *schema):
            # PostgreSQL would cut it.
            if len(name.encode() if self._pool.flavor == "postgresql" else name) > most:
                raise DatabaseError(f"the name {quoted(name)} is longer than the {most} that it allows")
        parts = [
            f"{link.quote(name)} {link.type_for(dtype, name in keys)}{' NOT NULL' * (name in keys)}"
            for name, dtype in schema.items()
        ]
        return ", ".join(parts + [f"PRIMARY KEY ({', '.join(map(link.quote, keys))})"] * bool(keys))

    def _empty(self, link: Link, table: Table) -> None:
        """DELETE, since TRUNCATE would commit in MySQL, and in PostgreSQL would lock readers out until the end."""
        link.check_transactional(table.name, table.schema)
        if other := self._pool.written.get(table.sql.casefold()):
            raise RunError(
                f"it would delete what step {other} has just written to {table.name}\nLead both hops to one step."
            )
        for within, name in link.dependents(table.name, table.schema):
            if name.casefold() != table.name.casefold() and link.fetch(
                f"SELECT 1 WHERE EXISTS (SELECT 1 FROM {link.quote(within, name)})"
            ):
                raise RunError(
                    f"deleting the rows of {table.name} would delete or change those of {name} that refer to them\n"
                    f"Use `mode: upsert`, or empty {name} first with `execute_sql`."
                )
        link.execute(f"DELETE FROM {table.sql}")

    def _way(self, link: Link, table: Table, schema: Schema) -> _Way:
        step, keys = self._step, []
        if step.mode in ("upsert", "update", "delete"):
            keys = [table.column(name).name for name in step.keys] or table.primary_key(link)
            if not keys:
                raise RunError(
                    f"{table.name} has no primary key\nName the columns that say which row is meant in `keys`."
                )
            if step.keys and not table.has_index_on(keys, link):
                self._context.say("warning", f"{table.name} has no index on {', '.join(keys)}, so this may be slow")
        fields = [name for name in schema if step.mode != "delete" or folded(name) in map(folded, keys)]
        met = {name: table.column(name, "for the field ") for name in fields}
        first: dict[str, str] = {}
        for field, column in met.items():
            if (other := first.setdefault(column.name, field)) != field:
                raise RunError(f"the fields {quoted(other)} and {quoted(field)} both mean the column {column.name}")
        for key in keys:
            if key not in first:
                raise RunError(f"its rows have no field for the key {key}")
        if step.mode == "insert" or step.mode == "replace":
            return _Way(met, keys, None)
        kept = {table.column(name).name for name in step.keep_if_nil}
        return _Way(met, keys, Changes(link, table, step.mode, keys, list(first), kept))

    def _write(
        self, link: Link, table: Table, way: _Way, batch: Batch, encoded: bytes | None
    ) -> tuple[Refusals, list[int]]:
        """The rows that failed, and those whose keys are not in the table."""
        had, values, refusals = columns(batch.frame), {}, Refusals()
        for field, column in way.columns.items():
            values[column.name], misfits = for_column(had[field], field, column, link)
            if column.name in way.keys:
                misfits |= dict.fromkeys(had[field].is_null().arg_true(), Refusal(field, "a key cannot be nil"))
            refusals = misfits | refusals
            # Text is the same text whichever type the column is, but binary and lists are spelled for theirs.
            if values[column.name].dtype != had[field].dtype or misfits:
                encoded = None
        self._isolator.count(refusals)
        good = other_rows(len(batch), refusals)
        frame = frame_of(values, len(batch))
        frame = frame[good] if refusals else frame
        fields = {column.name: field for field, column in way.columns.items()}
        unmet: list[int] = []
        for rows, at_once in way.changes.rounds(frame) if way.changes else [(None, True)]:
            part, places = (frame, good) if rows is None else (frame[rows], good.gather(rows))

            def attempt(
                start: int, stop: int, part: pl.DataFrame = part, places: pl.Series = places, at_once: bool = at_once
            ) -> None:
                missing = []
                with link.savepoint():
                    if encoded is not None and stop - start == len(batch):
                        link.insert(table.sql, part, encoded)
                        return
                    for at in range(start, stop, _ROWS_AT_ONCE):
                        self._context.room.check()
                        lot = part[at : min(stop, at + _ROWS_AT_ONCE)]
                        if way.changes is None:
                            link.insert(table.sql, lot)
                        else:
                            missing += [at + each for each in way.changes.apply(lot, at_once)]
                unmet.extend(places.gather(missing) if missing and self._step.mode != "upsert" else ())

            for at, (column_name, message) in self._isolator.run(part.height, attempt).items():
                refusals[places[at]] = Refusal(fields.get(column_name or ""), message)
        return refusals, unmet

"""The work of a `write_table` step: preparing its table, mapping fields to columns, and loading batches."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, Protocol

import polars as pl

from headrace.connectors.database.bad_rows import BadRowFinder
from headrace.connectors.database.changes.keyed import KeyedChanges
from headrace.connectors.database.changes.spec import ChangeSpec, usual_form
from headrace.connectors.database.columns import Column
from headrace.connectors.database.connection import Connection, DatabaseError
from headrace.connectors.database.key_spellings import SpellingCheck
from headrace.connectors.database.service import Database
from headrace.connectors.database.tables import DatabaseTable, existing_table, find_table, fit_to_column, folded
from headrace.sdk import Batch, IfNone, Refusal, Refusals, RunContext, RunError, Schema, other_rows, quoted
from headrace.sdk.data import BOOLEAN, DOUBLE, columns, escape_controls, frame_of, has_spellings, kind, spelled

_TEXT_WARNING = (
    "the field {} is a {}, and its column is text; to keep a spelling such as 1.10 or TRUE, read it as a string"
)


class WriteSettings(Protocol):
    """The settings of a `write_table` step that choose its table and how rows change it."""

    database: Database
    table: str
    schema_: str | None
    mode: Literal["insert", "upsert", "update", "delete", "replace"]
    keys: list[str]
    keep_if_nil: list[str]
    create: bool | None

    @property
    def if_unmatched(self) -> IfNone: ...


class WritePlan(NamedTuple):
    """How rows with one set of fields are written: their table, columns and keys."""

    table: DatabaseTable
    columns: Mapping[str, Column]
    """The column for each field."""
    keys: list[str]
    changes: KeyedChanges | None
    spelled: Collection[str]
    """The fields that are written with their spellings, if they have any."""
    spelling_check: SpellingCheck | None = None


class TargetTable:
    """The table that a `write_table` step writes to, which is found, created or emptied as its mode requires."""

    def __init__(self, step: WriteSettings, conn: Connection, context: RunContext) -> None:
        self._step, self._conn, self._context = step, conn, context
        self._pool = context.services.get(step.database)
        self._table = find_table(conn, step.table, step.schema_)
        self._plans: dict[tuple[str, ...], WritePlan] = {}
        if self._table is not None:
            conn.check_transactional(self._table.name, self._table.schema)
            if step.mode == "replace":
                self._empty(self._table)

    def plan_for(self, batch: Batch) -> WritePlan:
        if (fields := tuple(schema := batch.schema)) not in self._plans:
            self._table = self._table or self._create(schema)
            self._pool.written.setdefault(self._table.sql.casefold(), self._context.step)
            self._plans[fields] = self._new_plan(self._table, schema, batch.spellings)
        return self._plans[fields]

    def _create(self, schema: Schema) -> DatabaseTable:
        step, conn = self._step, self._conn
        if step.mode in ("insert", "replace") if step.create is None else step.create:
            self._pool.create_table(conn, conn.quote(step.schema_, step.table), self._definitions(schema))
        hint = "`create: true` makes it." if step.mode == "upsert" else ""
        table = existing_table(conn, step.table, step.schema_, hint)
        conn.check_transactional(table.name, table.schema)
        return table

    def _definitions(self, schema: Schema) -> str:
        keys = [next((name for name in schema if folded(name) == folded(key)), key) for key in self._step.keys]
        self._context.known_fields(schema, keys, "keys")
        conn = self._conn
        most = conn.connection.dialect.max_identifier_length
        for name in (self._step.table, *schema):
            # PostgreSQL would cut it.
            if len(name.encode() if self._pool.flavor == "postgresql" else name) > most:
                raise DatabaseError(f"the name {quoted(name)} is longer than the {most} that it allows")
        parts = [
            f"{conn.quote(name)} {conn.type_for(dtype, name in keys)}{' NOT NULL' if name in keys else ''}"
            for name, dtype in schema.items()
        ]
        if keys:
            parts.append(f"PRIMARY KEY ({', '.join(map(conn.quote, keys))})")
        return ", ".join(parts)

    def _empty(self, table: DatabaseTable) -> None:
        """Empties the table by DELETE. TRUNCATE would commit in MySQL, and lock readers out in PostgreSQL."""
        conn = self._conn
        if other := self._pool.written.get(table.sql.casefold()):
            hint = "Lead both hops to one step."
            raise RunError(f"it would delete what step {other} has just written to {table.name}\n{hint}")
        for within, name in conn.cascading_tables(table.name, table.schema):
            if name.casefold() != table.name.casefold() and conn.fetch(
                f"SELECT 1{conn.from_dual} WHERE EXISTS (SELECT 1 FROM {conn.quote(within, name)})"
            ):
                raise RunError(
                    f"deleting the rows of {table.name} would delete or change those of {name} that refer to them\n"
                    f"Use `mode: upsert`, or empty {name} first with `execute_sql`."
                )
        conn.execute(f"DELETE FROM {table.sql}")

    def _new_plan(self, table: DatabaseTable, schema: Schema, with_spellings: Collection[str]) -> WritePlan:
        mode, keys = self._step.mode, self._keys(table)
        fields = [name for name in schema if mode != "delete" or folded(name) in map(folded, keys)]
        mapped = {name: table.column(name, "for the field ") for name in fields}
        as_spelled = {name for name, column in mapped.items() if column.kind == "text" and has_spellings(schema[name])}
        first: dict[str, str] = {}
        for field, column in mapped.items():
            is_spelled = field in as_spelled and field in with_spellings
            if column.kind == "text" and schema[field] in (DOUBLE, BOOLEAN) and not is_spelled:
                self._context.say("warning", escape_controls(_TEXT_WARNING.format(quoted(field), kind(schema[field]))))
            if (other := first.setdefault(column.name, field)) != field:
                raise RunError(f"the fields {quoted(other)} and {quoted(field)} both mean the column {column.name}")
        for key in keys:
            if key not in first:
                raise RunError(f"its rows have no field for the key {key}")
        if mode == "insert" or mode == "replace":
            return WritePlan(table, mapped, keys, None, as_spelled)
        kept = {table.column(name).name for name in self._step.keep_if_nil}
        spelled_keys = [key for key in keys if first[key] in as_spelled]
        spec = ChangeSpec(table, mode, keys, list(first), spelled_keys, kept, self._step.if_unmatched != "keep")
        conn, by_field = self._conn, {first[key]: mapped[first[key]] for key in keys}
        check = SpellingCheck(conn, table, by_field, mode, conn.savepoint, self._context)
        return WritePlan(table, mapped, keys, KeyedChanges(conn, spec, self._context), as_spelled, check)

    def _keys(self, table: DatabaseTable) -> list[str]:
        """The columns that say which row is meant. A mode that only adds rows has none."""
        step, conn = self._step, self._conn
        if step.mode in ("insert", "replace"):
            return []
        if not (keys := [table.column(name).name for name in step.keys] or table.primary_key(conn)):
            raise RunError(f"{table.name} has no primary key\nName the columns that say which row is meant in `keys`.")
        if step.keys and set(keys).isdisjoint(conn.indexed_columns(table.name, table.schema)):
            self._context.say("warning", f"{table.name} has no index on {', '.join(keys)}, so this may be slow")
        return keys


class BatchLoad:
    """Writes one batch to its table, and collects the rows that are refused or match no key."""

    def __init__(
        self, batch: Batch, encoded: bytes | None, plan: WritePlan, conn: Connection, context: RunContext
    ) -> None:
        self._batch, self._plan, self._conn, self._context = batch, plan, conn, context
        self.refusals = Refusals()
        self.unmatched: list[int] = []
        """The indexes of the rows whose keys were not in the table."""
        by_name, spellings, values = columns(batch.frame), batch.spellings, {}
        for field, column in plan.columns.items():
            is_spelled = field in plan.spelled and field in spellings
            given = spelled(by_name[field], spellings[field], as_text=True) if is_spelled else by_name[field]
            values[column.name], errors = fit_to_column(given, field, column, conn)
            if column.name in plan.keys:
                values[column.name] = conn.as_stored(values[column.name], plan.table.sql, column)
                errors |= dict.fromkeys(by_name[field].is_null().arg_true(), Refusal(field, "a key cannot be nil"))
                if is_spelled:
                    values |= _usual_key(by_name[field], values[column.name], field, column, conn)
            self.refusals = errors | self.refusals
            # While a value keeps its type, its text means the same to the column.
            if errors or values[column.name].dtype != by_name[field].dtype:
                encoded = None
        self._encoded = encoded
        self._frame = frame_of(values, len(batch))

    def run(self, finder: BadRowFinder) -> None:
        finder.count(self.refusals)
        indexes, start = other_rows(self._frame.height, self.refusals), 0
        if (check := self._plan.spelling_check) is not None:
            by_name = columns(self._frame)
            keys = [by_name[name].gather(indexes) for name in dict.fromkeys(self._plan.keys)]
            for at, suspect in check.suspects(self._batch.gather(indexes), keys).items():
                # The rows before it may add or delete a spelling of its key.
                self._write(indexes[start:at], finder)
                if finder.has_given_up:
                    return
                start = at
                if refusal := check.refusal(suspect):
                    self.refusals[indexes[at]] = refusal
                    finder.count({at: refusal})
                    start += 1
        self._write(indexes[start:], finder)

    def _write(self, indexes: pl.Series, finder: BadRowFinder) -> None:
        conn, table, changes = self._conn, self._plan.table.sql, self._plan.changes
        frame = self._frame if len(indexes) == self._frame.height else self._frame[indexes]
        unmatched: list[int] = []

        def attempt(start: int, stop: int) -> None:
            with conn.savepoint():
                if changes is not None:
                    unmatched.extend(start + at for at in changes.apply(frame[start:stop]))
                elif self._encoded is not None and stop - start == frame.height:
                    conn.insert(table, frame, self._encoded)
                else:
                    for chunk in frame[start:stop].iter_slices(conn.rows_at_once):
                        self._context.pool.check_cancelled()
                        conn.insert(table, chunk)

        def attempt_each(start: int, stop: int) -> Refusals:
            self._context.pool.check_cancelled()
            if changes is None:
                return conn.execute_each(conn.insert_sql(table, frame.columns), conn.rows(frame[start:stop]))
            apply = changes.applier(frame[start:stop])

            def change(at: int) -> None:
                if not apply(at):
                    unmatched.append(start + at)

            return conn.attempt_each(stop - start, change)

        fields = {column.name: field for field, column in self._plan.columns.items()}
        if refused := finder.run(frame.height, attempt, attempt_each):
            rows = indexes.gather(list(refused))
            for row, (name, message) in zip(rows, refused.values(), strict=True):
                self.refusals[row] = Refusal(fields.get(name or ""), message)
        self.unmatched += indexes.gather(unmatched).to_list() if unmatched else []


def _usual_key(
    given: pl.Series, as_spelled: pl.Series, field: str, column: Column, conn: Connection
) -> dict[str, pl.Series]:
    """The `usual_form` column for a key, unless each of its values is spelled in the usual form."""
    usual = fit_to_column(given, field, column, conn)[0].fill_null(as_spelled)
    return {} if usual.equals(as_spelled) else {usual_form(column.name): usual}

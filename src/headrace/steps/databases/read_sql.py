from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl
from pydantic import Field, model_validator

from headrace.compute.spill.frames import SpillableFrames
from headrace.connectors.database.columns import Column
from headrace.connectors.database.incremental.cursor import CursorState, CursorStep, IncrementalRead
from headrace.connectors.database.incremental.progress import ProgressKey
from headrace.connectors.database.joining import Match, RowLookup
from headrace.connectors.database.overlapping import consume_behind
from headrace.connectors.database.results import BUFFER_SHARE, ResultTyper, Row, raw_frame
from headrace.connectors.database.splitting import query_of
from headrace.connectors.database.statements import Statement
from headrace.sdk import (
    Batch,
    CallingStep,
    Context,
    Effects,
    Formula,
    Origin,
    Outputs,
    Reading,
    Refusal,
    Refusals,
    RefusedError,
    RunContext,
    RunError,
    Schema,
    Schemas,
    Source,
    Step,
    TableName,
    TableUsage,
    recast,
    without_refused,
)
from headrace.sdk.data import REJECT_FIELDS, columns, frame_of, json_lines, json_texts, reader_error_rows
from headrace.sdk.formulas import tokens
from headrace.steps.databases._sql import BoundSql, SqlStep

if TYPE_CHECKING:
    from headrace.connectors.database.connection import Connection, LazyChunk


class ReadSql(CursorStep, SqlStep):
    """Give the rows of a query or a table. With an input, it runs once for each row, and keeps that row's fields."""

    icon = "database-export"
    keywords = (
        "query", "read table", "read database", "read db", "table input", "database", "postgresql", "postgres", "mysql",
        "sqlite", "oracle", "sql server", "incremental", "extract",
    )  # fmt: skip
    shown_first = ("table", "sql", "bind")

    table: TableName | None = Field(
        default=None, min_length=1, description="A table or view to read whole, in primary key order, instead of SQL."
    )
    schema_: str | None = Field(default=None, alias="schema", description="The table's schema, if not the default.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.sql, self.file, self.table].count(None) != 2:
            raise ValueError("it needs one of the settings `sql`, `file` and `table`")
        if self.table is not None and self.bind:
            raise ValueError("`bind` is for SQL, and it reads a `table`")
        if self.table is None and self.schema_ is not None:
            raise ValueError("`schema` is for a `table`, and it has SQL")
        return self

    def tables(self) -> TableUsage:
        return super().tables() if self.table is None else TableUsage.named(self.table)

    def specialised(self, gates: tuple[str, ...]) -> Step:
        return recast(self, _ReadPerRow) if gates else recast(self, _ReadOnce)

    def statements(self, text: str) -> Sequence[Statement]:
        return [query_of(text, self.database.flavor)]

    def schema_for(self, batch: Batch, context: Context) -> Schema | None:
        self.check_formulas(batch, context)
        fixed = self.fixed_statements(context)
        # With nil in place of each value, the database might take a column for another type than it will be.
        if self.table is None and not (fixed and fixed[0].is_query and not fixed[0].names):
            return None

        def describe(conn: "Connection") -> Sequence[Column]:
            found = conn.describe(fixed[0] if fixed else self.table_query(conn), ())
            if self.cursor is not None:
                self.cursor_column(found)
            return found

        return self.described_schema(batch, describe, RunContext.of(context))

    def table_query(self, conn: "Connection") -> Statement:
        from headrace.connectors.database.tables import existing_table

        table = existing_table(conn, self.table or "", self.schema_)
        order = ", ".join(map(conn.quote, table.primary_key(conn)))
        return Statement.internal(f"SELECT * FROM {table.sql}" + (f" ORDER BY {order}" if order else ""))

    def queries(self, batch: Batch, conn: "Connection", context: Context) -> Iterator[tuple[Statement, Row] | Refusal]:
        table_query = [self.table_query(conn)] if self.table is not None else []
        for bound in self.bound_sql(batch, conn, context):
            if isinstance(bound, BoundSql):
                [statement] = table_query or bound.statements
                yield statement, statement.arguments(bound.values)
            else:
                yield bound


class _ReadOnce(ReadSql, Source):
    inputs = ()

    def effects(self) -> Effects:
        return Effects(saves_progress=self.cursor is not None, tables=self.tables())

    def input_files(self) -> Iterable[Path]:
        return filter(None, [self.database.file])

    def statements(self, text: str) -> Sequence[Statement]:
        statements = super().statements(text)
        if self.cursor is not None and not statements[0].is_query:
            raise ValueError("`cursor` needs a plain query, which starts with SELECT or WITH")
        return statements

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        schema = self.schema_for(Batch.empty({}), context)
        return {} if schema is None else {"out": schema}

    def open(self, context: RunContext) -> "_QueryReading":
        return _QueryReading(self, context) if self.cursor is None else _IncrementalReading(self, context)


_Split = tuple[ResultTyper, "LazyChunk"]
_Chunks = tuple[Sequence[Column], Iterator["LazyChunk"]]
_Piece = tuple[pl.DataFrame, Refusals, list[str]]
"""A typed chunk, the refusals of its bad rows, and those rows as JSON text."""


class _QueryReading(Reading[_Split, _Piece, int]):
    """A query's result. The query starts only when its splits are needed, as an earlier step may create the table."""

    def __init__(self, step: ReadSql, context: RunContext) -> None:
        self.schemas = {}
        self._step = step
        self._context = context

    def splits(self) -> Iterator[_Split]:
        step, context = self._step, self._context
        untyped, is_empty = SpillableFrames(context.pool, BUFFER_SHARE), True
        with context.services.get(step.database).reading(context) as conn, self._chunks(conn) as (found, chunks):
            typer = ResultTyper(found, step.types, conn.decoded)

            def hold(chunk: "LazyChunk") -> None:
                typer.observe(raw := chunk())
                untyped.add(raw)

            if typer.is_known:
                for chunk in chunks:
                    is_empty = False
                    yield typer, chunk
            else:
                consume_behind(chunks, hold)
        for raw in [raw_frame([], found)] if is_empty and not untyped.heights else untyped.drain():
            yield typer, partial(pl.DataFrame.clone, raw)

    def _query(self, conn: "Connection") -> tuple[Statement, Row]:
        [query] = self._step.queries(Batch.numbered(pl.DataFrame(height=1), Origin("")), conn, self._context)
        if isinstance(query, Refusal):
            raise RunError(f"{query.field}: {query.message}")
        return query

    def _chunks(self, conn: "Connection") -> AbstractContextManager[_Chunks]:
        return conn.chunks(*self._query(conn), self._context)

    def read(self, split: _Split, context: RunContext) -> _Piece:
        typer, chunk = split
        fields, refusals = typer.typed(raw := chunk())
        if not refusals:
            return frame_of(fields, raw.height), {}, []
        failed = frame_of(dict(zip(fields, raw[sorted(refusals)], strict=True)), len(refusals))
        return frame_of(fields, raw.height), refusals, json_lines(failed).to_list()

    def finalise(self, split: _Split, piece: _Piece, cursor: int | None, context: RunContext) -> tuple[Outputs, int]:
        (frame, refusals, texts), first, origin = piece, cursor or 1, Origin(context.step)
        numbered = Batch.numbered(pl.DataFrame(height=frame.height), origin, first)
        batch = self._step.with_added(numbered, columns(frame), context)
        rejects = [(first + row, *refusals[row], text) for row, text in zip(sorted(refusals), texts, strict=True)]
        errors = pl.DataFrame(rejects, dict(REJECT_FIELDS), orient="row")
        return {
            "out": without_refused(batch, refusals),
            "error": reader_error_rows(errors, context.step, self._step.database.name, origin),
        }, first + frame.height


class _IncrementalReading(_QueryReading):
    def __init__(self, step: ReadSql, context: RunContext) -> None:
        super().__init__(step, context)
        formulas = [*step.bind.values(), *([step.sql] if isinstance(step.sql, Formula) else [])]
        parameters = _parameters_used(formulas, context)
        self._progress = ProgressKey(step.database, [step.schema_, step.table, step.cursor, parameters])
        self._new_state: CursorState | None = None

    @contextmanager
    def _chunks(self, conn: "Connection") -> Iterator[_Chunks]:
        from headrace.connectors.database.tables import existing_table

        step, context = self._step, self._context
        if step.table is None:
            reader = IncrementalRead(step, self._query(conn), None, conn, context)
        else:
            table = existing_table(conn, step.table, step.schema_)
            reader = IncrementalRead(step, (Statement.internal(f"SELECT * FROM {table.sql}"), ()), table, conn, context)
        if (saved := self._progress.load(context)) is None:
            start = "its first row" if step.cursor_start is None else "`cursor_start`"
            context.say("info", f"it has no cursor yet for this database and these parameters, and starts at {start}")
        last = CursorState(**saved or {})
        with closing(reader.new_rows(last)) as raws:
            yield reader.columns, (partial(pl.DataFrame.clone, raw) for raw in raws)
        self._new_state = None if reader.state == last else reader.state

    def finish(self, context: RunContext) -> None:
        if self._new_state is not None:
            self._progress.save(self._new_state._asdict(), context)


def _parameters_used(formulas: Iterable[Formula], context: Context) -> list[tuple[str, str]]:
    """The parameters that the formulas use, with their values. A formula that uses `params` whole uses them all."""
    params, names = context.constants["params"], set[str]()
    for found in (tokens(formula.text) for formula in formulas):
        for at, token in enumerate(found):
            if token[:2] == ("word", "params") and (not at or found[at - 1][:2] != ("sign", ".")):
                names |= {found[at + 2].text} if found[at + 1][:2] == ("sign", ".") else set(params)
    return [(name, json_texts(params[name]).item()) for name in sorted(names.intersection(params))]


class _ReadPerRow(ReadSql, CallingStep):
    def check(self, context: Context) -> None:
        super().check(context)
        if self.cursor is not None:
            hint = "Take away the hop, or compare with a value of the input row in the SQL."
            context.refuse(context.fault(("cursor",), "it is for a step with no input, and a hop leads to this", hint))

    def call(self, batches: Iterable[Batch], context: RunContext) -> Iterator[Outputs]:
        with context.services.get(self.database).reading(context) as conn:
            yield from self.joined(_QueryLookup(self, conn, context).chunks(batches, context), context)


class _QueryLookup(RowLookup):
    def __init__(self, step: ReadSql, conn: "Connection", context: RunContext) -> None:
        self._step, self._conn, self._context = step, conn, context

    def matches(self, batch: Batch) -> Iterator[Match]:
        conn = self._conn
        for index, query in enumerate(self._step.queries(batch, conn, self._context)):
            self._context.pool.check_cancelled()
            if isinstance(query, Refusal):
                yield index, query
                continue
            row = None
            try:
                with conn.map_errors(), conn.query(*query) as (found, rows):
                    self._set_columns(found)
                    for row in rows:
                        yield index, row
                if row is None:
                    yield index, None
            except RefusedError as error:
                # Its first rows have left already, so it cannot leave by `error` too.
                if row is not None or not conn.recover():
                    raise
                yield index, error.refusal

    def describe(self) -> None:
        step, conn = self._step, self._conn
        fixed = [step.table_query(conn)] if step.table else step.fixed_statements(self._context)
        if fixed and fixed[0].is_query:
            found = None
            with suppress(RunError), conn.map_errors():
                found = conn.describe(fixed[0], [None] * len(fixed[0].names))
            if found is None:
                conn.recover()
            else:
                self.typer = ResultTyper(found, step.types, conn.decoded)

    def _set_columns(self, found: Sequence[Column]) -> None:
        if self.typer is None:
            self.typer = ResultTyper(found, self._step.types, self._conn.decoded)
        elif (names := [each.name for each in found]) != (first := [each.name for each in self.typer.columns]):
            raise RunError(f"one query gave the columns {', '.join(first)}, and another {', '.join(names)}")

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Self

import polars as pl
from pydantic import Field, model_validator

from headrace.connectors.database.bad_rows import BadRowFinder
from headrace.connectors.database.splitting import in_one_transaction, statements_of
from headrace.connectors.database.statements import Statement
from headrace.sdk import (
    AddsFields,
    Batch,
    CallingStep,
    Context,
    Outputs,
    Refusal,
    Refusals,
    RunContext,
    Schema,
    refused_rows,
    without_refused,
)
from headrace.sdk.data import LONG, repeated
from headrace.steps.databases._sql import BoundSql, SqlStep

if TYPE_CHECKING:
    from headrace.connectors.database.connection import Connection

_ROWS_AT_ONCE = 20_000
_CHANGES = (("INSERT",), ("UPDATE",), ("DELETE",))


class ExecuteSql(AddsFields, SqlStep, CallingStep):
    """Run a statement or a script: once, or once for each input row. It adds `row_count`, the rows that it changed."""

    icon = "database-cog"
    keywords = ("run sql", "statement", "stored procedure", "ddl", "create table", "truncate", "database script")
    shown_first = ("sql", "bind")
    acts = True

    transaction: bool = Field(
        default=True,
        description="If false, each statement commits at once and is never undone, as `VACUUM` and the like require.",
    )

    @model_validator(mode="after")
    def _has_sql(self) -> Self:
        if (self.sql is None) == (self.file is None):
            raise ValueError("it needs either the setting `sql` or `file`")
        return self

    def statements(self, text: str) -> Sequence[Statement]:
        if not (statements := statements_of(text, self.database.flavor)):
            raise ValueError("it has no statement")
        return in_one_transaction(statements) if self.transaction else statements

    def schema_for(self, batch: Batch, context: Context) -> Schema:
        self.check_formulas(batch, context)
        return self.with_added(batch, {"row_count": repeated(0, LONG, 0)}, context).schema

    def call(self, batches: Iterable[Batch], context: RunContext) -> Iterator[Outputs]:
        finder = BadRowFinder(context.max_errors)
        for batch in batches:
            self.schema_for(batch.cleared(), context)
            for part in batch.slices(_ROWS_AT_ONCE):
                counts, refusals = [0] * len(part), Refusals()
                if len(part):
                    pool = context.services.get(self.database)
                    with (pool.writing if self.transaction else pool.without_transaction)(context) as conn:
                        refusals = self._run(list(self.bound_sql(part, conn, context)), counts, conn, finder, context)
                done = self.with_added(part, {"row_count": pl.Series(counts, dtype=LONG)}, context)
                out = done.cleared() if finder.has_given_up else without_refused(done, refusals)
                yield {"out": out, "error": refused_rows(part, refusals, context)}
                if finder.has_given_up:
                    return

    def _run(
        self,
        bound: Sequence[BoundSql | Refusal],
        counts: list[int],
        conn: "Connection",
        finder: BadRowFinder,
        context: RunContext,
    ) -> Refusals:
        """Runs each row's SQL, and fills in `counts`. Consecutive rows with the same SQL share a savepoint."""
        pool, refusals = context.services.get(self.database), Refusals()
        groups = groupby(
            enumerate(bound), lambda each: each[1].statements if isinstance(each[1], BoundSql) else each[1]
        )
        for key, group in groups:
            rows = [at for at, _ in group]
            if finder.has_given_up:
                break
            if isinstance(key, Refusal):
                finder.count(failed := dict.fromkeys(rows, key))
                refusals |= failed
                continue

            def attempt(start: int, stop: int, first: int = rows[0], statements: Sequence[Statement] = key) -> None:
                context.pool.check_cancelled()
                values = [each.values for each in bound[first + start : first + stop] if isinstance(each, BoundSql)]
                counts[first + start : first + stop] = pool.run(conn, statements, values, context)

            def attempt_each(start: int, stop: int, first: int = rows[0]) -> Refusals:
                context.pool.check_cancelled()

                def run(offset: int) -> None:
                    if isinstance(each := bound[at := first + start + offset], BoundSql):
                        counts[at] = conn.run(each.statements, each.values)

                return conn.attempt_each(stop - start, run)

            is_one_change = self.transaction and len(key) == 1 and key[0].words[:1] in _CHANGES
            found = finder.run(len(rows), attempt, attempt_each if is_one_change else None)
            refusals |= {rows[at]: refusal for at, refusal in found.items()}
        return refusals

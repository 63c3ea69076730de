"""Joins input rows with the rows that a database returns for each, as `lookup` and `read_sql` do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import polars as pl
from pydantic import Field

from headrace.compute.spill.batches import SpillableBatches
from headrace.compute.spill.frames import SpillableFrames
from headrace.connectors.database.columns import Column
from headrace.connectors.database.results import BUFFER_SHARE, Chunker, ResultTyper, Row, raw_frame
from headrace.connectors.database.service import DatabaseStep
from headrace.sdk import (
    AddsFields,
    Batch,
    ColumnName,
    Context,
    FieldType,
    IfNone,
    OpenServices,
    Outputs,
    Refusal,
    RunContext,
    RunError,
    Schema,
    other_rows,
    refused_rows,
)
from headrace.sdk.data import LONG, STRING, columns

if TYPE_CHECKING:
    from headrace.connectors.database.connection import Connection

Match = tuple[int, Row | Refusal | None]
"""An input row's index, and a database row that matches it, an error, or None if nothing matches."""


class MatchChunk(NamedTuple):
    """A chunk of matches in columnar form: their status, and the database's rows as a raw frame."""

    status: pl.DataFrame
    """Each match's input `index`, whether it `is_found`, and an error's `field` and `message`."""
    raw: pl.DataFrame

    @classmethod
    def of(cls, matches: Sequence[Match], found: Sequence[Column]) -> "MatchChunk":
        refusals = [each if isinstance(each, Refusal) else None for _, each in matches]
        rows = [None if refusal else each for (_, each), refusal in zip(matches, refusals, strict=True)]
        status = {
            "index": pl.Series([index for index, _ in matches], dtype=LONG),
            "is_found": pl.Series([row is not None for row in rows], dtype=pl.Boolean),
            "field": pl.Series([each and each.field for each in refusals], dtype=STRING),
            "message": pl.Series([each and each.message for each in refusals], dtype=STRING),
        }
        nothing = (None,) * len(found)
        return cls(pl.DataFrame(status), raw_frame([row or nothing for row in rows], found))


class JoinChunk(NamedTuple):
    """A chunk of matches, together with the input rows that they belong to."""

    batch: Batch
    """The input row of each match."""
    matches: MatchChunk
    typer: ResultTyper | None
    """The converter of the result's columns, or None as long as no query has succeeded."""


class RowLookup(ABC):
    """Looks up input rows in a database and streams the matches, so that only one chunk is in memory."""

    typer: ResultTyper | None = None

    @abstractmethod
    def matches(self, batch: Batch) -> Iterator[Match]:
        """Yields at least one match for each row, in order."""

    def describe(self) -> None:  # noqa: B027 - most know it from the start
        """Sets `typer` from the query's description, if it can. It is called when no result has set it."""

    def chunks(self, batches: Iterable[Batch], context: Context) -> Iterator[JoinChunk]:
        chunker, last, is_typed = Chunker(context.engine), None, False
        for last in batches:
            for some in chunker.split(self.matches(last)):
                chunk = self._chunk(last, some)
                chunker.measure(chunk.matches.raw)
                is_typed = self.typer is not None
                yield chunk
        if last is not None and not is_typed:
            # With nothing found, the steps after it still want the fields.
            self.describe()
            yield self._chunk(last, [])

    def _chunk(self, batch: Batch, some: Sequence[Match]) -> JoinChunk:
        matches = MatchChunk.of(some, self.typer.columns if self.typer else ())
        return JoinChunk(batch.gather(matches.status["index"]), matches, self.typer)


class QueryStep(AddsFields, DatabaseStep):
    """The base class of steps that query a database and add the result's columns to their rows."""

    types: dict[ColumnName, FieldType] = Field(
        default_factory=dict,
        description="Column to type, for any that is to be read as another than its own.",
        examples=["{zip: string}"],
    )
    if_none: IfNone = Field(
        default="error", description="What becomes of an input row for which nothing is found: `keep` gives it nils."
    )

    def described_schema(
        self, batch: Batch, describe: Callable[["Connection"], Sequence[Column]], context: RunContext
    ) -> Schema | None:
        """The fields at `out`, if checking may connect to the database and the database knows their types."""
        if not context.may_peek:
            return None
        services = OpenServices()
        try:
            with services.get(self.database).reading(context) as conn:
                typer = ResultTyper(describe(conn), self.types, conn.decoded)
        except RunError as error:
            context.warn(context.fault((), str(error)))
            return None
        finally:
            services.close()
        joined = self.with_added(batch, columns(Batch.empty(typer.schema).frame), context)
        return joined.schema if typer.is_known else None

    def joined(self, chunks: Iterable[JoinChunk], context: RunContext) -> Iterator[Outputs]:
        batches, status, raws = (
            SpillableBatches(context.pool),
            SpillableFrames(context.pool),
            SpillableFrames(context.pool, BUFFER_SHARE),
        )
        typer = None
        for batch, matches, typer in chunks:
            if typer is None or typer.is_known:
                yield self._outputs(batch, matches, typer, context)
                continue
            typer.observe(matches.raw)
            batches.add(batch)
            status.add(matches.status)
            raws.add(matches.raw)
        for batch, *parts in zip(batches.drain(), status.drain(), raws.drain(), strict=True):
            yield self._outputs(batch, MatchChunk(*parts), typer, context)

    def _outputs(self, batch: Batch, matches: MatchChunk, typer: ResultTyper | None, context: Context) -> Outputs:
        fields, refusals = typer.typed(matches.raw) if typer else ({}, {})
        status = matches.status.with_row_index("row")
        if self.if_none == "error":
            nothing = "nothing was found for it; `if_none` can keep or drop such a row"
            if_missing = pl.when(~pl.col("is_found")).then(pl.lit(nothing))
            status = status.with_columns(pl.col("message").fill_null(if_missing))
        failed = status.drop_nulls("message").select("row", "field", "message")
        refusals |= {row: Refusal(field, message) for row, field, message in failed.iter_rows()}
        outputs = {"error": refused_rows(batch, refusals, context)}
        if typer is None:
            return outputs
        good = other_rows(len(batch), refusals)
        good = good.filter(status["is_found"].gather(good)) if self.if_none == "drop" else good
        return {"out": self.with_added(batch, fields, context, status["is_found"]).gather(good), **outputs}

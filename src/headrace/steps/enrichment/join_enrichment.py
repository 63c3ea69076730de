from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import Field, model_validator

from headrace.compute.spill.keyed_store import KeyedStateStore, with_basic_metadata
from headrace.sdk import (
    Batch,
    Batching,
    BufferedInput,
    Code,
    Context,
    Duration,
    FieldOf,
    FieldUsage,
    Grain,
    KeyedStateStep,
    MicroBatched,
    Outputs,
    RunContext,
    Schema,
    Schemas,
    WholeInputStep,
    quoted,
    refused,
)
from headrace.sdk.data import ERROR_FIELDS, NIL, STRING, columns, frame_of, repeated, texts
from headrace.steps.enrichment._keys import ENRICHMENT_ID, key_texts
from headrace.steps.enrichment._pairs import SIDES, PairedRows, PairsQuery
from headrace.steps.rows._keyed import common_types, ensure_schema


class JoinEnrichment(KeyedStateStep, WholeInputStep, MicroBatched):
    """Join the rows that `fork_enrichment` split. An original row comes out once for each of its enrichment rows."""

    icon = "git-merge"
    keywords = ("rejoin", "gather", "enrich")
    inputs = SIDES

    strategy: Literal["merge", "wrap", "sql"] = Field(
        default="merge",
        description="`merge` gives the fields of both rows, and the enrichment's value where both have a field. "
        "`wrap` gives the dicts `original` and `enrichment`. `sql` gives the result of a query.",
    )
    sql: Code | None = Field(
        default=None,
        description="A DuckDB query that runs for each original row. The table `original` has that row, and "
        "`enrichment` has its enrichment rows.",
        examples=["SELECT o.*, e.score FROM original o, enrichment e"],
    )
    field: Annotated[str, FieldOf("original", "enrichment")] = Field(
        default=ENRICHMENT_ID, min_length=1, description="The id field that `fork_enrichment` added. It is dropped."
    )
    timeout: Duration = Field(
        default=600, gt=0, description="Under `start`, a row that waits this long for its match becomes an error row."
    )
    max_waiting: int = Field(
        default=1_000_000,
        ge=1,
        description="Under `start`, the most rows that may wait. Beyond that, the oldest time out.",
    )

    @model_validator(mode="after")
    def _has_its_sql(self) -> Self:
        if (self.sql is None) == (self.strategy == "sql"):
            raise ValueError("the setting `sql` goes with `strategy: sql`")
        return self

    def batching(self) -> Batching:
        return Batching(Grain.PARCELS, timeout=self.timeout)

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return FieldUsage(copies_others=self.strategy == "merge", has_own_error_schema=True)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        errors = {"error": {**_fields_of_both(inputs), **ERROR_FIELDS}}
        for side in (side for side in SIDES if self.field not in inputs[side]):
            hint = "Lead that gate's rows from a `fork_enrichment`, and keep the field on their way."
            context.refuse(context.fault(("field",), f"there is no field {quoted(self.field)} on {side}", hint))
            return errors
        common_types([(("field",), self.field, self.field)], {side: inputs[side] for side in SIDES}, context)
        if self.sql is not None:
            return {"out": PairsQuery(self.sql, self.field, inputs, RunContext.of(context)).schema(), **errors}
        return {"out": self._combined(*(Batch.empty(inputs[side]) for side in SIDES)).schema, **errors}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        store = self.store(context) if context.stores.is_durable else None
        if store is not None:
            self._load_matches(store, partials, context)
        has_both = all(partials[side].schema is not None for side in SIDES)
        inputs = {side: ensure_schema(partials[side], [self.field]) for side in SIDES}
        both = _fields_of_both(inputs)
        if has_both:
            self.schemas(inputs, context)
            _latest_fields(context)[:] = [both]
        pairs = PairedRows(self.field, partials, inputs, context)
        if self.sql is None:
            yield from ({"out": self._combined(*pair)} for pair in pairs if has_both)
        elif has_both:
            query = PairsQuery(self.sql, self.field, inputs, context)
            yield from query.results(pairs, lambda rows: _widened(rows, both))
        else:
            list(pairs)
        for side, half in pairs.unmatched():
            yield {"error": self._hold_or_refuse(side, half, both, store, context)}
        if store is not None and len(store) > self.max_waiting:
            why = f"more than {self.max_waiting:,} halves were waiting, which is `max_waiting`"
            yield from self._evicted(store, store.entries.head(len(store) - self.max_waiting), why, context)

    def next_timer(self, context: RunContext) -> float | None:
        oldest = self.store(context).oldest
        return oldest and oldest + self.timeout

    def on_timer(self, context: RunContext) -> Iterator[Outputs]:
        store = self.store(context)
        return self._evicted(store, store.older_than(self.timeout), self._timed_out(), context)

    def _combined(self, original: Batch, enrichment: Batch) -> Batch:
        first, second = (
            {name: values for name, values in columns(half.frame).items() if name != self.field}
            for half in (original, enrichment)
        )
        if self.strategy == "merge":
            return original.with_frame(frame_of(first | second, len(original)))
        dicts = (frame_of(fields, len(original)).to_struct() for fields in (first, second))
        return original.with_frame(frame_of(dict(zip(SIDES, dicts, strict=True)), len(original)))

    def _load_matches(self, store: KeyedStateStore, partials: Mapping[str, BufferedInput], context: Context) -> None:
        """Moves the stored rows whose matches have now arrived back into the input."""
        loaded = []
        for side, other in (SIDES, SIDES[::-1]) if len(store) else ():
            if self.field in (partials[side].schema or ()):
                entries = [store.entries_for(key_texts(ids)) for [ids], _ in partials[side].values([self.field])]
                matches = pl.concat(entries).filter(pl.col("side") == other).unique("serial")
                loaded += [(other, with_basic_metadata(batch)) for batch in store.take(matches)]
        for side, batch in loaded:
            partials[side].add(batch)

    def _hold_or_refuse(
        self, side: str, half: Batch, both: Schema, store: KeyedStateStore | None, context: RunContext
    ) -> Batch:
        ids, other = half.frame.get_column(self.field), "enrichment" if side == "original" else "original"
        why = f"no row with its {self.field} came to the gate {other}"
        if context.queue is not None and context.queue.is_overdue:
            why = self._timed_out()
        elif store is not None:
            waiting = half.filter(ids.is_not_null())
            store.put(waiting, key_texts(ids.drop_nulls()), {"side": repeated(side, STRING, len(waiting))})
            half = half.filter(ids.is_null())
        return refused(_widened(with_basic_metadata(half), both), context, self.field, why)

    def _evicted(self, store: KeyedStateStore, entries: pl.DataFrame, why: str, context: Context) -> Iterator[Outputs]:
        [both] = _latest_fields(context)
        halves = (_widened(with_basic_metadata(half), both) for half in store.take(entries))
        return ({"error": refused(half, context, self.field, why)} for half in halves)

    def _timed_out(self) -> str:
        return f"its other half did not come within the `timeout` of {self.timeout:g}s"


def _latest_fields(context: Context) -> list[Schema]:
    """A cell with the latest schema of both sides, so that a row that times out has the other error rows' fields."""
    return context.cached("fields", lambda: [{}])


def _fields_of_both(inputs: Schemas) -> Schema:
    """The fields of both sides, for error rows. A field whose type differs between the sides is text."""
    types = {name: {inputs[side].get(name, NIL) for side in SIDES} - {NIL} for side in SIDES for name in inputs[side]}
    return {name: STRING if len(dtypes) > 1 else next(iter(dtypes), NIL) for name, dtypes in types.items()}


def _widened(half: Batch, both: Schema) -> Batch:
    fields = columns(half.frame)
    half = half.with_fields(
        {name: texts(each) for name, each in fields.items() if both.get(name) == STRING != each.dtype}
    )
    typed = {name: dtype for name, dtype in half.schema.items() if dtype != NIL or name not in both}
    return half.conformed({**both, **typed})

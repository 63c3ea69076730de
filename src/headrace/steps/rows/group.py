from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate

import polars as pl

from headrace.compute.grouping import final_aggregate
from headrace.compute.remote_keys import compute_by_key
from headrace.compute.rows import sorted_by_row, with_row_numbers
from headrace.compute.spill.frames import SpillableFrames, concatenated, rebatched
from headrace.sdk import (
    Batch,
    BufferedInput,
    Context,
    DistributedMerge,
    Origin,
    Outputs,
    OutputTask,
    RemotePartitions,
    RunContext,
    Schema,
    Schemas,
    ShuffleContext,
    renumbered,
)
from headrace.sdk.data import NIL, with_fields
from headrace.sdk.formulas import referenced_fields
from headrace.steps.rows._aggregates import AggregateStep, arguments, error_tasks


class Group(AggregateStep, DistributedMerge):
    """Give a row for each group, with its aggregates, in order of first appearance. Nil keys form a group too."""

    icon = "sum"
    keywords = (
        "sum", "total", "aggregate", "group by", "count", "average", "summarize", "summarise", "mean", "avg", "min",
        "max", "median", "subtotal", "rollup", "sumif", "countif",
    )  # fmt: skip

    def check(self, context: Context) -> None:
        super().check(context)
        if not (self.by or self.aggregates):
            context.refuse(context.fault((), "it needs the setting `by`, `aggregates` or both"))
        for name in self.aggregates:
            context.is_new_field(self.by, name, ("aggregates", name), "It is in `by`, so give this another name.")

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        schema = inputs["in"]
        results = {each.name: each.result_type() for each in self.bind_aggregates(schema, context)}
        return {"out": {name: schema.get(name, NIL) for name in self.by} | results}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        if partials["in"].schema is None:
            self._reduce_no_rows(partials, context)
        schema = partials["in"].schema or {}
        yield from ({"error": batch} for batch in partials["error"].drain())
        found = SpillableFrames.of(context.pool, self.groups(partials["states"], schema, context))
        # A limit stops at the end of a batch, so those must not depend on how the groups were spilled.
        size = context.engine.rows_in_batch(1 << int(found.row_bytes).bit_length())
        groups = rebatched(sorted_by_row(found), size)
        frames = (self._rows(frame, schema) for frame in groups)
        yield from ({"out": batch} for batch in renumbered(frames, context.step))

    def merge_distributed(
        self, partials: Mapping[str, RemotePartitions], shuffle: ShuffleContext, context: RunContext
    ) -> list[OutputTask]:
        schema = partials["in"].schema

        def aggregate(states: pl.DataFrame) -> pl.DataFrame:
            return concatenated(list(final_aggregate(context.pool, [states], self.bind_aggregates(schema, context))))

        def outputs(groups: pl.DataFrame, first: int) -> Outputs:
            return {"out": Batch.numbered(self._rows(groups.sort("row"), schema), Origin(context.step), first)}

        found = compute_by_key(
            shuffle, partials["states"], lambda batch, at: with_row_numbers(batch.frame, at), aggregate, bool(self.by)
        )
        found = [part for part in found if part.height] or found[:1]
        firsts = accumulate((part.height for part in found), initial=1)
        groups = (partial(outputs, part.rows, first) for part, first in zip(found, firsts, strict=False))
        return [*error_tasks(partials["error"]), *groups]

    def _rows(self, groups: pl.DataFrame, schema: Schema) -> pl.DataFrame:
        results = {name: groups[f"result{at}"] for at, name in enumerate(self.aggregates)}
        return with_fields(self.key_values(groups, self.by, schema), results)

    def _reduce_no_rows(self, partials: Mapping[str, BufferedInput], context: Context) -> None:
        """Aggregates an empty batch for an input that got no batch at all, as a count must still be 0."""
        formulas = arguments(self.aggregates).values()
        used = [name for formula in formulas for name in referenced_fields(formula.text) or ()]
        for name, batch in self.reduce("in", Batch.empty(dict.fromkeys([*self.by, *used], NIL)), context).items():
            if name != "error":
                partials[name].add(batch)

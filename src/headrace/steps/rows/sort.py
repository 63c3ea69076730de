from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate

import polars as pl
from pydantic import Field

from headrace.compute.shuffle import RoutedRows
from headrace.compute.spill.sorting import range_bounds, sample_keys, sort_into_ranges, sorted_frame, sorted_selections
from headrace.compute.top_rows import top_candidates
from headrace.sdk import (
    Batch,
    BufferedInput,
    Comparing,
    Comparison,
    Context,
    DistributedMerge,
    FieldUsage,
    Origin,
    Outputs,
    OutputTask,
    RemotePartitions,
    RunContext,
    Schemas,
    ShuffleContext,
    Sorting,
    SortKeyText,
    Step,
    WholeInputStep,
    as_sort_keys,
    passing_through,
    recast,
    renumbered,
    sort_fields,
    sort_keys_in,
)
from headrace.sdk.data import STRING, counting, has_spellings, pack_spellings, repeated


class Sort(WholeInputStep, Comparing, DistributedMerge, Sorting):
    """Sort the rows. Rows that tie keep the order that they came in."""

    icon = "sort-ascending"
    keywords = ("order by", "order", "arrange", "ascending", "descending")
    can_fail = False

    by: list[SortKeyText] = Field(
        min_length=1,
        description="The fields to sort by, each ascending unless it is `desc`. Nil comes last, unless `nil first` "
        "is set. Text is sorted by code point, and NaN is above every number.",
        examples=["[score desc, title]", "[day desc nil first]"],
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(reads=sort_fields(self.by))

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return as_sort_keys(sort_fields(self.by))

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        sort_keys_in(inputs["in"], self.by, "by", context)
        return super().schemas(inputs, context)

    def top(self, count: int) -> Step:
        return recast(self, _TopN, count=count)

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        return {gate: _packed(batch, context)}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        rows = partials["in"]
        if rows.schema is not None:
            orders = sort_keys_in(rows.schema, self.by, "by", context)
            yield from (
                {"out": batch} for batch in renumbered(sorted_selections(rows.into_frames(), orders), context.step)
            )

    def merge_distributed(
        self, partials: Mapping[str, RemotePartitions], shuffle: ShuffleContext, context: RunContext
    ) -> list[OutputTask]:
        rows = partials["in"]
        orders, height = sort_keys_in(rows.schema, self.by, "by", context), sum(rows.heights)
        count = shuffle.partition_count(sum(rows.sizes), height)
        samples = shuffle.map(
            lambda batch, first: sample_keys(batch.frame, first, orders, height // count), rows.batches, rows.offsets
        )
        [bounds] = shuffle.map(lambda sample: range_bounds(sample, orders, count), [shuffle.fold(pl.concat, samples)])

        def routed(batch: Batch, first: int) -> RoutedRows:
            frame, cuts = sort_into_ranges(batch.frame, first, bounds, orders)
            return frame, pl.Series(cuts[1:]).search_sorted(counting(frame.height), "right")

        def outputs(frame: pl.DataFrame, first: int, start: int) -> Outputs:
            return {
                "out": Batch.numbered(frame.slice(start, size), Origin(context.step), first + start).unpack_spellings()
            }

        parts = shuffle.exchange(count, routed, rows.batches, rows.offsets, then=partial(sorted_frame, orders=orders))
        size = context.engine.with_larger_batches().rows_in_batch(sum(rows.sizes) / max(1, height))
        firsts = accumulate((part.height for part in parts), initial=1)
        return [
            partial(outputs, part.rows, first, start)
            for part, first in zip(parts, firsts, strict=False)
            for start in range(0, part.height or 1, size)
        ]


def _packed(batch: Batch, context: Context) -> Batch:
    """The rows as they are sorted: with their spellings as columns, and no other metadata.

    A field that can have spellings always gets such a column, as a cluster divides only batches of one schema.
    """
    names = [name for name, dtype in batch.schema.items() if context.plan.keeps_spelling and has_spellings(dtype)]
    if not names:
        return batch.unmarked()
    spellings, nil = batch.spellings, repeated(None, STRING, len(batch))
    return batch.unmarked().with_frame(pack_spellings(batch.frame, {name: spellings.get(name, nil) for name in names}))


class _TopN(Sort):
    count: int

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        orders = sort_keys_in(batch.schema, self.by, "by", context)
        return {gate: top_candidates(_packed(batch, context), orders, self.count)}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        given = 0
        for outputs in super().merge(partials, context):
            yield {"out": outputs["out"].slice(0, self.count - given)}
            if (given := given + len(outputs["out"])) >= self.count:
                return

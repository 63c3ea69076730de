from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import polars as pl
from pydantic import Field

from headrace.compute.keys import key_names
from headrace.compute.spill.frames import SpillableFrames, concatenated
from headrace.compute.spill.partitions import hash_partitions
from headrace.compute.spill.sorting import SortKey, external_sort
from headrace.sdk import (
    Batch,
    BufferedInput,
    Context,
    FieldName,
    Outputs,
    RunContext,
    RunError,
    Schema,
    Schemas,
    quoted,
    refused,
    renumbered,
    united,
)
from headrace.sdk.data import STRING, parse, placed, printed, texts, with_fields
from headrace.steps.rows._aggregates import AggregateStep

MOST_VALUES = 2000


class Pivot(AggregateStep):
    """Give a row for each group, with a new field for each value of one field."""

    icon = "table-column"
    keywords = (
        "crosstab", "pivot table", "rows to columns", "spread", "wide", "denormalise", "denormalize", "transpose",
    )  # fmt: skip

    field: FieldName = Field(description="The field whose values become the new fields' names.", examples=["month"])
    values: list[str] | None = Field(
        default=None,
        min_length=1,
        max_length=MOST_VALUES,
        description="The values that get a field, in order, so that the new fields are always the same and can be "
        "checked. A row with another value is an error row. Unless set, all values, in order of first appearance.",
        examples=["[jan, feb, mar]"],
    )
    prefix: str = Field(
        default="",
        description="Put before each new name, which is the value, or `VALUE_AGGREGATE` with several aggregates.",
    )

    def check(self, context: Context) -> None:
        super().check(context)
        if not self.aggregates:
            context.refuse(context.fault((), "it needs the setting `aggregates`", "As in {total: sum(in.amount)}."))
        if self.field in self.by:
            context.refuse(context.fault(("field",), f"{quoted(self.field)} is in `by` too"))

    def group_keys(self) -> list[str]:
        return [*self.by, self.field]

    def key_fields(self, schema: Schema, context: Context) -> list[str]:
        keys = super().key_fields(schema, context)
        return [*keys, self.field] if context.has_field(schema, self.field, ("field",)) else keys

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        schema = inputs["in"]
        aggregates, keys = self.bind_aggregates(schema, context), super().key_fields(schema, context)
        if self.values is None:
            return {}
        added = {name: aggregates[at].result_type() for name, (_, at) in self._new_fields(self.values, context).items()}
        return {"out": {name: schema[name] for name in keys} | added}

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        context.has_field(batch.schema, self.field, ("field",))
        text = self._names(batch.frame.get_column(self.field).alias("value"))
        is_wrong = (text == "" if self.values is None else ~text.is_in(self.values)).fill_null(True)
        why = " cannot name a field" if self.values is None else " is not among `values`"
        wrong = refused(batch.filter(is_wrong), context, self.field, printed(text.filter(is_wrong)) + why)
        partials = super().reduce(gate, batch.filter(~is_wrong), context)
        return {**partials, "error": united(partials["error"], wrong)}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        if (schema := partials["in"].schema) is None:
            return
        yield from ({"error": batch} for batch in partials["error"].drain())
        cells = SpillableFrames.of(context.pool, map(self._named, self.groups(partials["states"], schema, context)))
        values = self.values or self._values_in(cells)
        new, keys = self._new_fields(values, context), key_names(len(self.by))
        first = pl.col("row").min().over(keys) if keys else pl.lit(0)
        parts = (part.collect().with_columns(first=first) for [part] in hash_partitions([cells], keys))
        ordered = external_sort(SpillableFrames.of(context.pool, parts), [SortKey("first")])
        chunks = _whole_groups(ordered, context.engine.rows_in_batch(16 * len(new)))
        frames = (self._spread(chunk, new, schema) for chunk in chunks)
        yield from ({"out": batch} for batch in renumbered(frames, context.step))

    def _named(self, cells: pl.DataFrame) -> pl.DataFrame:
        return cells.with_columns(name=self._names(cells[f"key{len(self.by)}"]))

    def _names(self, values: pl.Series) -> pl.Series:
        """The values as text, spelled as in the setting `values`, so that 1.5 there matches the decimal 1.50."""
        text = texts(values).cast(STRING)
        if not (self.values and values.dtype.is_numeric()):
            return text
        spellings = zip(texts(parse(pl.Series(self.values), values.dtype)), self.values, strict=True)
        return text.replace({actual: written for actual, written in spellings if actual is not None})

    def _values_in(self, cells: SpillableFrames) -> list[str]:
        found: list[pl.DataFrame] = []
        for frame in cells.select(["name", "row"]):
            found = [pl.concat([*found, frame]).group_by("name").min()]
            if found[0].height > MOST_VALUES:
                raise RunError(f"field {self.field} has more than {MOST_VALUES:,} values, which is the limit")
        return found[0].sort("row")["name"].to_list()

    def _new_fields(self, values: Iterable[str], context: Context) -> dict[str, tuple[str, int]]:
        """The name of each new field, with its value and the index of its aggregate."""
        new: dict[str, tuple[str, int]] = {}
        taken = set(self.by)
        for value in values:
            for at, aggregate in enumerate(self.aggregates):
                name = self.prefix + (f"{value}_{aggregate}" if len(self.aggregates) > 1 else value)
                context.is_new_field(taken, name, ("prefix",), "Set `prefix`." if name in self.by else None)
                new[name] = value, at
                taken.add(name)
        return new

    def _spread(self, cells: pl.DataFrame, new: Mapping[str, tuple[str, int]], schema: Schema) -> pl.DataFrame:
        groups = cells.filter(cells["first"].is_first_distinct())
        by_value = cells.with_columns(at=cells["first"].rle_id()).partition_by("name", as_dict=True)
        none = cells.clear().with_columns(at=0)
        functions, fields = [call.function for call in self.aggregates.values()], {}
        for name, (value, index) in new.items():
            found = by_value.get((value,), none)
            values = placed(found[f"result{index}"], found["at"], groups.height)
            fields[name] = values.fill_null(0) if functions[index].startswith("count") else values
        return with_fields(self.key_values(groups, self.by, schema), fields)


def _whole_groups(frames: Iterator[pl.DataFrame], max_groups: int) -> Iterator[pl.DataFrame]:
    """Cuts the frames again, so that no group spans two frames, and no frame has more than `max_groups` groups."""
    rest = next(frames)
    while True:
        more = next(frames, None)
        rest = rest if more is None else concatenated([rest, more])
        starts = rest["first"].is_first_distinct().arg_true()
        cuts = [*starts.gather_every(max_groups), rest.height if more is None else starts[-1]]
        yield from (rest[start:stop] for start, stop in pairwise(cuts) if stop > start)
        if more is None:
            if rest.is_empty():
                yield rest
            return
        rest = rest[starts[-1] :]

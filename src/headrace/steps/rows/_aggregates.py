"""The base class of `group` and `pivot`, and the checks of aggregate calls that `window` uses too."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import polars as pl
from pydantic import Field

from headrace.compute.aggregates import AGGREGATES, Aggregate
from headrace.compute.grouping import final_aggregate, partial_aggregate
from headrace.compute.keys import keys_of
from headrace.sdk import (
    Batch,
    BufferedInput,
    Comparing,
    Comparison,
    ComparisonKind,
    Context,
    Copied,
    FieldName,
    FieldUsage,
    Formula,
    Functions,
    OutputTask,
    RemotePartitions,
    RunContext,
    Schema,
    Schemas,
    WholeInputStep,
    as_keys,
)
from headrace.sdk.data import NIL, frame_of, repeated
from headrace.sdk.formulas import FormulaError, FunctionCall, copied_field

FORMS = {name: ("", "FORMULA") if name == "count" else ("FORMULA",) for name in AGGREGATES}
HELP = {
    "count": "The number of rows, or of values that are not nil.",
    "count_distinct": "The number of different values.",
    "sum": "The total of the values.",
    "mean": "The average of the values.",
    "median": "The middle value.",
    "min": "The least value.",
    "max": "The greatest value.",
    "first": "The value in the first row.",
    "last": "The value in the last row.",
    "list": "All the values, as a list.",
}
_COMPARISON_KINDS = {"min": ComparisonKind.ORDER, "max": ComparisonKind.ORDER, "distinct": ComparisonKind.KEY}
"""How an aggregate compares its values, by the last word of its function's name."""


def check_calls(calls: Mapping[str, FunctionCall], forms: Mapping[str, tuple[str, ...]], context: Context) -> None:
    for call in calls.values():
        if problem := call.form_error(forms):
            context.refuse(call.whole.fault(problem, context.step))


def arguments(calls: Mapping[str, FunctionCall]) -> dict[str, Formula]:
    return {name: call.argument for name, call in calls.items() if call.argument is not None}


def call_comparisons(calls: Mapping[str, FunctionCall]) -> list[Comparison]:
    """The comparisons made by calls such as `max(in.price)`, whose argument is just a field."""
    return [
        Comparison(_COMPARISON_KINDS[function], name)
        for call in calls.values()
        if (function := call.function.rpartition("_")[2]) in _COMPARISON_KINDS
        and call.argument is not None
        and (name := copied_field(call.argument.text)) is not None
    ]


def aggregate_of(name: str, function: str, call: FunctionCall, values: pl.Series | None, context: Context) -> Aggregate:
    aggregate = Aggregate(name, function, NIL if values is None else values.dtype)
    if problem := aggregate.type_error():
        context.refuse(call.whole.fault(FormulaError(problem), context.step))
        return aggregate._replace(dtype=NIL)
    return aggregate


def error_tasks(failed: RemotePartitions) -> list[OutputTask]:
    return [functools.partial(dict, error=batch) for batch in failed.batches]


class AggregateStep(WholeInputStep, Comparing):
    """The base class of steps that aggregate rows by group: partially for each batch, and finally in `merge`."""

    by: list[FieldName] = Field(
        default_factory=list,
        description="The fields to group by. With none, all rows are one group.",
        examples=["[shop]"],
    )
    aggregates: dict[str, Annotated[FunctionCall, Functions(FORMS, HELP)]] = Field(
        default_factory=dict,
        description="The fields to compute, each `count()`, or `count`, `count_distinct`, `sum`, `mean`, `median`, "
        "`min`, `max`, `first`, `last` or `list` of a formula. All but the last three skip nil.",
        examples=["{sales: count(), revenue: sum(in.price * in.quantity)}"],
    )

    def check(self, context: Context) -> None:
        check_calls(self.aggregates, FORMS, context)

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return [*as_keys(self.group_keys()), *call_comparisons(self.aggregates)]

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return FieldUsage(self.group_keys(), {"out": {name: Copied(name) for name in self.by}})

    def group_keys(self) -> list[str]:
        return self.by

    def key_fields(self, schema: Schema, context: Context) -> list[str]:
        return context.known_fields(schema, self.by, "by")

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        summed = tuple(name for name, call in self.aggregates.items() if call.function in ("sum", "mean"))
        values, good, failed = context.calculate(arguments(self.aggregates), batch, unscaled=summed)
        keys = [good.column(name) for name in self.key_fields(batch.schema, context)]
        # Sums of the same field get the same series, and so share their work.
        fields: dict[str, pl.Series] = {}
        for name, field in context.cached("copied", self._copied_fields).items():
            if name in summed:
                values[name] = fields.setdefault(field, values[name])
        # A list or a dict is compared as text, so its own value must come along.
        given = [*map(values.get, self.aggregates), *(key for key in keys if key.dtype.is_nested())]
        frame = partial_aggregate(keys_of(keys, len(good)), self.bind_aggregates(batch.schema, context), given)
        return {
            "states": Batch(frame, pl.DataFrame(height=frame.height), batch.origin),
            "in": batch.cleared(),
            "error": failed,
        }

    def _copied_fields(self) -> dict[str, str]:
        """The aggregates whose argument is just a field, each with that field."""
        found = {name: copied_field(formula.text) for name, formula in arguments(self.aggregates).items()}
        return {name: field for name, field in found.items() if field is not None}

    def bind_aggregates(self, schema: Schema, context: Context) -> list[Aggregate]:
        """The aggregates typed for a schema: the step's own, and then a `first` for each key that is a list or dict."""
        return context.cached(("aggregates", *schema.items()), lambda: self._bound(schema, context))

    def _bound(self, schema: Schema, context: Context) -> list[Aggregate]:
        values, _, _ = context.calculate(arguments(self.aggregates), Batch.empty(schema))
        calls = self.aggregates.items()
        declared = [aggregate_of(name, call.function, call, values.get(name), context) for name, call in calls]
        keys = self.key_fields(schema, context)
        return declared + [Aggregate(name, "first", schema[name]) for name in keys if schema[name].is_nested()]

    def groups(self, states: BufferedInput, schema: Schema, context: RunContext) -> Iterator[pl.DataFrame]:
        return final_aggregate(context.pool, states.batches.frames.drain(), self.bind_aggregates(schema, context))

    def key_values(self, groups: pl.DataFrame, names: Sequence[str], schema: Schema) -> pl.DataFrame:
        """The groups' leading key columns, with the names and types that they had as input fields."""
        nested = (f"result{at}" for at in range(len(self.aggregates), len(self.aggregates) + len(names)))
        fields = {}
        for at, name in enumerate(names):
            values = groups[next(nested) if schema[name].is_nested() else f"key{at}"]
            fields[name] = repeated(None, NIL, groups.height) if schema[name] == NIL else values
        return frame_of(fields, groups.height)

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated

import polars as pl
from pydantic import Field

from headrace.compute.keys import comparable, keys_of
from headrace.compute.remote_keys import compute_by_key
from headrace.compute.rows import with_row_numbers
from headrace.compute.spill.frames import SpillableFrames
from headrace.compute.window_partitions import over_partitions
from headrace.compute.windows import RANKS, RANKS_WITH_TIES, SHIFTS, SLIDING, WindowFunction
from headrace.sdk import (
    Batch,
    BufferedInput,
    Comparing,
    Comparison,
    Context,
    DistributedMerge,
    FieldName,
    FieldUsage,
    Functions,
    Outputs,
    OutputTask,
    RemotePartitions,
    RunContext,
    Schema,
    Schemas,
    ShuffleContext,
    Site,
    SortKeyText,
    WholeInputStep,
    as_keys,
    as_sort_keys,
    passing_through,
    sort_fields,
    sort_keys_in,
)
from headrace.sdk.data import columns, frame_of, with_fields
from headrace.sdk.formulas import FormulaError, FunctionCall
from headrace.steps.rows._aggregates import (
    FORMS,
    HELP,
    aggregate_of,
    arguments,
    call_comparisons,
    check_calls,
    error_tasks,
)

_FORMS = {
    **dict.fromkeys(RANKS, ("",)),
    **dict.fromkeys(SHIFTS, ("FORMULA", "FORMULA, ROWS")),
    "fill_down": ("FORMULA",),
    **{f"running_{name}": FORMS[name] for name in SLIDING},
    **{f"moving_{name}": ("FORMULA, ROWS",) for name in SLIDING},
    **{name: forms for name, forms in FORMS.items() if name != "list"},
}
_HELP = {
    "row_number": "The row's number in its partition, from 1.",
    "rank": "The row's rank. Rows that tie share one, and leave a gap after it.",
    "dense_rank": "The row's rank. Rows that tie share one, and leave no gap.",
    "lag": "The value in an earlier row.",
    "lead": "The value in a later row.",
    "fill_down": "The value, or if that is nil, the last one before it that is not.",
    **{f"running_{name}": f"{HELP[name]} It covers the rows up to this one." for name in SLIDING},
    **{f"moving_{name}": f"{HELP[name]} It covers a number of rows that end with this one." for name in SLIDING},
    **{name: f"{text} It covers the whole partition." for name, text in HELP.items()},
}


class Window(WholeInputStep, Comparing, DistributedMerge):
    """Add fields that depend on the other rows of a row's partition. Rows leave in the order that they came."""

    icon = "app-window"
    keywords = (
        "running total", "rank", "lag", "lead", "moving average", "cumulative sum", "fill down", "partition by", "over",
        "previous row", "row number",
    )  # fmt: skip

    by: list[FieldName] = Field(
        default_factory=list,
        description="The fields to partition by. With none, all rows are one partition.",
        examples=["[shop]"],
    )
    order: list[SortKeyText] = Field(
        default_factory=list,
        description="The fields that order a partition, each ascending unless it is `desc`. Rows that tie, or all rows "
        "if this is not set, stay in input order.",
        examples=["[day]", "[score desc, title]"],
    )
    fields: dict[str, Annotated[FunctionCall, Functions(_FORMS, _HELP)]] = Field(
        min_length=1,
        description="The fields to add, each with a window function: `row_number()`, `rank()` or `dense_rank()`; "
        "`lag` or `lead` of a formula, by 1 or more rows; `fill_down`; `running_` (from the first row) or `moving_` "
        "(over a number of rows) with `count`, `sum`, `mean`, `min` or `max`; or an aggregate of the whole partition, "
        "as in `group`.",
        examples=['{before: lag(in.n), so_far: running_sum(in.n), week: "moving_mean(in.n, 7)", total: sum(in.n)}'],
    )

    def check(self, context: Context) -> None:
        check_calls(self.fields, _FORMS, context)
        for call in self.fields.values():
            if call.function in RANKS_WITH_TIES and not self.order:
                error = FormulaError("with no `order`, all rows would tie", hint="Set `order`, or use row_number().")
                context.refuse(call.whole.fault(error, context.step))

    def cluster_site(self) -> Site:
        return Site.ANY if self.by else Site.ONE_WORKER

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return [*as_keys(self.by), *as_sort_keys(sort_fields(self.order)), *call_comparisons(self.fields)]

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through([*self.by, *sort_fields(self.order)], dict.fromkeys(self.fields))

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        schema = inputs["in"]
        context.known_fields(schema, self.by, "by")
        sort_keys_in(schema, self.order, "order", context)
        for name in self.fields:
            context.is_new_field(schema, name, ("fields", name), "Give the new one another name.")
        added = {each.aggregate.name: each.aggregate.result_type() for each in self._functions(schema, context)}
        return {"out": {**schema, **added}}

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        values, good, failed = context.calculate(arguments(self.fields), batch)
        incoming, orders = columns(good.frame), sort_keys_in(batch.schema, self.order, "order", context)
        keys = keys_of([incoming[name] for name in context.known_fields(incoming, self.by, "by")], len(good))
        others = {f"order{at}": comparable(incoming[order.name]) for at, order in enumerate(orders)}
        others |= {f"value{at}": values[name] for at, name in enumerate(self.fields) if name in values}
        return {"in": good, "values": good.with_frame(with_fields(keys, others)).unmarked(), "error": failed}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        rows = partials["in"]
        if (schema := rows.schema) is None:
            return
        self.schemas({"in": schema}, context)
        yield from ({"error": batch} for batch in partials["error"].drain())
        orders, functions = sort_keys_in(schema, self.order, "order", context), self._functions(schema, context)
        results = over_partitions(partials["values"].into_frames(), orders, functions, rows.heights)
        for values, batch in zip(results, rows.drain(), strict=True):
            yield {"out": batch.with_fields(dict(zip(self.fields, values, strict=True)))}

    def merge_distributed(
        self, partials: Mapping[str, RemotePartitions], shuffle: ShuffleContext, context: RunContext
    ) -> list[OutputTask]:
        rows = partials["in"]
        self.schemas({"in": rows.schema}, context)
        orders, functions = (
            sort_keys_in(rows.schema, self.order, "order", context),
            self._functions(rows.schema, context),
        )

        def compute(values: pl.DataFrame) -> pl.DataFrame:
            [results] = over_partitions(SpillableFrames.of(context.pool, [values]), orders, functions, [values.height])
            fields = {f"result{at}": each for at, each in enumerate(results)}
            return with_row_numbers(frame_of(fields, values.height), 0)

        def outputs(batch: Batch, results: pl.DataFrame) -> Outputs:
            return {"out": batch.with_fields(dict(zip(self.fields, results.sort("row").drop("row"), strict=True)))}

        found = compute_by_key(
            shuffle, partials["values"], lambda batch, at: with_row_numbers(batch.frame, at), compute
        )
        added = (partial(outputs, batch, part.rows) for batch, part in zip(rows.batches, found, strict=True))
        return [*error_tasks(partials["error"]), *added]

    def _functions(self, schema: Schema, context: Context) -> list[WindowFunction]:
        values, _, _ = context.calculate(arguments(self.fields), Batch.empty(schema))
        functions = []
        for name, call in self.fields.items():
            kind, _, function = call.function.partition("_")
            if call.function in (*RANKS, *SHIFTS):
                kind, function = call.function, "count" if call.function in RANKS else "first"
            elif call.function == "fill_down":
                kind, function = "running", "last"
            elif kind not in ("running", "moving"):
                kind, function = "whole", call.function
            aggregate = aggregate_of(name, function, call, values.get(name), context)
            functions.append(WindowFunction(kind, aggregate, call.rows or 1))
        return functions

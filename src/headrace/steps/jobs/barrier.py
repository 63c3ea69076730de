from collections.abc import Iterator, Mapping
from typing import Literal

import polars as pl
from pydantic import Field

from headrace.sdk import (
    Batch,
    BufferedInput,
    Context,
    DynamicGates,
    FieldUsage,
    Formula,
    OptionalInputsStep,
    Origin,
    Outputs,
    RunContext,
    Schemas,
    counted,
    refused,
)
from headrace.sdk.data import BOOLEAN, ERROR_FIELDS, LONG, STRING, columns, repeated, texts

_FIELDS = {"total": LONG, "succeeded": LONG, "failed": LONG}


class Barrier(OptionalInputsStep, DynamicGates):
    """Wait for all the rows, and give one that counts them as `total`, `succeeded` and `failed`. It leaves by `error`
    unless enough have succeeded.
    """

    icon = "barrier-block"
    keywords = ("wait for all", "synchronise", "synchronize", "block until")
    inputs = ("in", "failed")

    require: Literal["all", "any"] = Field(default="all", description="Whether all rows must succeed, or only one.")
    condition: Formula | None = Field(
        default=None,
        description="When a row at `in` counts as a success. Unless set, if it has no `error_step`, and no `status` "
        "other than `FINISHED_OK`. Rows from an `error` or `skipped` gate arrive at `failed`, and always count as "
        "failures.",
    )

    def gate_for(self, source: str, target: str) -> str:
        return "failed" if source in ("error", "skipped") else target

    def gates_in_use(self, fed: tuple[str, ...]) -> tuple[str, ...]:
        return fed or ("in",)

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return FieldUsage(has_own_error_schema=True)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        for gate, schema in inputs.items():
            self.reduce(gate, Batch.empty(schema), context)
        return {"out": _FIELDS, "error": {**_FIELDS, **ERROR_FIELDS}}

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        fields, is_good = columns(batch.frame), repeated(gate == "in", BOOLEAN, len(batch))
        if gate == "in" and self.condition is not None:
            is_good = context.test(self.condition, batch)[0]
        elif gate == "in":
            is_good &= fields["error_step"].is_null() if "error_step" in fields else is_good
            is_good &= (texts(fields["status"]) == "FINISHED_OK").fill_null(True) if "status" in fields else is_good
        why = texts(fields["error_message"]).drop_nulls().first() if "error_message" in fields else None
        schema = {"total": LONG, "good": LONG, "why": STRING}
        counts = pl.DataFrame([(len(batch), int(is_good.sum()), why)], schema, orient="row")
        return {"counts": Batch.numbered(counts, batch.origin)}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        total, good, why = 0, 0, None
        for batch in partials["counts"].drain():
            more, more_good, its_why = batch.frame.row(0)
            total, good, why = total + more, good + more_good, why or its_why
        row = Batch.numbered(pl.DataFrame([(total, good, total - good)], _FIELDS, orient="row"), Origin(context.step))
        if (good == total) if self.require == "all" else (good > 0):
            yield {"out": row}
        else:
            message = f"{good:,} of {counted(total, 'row')} succeeded" + (f". The first error: {why}" if why else "")
            yield {"error": refused(row, context, None, message)}

import polars as pl
from pydantic import Field

from headrace.sdk import (
    Batch,
    Context,
    Distributed,
    FieldName,
    FieldUsage,
    Formula,
    Level,
    MicroBatched,
    OrderedStep,
    Outputs,
    RunContext,
    Schemas,
    State,
    passing_through,
)
from headrace.sdk.data import columns, json_texts, one_line, texts

# No setting can hold this name, so it cannot clash with one of `values`.
_MESSAGE = ""


class Log(OrderedStep, Distributed, MicroBatched):
    """Write a line to the run's log for each row, and pass the row on."""

    icon = "notes"
    keywords = ("print", "debug", "trace", "console")

    message: str | Formula = Field(
        default="", description="The text that starts each line. It may be a formula.", examples=["Invalid movie"]
    )
    level: Level = Field(default="info", description="Lines below the run's `--log-level` are not shown.")
    values: dict[FieldName, Formula] | None = Field(
        default=None,
        description="The values to show, each with a name and a formula. Unless set, the whole row.",
        examples=["{title: in.title}"],
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(reads=None if self.values is None else ())

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        context.calculate(self._formulas(), Batch.empty(inputs["in"]))
        return super().schemas(inputs, context)

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        values, good, failed = context.calculate(self._formulas(), batch)
        if len(good) and context.log.wants(self.level):
            text = pl.lit(texts(values.pop(_MESSAGE)).fill_null("nil") if _MESSAGE in values else self.message)
            parts = [one_line(text)] if self.message else []
            for name, shown in (columns(good.frame) if self.values is None else values).items():
                parts += [one_line(pl.lit(f"{' ' if parts else ''}{name}=")), pl.lit(json_texts(shown))]
            lines = pl.DataFrame(height=len(good)).with_columns(pl.concat_str(parts or [pl.lit("")]))
            context.log.write(self.level, context.step, lines.to_series())
        return {"out": good, "error": failed}

    def _formulas(self) -> dict[str, Formula]:
        return ({_MESSAGE: self.message} if isinstance(self.message, Formula) else {}) | (self.values or {})

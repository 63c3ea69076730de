from pydantic import Field

from headrace.sdk import (
    Batch,
    BatchStep,
    Context,
    Copied,
    FieldName,
    FieldUsage,
    Formula,
    Outputs,
    Schemas,
    derived_from,
    passing_through,
)


class Calculate(BatchStep):
    """Add or replace fields with the results of formulas."""

    icon = "calculator"
    keywords = (
        "formula", "add column", "compute", "derive", "expression", "cast", "convert", "replace", "calculated column",
        "mutate", "map", "trim", "concatenate", "if", "case when", "fill null", "coalesce", "round", "regex",
        "split text",
    )  # fmt: skip

    fields: dict[FieldName, Formula] = Field(
        description="The fields to set, each with its formula. A new field goes last, and an existing one is replaced "
        "in place. `results.NAME` is an earlier formula's result.",
        examples=["{net: in.gross - in.tax, share: results.net / in.gross}"],
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(out={name: derived_from(formula.text) for name, formula in self.fields.items()})

    def process(self, batch: Batch, context: Context) -> Outputs:
        values, good, failed = context.calculate(self.fields, batch)
        spellings = good.spellings
        copies = {name: derived_from(formula.text) for name, formula in self.fields.items()} if spellings else {}
        copied = {
            name: spellings[each.field]
            for name, each in copies.items()
            if isinstance(each, Copied) and each.field in spellings
        }
        return {"out": good.with_fields(values).with_spellings(copied), "error": failed}

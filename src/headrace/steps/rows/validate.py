from collections.abc import Mapping
from typing import Annotated

import polars as pl
from pydantic import Field

from headrace.sdk import Batch, BatchStep, Context, FieldUsage, Formula, Mark, Outputs, Schemas, passing_through
from headrace.sdk.data import STRING, repeated


class Validate(BatchStep):
    """Test each row against every rule, and say which ones an invalid row fails."""

    icon = "checklist"
    keywords = ("reject", "check", "rules", "assert", "data quality", "constraint", "verify", "invalid")
    outputs = ("valid", "invalid")

    rules: Annotated[dict[str, Formula], Mark.CONDITIONS] = Field(
        min_length=1,
        description="The rules, each a name and a condition. A rule fails if it gives nil, false, zero or empty.",
        examples=["{has_title: in.title != nil, score_in_range: in.score >= 0 && in.score <= 100}"],
    )
    into: str = Field(default="failed_rules", min_length=1, description="The field for the list of rules that fail.")

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through()

    def process(self, batch: Batch, context: Context) -> Outputs:
        context.is_new_field(batch.schema, self.into, ("into",), "Set `into` to another name.")
        holds, good, failed = context.test_all(self.rules, batch)
        is_invalid = ~pl.select(pl.all_horizontal(*holds.values())).to_series()
        names = names_where({name: ~mask.filter(is_invalid) for name, mask in holds.items()}, int(is_invalid.sum()))
        invalid = good.filter(is_invalid).with_fields({self.into: names})
        return {"valid": good.filter(~is_invalid), "invalid": invalid, "error": failed}


def names_where(masks: Mapping[str, pl.Series], height: int) -> pl.Series:
    """For each row, the list of the names whose mask is true there."""
    if not masks or not height:
        return repeated([], pl.List(STRING), height)
    names = (pl.when(mask).then(pl.lit(name)) for name, mask in masks.items())
    return pl.select(pl.concat_list(names).list.drop_nulls()).to_series()

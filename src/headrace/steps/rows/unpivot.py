from typing import Self

import polars as pl
from pydantic import Field, model_validator

from headrace.sdk import (
    Batch,
    BatchStep,
    Context,
    Derived,
    FieldName,
    FieldUsage,
    Outputs,
    Schemas,
    passing_through,
    quoted,
    refused,
)
from headrace.sdk.data import NIL, STRING, columns, common_type, counting, frame_of, repeated, type_name, widen


class Unpivot(BatchStep):
    """Turn some fields into rows: one for each, with its name and its value beside the other fields."""

    icon = "table-row"
    keywords = ("melt", "columns to rows", "gather", "long", "transpose", "normalise", "normalize")

    fields: list[FieldName] | None = Field(
        default=None, min_length=1, description="The fields to turn into rows.", examples=["[jan, feb, mar]"]
    )
    keep: list[FieldName] | None = Field(
        default=None, description="Instead of `fields`, the fields not to turn into rows.", examples=["[shop]"]
    )
    name_field: str = Field(default="name", min_length=1, description="The new field for each field's name.")
    value_field: str = Field(default="value", min_length=1, description="The new field for each field's value.")

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if (self.fields is None) == (self.keep is None):
            raise ValueError("it needs either the setting `fields` or `keep`")
        return self

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        values = Derived(self.fields, keeps_values=True) if self.fields else None
        return passing_through(self.fields, {self.name_field: None, self.value_field: values})

    def process(self, batch: Batch, context: Context) -> Outputs:
        incoming = columns(batch.frame)
        kept = context.known_fields(incoming, self.keep or (), "keep")
        names = context.known_fields(incoming, self.fields or (name for name in incoming if name not in kept), "fields")
        if not names and self.keep is not None and (len(batch) or context.findings is not None):
            context.refuse(context.fault(("keep",), "it keeps every field, so each row would give none"))
        others = {name: values for name, values in incoming.items() if name not in names}
        context.is_new_field(others, self.name_field, ("name_field",), "Set `name_field` to another name.")
        taken = {*others, self.name_field}
        context.is_new_field(taken, self.value_field, ("value_field",), "Set `value_field` to another name.")
        if (dtype := self._value_type({name: incoming[name].dtype for name in names}, context)) is None:
            names, dtype = [], NIL
        values, unfit = [widen(incoming[name], dtype) for name in names], repeated(None, STRING, len(batch))
        for name, wide in zip(names, values, strict=True):
            unfit = unfit.scatter((wide.is_null() & incoming[name].is_not_null()).arg_true(), name)
        good = unfit.is_null().arg_true()
        cells = counting(len(good) * len(names))
        rows, which = good.gather(cells // max(1, len(names))), cells % max(1, len(names))
        added = {
            self.name_field: pl.Series(names, dtype=STRING).gather(which),
            self.value_field: pl.concat(values or [pl.Series(dtype=dtype)]).gather(which * len(batch) + rows),
        }
        message = f"the other fields make the values a {type_name(dtype)}, which cannot hold this one exactly"
        return {
            "out": batch.with_frame(frame_of(others, len(batch))).gather(rows).with_fields(added),
            "error": refused(batch.filter(unfit.is_not_null()), context, unfit.drop_nulls(), message),
        }

    def _value_type(self, types: dict[str, pl.DataType], context: Context) -> pl.DataType | None:
        dtype: pl.DataType = NIL
        for name, its_type in types.items():
            if (common := common_type(dtype, its_type)) is None:
                message = (
                    f"{quoted(name)} is a {type_name(its_type)}, and the fields before it make a {type_name(dtype)}"
                )
                setting = "keep" if self.fields is None else "fields"
                context.refuse(context.fault((setting,), message, "Cast them to one type first."))
                return None
            dtype = common
        return dtype

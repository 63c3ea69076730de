from typing import Literal

import polars as pl
from pydantic import Field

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
    refused,
)
from headrace.sdk.data import (
    ANY_LIST,
    LONG,
    NIL,
    columns,
    counting,
    frame_of,
    items_of,
    keep_where,
    parents_of,
    placed,
    repeated,
    starts_of,
    type_name,
)


class Explode(BatchStep):
    """Give a row for each item of a list, with the item in the list's place."""

    icon = "arrows-maximize"
    keywords = ("unnest", "split to rows", "expand list", "flat map", "array")

    field: FieldName = Field(description="The field that holds the list.", examples=["tags"])
    into: str | None = Field(default=None, min_length=1, description="The item's field, if not the list's own.")
    index_field: str | None = Field(
        default=None, min_length=1, description="Add a field of this name, with the item's index from 0."
    )
    if_none: Literal["error", "keep", "drop"] = Field(
        default="error", description="What to do with a row whose list is empty or nil: `keep` gives it nil."
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through([self.field], {self.into or self.field: Derived([self.field])})

    def process(self, batch: Batch, context: Context) -> Outputs:
        incoming, name = columns(batch.frame), self.into or self.field
        lists = self._lists(incoming, len(batch), context)
        context.is_new_field(incoming.keys() - {self.field}, name, ("into",))
        sizes = lists.list.len().cast(LONG).fill_null(0)
        counts, items = sizes.clip(1) if self.if_none == "keep" else sizes, items_of(lists)
        rows = parents_of(counts)
        if has_kept := len(rows) > len(items):
            items = placed(items, (sizes.gather(rows) > 0).arg_true(), len(rows))
        copies = batch.with_fields({self.field: repeated(None, NIL, len(batch))}).gather(rows)
        others = columns(copies.frame)
        fields = {name if key == self.field else key: items if key == self.field else others[key] for key in others}
        if self.index_field and context.is_new_field(fields, self.index_field, ("index_field",)):
            places = counting(len(rows)) - starts_of(counts).gather(rows)
            fields[self.index_field] = keep_where(places, sizes.gather(rows) > 0) if has_kept else places
        empty = batch.filter((sizes == 0) & (self.if_none == "error"))
        return {
            "out": copies.with_frame(frame_of(fields, len(rows))),
            "error": refused(empty, context, self.field, "it has no items; `if_none` can keep or drop such a row"),
        }

    def _lists(self, incoming: dict[str, pl.Series], height: int, context: Context) -> pl.Series:
        if context.has_field(incoming, self.field, ("field",)):
            if isinstance(dtype := incoming[self.field].dtype, pl.List):
                return incoming[self.field]
            if dtype != NIL:
                hint = f"Make a list of it first, with {'data.entries' if dtype.is_nested() else 'strings.split'}."
                context.refuse(context.fault(("field",), f"it is a {type_name(dtype)}, and a list is needed", hint))
        return repeated(None, ANY_LIST, height)

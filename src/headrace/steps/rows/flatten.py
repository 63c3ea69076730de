from collections.abc import Iterator

import polars as pl
from pydantic import Field

from headrace.sdk import Batch, BatchStep, Context, FieldName, FieldUsage, Outputs, Schemas, passing_through, quoted
from headrace.sdk.data import NIL, columns, frame_of, members_of, type_name


class Flatten(BatchStep):
    """Put the members of dicts in their place as fields: `address` becomes `address_street` and `address_city`."""

    icon = "layers-subtract"
    keywords = ("expand", "normalize", "nested", "struct", "unnest")
    can_fail = False

    fields: list[FieldName] | None = Field(
        default=None, description="The dicts to flatten. Unless set, all whose keys are the same in every row."
    )
    separator: str = Field(default="_", description="Put between a dict's name and a member's.")
    keep_names: bool = Field(default=True, description="If false, a new field has only its member's name.")
    depth: int | None = Field(default=None, ge=1, description="How many levels of dicts to flatten. All, unless set.")

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        dicts = [name for name, dtype in inputs["in"].items() if isinstance(dtype, pl.Struct)]
        return passing_through(self.fields, dict.fromkeys(dicts if self.fields is None else self.fields))

    def process(self, batch: Batch, context: Context) -> Outputs:
        incoming = columns(batch.frame)
        names = list(incoming) if self.fields is None else context.known_fields(incoming, self.fields, "fields")
        for at, name in enumerate(self.fields or ()):
            if name in incoming and not isinstance(dtype := incoming[name].dtype, pl.Struct) and dtype != NIL:
                what = "a dict whose keys vary from row to row" if dtype == pl.Map else f"a {type_name(dtype)}"
                hint = "Take the keys that you need in a `calculate` step." if dtype == pl.Map else None
                message = f"{quoted(name)} is {what}, and has no fixed members"
                context.refuse(context.fault(("fields", at), message, hint))
        fields: dict[str, pl.Series] = {}
        for name, values in incoming.items():
            for new, member in self._members(name, values, 0) if name in names else [(name, values)]:
                hint = f"Set {'`separator`' if self.keep_names else '`keep_names: true`'}, or rename one of them first."
                context.is_new_field(fields, new, (), hint)
                fields[new] = member
        return {"out": batch.with_frame(frame_of(fields, len(batch)))}

    def _members(self, name: str, values: pl.Series, level: int) -> Iterator[tuple[str, pl.Series]]:
        if not (isinstance(values.dtype, pl.Struct) and values.dtype.fields) or level == self.depth:
            yield name, values
            return
        for key, member in members_of(values).items():
            yield from self._members(f"{name}{self.separator}{key}" if self.keep_names else key, member, level + 1)

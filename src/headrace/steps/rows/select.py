from pydantic import Field

from headrace.sdk import Batch, BatchStep, Context, Copied, FieldName, FieldUsage, Lineage, Outputs, Schemas, quoted


class Select(BatchStep):
    """Keep, order, drop and rename fields. Every setting uses the names that the fields arrive with."""

    icon = "columns-3"
    keywords = ("rename", "drop", "columns", "remove columns", "keep columns", "reorder", "project", "pick")
    can_fail = False

    fields: list[FieldName] | None = Field(
        default=None, description="The fields to keep, in order. All, unless set.", examples=["[title, year]"]
    )
    drop: list[FieldName] = Field(default_factory=list, description="The fields to leave out.")
    rename: dict[FieldName, str] = Field(
        default_factory=dict, description="Fields to rename, each with its new name.", examples=["{year: released}"]
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        kept = [name for name in (self.rename if self.fields is None else self.fields) if name not in self.drop]
        out: dict[str, Lineage] = dict.fromkeys([*self.drop, *self.rename])
        out |= {self.rename.get(name, name): Copied(name) for name in kept}
        return FieldUsage((), {"out": out}, copies_others=self.fields is None)

    def process(self, batch: Batch, context: Context) -> Outputs:
        incoming = batch.schema
        kept = list(incoming)
        if self.fields is not None:
            kept = [name for at, name in enumerate(self.fields) if context.has_field(incoming, name, ("fields", at))]
        dropped = {name for at, name in enumerate(self.drop) if context.has_field(incoming, name, ("drop", at))}
        kept = [name for name in kept if name not in dropped]
        for name, new_name in self.rename.items():
            if context.has_field(incoming, name, ("rename", name)) and (name not in kept or not new_name):
                problem = "is not among the fields that are kept" if new_name else "needs a new name"
                context.refuse(context.fault(("rename", name), f"{quoted(name)} {problem}"))
        fields = {}
        for name in kept:
            new_name = self.rename.get(name, name)
            if new_name in fields:
                key = ("rename",) if new_name in self.rename.values() else ("fields",)
                context.refuse(context.fault(key, f"two fields would be named {quoted(new_name)}"))
            fields[new_name] = name
        return {"out": batch.project(fields)}

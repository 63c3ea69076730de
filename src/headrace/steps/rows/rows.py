from pydantic import Field

from headrace.sdk import Cell, Distributed, FieldType, FlowError, RunContext, Slices, Source, quoted, suggest
from headrace.sdk.data import NIL, frame_of, repeated
from headrace.sdk.formulas import column


class Rows(Source, Distributed):
    """Give rows that are written in the flow."""

    icon = "table"
    keywords = ("constant", "data grid", "inline data", "manual input", "values", "literal")
    can_fail = False

    rows: list[dict[str, Cell]] = Field(
        description="The rows, each with its fields and values. A field that a row lacks is nil there.",
        examples=["[{year: 1976, title: Taxi Driver}]"],
    )
    fields: dict[str, FieldType] = Field(
        default_factory=dict,
        description="Types for some or all of the fields. Other types are inferred, where that loses nothing.",
        examples=['{price: "decimal(10,2)"}'],
    )

    def open(self, context: RunContext) -> Slices:
        names = dict.fromkeys(name for row in self.rows for name in row)
        for name in self.fields:
            if self.rows and name not in names:
                message = f"no row has a field {quoted(name)}"
                context.warn(context.fault(("fields", name), message, suggest(name, names)))
        fields = {}
        for name in {**self.fields, **names} if names.keys() <= self.fields.keys() else {**names, **self.fields}:
            cells = [row[name].node if name in row else None for row in self.rows]
            try:
                fields[name] = column(cells, self.fields.get(name))
            except FlowError as error:
                context.refuse(*(fault._replace(step=context.step, setting=f"rows.{name}") for fault in error.faults))
                fields[name] = repeated(None, NIL, len(self.rows))
        return Slices({"out": frame_of(fields, len(self.rows))}, context)

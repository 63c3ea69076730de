from collections.abc import Iterator, Mapping

from pydantic import Field

from headrace.data.batch import Batch, renumbered
from headrace.flow.context import Context
from headrace.flow.step import Outputs, Schemas, WholeInputStep
from headrace.spill.sorting import in_order
from headrace.spill.spool import Held
from headrace.steps.rows._orders import ordered_fields, orders_in


class Sort(WholeInputStep):
    """Put the rows in order. Those that tie keep the order that they came in."""

    icon = "sort-ascending"
    can_fail = False
    moves_rows = True

    by: list[str] = Field(
        min_length=1,
        description="Each is `NAME` or `NAME desc`. Nil comes last, unless `nil first` follows. "
        "Text goes by code point, and NaN is above every number.",
        examples=["[score desc, title]"],
    )

    def reads(self, gate: str) -> list[str]:
        return ordered_fields(self.by)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        orders_in(inputs["in"], self.by, "by", context)
        return super().schemas(inputs, context)

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        return {gate: batch.unmarked()}

    def merge(self, partials: Mapping[str, Held], context: Context) -> Iterator[Outputs]:
        rows = partials["in"]
        if rows.schema is not None:
            orders = orders_in(rows.schema, self.by, "by", context)
            yield from ({"out": batch} for batch in renumbered(in_order(rows.as_pile(), orders), context.step))

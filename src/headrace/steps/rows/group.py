from collections.abc import Iterator, Mapping

from headrace.data.batch import Batch, renumbered
from headrace.data.frames import with_fields
from headrace.data.types import NIL
from headrace.flow.context import Context
from headrace.flow.step import Outputs, Schemas
from headrace.formula.parser import fields_named
from headrace.reshape.rows import by_row
from headrace.spill.pile import Pile
from headrace.spill.spool import Held
from headrace.steps.rows._aggregating import Aggregating, arguments


class Group(Aggregating):
    """Give a row for each group, in order of first appearance, with its aggregates. Nil is a group."""

    icon = "sum"

    def check(self, context: Context) -> None:
        super().check(context)
        if not (self.by or self.aggregates):
            context.refuse(context.fault((), "it needs the setting `by`, `aggregates` or both"))
        for name in self.aggregates:
            context.is_new_field(self.by, name, ("aggregates", name), "It is in `by`, so give this another name.")

    def reads(self, gate: str) -> list[str]:
        return self.by

    def source_of(self, gate: str, field: str, inputs: Schemas) -> tuple[str, str] | None:
        return ("in", field) if gate == "error" else None

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        schema = inputs["in"]
        results = {each.name: each.result_type() for each in self.bound(schema, context)}
        return {"out": {name: schema.get(name, NIL) for name in self.by} | results}

    def merge(self, partials: Mapping[str, Held], context: Context) -> Iterator[Outputs]:
        if partials["in"].schema is None:
            self._reduce_no_rows(partials, context)
        schema = partials["in"].schema or {}
        yield from ({"error": batch} for batch in partials["error"].drain())
        groups = by_row(Pile.of(context.room, self.groups(partials["states"], schema, context)))
        frames = (
            with_fields(
                self.key_values(frame, self.by, schema),
                {name: frame[f"result{at}"] for at, name in enumerate(self.aggregates)},
            )
            for frame in groups
        )
        yield from ({"out": batch} for batch in renumbered(frames, context.step))

    def _reduce_no_rows(self, partials: Mapping[str, Held], context: Context) -> None:
        """Not even fields came, and a count must still be 0."""
        used = [name for formula in arguments(self.aggregates).values() for name in fields_named(formula.text) or ()]
        for name, batch in self.reduce("in", Batch.empty(dict.fromkeys([*self.by, *used], NIL)), context).items():
            if name != "error":
                partials[name].add(batch)

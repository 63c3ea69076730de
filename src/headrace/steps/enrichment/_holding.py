"""A step that has rows wait for others in a depot of its own."""

from headrace.flow.context import Context
from headrace.flow.step import Step
from headrace.spill.depot import Depot


class Holding(Step):
    def depot(self, name: str) -> str:
        return f"{name}.held"

    def held(self, context: Context) -> Depot:
        return context.depots.get(self.depot(context.step))

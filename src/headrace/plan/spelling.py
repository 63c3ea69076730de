"""Finds the steps whose rows carry the spellings of their numbers and times."""

from collections.abc import Mapping

from headrace.plan.plan import PlannedStep
from headrace.sdk.spelling import ReadsSpelling, WritesSpelling


def steps_keeping_spelling(steps: Mapping[str, PlannedStep]) -> set[str]:
    """The steps on a path from one that reads spellings to one that writes them. They must be in plan order."""
    after_a_reader, before_a_writer = set[str](), set[str]()
    for name, planned in steps.items():
        if isinstance(planned.step, ReadsSpelling) or any(hop.source.step in after_a_reader for hop in planned.hops_in):
            after_a_reader.add(name)
    for name, planned in reversed(list(steps.items())):
        if isinstance(planned.step, WritesSpelling) or name in before_a_writer:
            before_a_writer.update([name], (hop.source.step for hop in planned.hops_in))
    return after_a_reader & before_a_writer

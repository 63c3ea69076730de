"""Steps that would do harm with only some of their rows, though the others have duly left by `error`."""

from collections.abc import Iterable

from headrace.data.errors import RunError, counted
from headrace.flow.gaps import Gap
from headrace.flow.graph import Gate, Hop, steps_above
from headrace.flow.plan import Plan, PlannedStep
from headrace.flow.step import Source
from headrace.runners.tally import Tally


def check_gaps(steps: Iterable[PlannedStep], plan: Plan, tally: Tally) -> None:
    for planned in (each for each in steps if each.step.minds_gaps):
        for name, count in tally.errors().items():
            unread = None if plan.steps[name].step.may_lose_files() else tally.unread.get(name)
            gap = Gap(
                unread is not None, _reached(planned, name, plan, False), bool(_reached(planned, name, plan, True))
            )
            if name != planned.name and (harm := planned.step.harm_of(gap, planned.context)):
                what = unread or counted(count, "error row")
                hint = f"\nTo go on without such a file, give {name} `if_unreadable: error`." * ("\n" not in harm)
                raise RunError(f"step {name}: {what}\nSo step {planned.name} would {harm}{hint}")


def starved(plan: Plan, tally: Tally) -> set[str]:
    """The steps that gave no row, below a source that gave only error rows."""
    steps = plan.steps
    sources = (name for name in tally.errors() if isinstance(steps[name].step, Source) or not steps[name].hops_in)
    if not (failed := {name for name in sources if tally.counts[Gate(name, "error")] == tally.rows_made(name)}):
        return set()
    above = steps_above(steps, plan.hops)
    return {name for name in steps if above[name] & failed and not tally.rows_made(name)}


def _reached(target: PlannedStep, source: str, plan: Plan, by_error: bool) -> set[str]:
    """Its input gates that a step's good rows, or its error rows, can come to."""
    below = set[str]()

    def carries(hop: Hop) -> bool:
        return hop.source.step in below or (hop.source.step == source and (hop.source.name == "error") == by_error)

    for name, planned in plan.steps.items():
        if any(map(carries, planned.hops_in)):
            below.add(name)
    return {hop.target.name for hop in target.hops_in if carries(hop)}

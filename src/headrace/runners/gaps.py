"""Steps that would do harm with only some of their rows, though the others have duly left by `error`."""

from collections.abc import Iterable

from headrace.data.errors import RunError, counted
from headrace.flow.gaps import Gap
from headrace.flow.graph import Hop, steps_above
from headrace.flow.plan import Plan, PlannedStep
from headrace.flow.step import Source
from headrace.runners.tally import Tally


def check_gaps(steps: Iterable[PlannedStep], plan: Plan, tally: Tally) -> None:
    for planned in (each for each in steps if each.step.minds_gaps):
        for name, count in tally.errors().items():
            unread = None if plan.steps[name].step.may_lose_files() else tally.unread.get(name)
            gates, is_seen = _reached(planned, name, plan, False), bool(_reached(planned, name, plan, True))
            gap = Gap(name, unread is not None, gates, is_seen, tally.rows_made(planned.name) > 0)
            if name != planned.name and (harm := planned.step.harm_of(gap, planned.context)):
                what = unread or counted(count, "error row")
                raise RunError(f"step {name}: {what}\nSo step {planned.name} would {harm}")


def starved(plan: Plan, tally: Tally) -> dict[str, bool]:
    """The steps that gave no row as their sources gave only error rows, and whether one of those is a whole file's."""
    steps, errors = plan.steps, tally.errors()
    sources = {name for name, planned in steps.items() if isinstance(planned.step, Source) or not planned.hops_in}
    if not (failed := {name for name in sources if errors.get(name) == tally.rows_made(name)}):
        return {}
    # A listing that feeds a reader gives rows, but none of the data.
    above = steps_above(steps, plan.hops)
    giving = {name for name in sources - failed if tally.rows_made(name)}.difference(*(above[name] for name in failed))
    return {
        name: not tally.unread.keys().isdisjoint(above[name])
        for name in steps
        if above[name] & failed and not (above[name] & giving or tally.rows_made(name))
    }


def _reached(target: PlannedStep, source: str, plan: Plan, by_error: bool) -> set[str]:
    """Its input gates that a step's good rows, or its error rows, can come to."""
    below = set[str]()

    def carries(hop: Hop) -> bool:
        return hop.source.step in below or (hop.source.step == source and (hop.source.name == "error") == by_error)

    for name, planned in plan.steps.items():
        if any(map(carries, planned.hops_in)):
            below.add(name)
    return {hop.target.name for hop in target.hops_in if carries(hop)}

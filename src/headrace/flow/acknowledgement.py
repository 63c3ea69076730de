"""When each source may be acknowledged, as it follows from the plan.

To acknowledge a source is to save its progress, or to move or delete its files, so that no later run gives the same
rows. That is safe only in the commit that has the last effect of those rows, and only if all of them have arrived.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from headrace.data.errors import Fault
from headrace.flow.awake import AwakeSource
from headrace.flow.effect_graph import EffectGraph, services_of
from headrace.flow.effects import Writes
from headrace.flow.graph import Gate, Hop
from headrace.flow.patterns import overlap
from headrace.flow.staging_areas import StagingAreas
from headrace.flow.step import Source, WholeInputStep

MakeFault = Callable[[str, tuple[str, ...], str, str], Fault]
"""Takes a step's name, the key of a setting, a message and a hint."""


@dataclass(frozen=True)
class Acknowledgement:
    """How one source is acknowledged."""

    source: str
    saves_progress: bool
    removers: frozenset[str]
    """The steps that move or delete its files."""
    pattern: Path | None
    """Its files, with links resolved, if a setting names them."""
    consumers: frozenset[str]
    """The steps that its rows can reach, by hops or through a staging table or file."""
    databases: tuple[str, ...]
    """The `durable_id` of each that its rows are written to."""
    first_phase: int | None
    """The first in which its rows, or the removal of its files, change anything."""
    last_phase: int
    """The last that needs its rows. Its progress is saved in that phase's commit."""
    blocked_by: str | None = None
    """A disabled step that keeps some of its rows from their destination. It is then not acknowledged."""

    def is_owed_after(self, phase: int) -> bool:
        """True if a run that ends after that phase must be finished, or else its rows would be lost or repeated."""
        return self.blocked_by is None and self.first_phase is not None and self.first_phase <= phase < self.last_phase


def acknowledgements(graph: EffectGraph, rows_can_wait: bool) -> dict[str, Acknowledgement]:
    """By source. Where `rows_can_wait` in queues, a disabled step keeps none of them from its destination."""
    removers: dict[str, set[str]] = {name: set() for name in graph.active(lambda effects: effects.saves_progress)}
    for remover in graph.active(lambda effects: effects.removes_files):
        for source in _sources_of_files(remover, graph):
            removers.setdefault(source, set()).add(remover)
    areas = StagingAreas(graph)
    found = {source: _acknowledgement(source, own, graph, areas) for source, own in removers.items()}
    if rows_can_wait:
        return found
    outboxes = (name for name in graph.steps if name not in found and _is_outbox(name, graph))
    return _with_blocks(found, graph, areas) | {name: _acknowledgement(name, (), graph, areas) for name in outboxes}


def essential_removers(found: Mapping[str, Acknowledgement], graph: EffectGraph) -> set[str]:
    """The steps that may leave no file behind, as nothing else would keep its rows from being added again."""
    return {
        remover
        for each in found.values()
        if not (each.saves_progress or isinstance(graph.steps[each.source], AwakeSource))
        if any(graph.effects[name].writes == Writes.CUMULATIVE for name in each.consumers - each.removers)
        for remover in each.removers
        if (hops := graph.hops_from(Gate(remover, "error"))) and any(map(graph.is_active, hops))
        if each.removers.isdisjoint(graph.below(Gate(remover, "error")))
    }


def acknowledgement_faults(
    found: Mapping[str, Acknowledgement], graph: EffectGraph, rows_can_wait: bool, fault: MakeFault
) -> Iterator[Fault]:
    """The ways in which a flow would lose or repeat rows, however well its run went."""
    yield from () if rows_can_wait else _deletes_unwritten_rows(graph, fault)
    reported = set[str | None]()
    for each in found.values():
        for check in (_repeats,) if each.blocked_by else (_cuts, _unawaited_jobs):
            for problem in check(each, graph, fault):
                if problem.step not in reported:
                    reported.add(problem.step)
                    yield problem


def _sources_of_files(remover: str, graph: EffectGraph) -> set[str]:
    """The steps that name the files which it takes, and the readers whose own patterns match those files."""
    above, effects = graph.above(remover), graph.effects
    sources = {name for name in above - graph.left_out if effects[name].finds_files}
    patterns = [graph.patterns[name] for name in (remover, *sources) if name in graph.patterns]
    readers = {
        name
        for name, own in graph.patterns.items()
        if effects[name].finds_files and graph.phase(name) <= graph.phase(remover)
        if any(overlap(own, pattern) for pattern in patterns)
    }
    return readers | (sources or {name for name in above - graph.left_out if graph.is_root(name)})


def _is_outbox(source: str, graph: EffectGraph) -> bool:
    """True if it reads a database in which a later phase changes rows for its rows, as to mark or delete them."""
    step = graph.steps[source]
    databases = {service.identity() for service in services_of(step) if service.has_transactions}
    if not (databases and isinstance(step, Source)) or source in graph.left_out:
        return False
    changing = set(filter(graph.is_destination, graph.below(source, graph.is_active)))
    adding = [name for name in changing if graph.effects[name].writes == Writes.CUMULATIVE]
    first = min(map(graph.phase, adding), default=graph.last_phase)
    later = (name for name in changing if graph.phase(name) > first and not graph.steps[name].replaces())
    return any(service.identity() in databases for name in later for service in services_of(graph.steps[name]))


def _acknowledgement(
    source: str, removers: Collection[str], graph: EffectGraph, areas: StagingAreas
) -> Acknowledgement:
    consumers = areas.below(source)
    running = consumers - graph.left_out
    changing = {*filter(graph.is_destination, running), *removers}
    last = max(map(graph.phase, {source, *running, *removers}))
    if any(map(areas.clearers, changing)):
        # A job or a script of any later phase may take the rows from there.
        last = graph.last_phase
    writers = (graph.steps[name] for name in graph.below(source) if graph.steps[name].acts)
    databases = {service.durable_id() for step in writers for service in services_of(step)}
    return Acknowledgement(
        source,
        graph.effects[source].saves_progress,
        frozenset(removers),
        graph.patterns.get(source),
        frozenset(consumers),
        tuple(sorted(filter(None, databases))),
        min(map(graph.phase, changing), default=None),
        last,
    )


def _with_blocks(
    found: Mapping[str, Acknowledgement], graph: EffectGraph, areas: StagingAreas
) -> dict[str, Acknowledgement]:
    losing = [hop for hop, gates in graph.cut_off() if any(graph.is_destination(gate.step) for gate in gates)]
    blocks: dict[str, str] = {}
    for source, each in found.items():
        if source in graph.left_out and any(map(graph.is_destination, each.consumers)):
            blocks[source] = source
        for hop in (hop for hop in losing if hop.source.step == source or hop.source.step in each.consumers):
            blocks.setdefault(source, hop.target.step)
        for writer in _in_order(each.consumers - graph.left_out, graph) if graph.left_out else ():
            for reader in graph.left_out.intersection(areas.users(writer)):
                if any(map(graph.is_destination, {reader, *graph.below(reader)})):
                    blocks.setdefault(source, reader)
    # A step that takes the files of several sources is left out for all of them.
    while more := {
        source: blocks[other]
        for source, each in found.items()
        for other in blocks
        if source not in blocks and each.removers & found[other].removers
    }:
        blocks |= more
    return {source: replace(each, blocked_by=blocks.get(source)) for source, each in found.items()}


def _repeats(own: Acknowledgement, graph: EffectGraph, fault: MakeFault) -> Iterator[Fault]:
    """A source that is not acknowledged gives the same rows in the next run."""
    if own.source in graph.left_out:
        return
    reached = StagingAreas(graph).below(own.source, lambda hop: _runs_without(own.removers, hop.target, graph))
    for name in _in_order(reached - graph.left_out - own.removers, graph):
        if graph.effects[name].writes == Writes.CUMULATIVE:
            yield fault(
                name,
                (),
                f"it would get the same rows at every run, as step {own.source} must keep them for step "
                f"{own.blocked_by}, which is disabled",
                f"Enable {own.blocked_by}, or disable this step too. If {own.blocked_by} is never to have these "
                "rows, remove the hop into it.",
            )


def _deletes_unwritten_rows(graph: EffectGraph, fault: MakeFault) -> Iterator[Fault]:
    """A later phase would delete a query's rows from their database, while their writer is disabled."""
    for name in graph.active(lambda effects: effects.deletes_rows) if graph.left_out else ():
        own = services_of(graph.steps[name])[0].identity()
        above = (each for each in graph.above(name) if isinstance(graph.steps[each], Source))
        sources = [each for each in above if any(own == other.identity() for other in services_of(graph.steps[each]))]
        fed = set(sources).union(*map(graph.below, sources))
        for hop, gates in (each for each in graph.cut_off() if each[0].source.step in fed):
            if any(graph.is_destination(gate.step) and graph.phase(gate.step) < graph.phase(name) for gate in gates):
                message = f"it would delete rows that have not been written, as step {hop.target.step} is disabled"
                yield fault(name, (), message, f"Enable {hop.target.step}, or disable this step too.")
                break


def _runs_without(removers: Collection[str], target: Gate, graph: EffectGraph) -> bool:
    return target.step not in graph.left_out and target.step not in removers


def _cuts(own: Acknowledgement, graph: EffectGraph, fault: MakeFault) -> Iterator[Fault]:
    """Rows beyond a count would be acknowledged with the others."""
    has_destination = any(map(graph.is_destination, own.consumers - graph.left_out))
    for name in _in_order(own.consumers - graph.left_out, graph):
        gate = graph.effects[name].overflow_gate
        if gate is None or any(map(graph.is_active, graph.hops_from(Gate(name, gate)))):
            continue
        below = graph.below(name, graph.is_active)
        if (has_destination and not any(map(graph.is_destination, below))) or _is_side_branch(name, own, graph):
            continue
        cuts_whole_files = not any(graph.effects[each].files == "read" for each in graph.above(name))
        if own.saves_progress:
            what = f"step {own.source} would not give them again"
        elif blind := _in_order(own.removers - (below if cuts_whole_files else set()), graph):
            what = f"step {blind[0]} would {graph.effects[blind[0]].files} their files all the same"
        else:
            continue
        hint = f"If that is meant, connect {name}.{gate}, as to a `dummy`."
        if graph.effects[own.source].files == "list":
            hint += f" To take a few files at a time, set `max_files` on {own.source} instead."
        yield fault(name, (), f"the rows that it leaves out would be lost, as {what}", hint)


def _is_side_branch(step: str, own: Acknowledgement, graph: EffectGraph) -> bool:
    """True if the rows on their way to it also go to a destination, with no step between that picks or sums them."""

    def keeps_all(hop: Hop) -> bool:
        target = graph.steps[hop.target.step]
        passes_all = len(target.output_gates()) == 1 and not isinstance(target, WholeInputStep)
        is_kept = passes_all or graph.is_destination(hop.target.step)
        return is_kept and graph.is_active(hop) and not graph.is_guarded(hop.source)

    way = {step, *graph.above(step)}
    way &= {own.source, *own.consumers}
    gates = {hop.source for name in way for hop in graph.hops_from(name) if hop.target.step in way}
    forks = [hop for gate in gates for hop in graph.hops_from(gate) if hop.target.step not in way]
    return any(map(graph.is_destination, way | {gate.step for gate in graph.gates_below(forks, keeps_all)}))


def _unawaited_jobs(own: Acknowledgement, graph: EffectGraph, fault: MakeFault) -> Iterator[Fault]:
    """A row leaves such a step before its job has done anything, and the job may yet fail or be stopped."""
    for name in _in_order(own.consumers - graph.left_out, graph):
        if (jobs := graph.effects[name].jobs) not in ("background", "daemon"):
            continue
        waits = [
            graph.phase(each) for each in graph.below(name, graph.is_active) if graph.effects[each].jobs == "awaited"
        ]
        early = [
            each
            for each in _in_order(own.removers - graph.above(name), graph)
            if not any(phase <= graph.phase(each) for phase in waits)
        ]
        if early:
            what = f"step {early[0]} would {graph.effects[early[0]].files} their files"
        elif jobs == "background" and not waits and (own.saves_progress or own.removers):
            what = f"step {own.source} would not give their rows again"
        else:
            continue
        hint = "Set `mode: sync`, with `executors` for several at once, or lead its rows through a `monitor_run`."
        yield fault(name, ("mode",), f"nothing waits for its jobs to succeed, and {what}", hint)


def _in_order(names: Collection[str], graph: EffectGraph) -> Sequence[str]:
    return sorted(names, key=graph.positions.__getitem__)

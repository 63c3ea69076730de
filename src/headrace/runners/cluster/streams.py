"""Cuts a morsel's route into stages, runs them on the cluster, and tracks the rows that they leave buffered."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from headrace.compute.shuffle import RemotePartitions
from headrace.data.errors import CancelledError
from headrace.plan.graph import Gate, Hop
from headrace.runners.cluster.dispatch import Handle, TaskClient
from headrace.runners.cluster.executor import REPORT, BufferKey, Producer, StageReport, StageTask
from headrace.runners.cluster.parts import PartAssembler
from headrace.runners.cluster.pinned_sites import ClientSite, WorkerSite
from headrace.runners.core.metrics import MorselMetrics
from headrace.runners.core.morsels import Morsel, MorselScheduler
from headrace.runners.core.operators import blamed_on
from headrace.runners.core.router import Route, Router
from headrace.runners.core.run_state import RunState
from headrace.sdk.distributed import Site

PinnedSite = ClientSite | WorkerSite
RemoteArrivals = dict[Hop, Handle]


class Stage(NamedTuple):
    """The steps of a route that run together at one site, as one task for each morsel."""

    site: Site
    steps: list[tuple[str, list[Gate]]]
    leaves_rows: bool
    """True if the stage leaves rows for later in this phase."""


def stages_of(origin: str, site: Site, route: Route, sites: Mapping[str, Site], router: Router) -> list[Stage]:
    """Cuts a route into stages, from the origin's site on. Each has all steps of its site whose input is ready."""

    def site_of(name: str, gates: list[Gate]) -> Site:
        return Site.ANY if router.waits(gates) else sites[name]

    stages: list[Stage] = []
    while True:
        own, later = [], Route()
        for planned, gates in route:
            is_held_up = not {hop.source.step for hop in planned.hops_in}.isdisjoint(each.name for each, _ in later)
            if is_held_up or site_of(planned.name, gates) != site:
                later.append((planned, gates))
            else:
                own.append((planned.name, gates))
        passed = {name for name, gates in own if not router.waits(gates)} | (set() if stages else {origin})
        goes_on = any(hop.source.step in passed for planned, _ in later for hop in planned.hops_in)
        stages.append(Stage(site, own, goes_on or any(router.waits([gate]) for _, gates in own for gate in gates)))
        if not later:
            return stages
        route, site = later, site_of(later[0][0].name, later[0][1])


@dataclass
class RemotePhaseBuffer:
    """Handles to the rows that one stream sent to later phases, by morsel: the distributed form of `PhaseBuffer`."""

    origin: str
    morsels: list[RemoteArrivals] = field(default_factory=list)

    @property
    def hops(self) -> set[Hop]:
        return {hop for arrivals in self.morsels for hop in arrivals}


@dataclass
class Stream:
    """The morsels that come from one step, and the stages that each of them goes through."""

    number: int
    origin: str
    stages: Sequence[Stage]
    buffer: RemotePhaseBuffer

    @property
    def name(self) -> str:
        """The origin's name in letters only, as Dask drops other words from the names by which it times tasks."""
        return re.sub("[^a-z]", "", self.origin.lower())


class StageRunner:
    """Runs each morsel of a phase stage by stage, and keeps handles to the rows that are buffered for steps."""

    def __init__(
        self, dispatch: TaskClient, run: RunState, sites: Mapping[Site, PinnedSite], assembler: PartAssembler
    ) -> None:
        self.buffered: defaultdict[BufferKey, RemotePartitions] = defaultdict(RemotePartitions)
        self._dispatch = dispatch
        self._run = run
        self._pinned_sites = sites
        self._assembler = assembler

    def carry(
        self, stream: Stream, morsel: Morsel, start: Producer | None, arrivals: RemoteArrivals, delta: MorselMetrics
    ) -> None:
        arrivals, minor, is_waiting = dict(arrivals), set[Hop](), False
        stored: dict[Hop | BufferKey, Path] = {}
        for at, stage in enumerate(stream.stages):
            names = {name for name, _ in stage.steps}
            own = {hop: arrivals.pop(hop) for hop in list(arrivals) if hop.target.step in names}
            # Rows that are a small part of their task's result are extracted, so that Dask moves only them.
            light = [hop for hop in own if hop in minor and stage.site != Site.ANY]
            own |= {hop: self._dispatch.extract([own[hop]])[0] for hop in light}
            task = StageTask(stream.origin, None if at else start, stage.steps, own, self._run.metrics.counts.copy())
            report, rows = self._run_stage(stream, at, morsel, task, delta)
            arrivals |= {hop: rows[hop] for hop in report.hops}
            size = sum(each.size for each in rows.values())
            minor |= {hop for hop in report.hops if rows[hop].size * 2 < size and hop not in report.stored}
            stored |= report.stored
            is_waiting |= bool(report.buffered)
            delta.deferred.append(partial(self._record, report, rows))
        # If rows are still buffered, the files must stay: Dask may have to recompute those rows from them.
        for hop in () if is_waiting else stored.keys() - arrivals.keys():
            stored[hop].unlink()
        if arrivals:
            delta.deferred.append(partial(stream.buffer.morsels.append, arrivals))

    def _run_stage(
        self, stream: Stream, at: int, morsel: Morsel, task: StageTask, delta: MorselMetrics
    ) -> tuple[StageReport, dict[Hop | BufferKey, Handle]]:
        stage, handle = stream.stages[at], Handle(None)
        if morsel.is_cancelled:
            raise CancelledError
        if stage.site == Site.ANY:
            name, summary = f"carry-{stream.name}", REPORT if stage.leaves_rows else None
            handle = self._dispatch.start(
                name, lambda executor: executor.carry(Morsel(MorselScheduler(), 0), task), -morsel.number, summary
            )
            [result] = self._dispatch.summaries([handle], lambda: morsel.is_cancelled)
        else:
            result = self._pinned_sites[stage.site].carry(morsel, stream.number, at, task)
        with blamed_on(stream.origin):
            report: StageReport = result.get(None if handle.summary else REPORT)
        self._run.plan.secrets.add_all(report.secrets)
        delta.add(report.metrics)
        delta.deferred += [partial(self._run.log.write, *line) for line in result.lines]
        if report.failure is not None:
            raise report.failure.error()
        if report.is_over:
            morsel.end(None)
            raise CancelledError
        rows: dict[Hop | BufferKey, Handle] = {hop: handle.item(result, hop, size) for hop, size in report.hops.items()}
        rows |= {place: handle.item(result, place, each.size) for place, each in report.buffered.items()}
        return report, rows | {key: Handle(path) for key, path in report.stored.items()}

    def _record(self, report: StageReport, rows: Mapping[Hop | BufferKey, Handle]) -> None:
        for place, summary in report.buffered.items():
            self.buffered[place].add(rows[place], *summary)
        for part in report.parts:
            self._assembler.add(part)

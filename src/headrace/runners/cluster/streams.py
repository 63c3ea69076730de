"""Carries waves over the cluster, leg by leg, and keeps track of the rows that they leave behind."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from headrace.data.errors import CancelledError
from headrace.flow.crew import Stock
from headrace.flow.graph import Hop
from headrace.flow.step import Site
from headrace.runners.cluster.dispatch import Dispatch, Handle
from headrace.runners.cluster.floor import REPORT, Course, Report, Start, Waiting
from headrace.runners.cluster.legs import Leg
from headrace.runners.cluster.parts import Assembly
from headrace.runners.cluster.spots import ClientSpot, WorkerSpot
from headrace.runners.local.shared import Shared
from headrace.runners.local.stations import blamed_on
from headrace.runners.local.waves import Wave, Waves
from headrace.runners.tally import Sheet

Spot = ClientSpot | WorkerSpot
FarArrivals = dict[Hop, Handle]


@dataclass
class FarCrossing:
    """What one stream sent to later phases, wave by wave."""

    origin: str
    waves: list[FarArrivals] = field(default_factory=list)
    hops: set[Hop] = field(default_factory=set)


@dataclass
class Stream:
    number: int
    origin: str
    legs: Sequence[Leg]
    crossing: FarCrossing

    @property
    def name(self) -> str:
        """Dask learns how long tasks take by their names, of which it keeps only words of letters."""
        return re.sub("[^a-z]", "", self.origin.lower())


class Carrier:
    """For one phase."""

    def __init__(self, dispatch: Dispatch, shared: Shared, spots: Mapping[Site, Spot], assembly: Assembly) -> None:
        self.stocks: defaultdict[Waiting, Stock] = defaultdict(Stock)
        self.unrepeatable: list[Handle] = []
        """What rows that wait were made of. While these are held, Dask can make those again."""
        self._dispatch = dispatch
        self._shared = shared
        self._spots = spots
        self._assembly = assembly

    def carry(self, stream: Stream, wave: Wave, start: Start | None, arrivals: FarArrivals, sheet: Sheet) -> None:
        arrivals, waiting, seated = dict(arrivals), False, []
        minor: set[Hop] = set()
        for at, leg in enumerate(stream.legs):
            names = {name for name, _ in leg.steps}
            own = {hop: arrivals.pop(hop) for hop in list(arrivals) if hop.target.step in names}
            # Rows that are a small part of their result travel without the rest.
            light = [hop for hop in own if hop in minor and leg.site != Site.ANY]
            own.update(zip(light, self._dispatch.apart([own[hop] for hop in light]), strict=True))
            result, report = self._carried(stream, at, wave, start, own, sheet)
            start, waiting = None, waiting or bool(report.waiting)
            seated += [result] * (leg.site == Site.ONE_WORKER)
            arrivals |= {hop: replace(result, key=hop, size=size) for hop, size in report.hops.items()}
            size = sum(report.hops.values()) + sum(each.size for each in report.waiting.values())
            if leg.site != Site.CLIENT:
                minor |= {hop for hop, own_size in report.hops.items() if own_size * 2 < size}
            sheet.in_order.append(partial(self._note, result, report))
        if waiting or arrivals:
            self.unrepeatable += seated
        if arrivals:
            sheet.in_order += [
                partial(stream.crossing.waves.append, arrivals),
                partial(stream.crossing.hops.update, arrivals),
            ]

    def _carried(
        self, stream: Stream, at: int, wave: Wave, start: Start | None, arrivals: FarArrivals, sheet: Sheet
    ) -> tuple[Handle, Report]:
        leg, dispatch = stream.legs[at], self._dispatch
        course = Course(stream.origin, start, leg.steps, arrivals, self._shared.tally.counts.copy())
        if wave.is_cancelled:
            raise CancelledError
        note = REPORT if leg.leaves_rows else None
        if leg.site == Site.ANY:
            name = f"carry-{stream.name}"
            result = dispatch.start(name, lambda floor: floor.carry(Wave(Waves(), 0), course), -wave.number, note)
        else:
            result = self._spots[leg.site].carry(wave, stream.number, at, course, note)
        [made] = [result.future] if leg.site == Site.CLIENT else dispatch.notes([result], lambda: wave.is_cancelled)
        with blamed_on(stream.origin):
            report: Report = made.at(None if result.note else REPORT)
        self._shared.plan.secrets.add_all(report.secrets)
        sheet.add(report.sheet)
        sheet.in_order += [partial(self._shared.log.write, *line) for line in made.lines]
        if report.failure is not None:
            raise report.failure.error()
        if report.is_over:
            wave.end(None)
            raise CancelledError
        return result.seen(made, None), report

    def _note(self, result: Handle, report: Report) -> None:
        for place, outline in report.waiting.items():
            self.stocks[place].add(replace(result, key=place, size=outline.size), *outline)
        for part in report.parts:
            self._assembly.add(part)

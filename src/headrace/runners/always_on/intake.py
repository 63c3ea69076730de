"""Where an awake source puts its rows, and whether the disk has room for more."""

import shutil
import threading
import time
from collections.abc import Mapping
from typing import Any

import polars as pl

from headrace.data.batch import Batch, Origin
from headrace.data.errors import PassingError
from headrace.data.types import LONG
from headrace.runners.always_on.station import Plant, Station
from headrace.store.change import Change
from headrace.store.encoding import Encoded
from headrace.store.queues import Queue

_MOST_RESERVE = 256 * 10**6


class Space:
    """Intake stops before the disk is full, since it takes room to work off what waits."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._checked = 0.0
        self._is_short = False

    def is_short(self) -> bool:
        if (now := time.monotonic()) - self._checked > 0.01:
            self._checked, disk = now, shutil.disk_usage(self._plant.queues.folder)
            if self._is_short != (disk.free < min(_MOST_RESERVE, disk.total // 10)):
                self._is_short = not self._is_short
                short = f"only {disk.free / 10**6:,.0f} MB are free on the queues' disk, so nothing more is taken in"
                line = pl.Series([short if self._is_short else "the queues' disk has room again"])
                self._plant.log.write("warning" if self._is_short else "info", None, line)
        return self._is_short


def is_full(plant: Plant, name: str) -> bool:
    queue: Queue = plant.queues.queues[name]
    limits = plant.wiring.limits[name]
    return queue.rows >= limits.max_rows or queue.size >= limits.max_size or len(queue.items) >= limits.max_rows


class Intake:
    def __init__(self, station: Station, space: Space, is_draining: bool) -> None:
        self.is_draining = is_draining
        self.is_pressed = False
        self.stopping = threading.Event()
        self._owner = f"{station.name}/intake"
        self.facts: Mapping[str, Any] = station.plant.queues.facts[self._owner]
        self._station, self._plant, self._space = station, station.plant, space
        self._queues = station.wires.outputs.get("out", ())
        self._count = 0
        self._has_failed = False

    def has_room(self) -> bool:
        self.is_pressed = any(is_full(self._plant, name) for name in self._queues)
        return not (self.is_pressed or self._space.is_short())

    def give(self, rows: pl.DataFrame, facts: Mapping[str, Any] = {}) -> None:
        change, count = Change(self._plant.queues), rows.height
        if count:
            parcels, positions = self._plant.queues.new_parcels(count), range(self._count + 1, self._count + count + 1)
            marks = pl.DataFrame(
                [pl.Series("parcel", parcels, pl.UInt32), pl.Series("position", list(positions), LONG)]
            )
            encoded = Encoded.of(Batch(rows, marks, Origin(self._station.name)))
            for queue in self._queues:
                change.add(queue, encoded, parcels)
        for name, value in facts.items():
            change.note(self._owner, name, value)
        try:
            change.commit()
        except PassingError as error:
            if not self._has_failed:
                self._station.say("warning", f"it takes nothing in for now: {error}")
            self._has_failed = True
            raise
        self._count, self._has_failed = self._count + count, False
        if count:
            self._plant.gates.add(self._station.name, {"out": count}, {"out": [rows]})

    def wait(self, seconds: float | None) -> bool:
        return self.stopping.wait(seconds and max(0, seconds))

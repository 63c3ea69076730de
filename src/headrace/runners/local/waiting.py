"""Rows that must wait. An empty batch is kept only for the sake of a schema that has not been seen yet."""

from collections.abc import Iterator
from pathlib import Path

from headrace.data.batch import Batch, unite_schemas
from headrace.data.errors import RunError
from headrace.data.types import Schema
from headrace.flow.graph import Hop
from headrace.store.spool import Spool

Arrivals = dict[Hop, list[Batch]]
"""The batches of one wave that are on their way."""


def united_schema(schemas: list[Schema]) -> Schema:
    try:
        return unite_schemas(schemas)
    except ValueError as error:
        raise RunError(f"{error}\nCast or rename it on one of them.") from None


class Held:
    """The rows at one input gate, until all that feeds it has finished. They come out in one schema."""

    def __init__(self, scratch: Path) -> None:
        self.spool = Spool(scratch)
        self._schemas: list[Schema] = []

    def add(self, batch: Batch) -> None:
        if is_new := batch.schema not in self._schemas:
            self._schemas.append(batch.schema)
        if is_new or len(batch):
            self.spool.add(batch)

    def __length_hint__(self) -> int:
        return len(self.spool)

    def __iter__(self) -> Iterator[Batch]:
        schema = united_schema(self._schemas)
        return (batch.conformed(schema) for batch in self.spool)


class Crossing:
    """What one stream sent to later phases, wave by wave, so that rows that parted ways still unite in order."""

    def __init__(self, origin: str, scratch: Path) -> None:
        self.origin = origin
        self.spool = Spool(scratch)
        self.schemas: dict[Hop, Schema] = {}
        self._waves: list[list[Hop]] = []

    def add(self, arrivals: Arrivals) -> None:
        wave = []
        for hop, batches in arrivals.items():
            for batch in batches:
                if len(batch) or self.schemas.get(hop) != batch.schema:
                    self.schemas[hop] = batch.schema
                    self.spool.add(batch)
                    wave.append(hop)
        if wave:
            self._waves.append(wave)

    def __length_hint__(self) -> int:
        return len(self._waves)

    def __iter__(self) -> Iterator[Arrivals]:
        batches = iter(self.spool)
        for wave in self._waves:
            arrivals: Arrivals = {}
            for hop in wave:
                arrivals.setdefault(hop, []).append(next(batches))
            yield arrivals

"""The input gates where rows must wait, and the rows that do."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from headrace.data.batch import Batch, unite_schemas
from headrace.data.errors import RunError
from headrace.data.types import Schema
from headrace.flow.graph import Gate
from headrace.store.spool import Spool


def united_schema(schemas: list[Schema]) -> Schema:
    try:
        return unite_schemas(schemas)
    except ValueError as error:
        raise RunError(f"{error}\nCast or rename it on one of them.") from None


class Replay:
    """A gate's waiting rows, all in one schema."""

    def __init__(self, spool: Spool, schema: Schema | None) -> None:
        self._spool = spool
        self._schema = united_schema(spool.schemas if schema is None else [schema, *spool.schemas])

    def __length_hint__(self) -> int:
        return len(self._spool)

    def __iter__(self) -> Iterator[Batch]:
        return (batch.conformed(self._schema) for batch in self._spool)


class Waiting:
    """Lasts for the whole run, because a hop may lead to a later phase."""

    def __init__(self, scratch: Path) -> None:
        self.spools: dict[Gate, Spool] = {}
        self._paths = (scratch / f"{number}.spool" for number in count())

    def new_spool(self) -> Spool:
        return Spool(next(self._paths))

    def hold(self, gate: Gate) -> None:
        if gate not in self.spools:
            self.spools[gate] = self.new_spool()

    def release(self, gate: Gate) -> Spool | None:
        return self.spools.pop(gate, None)

"""Copies the parts that workers have encoded into their staged files."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.commit.staged_file import start_writing_back
from headrace.data.batch import Batch
from headrace.data.errors import RunError, reason, shown
from headrace.runners.cluster.dispatch import Handle, TaskClient
from headrace.runners.cluster.executor import FilePart
from headrace.runners.core.operators import blamed_on
from headrace.runners.core.phase_operators import PhaseOperators
from headrace.sdk.distributed import DistributedTransaction

_CHUNK = 2**20
# Without a priority, workers would run these tasks only between streams.
_PRIORITY = 1


class _Copy(NamedTuple):
    step: str
    name: str
    """The output file's name, for messages."""
    part: Path
    size: int
    staged: Path
    offset: int


class PartAssembler:
    """Copies a phase's file parts into their staged files, with tasks that can be repeated.

    Only one task runs at a time, as many shared disks cannot have two machines write one file.
    """

    def __init__(self, dispatch: TaskClient, operators: PhaseOperators) -> None:
        self._dispatch = dispatch
        self._operators = operators
        self._waiting: list[_Copy] = []
        self._copied: list[Path] = []
        self._task: Handle | None = None

    def add(self, part: FilePart) -> None:
        """Reserves a part's place in its file, and queues the copy. It must be called in order."""
        operator = self._operators[part.step]
        assert isinstance(operator.transaction, DistributedTransaction), "the sink has begun"
        with blamed_on(part.step):
            staged, offset = operator.transaction.reserve_part(Batch.empty(part.schema), part.size)
            if part.description is not None:
                operator.transaction.describe_part(part.description)
        operator.is_reached = True
        if part.path is not None:
            name = ", ".join(map(shown, operator.step.effects().output_files))
            self._waiting.append(_Copy(part.step, name, part.path, part.size, staged, offset))
        if self._waiting and (self._task is None or self._task.future.done()):
            self._start_copying()

    def finish(self) -> None:
        if self._waiting:
            self._start_copying()
        self._collect()

    def _start_copying(self) -> None:
        self._collect()
        copies, copied = self._waiting, self._copied
        self._waiting, self._copied = [], [copy.part for copy in copies]
        self._task = self._dispatch.start("assemble", lambda _executor: _copy_parts(copies, copied), _PRIORITY)

    def _collect(self) -> None:
        task, self._task = self._task, None
        for result in self._dispatch.results([task] if task else []):
            result.get()


def _copy_parts(copies: Sequence[_Copy], copied: Sequence[Path]) -> None:
    for path in copied:
        path.unlink(missing_ok=True)
    for copy in copies:
        with blamed_on(copy.step):
            try:
                with copy.part.open("rb") as part, open(os.open(copy.staged, os.O_WRONLY), "wb") as staged:  # noqa: PTH123 - it must not be emptied
                    staged.seek(copy.offset)
                    shutil.copyfileobj(part, staged, _CHUNK)
                    start_writing_back(staged)
                    if part.tell() != copy.size:
                        sizes = f"{part.tell():,} bytes, and {copy.size:,} were written"
                        raise RunError(f"a part of {copy.name} has {sizes}")
            except OSError as error:
                raise RunError(f"cannot write {copy.name}: {reason(error)}") from None

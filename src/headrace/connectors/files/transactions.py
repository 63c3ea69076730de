"""The transactions of steps that write one file, or a file for each value of a formula."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import polars as pl

from headrace.compute.spill.frames import compacted, size_of
from headrace.connectors.files.target import finished
from headrace.formats.core.disk_list import DiskList
from headrace.formats.core.writer import FormatOutput
from headrace.sdk import (
    Batch,
    DistributedTransaction,
    Files,
    Outputs,
    RunContext,
    RunError,
    Schema,
    Transaction,
    WritesSpelling,
    quoted,
    shown,
)
from headrace.sdk.data import items_of

if TYPE_CHECKING:
    from headrace.connectors.files.writer import FileWriter

_SHARE_OF_MEMORY = 16
_MOST_UNDIVIDED_BYTES = 256 * 2**20


class FileBatch(NamedTuple):
    """A batch that is ready to be staged, with its encoded content for a fixed path, or else each good row's path."""

    good: Batch
    errors: Batch
    content: Any = None
    paths: pl.Series | None = None


class _WriteTransaction(Transaction[FileBatch]):
    def __init__(self, step: "FileWriter", files: Files, context: RunContext) -> None:
        self._step = step
        self._files = files
        self._context = context
        self._schema: Schema | None = None
        self._keeps_old = False

    def spare(self) -> None:
        self._keeps_old = isinstance(path := self._step.path, Path) and self._step.mode == "replace" and path.is_file()

    def stage_nothing(self) -> None:
        """Replaces the file with an empty one, so that the last run's rows are not taken for this run's."""
        if isinstance(self._step.path, Path) and self._step.mode == "replace":
            empty = Batch.empty(self._step.default_schema())
            self.stage(empty, FileBatch(empty, empty, self._step.encoded(empty)))

    def _checked_schema(self, batch: Batch) -> Schema:
        self._schema = self._schema or batch.schema
        if list(self._schema) != list(batch.schema):
            raise RunError(f"the fields changed from {', '.join(self._schema)} to {', '.join(batch.schema)}")
        return self._schema

    def _warn_if_unwritten(self) -> None:
        if (self._schema is None or self._keeps_old) and isinstance(path := self._step.path, Path):
            what = "neither rows nor fields" if self._schema is None else "no row"
            self._context.say("warning", f"{what} reached it, so {quoted(shown(path))} is left as it is")


class SingleFileTransaction(_WriteTransaction, DistributedTransaction):
    """A transaction that writes one file as its rows arrive."""

    def __init__(self, step: "FileWriter", path: Path, files: Files, context: RunContext) -> None:
        super().__init__(step, files, context)
        self._target = step.target(path, files, context)
        self._output: FormatOutput | None = None

    def stage(self, batch: Batch, encoded: FileBatch) -> Outputs:
        self._output_for(batch).add(encoded.good, encoded.content)
        return {"out": encoded.good, "error": encoded.errors}

    def reserve_part(self, empty: Batch, size: int) -> tuple[Path, int]:
        self._output_for(empty)
        return self._target.staged.leave_gap(size)

    def describe_part(self, description: bytes) -> None:
        assert self._output is not None, "the part has been reserved"
        self._output.describe_part(description)

    def _output_for(self, batch: Batch) -> FormatOutput:
        schema = self._checked_schema(batch)
        self._output = self._output or self._target.open_output(self._step.for_file(self._target.name), schema)
        return self._output

    def prepare(self) -> None:
        self._warn_if_unwritten()
        if self._output is not None:
            self._output.finish()
            self._target.finish()
        if self._keeps_old:
            self._target.staged.withdraw()

    def abort(self) -> None:
        if self._output is not None:
            self._output.abandon()
        self._target.abandon()


class MultiFileTransaction(_WriteTransaction):
    """A transaction that divides rows by path, on disk if they are many, and then writes the files one at a time."""

    def __init__(self, step: "FileWriter", files: Files, context: RunContext) -> None:
        super().__init__(step, files, context)
        self._spilled: DiskList[pl.DataFrame] = DiskList(context.scratch)
        self._frames: dict[Path, list[int | pl.DataFrame]] = {}
        """Each file's frames, or their indexes among those that have been spilled."""
        self.heights: Counter[Path] = Counter()
        """The number of rows for each file."""
        self._undivided: list[tuple[pl.Series, pl.DataFrame]] = []
        """The paths and the rows of some batches. Dividing each batch alone would make many tiny frames."""
        self._undivided_bytes = 0
        self._has_all_rows = False

    def stage(self, batch: Batch, encoded: FileBatch) -> Outputs:
        self._checked_schema(batch)
        frame = encoded.good.pack_spellings() if isinstance(self._step, WritesSpelling) else encoded.good.frame
        if encoded.paths is None:
            self.add(cast("Path", self._step.path), frame)
        elif frame.height:
            for row in encoded.paths.str.ends_with("/").arg_true().head(1):
                raise RunError(f"{encoded.good.where(row)}: {encoded.paths[row]} names a folder, and a file is needed")
            most_bytes = min(self._context.engine.memory // _SHARE_OF_MEMORY, _MOST_UNDIVIDED_BYTES)
            if self._undivided and (self._undivided_bytes > most_bytes or frame.schema != self._undivided[0][1].schema):
                self._divide()
            # A few filtered rows would keep all the text of their batch in memory.
            is_small = size_of(frame) * 2 < self._context.engine.batch_bytes
            self._undivided.append((encoded.paths, compacted(frame) if is_small else frame))
            self._undivided_bytes += size_of(frame)
        return {"out": encoded.good, "error": encoded.errors}

    def add(self, path: Path, frame: pl.DataFrame) -> None:
        if why := self._step.why_not_append(path):
            raise RunError(why)
        self.heights[path] += frame.height
        self._frames.setdefault(path, []).append(frame if self._has_all_rows else self._spilled.add(frame))

    def prepare(self) -> None:
        self._warn_if_unwritten()
        self._has_all_rows = True
        self._divide()
        for path, frames in () if self._keeps_old else self._frames.items():
            loaded = (self._spilled[each] if isinstance(each, int) else each for each in frames)
            self.write(path, self._schema or {}, loaded)
            self._files.count_rows(path, self.heights[path])

    def _divide(self) -> None:
        if not self._undivided:
            return
        paths = pl.concat([paths for paths, _ in self._undivided])
        frame = pl.concat([frame for _, frame in self._undivided], rechunk=True)
        self._undivided, self._undivided_bytes = [], 0
        groups = paths.to_frame("path").with_row_index("rows").group_by("path", maintain_order=True).agg("rows")
        frame, start = frame[items_of(groups["rows"])], 0
        size = self._context.engine.rows_like(frame)
        for path, count in zip(groups["path"], groups["rows"].list.len(), strict=True):
            for part in frame.slice(start, count).iter_slices(size):
                self.add(Path(path), part)
            start += count

    def write(self, path: Path, schema: Schema, frames: Iterable[pl.DataFrame]) -> None:
        step = self._step.for_file(path.name)
        with finished(step.target(path, self._files, self._context)) as target:
            step.fill(target.open_output(step, schema), frames)

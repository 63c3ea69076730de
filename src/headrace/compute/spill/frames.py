"""An ordered buffer of frames that spills to disk, and functions to measure, concatenate and chunk frames."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import polars as pl

from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.frames import columns, frame_of, with_fields
from headrace.data.nested import leaves
from headrace.data.text_buffers import buffer_bytes, copied

Item = TypeVar("Item")

# Polars leaves out of its estimate the 16 bytes that point to each text, or hold a short one.
_VIEW_BYTES = 16
# Copying this much takes less time than importing what measures its buffers.
_LITTLE_TEXT_BYTES = 2**16
_FEW_FRAMES = 16
_TEXTS = (pl.String, pl.Binary)


class _SpilledFrame(NamedTuple):
    start: int
    size: int
    names: list[str]


class SpillableFrames:
    """A list of frames that stays in memory until the memory pool runs out, and from then on is wholly on disk.

    Only one thread may add to it. Its frames need not have the same columns.
    """

    def __init__(self, pool: MemoryPool, pool_fraction: float = 1) -> None:
        """The frames stay in memory only while less than `pool_fraction` of the pool is in use."""
        self.pool = pool
        self.size = 0
        self.height = 0
        self.heights: list[int] = []
        self._pool_fraction = pool_fraction
        self._frames: list[pl.DataFrame | _SpilledFrame | None] = []
        self._reserved = 0
        self._path: Path | None = None

    @classmethod
    def of(cls, pool: MemoryPool, frames: Iterable[pl.DataFrame]) -> Self:
        spillable = cls(pool)
        for frame in frames:
            spillable.add(frame)
        return spillable

    def __del__(self) -> None:
        self.clear()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (self.frame(index) for index in range(len(self.heights)))

    @property
    def row_bytes(self) -> float:
        return self.size / max(1, self.height)

    @property
    def batch_rows(self) -> int:
        return self.pool.limits.rows_in_batch(self.row_bytes)

    @property
    def fits(self) -> bool:
        """Whether the rows are few enough to be processed at once. One batch always is."""
        return self.size <= self.pool.chunk_bytes or self.height <= self.batch_rows

    def empty_parts(self, count: int) -> list["SpillableFrames"]:
        """Empty buffers to divide this into. They go to disk if this has, as a slice keeps all a frame's text alive."""
        return [SpillableFrames(self.pool, 1 if self._path is None else 0) for _ in range(count)]

    def add(self, frame: pl.DataFrame) -> None:
        size = size_of(frame)
        self.size += size
        self.height += frame.height
        self.heights.append(frame.height)
        if not size:
            self._frames.append(frame if frame.height else frame.clear())
        elif self._path is None and self.pool.try_reserve(size, self._pool_fraction):
            self._reserved += size
            self._frames.append(compacted(frame) if size * 2 < self.pool.limits.batch_bytes else frame)
        else:
            if self._path is None:
                self._spill()
            self._frames.append(self._write(frame))

    def frame(self, index: int, names: Collection[str] | None = None) -> pl.DataFrame:
        """The frame at `index`. If `names` is given, other columns may be left out."""
        self.pool.check_cancelled()
        found = self._frames[index]
        assert found is not None, "it has been drained"
        if isinstance(found, pl.DataFrame):
            return found
        assert self._path is not None
        wanted = [at for at, name in enumerate(found.names) if names is None or name in names]
        if not wanted:
            return pl.DataFrame(height=self.heights[index])
        with self._path.open("rb") as file:
            file.seek(found.start)
            return _decoded(file.read(found.size), found.names, wanted)

    def select(self, names: Collection[str]) -> Iterator[pl.DataFrame]:
        for index, height in enumerate(self.heights):
            found = columns(self.frame(index, names))
            yield frame_of({name: found[name] for name in names}, height)

    def drain(self) -> Iterator[pl.DataFrame]:
        """Yields the frames for the last time, releasing their memory as it goes."""
        for index in range(len(self.heights)):
            if isinstance(kept := self._frames[index], pl.DataFrame):
                self._release(min(self._reserved, size_of(kept)))
            frame, self._frames[index] = self.frame(index), None
            yield frame
        self.clear()

    def collect(self) -> pl.DataFrame:
        """Drains the frames into one with contiguous columns, as gathering from fragmented ones is slow."""
        height = self.height
        parts = columns(concatenated(list(self.drain())))
        return frame_of({name: parts.pop(name).rechunk() for name in list(parts)}, height)

    def clear(self) -> None:
        self._release(self._reserved)
        if self._path is not None:
            self._path.unlink(missing_ok=True)
        self._frames, self._path = [], None

    def _release(self, size: int) -> None:
        self._reserved -= size
        self.pool.release(size)

    def _spill(self) -> None:
        self._path = self.pool.new_path()
        for index, frame in enumerate(self._frames):
            if isinstance(frame, pl.DataFrame) and size_of(frame):
                self._frames[index] = self._write(frame)
        self._release(self._reserved)

    def _write(self, frame: pl.DataFrame) -> _SpilledFrame:
        assert self._path is not None
        self.pool.check_cancelled()
        encoded = _encoded(frame, is_compressed=True)
        with self._path.open("ab") as file:
            start = file.tell()
            self.pool.note_spilled(file.write(encoded))
        return _SpilledFrame(start, len(encoded), frame.columns)


def size_of(frame: pl.DataFrame) -> int:
    texts = 0
    for at, dtype in enumerate(frame.dtypes):
        if type(dtype) in _TEXTS:
            texts += frame.height
        elif dtype.is_nested():
            texts += sum(
                len(leaf) for _, leaf in leaves(frame.to_series(at).alias("value")) if type(leaf.dtype) in _TEXTS
            )
    return int(frame.estimated_size()) + texts * _VIEW_BYTES


def concatenated(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenates frames, with nil for a column that one lacks, and the wider of two integer types."""
    if not any(frame.width for frame in frames):
        return pl.DataFrame(height=sum(frame.height for frame in frames))
    are_alike = all(frame.schema == frames[0].schema for frame in frames[1:])
    if are_alike and len(frames) <= _FEW_FRAMES:
        # Unlike `concat`, this does not wait for Polars' threads, which may be busy with a scan or a sink.
        return reduce(pl.DataFrame.vstack, frames)
    return pl.concat(frames, how="vertical" if are_alike else "diagonal_relaxed")


def in_chunks(frames: Iterable[pl.DataFrame], size: int) -> Iterator[list[pl.DataFrame]]:
    """Groups consecutive frames into chunks of about `size` bytes."""
    return chunks_by_size(((frame, size_of(frame)) for frame in frames), size)


def rebatched(frames: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """The rows in frames of exactly `size`, and the rest. With no rows, one empty frame is passed on."""
    held: list[pl.DataFrame] = []
    height, is_first = 0, True
    for frame in frames:
        held.append(frame)
        height += frame.height
        while height >= size:
            whole = concatenated(held)
            yield whole.head(size)
            held, height, is_first = [whole.slice(size)], height - size, False
    if held and (height or is_first):
        yield concatenated(held)


def chunks_by_size(sized: Iterable[tuple[Item, int]], size: int) -> Iterator[list[Item]]:
    """Groups consecutive items, each given with its size in bytes, into chunks of about `size` bytes."""
    chunk: list[Item] = []
    total = 0
    for item, item_size in sized:
        chunk.append(item)
        total += item_size
        if total >= size:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def compacted(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its own copy of its text, since a few rows filtered from many keep all their text alive."""
    found = columns(frame)
    copies = {name: copied(values) for name, values in found.items() if _is_worth_copying(values)}
    if nested := {name: values for name, values in found.items() if values.dtype.is_nested()}:
        encoded = _encoded(frame_of(nested, frame.height), is_compressed=False)
        copies |= columns(_decoded(encoded, list(nested), range(len(nested))))
    return with_fields(frame, copies) if copies else frame


def _is_worth_copying(values: pl.Series) -> bool:
    """True for a little text, and for more if it uses less than half of its buffers."""
    if type(values.dtype) not in _TEXTS:
        return False
    size = values.estimated_size()
    return size < _LITTLE_TEXT_BYTES or buffer_bytes(values) > 2 * size


def _encoded(frame: pl.DataFrame, is_compressed: bool) -> bytes:
    file = BytesIO()
    plain = frame_of({str(at): values for at, values in enumerate(frame)}, frame.height)
    plain.write_ipc(file, compression="lz4" if is_compressed else "uncompressed")
    return file.getvalue()


def _decoded(encoded: bytes, names: Sequence[str], wanted: Sequence[int]) -> pl.DataFrame:
    plain = pl.read_ipc(encoded, columns=None if len(wanted) == len(names) else [str(at) for at in wanted])
    return frame_of({names[int(values.name)]: values for values in plain}, plain.height)

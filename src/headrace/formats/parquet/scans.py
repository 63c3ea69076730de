"""The ways to get a Parquet file's rows from Polars: from the file as it is, or from rewritten row groups."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import accumulate
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from headrace.compute.spill.frames import concatenated
from headrace.data.flat import counting, items_of
from headrace.data.types import LONG
from headrace.formats.core.document import Document
from headrace.formats.core.typed_fields import DecodedColumn
from headrace.formats.parquet.footer import Footer
from headrace.formats.parquet.rewriting import Rewriter, has_times
from headrace.formats.parquet.row_groups import ROWS_TO_MEASURE
from headrace.formats.parquet.thrift import Struct, ThriftDecoder, encoded
from headrace.formats.parquet.times import flat_times, nested_times
from headrace.settings.engine import Engine

_NUMBER = "\0number"
_NUMBER_BYTES = 8
# Wanted rows that are further apart than this are likely to have a whole row group between them.
GAP = 100_000
_RANGES_AT_ONCE = 64
# Polars gathers more slowly from a column of more chunks than this.
_MOST_CHUNKS = 8
_NEARLY_ALL = 0.8

Source = Path | bytes | list[Any]
"""A file or its bytes, or several files with one schema."""


class ScannedRows(NamedTuple):
    """A batch of rows scanned from a Parquet file, as decoded columns."""

    numbers: pl.Series
    """The number of each row in the file, from 1."""
    columns: Mapping[int, DecodedColumn]
    """The columns, by their index in the file."""
    scanned: range
    """The numbers of all the rows that were passed over, with those that a predicate skipped."""


class Scan(ABC):
    """Reads some columns of a Parquet file, chosen by index, in batches or slices."""

    def __init__(self, wanted: Sequence[int], height: int) -> None:
        self._wanted = wanted
        self._height = height

    @abstractmethod
    def batches(self, engine: Engine) -> Iterator[ScannedRows]:
        """All rows in order, in at least one batch."""

    @abstractmethod
    def batch_rows(self, engine: Engine) -> int:
        """How many rows make a batch."""

    @abstractmethod
    def slice(self, offset: int, count: int) -> ScannedRows: ...

    @abstractmethod
    def gather(self, numbers: pl.Series) -> Mapping[int, DecodedColumn]:
        """The columns of the rows with these sorted numbers, of which there is at least one."""


class CountingScan(Scan):
    """A scan of no columns, which needs only the file's number of rows."""

    def batches(self, engine: Engine) -> Iterator[ScannedRows]:
        size = self.batch_rows(engine)
        return (self.slice(at, min(size, self._height - at)) for at in range(0, self._height or 1, size))

    def batch_rows(self, engine: Engine) -> int:
        return engine.rows_in_batch(_NUMBER_BYTES)

    def slice(self, offset: int, count: int) -> ScannedRows:
        return consecutive(offset, count, {})

    def gather(self, numbers: pl.Series) -> Mapping[int, DecodedColumn]:
        return {}


class DirectScan(Scan):
    """A scan in which Polars reads the Parquet file as it is, and decodes its row groups in parallel."""

    def __init__(
        self, source: Source, wanted: Mapping[int, str], height: int, predicate: pl.Expr | None = None
    ) -> None:
        """`wanted` names each column for the `predicate`, by which Polars skips row groups and rows."""
        super().__init__(list(wanted), height)
        self._source = source
        self._names = wanted
        self._predicate = predicate

    def batches(self, engine: Engine) -> Iterator[ScannedRows]:
        top = self._scan().head(ROWS_TO_MEASURE).collect()
        size = engine.rows_like(top)
        if self._height <= min(size, ROWS_TO_MEASURE):
            yield consecutive(0, top.height, self._columns(top))
            return
        # Polars decodes the other columns only for the rows that pass, which is slower if nearly all do.
        is_selective = self._predicate is None or top.filter(self._predicate).height < _NEARLY_ALL * top.height
        done, scan = 0, self._filtered(parallel="auto" if is_selective else "row_groups")
        for frame in _resized(scan.collect_batches(), size, engine.batch_bytes):
            rows = self._rows(frame, done, frame[_NUMBER][-1] - done if _NUMBER in frame.columns else frame.height)
            done += len(rows.scanned)
            yield rows
        if done < self._height:
            yield self._rows(self._filtered().clear().collect(), done, self._height - done)

    def batch_rows(self, engine: Engine) -> int:
        return engine.rows_like(self._scan().head(ROWS_TO_MEASURE).collect())

    def slice(self, offset: int, count: int) -> ScannedRows:
        return self._rows(self._filtered(offset, count).collect(), offset, count)

    def gather(self, numbers: pl.Series) -> Mapping[int, DecodedColumn]:
        """Polars skips the row groups that lie outside the ranges of wanted rows, and decodes the others."""
        number, frames = pl.col(_NUMBER), []
        runs = numbers.to_frame("all").group_by((numbers.diff().fill_null(0) > GAP).cum_sum(), maintain_order=True)
        for some in runs.agg("all").iter_slices(_RANGES_AT_ONCE):
            is_near = reduce(or_, (number.is_between(run[0], run[-1]) for run in some["all"]))
            own = items_of(some["all"]).cast(pl.get_index_type())
            frames.append(self._scan(is_numbered=True).filter(is_near & number.is_in(own.implode())).collect())
        return self._columns(pl.concat(frames))

    def _scan(self, is_numbered: bool = False, **options: Any) -> pl.LazyFrame:
        named = [pl.nth(at + is_numbered).alias(name) for at, name in self._names.items()]
        if not is_numbered:
            return lazy(self._source).select(named)
        return lazy(self._source, row_index_name=_NUMBER, row_index_offset=1, **options).select(*named, _NUMBER)

    def _filtered(self, offset: int = 0, count: int | None = None, **options: Any) -> pl.LazyFrame:
        scan = self._scan(is_numbered=self._predicate is not None, **options)
        scan = scan if count is None else scan.slice(offset, count)
        return scan if self._predicate is None else scan.filter(self._predicate)

    def _rows(self, frame: pl.DataFrame, offset: int, count: int) -> ScannedRows:
        if self._predicate is None:
            if frame.height != count:
                raise ValueError("it has fewer rows than its footer states")
            return consecutive(offset, count, self._columns(frame))
        return ScannedRows(frame[_NUMBER].cast(LONG), self._columns(frame), range(offset + 1, offset + count + 1))

    def _columns(self, frame: pl.DataFrame) -> dict[int, DecodedColumn]:
        return {
            at: DecodedColumn(values.alias("value"))
            for at, values in zip(self._wanted, frame.get_columns(), strict=False)
        }


class RewrittenScan(Scan):
    """A scan that rewrites each row group in memory first, for Parquet files that Polars would misread."""

    def __init__(self, document: Document, wanted: Sequence[int], footer: Footer, types: Sequence[pl.DataType]) -> None:
        super().__init__(wanted, sum(footer.heights))
        self._rewriter = Rewriter(document, footer)
        self._heights = footer.heights
        self._groups = list(map(encoded, footer.groups))
        """The row groups' metadata, encoded as bytes, which take far less memory."""
        self._times = {at: types[at] for at in wanted if has_times(footer.root.children[at])}

    def batches(self, engine: Engine) -> Iterator[ScannedRows]:
        if not any(self._heights):
            yield self.slice(0, 0)
        done = 0
        for index in (index for index, height in enumerate(self._heights) if height):
            frame = self._frame(index, 0, self._heights[index])
            for part in frame.iter_slices(engine.rows_like(frame)):
                yield consecutive(done, part.height, self._decoded(part))
                done += part.height

    def batch_rows(self, engine: Engine) -> int:
        first = next(filter(None, self._heights), 0)
        return engine.rows_like(self._sliced(0, min(first, ROWS_TO_MEASURE)))

    def slice(self, offset: int, count: int) -> ScannedRows:
        return consecutive(offset, count, self._decoded(self._sliced(offset, count)))

    def gather(self, numbers: pl.Series) -> Mapping[int, DecodedColumn]:
        frames = []
        for index, (stop, height) in enumerate(zip(accumulate(self._heights), self._heights, strict=True)):
            if len(own := numbers.filter(numbers.is_between(stop - height, stop, "right")) - (stop - height + 1)):
                frames.append(self._frame(index, own[0], own[-1] - own[0] + 1)[own - own[0]])
        return self._decoded(pl.concat(frames))

    def _sliced(self, offset: int, count: int) -> pl.DataFrame:
        frames = []
        for index, (stop, height) in enumerate(zip(accumulate(self._heights), self._heights, strict=True)):
            first, last = max(offset, stop - height), min(offset + count, stop)
            if first < last:
                frames.append(self._frame(index, first - (stop - height), last - first))
        return pl.concat(frames) if frames else self._frame(None, 0, 0)

    def _frame(self, index: int | None, offset: int, count: int) -> pl.DataFrame:
        """Rows of one row group, or of none."""
        group = None if index is None else ThriftDecoder(self._groups[index]).struct()
        pages, group = self._rewriter.pages(group, self._wanted)
        return RewrittenGroup(self._rewriter, pages, group, self._wanted, self._times).slice(offset, count)

    def _decoded(self, frame: pl.DataFrame) -> dict[int, DecodedColumn]:
        return {at: decoded_column(frame, at, self._times.get(at)) for at in self._wanted}


class RewrittenGroup:
    """Some columns of a row group, as files in memory from which Polars decodes any slice."""

    def __init__(
        self,
        rewriter: Rewriter,
        pages: Sequence[bytes],
        group: Struct | None,
        wanted: Sequence[int],
        times: Mapping[int, pl.DataType],
    ) -> None:
        """`times` has the types of the columns that hold times, which are also read in their raw form."""
        typed = [at for at in wanted if at not in times or times[at].is_nested()]
        self._scans = []
        for is_raw, own in ((False, typed), (True, list(times))):
            if own:
                scan = lazy(b"".join([*pages, rewriter.footer(group, is_raw)]))
                # Polars takes the columns from an embedded Arrow schema, which may have more than the file.
                places = {name: at for at, name in enumerate(scan.collect_schema())}
                picked = (pl.nth(places[rewriter.name(at)]).alias(f"raw {at}" if is_raw else str(at)) for at in own)
                self._scans.append(scan.select(picked))

    def slice(self, offset: int, count: int) -> pl.DataFrame:
        """Each column is named for its index, and again for its raw form."""
        return pl.DataFrame([values for scan in self._scans for values in scan.slice(offset, count).collect()])


def decoded_column(frame: pl.DataFrame, at: int, time_type: pl.DataType | None) -> DecodedColumn:
    """One column of a slice of a `RewrittenGroup`. `time_type` is its type if it holds times."""
    if time_type is None:
        return DecodedColumn(frame[str(at)])
    raw = frame[f"raw {at}"]
    return nested_times(frame[str(at)], raw) if time_type.is_nested() else flat_times(raw, time_type)


def consecutive(offset: int, count: int, columns: Mapping[int, DecodedColumn]) -> ScannedRows:
    return ScannedRows(counting(count, offset + 1), columns, range(offset + 1, offset + count + 1))


def _resized(frames: Iterable[pl.DataFrame], size: int, most_bytes: int) -> Iterator[pl.DataFrame]:
    """Joins or cuts frames into batches of at most `size` rows, with none empty. Only small frames are copied."""
    held: list[pl.DataFrame] = []
    height, held_bytes = 0, 0.0
    for frame in filter(len, frames):
        is_enough = len(held) == _MOST_CHUNKS and height * _MOST_CHUNKS > size
        if held and (is_enough or height + frame.height > size or held_bytes > most_bytes):
            yield _joined(held)
            held, height, held_bytes = [], 0, 0
        if frame.height >= size:
            yield from frame.iter_slices(math.ceil(frame.height / math.ceil(frame.height / size)))
        else:
            held.append(frame)
            height += frame.height
            held_bytes += frame.estimated_size()
    if held:
        yield _joined(held)


def _joined(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    whole = concatenated(frames)
    return whole.rechunk() if len(frames) > _MOST_CHUNKS else whole


def lazy(source: Source, **options: Any) -> pl.LazyFrame:
    _allow_odd_types()
    return pl.scan_parquet(source, glob=False, hive_partitioning=False, **options)


@cache
def _allow_odd_types() -> None:
    """Stops Polars from panicking at a zone such as +05:30 or at an interval, even in a column that is not read."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")
    pl.Config.reload_env_vars()

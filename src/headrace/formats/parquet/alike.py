"""Reads small Parquet files that have the same columns as one table, many files at a time."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import polars as pl

from headrace.data.types import LONG
from headrace.formats.core.alike import AlikeOpener, SmallDocument
from headrace.formats.core.document import Document, FormatError, reporting_damage
from headrace.formats.core.table import DetectionReport
from headrace.formats.core.typed_fields import DecodedColumn
from headrace.formats.parquet.checksums import Checksums, may_have_checksums
from headrace.formats.parquet.footer import Footer
from headrace.formats.parquet.rewriting import may_have_split_bytes
from headrace.formats.parquet.row_groups import VALUE_BYTES, Extent, joined, with_starts
from headrace.formats.parquet.scans import DirectScan, Scan, ScannedRows, lazy
from headrace.formats.parquet.table import ParquetTable, folder_values, range_indexes
from headrace.settings.engine import Engine


@dataclass
class _SmallParquetFile(SmallDocument):
    document: Document
    size: int
    """The bytes of its pages, uncompressed."""
    has_checksums: bool
    from_folders: Mapping[str, pl.Series]


class AlikeParquetOpener(AlikeOpener[_SmallParquetFile]):
    """Opens small files whose footers have the schema of the model."""

    MOST_BYTES = 4 * 2**20
    """The limit on a file's size, and on that of its pages once they are uncompressed."""

    def __init__(self, model: ParquetTable) -> None:
        self._model = model
        self._footer = Footer(model.document)
        self._schema = lazy(model.document.source).collect_schema()
        self._folder_types = _types(folder_values(model.document))

    def open(self, document: Document) -> _SmallParquetFile | None:
        if document.size > self.MOST_BYTES or not isinstance(document.source, Path):
            return None
        try:
            with reporting_damage("Parquet file"):
                footer = Footer(document, like=self._footer)
                if footer.root is not self._footer.root or not self._has_same_types(document, footer):
                    return None
                height, size = footer.row_count(), sum(size for _, size in footer.group_totals)
        except FormatError:
            return None
        from_folders = folder_values(document)
        is_plain = height == footer.stated_rows and not may_have_split_bytes(footer)
        if not is_plain or size > self.MOST_BYTES or _types(from_folders) != self._folder_types:
            return None
        found = DetectionReport(notes=self._model.found.notes)
        return _SmallParquetFile(
            range(1, height + 1), found, True, document, size, may_have_checksums(document), from_folders
        )

    def joined(self, documents: Sequence[_SmallParquetFile]) -> ParquetTable:
        return _JoinedTable(self._model, documents)

    def _has_same_types(self, document: Document, footer: Footer) -> bool:
        """Whether the key-value metadata agrees too, in which an Arrow schema or pandas can change a column's type."""
        rest = footer.data.removesuffix(self._footer.after_groups)
        if len(rest) < len(footer.data) and b"ARROW:schema" not in rest and b"pandas" not in footer.data:
            return True
        return lazy(document.source).collect_schema() == self._schema and not range_indexes(
            document.source, footer.stated_rows
        )


def _types(values: Mapping[str, pl.Series]) -> list[tuple[str, pl.DataType]]:
    return [(name, each.dtype) for name, each in values.items()]


class _JoinedTable(ParquetTable):
    """The rows of several files, numbered from the first file's to the last one's."""

    def __init__(self, model: ParquetTable, files: Sequence[_SmallParquetFile]) -> None:
        vars(self).update(vars(model))
        self.document, self.found = files[0].document, DetectionReport()
        self._files = files
        *self._starts, self.height = accumulate((len(each.lines) for each in files), initial=0)
        self._group_totals = [(len(each.lines), each.size) for each in files]
        self._from_folders = {
            name: pl.concat([each.from_folders[name] for each in files], rechunk=True) for name in self._from_folders
        }
        self._set_up_scan(None)

    def _direct_scan(self, names: Mapping[int, str], predicate: pl.Expr | None) -> Scan:
        return _FilesScan(self._files, self._starts, names, predicate)

    def _verified_columns(self) -> list[int]:
        return []

    def _unless_streamed(self, engine: Engine) -> None:
        return None

    def _group_extents(self) -> list[Extent]:
        return self._rough_groups() or [Extent(height, 0) for height, _ in self._group_totals]

    def _from_folder(self, name: str, numbers: pl.Series) -> pl.Series:
        return self._from_folders[name][pl.Series(self._starts[1:], dtype=LONG).search_sorted(numbers, "left")]


class _FilesScan(Scan):
    """A scan of several files, in which Polars is given just the files that have the wanted rows."""

    def __init__(
        self,
        files: Sequence[_SmallParquetFile],
        starts: Sequence[int],
        names: Mapping[int, str],
        predicate: pl.Expr | None,
    ) -> None:
        super().__init__(list(names), starts[-1] + len(files[-1].lines))
        self._files, self._starts, self._names, self._predicate = files, starts, names, predicate

    def batches(self, engine: Engine) -> Iterator[ScannedRows]:
        values = len(self._wanted) * VALUE_BYTES
        extents = (Extent(len(each.lines), each.size + len(each.lines) * values) for each in self._files)
        runs = joined(extents, Extent(engine.batch_rows, engine.batch_bytes))
        return (self.slice(start, run.height) for start, run in with_starts(runs or [Extent(0, 0)]))

    def batch_rows(self, engine: Engine) -> int:
        at = self._file_of(0)
        with self._reading([at]) as scan:
            return scan.batch_rows(engine)

    def slice(self, offset: int, count: int) -> ScannedRows:
        first = self._file_of(offset)
        before = self._starts[first]
        with self._reading(range(first, max(first, self._file_of(offset + count - 1)) + 1)) as scan:
            rows = scan.slice(offset - before, count)
        return ScannedRows(rows.numbers + before, rows.columns, range(offset + 1, offset + count + 1))

    def gather(self, numbers: pl.Series) -> Mapping[int, DecodedColumn]:
        indexes = pl.Series(self._starts[1:], dtype=LONG).search_sorted(numbers, "left")
        having = indexes.unique(maintain_order=True).to_list()
        starts = accumulate((len(self._files[at].lines) for at in having), initial=0)
        shifts = [start - self._starts[at] for at, start in zip(having, starts, strict=False)]
        with self._reading(having) as scan:
            return scan.gather(numbers + indexes.replace_strict(having, shifts, return_dtype=LONG))

    def _file_of(self, offset: int) -> int:
        return max(0, bisect_right(self._starts, offset) - 1)

    @contextmanager
    def _reading(self, indexes: Sequence[int]) -> Iterator[DirectScan]:
        """A scan of some of the files, which are verified. If one is damaged, the error's line is that of its start."""
        files = [self._files[at] for at in indexes]
        try:
            with reporting_damage("Parquet file"):
                for each in (each for each in files if each.has_checksums):
                    Checksums(each.document, self._wanted).verify(0, len(each.lines))
                sources = [each.document.source for each in files]
                yield DirectScan(sources, self._names, sum(len(each.lines) for each in files), self._predicate)
        except FormatError as error:
            for at in indexes if len(indexes) > 1 else ():
                with self._reading([at]) as scan:
                    scan.slice(0, len(self._files[at].lines))
            raise FormatError(error.message, self._starts[indexes[0]] + 1, error.field) from None
        finally:
            for each in files:
                each.document.check_unchanged()

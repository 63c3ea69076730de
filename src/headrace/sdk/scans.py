"""The optional capability by which a source decodes only what its flow needs, and fetches whole rows afterwards."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import polars as pl

from headrace.data.batch import Batch
from headrace.data.flat import counting
from headrace.data.types import LONG, Schema


class ScanRequest(NamedTuple):
    """What a flow needs of the rows at a source's gate `out`."""

    fields: Sequence[str]
    """The fields to give. The others are left out."""
    id_column: str
    """The name of one more column to give: each row's id, a long that rises from row to row, or its record."""
    conditions: Sequence[pl.Expr] = ()
    """Tests of those fields. The source may skip a row that fails any of them, unless that is an error row."""
    separator: str | None = None
    """For a `RecordScannable` source: the separator that its records must have, if that matters."""


class SkippedRows(NamedTuple):
    """The rows of a split that a source has skipped because of a scan request's conditions."""

    scanned: range
    """The ids of all the split's rows."""
    decoded: pl.Series
    """The sorted ids of those that were not skipped."""

    @property
    def height(self) -> int:
        return len(self.scanned) - len(self.decoded)

    def first_ids(self, count: int) -> pl.Series:
        """The ids of the first skipped rows. The nth is the nth id of all, plus the decoded rows before it."""
        places = counting(min(count, self.height))
        skipped_before = self.decoded - counting(len(self.decoded), self.scanned.start)
        return places + skipped_before.search_sorted(places, "right").cast(LONG) + self.scanned.start


class FilteredBatch(Batch):
    """A source's batch from which rows were skipped. The runner counts those as if the filter had seen them."""

    __slots__ = ("skipped",)

    def __init__(self, batch: Batch, skipped: SkippedRows) -> None:
        super().__init__(batch.frame, batch.marks, batch.origin)
        self.skipped = skipped

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (Batch(self.frame, self.marks, self.origin), self.skipped)


class Scannable:
    """Capability of a source whose `open` returns a `ScannableReading`."""


class RecordScannable(Scannable, ABC):
    """Capability of a scannable source whose row ids are records: the rows themselves, as `write_csv` would write them.

    It is given no conditions, and its `fetch` decodes records in any order, packed with their spellings.
    """

    @abstractmethod
    def record_fields(self, schema: Schema) -> Sequence[str]:
        """Which of the fields at its gate `out` a record has, in order. It always gives the others."""


class RecordCopying(ABC):
    """Capability of a sink that can copy fields from records. It may be given an `UndecodedBatch`."""

    @abstractmethod
    def record_separator(self) -> str | None:
        """The separator that the records must have. None if its settings rule out copying."""


class ScannableReading(ABC):
    """Capability of a reading that takes a scan request, and can read rows again by their ids."""

    @abstractmethod
    def scanning(self, request: ScanRequest) -> Self:
        """A reading of the same rows that gives what is asked for. It must accept this reading's remote splits."""

    @abstractmethod
    def fetch(self, ids: pl.Series, fields: Sequence[str]) -> pl.DataFrame:
        """These fields of the rows with these ids, which are sorted and distinct.

        A value that Headrace cannot hold makes no error row here: it is nil, or the nearest value that fits.
        """

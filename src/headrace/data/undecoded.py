"""`UndecodedBatch`, a batch in which some fields are still the undecoded text of records."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl

from headrace.data.batch import Batch


class RecordField(NamedTuple):
    """Where a field is in a column of records, each of which is a row as `write_csv` would write it."""

    column: str
    place: int
    """How many fields come before it."""
    width: int
    """How many fields a record has."""


class UndecodedBatch(Batch):
    """A batch for a writer that can copy fields from records. Any other use of its rows first decodes those fields."""

    __slots__ = ("_decode", "_empty", "pruned", "record_fields")

    def __init__(
        self,
        pruned: Batch,
        record_fields: Mapping[str, RecordField],
        empty: pl.DataFrame,
        decode: Callable[[Batch], Batch],
    ) -> None:
        """`empty` has all the fields. `pruned` has the columns of records, and the fields that are not in those."""
        self.pruned = pruned
        self.record_fields = record_fields
        self.origin = pruned.origin
        self._empty = empty
        self._decode = decode

    def __getattr__(self, name: str) -> object:
        """Python calls this for the rows and their metadata until they have been set."""
        if name not in Batch.__slots__:
            raise AttributeError(name)
        whole = self._decode(self.pruned)
        self.rows, self._marks = whole.frame, whole.marks
        return getattr(self, name)

    def __len__(self) -> int:
        return len(self.pruned)

    @property
    def schema(self) -> dict[str, pl.DataType]:
        return dict(zip(self._empty.columns, self._empty.dtypes, strict=True))

    def slice(self, start: int, count: int | None = None) -> Batch:
        return UndecodedBatch(self.pruned.slice(start, count), self.record_fields, self._empty, self._decode)

    def cleared(self) -> Batch:
        return Batch(self._empty, self.pruned.cleared().marks, self.origin)

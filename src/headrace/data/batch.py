"""The unit that travels along hops."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import polars as pl

from headrace.data.errors import RunError, quoted
from headrace.data.frames import columns, frame_of, repeated, with_fields
from headrace.data.types import LONG, NIL, Schema, common_type, type_name, widen


class Origin(NamedTuple):
    """What a batch's positions count: the lines of a file, or the rows that a step made."""

    name: str
    is_file: bool = False

    def at(self, position: int) -> str:
        """Position 0 is a file as a whole."""
        if self.is_file:
            return f"{self.name}:{position}" if position else self.name
        return f"row {position} of {self.name}"


class Batch:
    """Rows, and what the runner knows about each.

    `marks` has a row for each row of `frame`: its `parcel` (which firing of a source made it) and its `position` in
    that source. A join adds two that order the rows it made of one. A step carries them along by using the
    methods here.
    """

    __slots__ = ("frame", "marks", "origin")

    def __init__(self, frame: pl.DataFrame, marks: pl.DataFrame, origin: Origin) -> None:
        self.frame = frame
        self.marks = marks
        self.origin = origin

    @classmethod
    def at(cls, frame: pl.DataFrame, positions: pl.Series, origin: Origin) -> Self:
        """New rows at these positions, in the one parcel that a run has."""
        marks = frame_of({"parcel": repeated(0, pl.UInt32(), frame.height), "position": positions}, frame.height)
        return cls(frame, marks, origin)

    @classmethod
    def numbered(cls, frame: pl.DataFrame, origin: Origin, first: int = 1) -> Self:
        return cls.at(frame, pl.int_range(first, first + frame.height, dtype=LONG, eager=True), origin)

    @classmethod
    def empty(cls, schema: Schema) -> Self:
        frame = frame_of({name: pl.Series(dtype=dtype) for name, dtype in schema.items()}, 0)
        return cls.at(frame, pl.Series(dtype=LONG), Origin(""))

    def __len__(self) -> int:
        return self.frame.height

    @property
    def schema(self) -> Schema:
        return dict(zip(self.frame.columns, self.frame.dtypes, strict=True))

    def where(self, row: int) -> str:
        """Names a row for the user."""
        return self.origin.at(self.marks["position"][row]) if self.marks.width else self.origin.name

    def filter(self, mask: pl.Series) -> "Batch":
        if mask.has_nulls():
            raise ValueError("a mask with nil in it would lose rows")
        if mask.all():
            return self
        if not mask.any():
            return self.cleared()
        # Batches already run side by side, so spreading one's columns over threads would only add hand-overs.
        kept = int(mask.sum())
        frame, marks = ({part.name: part.filter(mask) for part in whole} for whole in (self.frame, self.marks))
        return Batch(frame_of(frame, kept), frame_of(marks, kept), self.origin)

    def gather(self, rows: pl.Series) -> "Batch":
        frame = self.frame[rows] if self.frame.width else pl.DataFrame(height=len(rows))
        return Batch(frame, self.marks[rows], self.origin)

    def slice(self, start: int, count: int | None = None) -> "Batch":
        marks = self.marks.slice(start, count)
        frame = self.frame.slice(start, count) if self.frame.width else pl.DataFrame(height=marks.height)
        return Batch(frame, marks, self.origin)

    def slices(self, size: int) -> Iterator["Batch"]:
        """An empty batch is one slice, so that its fields still travel."""
        return (self.slice(start, size) for start in range(0, len(self) or 1, size))

    def unmarked(self) -> "Batch":
        """For rows that wait to be numbered anew."""
        return Batch(self.frame, pl.DataFrame(height=len(self)), self.origin)

    def cleared(self) -> "Batch":
        return Batch(self.frame.clear(), self.marks.clear(), self.origin)

    def with_frame(self, frame: pl.DataFrame) -> "Batch":
        """The same rows, with other fields."""
        if frame.height != len(self):
            raise ValueError(f"{frame.height} rows cannot stand for {len(self)}")
        return Batch(frame, self.marks, self.origin)

    def with_fields(self, fields: Mapping[str, pl.Series]) -> "Batch":
        return self.with_frame(with_fields(self.frame, fields))

    def conformed(self, schema: Schema) -> "Batch":
        """These rows in a wider schema, with nil for the fields that they lack."""
        if list(self.schema.items()) == list(schema.items()):
            return self
        had = columns(self.frame)
        fields = {}
        for name, dtype in schema.items():
            values = had[name] if name in had else repeated(None, NIL, len(self))
            fields[name] = wide = widen(values, dtype)
            if wide.null_count() > values.null_count():
                row = (wide.is_null() & values.is_not_null()).arg_true()[0]
                raise RunError(
                    f"{self.where(row)}: field {name} is a {type_name(dtype)} on another hop, "
                    f"and that cannot hold {values[row]} exactly\nCast the field on one of the hops."
                )
        return self.with_frame(frame_of(fields, len(self)))


def unite_schemas(schemas: Sequence[Schema]) -> Schema:
    """The fields of all, by name. Raises ValueError where one field has types that do not mix."""
    united: dict[str, pl.DataType] = {}
    for schema in schemas:
        for name, dtype in schema.items():
            common = common_type(united.get(name, NIL), dtype)
            if common is None:
                a, b = type_name(united[name]), type_name(dtype)
                other = f"a {b}" if a != b else f"a {b} of another shape"
                raise ValueError(f"the field {quoted(name)} is a {a} on one hop and {other} on another")
            united[name] = common
    return united


def united_schema(schemas: Sequence[Schema]) -> Schema:
    """As `unite_schemas`, during a run."""
    try:
        return unite_schemas(schemas)
    except ValueError as error:
        raise RunError(f"{error}\nCast or rename it on one of them.") from None


def renumbered(frames: Iterable[pl.DataFrame], step: str) -> Iterator[Batch]:
    """Rows that a step made or put in a new order, so that their old positions mean nothing."""
    first = 1
    for frame in frames:
        yield Batch.numbered(frame, Origin(step), first)
        first += frame.height


def unite(batches: Sequence[Batch], schema: Schema) -> Batch:
    """Parts of one source batch as one batch again: by position, then in the order given."""
    filled = [batch.conformed(schema) for batch in batches if len(batch)] or [batches[0].conformed(schema)]
    if len(filled) == 1:
        return filled[0]
    marks = pl.concat([batch.marks for batch in filled], how="diagonal")
    frame = pl.concat([batch.frame for batch in filled]) if schema else pl.DataFrame(height=marks.height)
    order = marks.select(pl.arg_sort_by(marks.columns, maintain_order=True)).to_series()
    return Batch(frame[order] if schema else frame, marks[order], filled[0].origin)

"""The batch: the unit of rows that passes from one step to the next."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Self

import polars as pl

from headrace.data.errors import RunError, quoted
from headrace.data.frames import columns, empty_frame, frame_of, repeated, with_fields
from headrace.data.origin import Origin as Origin
from headrace.data.selection import Rows, SelectionVector, collected, projected, selected, sliced, underlying
from headrace.data.spellings import is_spelling_column, pack_spellings, spelled_field, spelling_column
from headrace.data.types import DOUBLE, LONG, NIL, Schema, common_type, keep_where, type_name, widen

_SHARED_ZEROS = 2**19


class Batch:
    """A Polars frame of rows, with metadata that says where each row came from.

    `frame` holds the data. `marks` holds the metadata, row for row: the `parcel` (which firing of a source made the
    row) and its `position` in that source. A join adds two columns that order the rows it makes from one input row.
    Numbers and times from delimited text may have their `spellings` there too.
    Use the methods here to keep the two aligned, as in `batch.filter(batch.frame["amount"].is_not_null())`.
    """

    __slots__ = ("_marks", "origin", "rows")

    def __init__(self, frame: Rows, marks: Rows, origin: Origin) -> None:
        self.rows = frame
        """The data, perhaps not yet copied from the batch that it was picked from."""
        self._marks = marks
        self.origin = origin

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.frame, self.marks, self.origin)

    @property
    def frame(self) -> pl.DataFrame:
        self.rows = frame = collected(self.rows)
        return frame

    @property
    def marks(self) -> pl.DataFrame:
        self._marks = marks = collected(self._marks)
        return marks

    @classmethod
    def at(cls, frame: Rows, positions: pl.Series, origin: Origin) -> Self:
        """A new batch whose rows have these positions. They are in parcel 0, the only one that a batch run has."""
        marks = frame_of({"parcel": _zeros(frame.height), "position": positions}, frame.height)
        return cls(frame, marks, origin)

    @classmethod
    def numbered(cls, frame: Rows, origin: Origin, first: int = 1) -> Self:
        """A new batch with positions from `first`. A step that makes its own rows passes `Origin(context.step)`."""
        return cls.at(frame, pl.int_range(first, first + frame.height, dtype=LONG, eager=True), origin)

    @classmethod
    def empty(cls, schema: Schema) -> Self:
        return cls(empty_frame(schema), empty_frame({"parcel": pl.UInt32(), "position": LONG}), Origin(""))

    def __len__(self) -> int:
        return self.rows.height

    @property
    def schema(self) -> Schema:
        frame = underlying(self.rows)
        return dict(zip(frame.columns, frame.dtypes, strict=True))

    def column(self, name: str) -> pl.Series:
        """One field's values. If the rows were picked from others, only this field is copied."""
        return self.rows.get_column(name).alias("value")

    @property
    def spellings(self) -> dict[str, pl.Series]:
        """For some fields, the text that each value had in a delimited file, or nil. A changed value has none."""
        return {
            field: self._marks.get_column(spelling_column(field)).alias("value") for field in self._spelled_fields()
        }

    def with_spellings(self, spellings: Mapping[str, pl.Series]) -> "Batch":
        return (
            Batch(self.rows, pack_spellings(collected(self._marks_without(spellings)), spellings), self.origin)
            if spellings
            else self
        )

    def pack_spellings(self) -> pl.DataFrame:
        """The data with its spellings as further columns, for work that moves only a frame."""
        return pack_spellings(self.frame, self.spellings)

    def unpack_spellings(self) -> "Batch":
        """The batch with the spellings that are packed into its data moved back to its metadata."""
        names = underlying(self.rows).columns
        if not (spellings := {spelled_field(name): self.column(name) for name in names if is_spelling_column(name)}):
            return self
        return self.project({name: name for name in names if not is_spelling_column(name)}).with_spellings(spellings)

    def where(self, row: int) -> str:
        """Names a row for a message, such as `in.csv:12` or `row 3 of totals`."""
        return self.origin.at(self.marks["position"][row]) if self.marks.width else self.origin.name

    def filter(self, mask: pl.Series) -> "Batch":
        if mask.has_nulls():
            raise ValueError("a mask with nil in it would lose rows")
        if (kept := int(mask.sum())) == len(mask):
            return self
        return self._selected(SelectionVector(mask, kept)) if kept else self.cleared()

    def gather(self, rows: pl.Series) -> "Batch":
        """The rows at these indexes, which count from 0."""
        return self._selected(SelectionVector(rows, len(rows)))

    def slice(self, start: int, count: int | None = None) -> "Batch":
        return Batch(sliced(self.rows, start, count), sliced(self._marks, start, count), self.origin)

    def project(self, names: Mapping[str, str]) -> "Batch":
        """The batch with only some fields. `names` maps each new name to an old one."""
        marks = self._marks
        if spelled := self._spelled_fields():
            others = {name: name for name in underlying(marks).columns if not is_spelling_column(name)}
            renamed = {spelling_column(new): spelling_column(old) for new, old in names.items() if old in spelled}
            marks = projected(marks, others | renamed)
        return Batch(projected(self.rows, names), marks, self.origin)

    def slices(self, size: int) -> Iterator["Batch"]:
        """Splits the batch into slices of `size` rows. An empty batch gives one, so that its schema is passed on."""
        return (self.slice(start, size) for start in range(0, len(self) or 1, size))

    def unmarked(self) -> "Batch":
        """The same rows without their metadata, for rows that will be renumbered."""
        return Batch(self.rows, pl.DataFrame(height=len(self)), self.origin)

    def cleared(self) -> "Batch":
        """An empty batch with the same schema."""
        return Batch(underlying(self.rows).clear(), underlying(self._marks).clear(), self.origin)

    def with_frame(self, frame: pl.DataFrame) -> "Batch":
        """The batch with its data replaced. The new frame must have the same rows, in the same order.

        A value keeps its spelling if the new frame has it in a field of the same name and type.
        """
        if frame.height != len(self):
            raise ValueError(f"{frame.height} rows cannot stand for {len(self)}")
        kept = {}
        for field, spellings in self.spellings.items():
            old, new = self.column(field), frame.get_column(field, default=None)
            if new is not None and new.dtype == old.dtype:
                is_same = _bits(old).eq_missing(_bits(new))
                kept[field] = spellings if is_same.all() else keep_where(spellings, is_same)
        return Batch(frame, self._marks_without(self._spelled_fields()), self.origin).with_spellings(kept)

    def with_fields(self, fields: Mapping[str, pl.Series]) -> "Batch":
        """The batch with fields added or replaced. A replaced field loses its spellings."""
        if (frame := with_fields(self.frame, fields)).height != len(self):
            raise ValueError(f"{frame.height} rows cannot stand for {len(self)}")
        return Batch(frame, self._marks_without(fields), self.origin)

    def conformed(self, schema: Schema) -> "Batch":
        """The batch converted to a wider schema, with nil for the fields that it lacks."""
        if list(self.schema.items()) == list(schema.items()):
            return self
        present = columns(self.frame)
        fields = {}
        for name, dtype in schema.items():
            values = present[name] if name in present else repeated(None, NIL, len(self))
            fields[name] = wide = widen(values, dtype)
            if wide.null_count() > values.null_count():
                row = (wide.is_null() & values.is_not_null()).arg_true()[0]
                raise RunError(
                    f"{self.where(row)}: field {name} is a {type_name(dtype)} on another hop, "
                    f"and that cannot hold {values[row]} exactly\nCast the field on one of the hops."
                )
        return self.with_frame(frame_of(fields, len(self)))

    def _spelled_fields(self) -> list[str]:
        return [spelled_field(name) for name in underlying(self._marks).columns if is_spelling_column(name)]

    def _marks_without(self, fields: Collection[str]) -> Rows:
        """The metadata without the spellings of these fields."""
        if not (dropped := {spelling_column(field) for field in self._spelled_fields() if field in fields}):
            return self._marks
        return projected(self._marks, {name: name for name in underlying(self._marks).columns if name not in dropped})

    def _selected(self, vector: SelectionVector) -> "Batch":
        return Batch(selected(self.rows, vector), selected(self._marks, vector), self.origin)


def _bits(values: pl.Series) -> pl.Series:
    """The values in a form in which -0.0 is not equal to 0.0."""
    return values.reinterpret(dtype=LONG) if values.dtype == DOUBLE else values


def _zeros(count: int) -> pl.Series:
    """A column of zeros. Large batches share its memory."""
    return (
        _shared_zeros().head(count)
        if _SHARED_ZEROS // 100 < count <= _SHARED_ZEROS
        else repeated(0, pl.UInt32(), count)
    )


@cache
def _shared_zeros() -> pl.Series:
    return repeated(0, pl.UInt32(), _SHARED_ZEROS)


def unite_schemas(schemas: Sequence[Schema]) -> Schema:
    """The union of the schemas' fields, by name. Raises ValueError if a field's types have no common type."""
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


def unite_schemas_in_run(schemas: Sequence[Schema]) -> Schema:
    """The union of the schemas' fields, for use during a run: it raises RunError if types do not mix."""
    try:
        return unite_schemas(schemas)
    except ValueError as error:
        raise RunError(f"{error}\nCast or rename it on one of them.") from None


def renumbered(frames: Iterable[Rows], step: str) -> Iterator[Batch]:
    """Wraps frames, which may be packed, as batches numbered from 1: for rows that are new or in a new order."""
    first = 1
    for frame in frames:
        yield Batch.numbered(frame, Origin(step), first).unpack_spellings()
        first += frame.height


def unite(batches: Sequence[Batch], schema: Schema) -> Batch:
    """Merges parts of one source batch into one batch, ordered by position and then by the order given."""
    filled = [batch.conformed(schema) for batch in batches if len(batch)] or [batches[0].conformed(schema)]
    if len(filled) == 1:
        return filled[0]
    marks = pl.concat([batch.marks for batch in filled], how="diagonal")
    frame = pl.concat([batch.frame for batch in filled]) if schema else pl.DataFrame(height=marks.height)
    keys = [name for name in marks.columns if not is_spelling_column(name)]
    order = marks.select(pl.arg_sort_by(keys, maintain_order=True)).to_series()
    return Batch(frame[order] if schema else frame, marks[order], filled[0].origin)

"""JSON objects as rows. Polars reads those that are proved to have the known shape, and Python the rest."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from headrace.data.errors import quoted
from headrace.data.frames import frame_of
from headrace.data.inference import Inference
from headrace.data.nested import Way, leaves, reshaped, retyped, series_of
from headrace.data.text import texts
from headrace.data.types import DOUBLE, LONG, NIL, STRING, kind
from headrace.formats.document import MOST_FIELDS, FormatError
from headrace.formats.grid import columns_of
from headrace.formats.json.exact import MisfitError, record_of
from headrace.formats.json.fast import Proof, by_polars
from headrace.formats.json.shape import TEXT_KEY, Shape, any_text
from headrace.formats.numbers import NumberSettings
from headrace.formats.reader import Fields
from headrace.formats.records import Chunk, Decoder, Passes
from headrace.formats.survey import Survey
from headrace.formats.table import Found, Part, rejects_of
from headrace.formats.text_fields import Conversion, convert

_FIRST_LOOK = 64
# Below this, compiling the regex would take longer than Python does.
LEAST_FAST_RECORDS = 200
_ADVICE = "; set `infer: all`, or declare all `fields`"

_Rejects = list[tuple[int | None, str | None, str, str | None]]


class ObjectDecoder(Decoder):
    """With `markup`, the objects stand for XML elements, and their text is typed as that of a delimited file is."""

    def __init__(self, fields: Fields | None, markup: NumberSettings | None = None) -> None:
        self._fields = fields or {}
        self._markup = markup
        self._shape = Shape(markup is not None, is_record=True)
        self._inner: dict[str, Conversion] = {}

    def learn(self, passes: Passes, is_all_seen: bool, found: Found) -> None:
        for records in passes():
            self._see(records)
        shape = self._shape
        self._proof = Proof(shape)
        self._keys = self._find_keys()
        self._shapes = {name: shape.members.get(key) or Shape() for name, key in self._keys.items()}
        self._wire = {self._keys[name]: own.dtype() for name, own in self._shapes.items()}
        for name, field in self._fields.items():
            self._declare(name, field.type)
        unseen = NIL if is_all_seen else STRING
        self.schema = {name: own.dtype(unseen) for name, own in self._shapes.items()}
        self.conversions = self._survey(passes, is_all_seen, found)
        self.schema = {name: self._final_type(name, dtype) for name, dtype in self.schema.items()}
        self.is_in_doubt |= self.lacking is not None
        for name, own in self._shapes.items():
            if name not in self._fields and own.kind in ("text", "json"):
                as_what = "JSON text" if own.kind == "json" else "text"
                found.doubt(f"field {name} is {as_what}, as no other type holds all its values exactly")

    def decode(self, chunk: Chunk) -> Part:
        values, rows, rejects = self._values(chunk.text, chunk.data)
        converted, failures = convert({name: values[name] for name in self.conversions}, self.conversions, len(rows))
        fields = {
            name: converted[name] if name in converted else reshaped(values[name], dtype, self._leaf, (name,))
            for name, dtype in self.schema.items()
        }
        written = chunk.text if chunk.written is None else chunk.written
        lines = chunk.lines if len(rows) == len(chunk.lines) else chunk.lines.gather(rows)
        part = Part.of(frame_of(fields, len(rows)), lines).without(
            failures, lambda few: written.gather(rows.gather(few))
        )
        bad = rejects_of(rejects)
        return part.with_rejects(
            bad.with_columns(line=chunk.lines.gather(bad["line"]), text=written.gather(bad["line"]))
        )

    def _see(self, records: pl.Series) -> None:
        """A record that already has the shape would add nothing, and most do."""
        size = _FIRST_LOOK
        while len(records):
            for text in records[:size]:
                with suppress(MisfitError):
                    self._shape.see(record_of(text))
                if len(self._shape.members) > MOST_FIELDS:
                    raise FormatError(f"it has more than {MOST_FIELDS:,} fields, which is the limit")
            records, size = records[size:], size * 4
            if len(records) >= LEAST_FAST_RECORDS and self._shape.seen:
                records = records.filter(~Proof(self._shape).holds(records))

    def _find_keys(self) -> dict[str, str]:
        keys = list(self._shape.members)
        if not self._fields:
            return {name: keys[index] for name, index in columns_of(None, keys).items()}
        found = {}
        for name, field in self._fields.items():
            try:
                found[name] = keys[columns_of({name: field}, keys)[name]]
            except FormatError as error:
                found[name] = name if field.column is None else str(field.column)
                if not self._shape.seen:
                    continue
                self.lacking = self.lacking or FormatError(error.message.replace("column", "key", 1), None, name)
        return found

    def _declare(self, name: str, dtype: pl.DataType) -> None:
        own = self._shapes[name]
        if not dtype.is_nested():
            self._shapes[name] = any_text()
            # A double's text is not the one that was written, and only a number is the same for that.
            if own.dtype().is_nested() or (own.kind == "double" and dtype != DOUBLE and not dtype.is_decimal()):
                self._wire[self._keys[name]] = NIL
        elif kind(own.dtype()) != kind(dtype):
            if self._markup is not None:
                own.see([] if kind(dtype) == "list" else {})
                self._proof, self._wire[self._keys[name]] = Proof(self._shape), own.dtype()
            if kind(own.dtype()) != kind(dtype):
                self._shapes[name] = Shape()
                self._shapes[name].see([] if kind(dtype) == "list" else {})
                self._wire[self._keys[name]] = NIL

    def _survey(self, passes: Passes, is_all_seen: bool, found: Found) -> dict[str, Conversion]:
        """JSON has no dates, so those are looked for in its text. Markup has nothing but text."""
        declared = {name: field for name, field in self._fields.items() if not field.type.is_nested()}
        is_markup = self._markup is not None
        surveyed = {name for name, field in declared.items() if is_markup or field.type.is_temporal()}
        survey = Survey(declared, self._markup or NumberSettings())
        survey.see(dict.fromkeys(surveyed, pl.Series(dtype=STRING)))
        strings = [name for name, own in self._shapes.items() if own.kind == "string" and not is_markup]
        inferences = {name: Inference() for name in strings}
        for records in passes():
            if not (is_markup or surveyed or inferences):
                break
            values, _, _ = self._values(records, None)
            for name, column in values.items():
                if is_markup or name in surveyed:
                    survey.see({"/".join(way): texts(text) for way, text in leaves(column, (name,))})
                elif name in inferences:
                    inferences[name].see(column)
                    if inferences[name].is_text or (
                        inferences[name].dtype != STRING and not inferences[name].dtype.is_temporal()
                    ):
                        del inferences[name]
        self._inner = survey.conversions(is_all_seen, found)
        self.is_in_doubt = survey.is_in_doubt
        conversions = {name: Conversion(field.type) for name, field in declared.items()}
        conversions |= {name: Conversion(each.dtype, is_inferred=True) for name, each in inferences.items()}
        return conversions | {
            name: self._inner[name]
            for name, dtype in self.schema.items()
            if name in self._inner and not dtype.is_nested()
        }

    def _final_type(self, name: str, dtype: pl.DataType) -> pl.DataType:
        if name in self.conversions:
            return self.conversions[name].dtype
        return retyped(dtype, lambda own, way: self._inner.get("/".join(way), Conversion(own)).dtype, (name,))

    def _leaf(self, text: pl.Series, dtype: pl.DataType, way: Way) -> pl.Series:
        """Every value of markup was surveyed, so none fails."""
        values, failures = convert({"text": text}, {"text": self._inner["/".join(way)]}, len(text))
        if failures is not None:
            raise FormatError(failures["message"][0], None, "/".join(way))
        return values["text"]

    def _values(self, records: pl.Series, data: bytes | None) -> tuple[dict[str, pl.Series], pl.Series, _Rejects]:
        """Each field's values in the records that have the shape, those records' indexes, and the others."""
        indexes = pl.int_range(len(records), dtype=LONG, eager=True)
        is_fast = len(records) >= LEAST_FAST_RECORDS and self._wire and NIL not in self._wire.values()
        proved = self._proof.holds(records) if is_fast else pl.repeat(False, len(records), eager=True)
        are_all = bool(proved.all())
        frame = None
        if proved.any():
            frame = by_polars(records if are_all else records.filter(proved), data if are_all else None, self._wire)
        if frame is None:
            return self._exactly(records, indexes)
        fast = {name: self._as_wanted(name, frame.get_column(key).alias("value")) for name, key in self._keys.items()}
        if are_all:
            return fast, indexes, []
        exact, rows, rejects = self._exactly(records.filter(~proved), indexes.filter(~proved))
        if rows.is_empty():
            return fast, indexes.filter(proved), rejects
        rows = pl.concat([indexes.filter(proved), rows])
        order = rows.arg_sort()
        both = {
            name: pl.concat([own if own.dtype == exact[name].dtype else texts(own), exact[name]]).gather(order)
            for name, own in fast.items()
        }
        return both, rows.gather(order), rejects

    def _as_wanted(self, name: str, values: pl.Series) -> pl.Series:
        """A declared field that Polars has read as another type is converted from its text."""
        field = self._fields.get(name)
        return values if field is None or field.type.is_nested() or field.type == values.dtype else texts(values)

    def _exactly(self, records: pl.Series, indexes: pl.Series) -> tuple[dict[str, pl.Series], pl.Series, _Rejects]:
        rows: list[list[Any]] = []
        kept: list[int] = []
        rejects: _Rejects = []
        for index, text in zip(indexes.to_list(), records.to_list(), strict=True):
            try:
                rows.append(self._row(record_of(text)))
                kept.append(index)
            except MisfitError as error:
                where = f"at {quoted('.'.join(error.way))}, " * (len(error.way) > 1)
                rejects.append(
                    (index, next(iter(error.way), None), where + error.message + _ADVICE * bool(error.way), None)
                )
        shapes = enumerate(self._shapes.items())
        values = {name: series_of([row[at] for row in rows], own.dtype()) for at, (name, own) in shapes}
        return values, pl.Series(kept, dtype=LONG), rejects

    def _row(self, record: Mapping[str, Any]) -> list[Any]:
        if not self._fields and not record.keys() <= self._shape.members.keys():
            for key, value in record.items():
                if value is not None:
                    self._shape.fitted_member(key, value)
        row = []
        for name, own in self._shapes.items():
            try:
                value = record.get(self._keys[name])
                # An element that is declared to be one value is its text, whatever attributes it has.
                if self._markup is not None and own.kind == "text" and isinstance(value, dict):
                    value = value.get(TEXT_KEY, value)
                row.append(own.fitted(value))
            except MisfitError as error:
                error.way.insert(0, name)
                raise
        return row

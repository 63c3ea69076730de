"""Decodes JSON objects into typed rows. XML uses this too, after converting its elements to JSON."""

from collections.abc import Iterable, Iterator

import polars as pl

from headrace.data.frames import frame_of
from headrace.data.inference import TypeInference
from headrace.data.nested import KeyPath, leaves, reshaped, retyped
from headrace.data.text import texts
from headrace.data.types import NIL, STRING
from headrace.formats.core.document import FormatError
from headrace.formats.core.reader import Fields
from headrace.formats.core.records import RecordChunk, RecordDecoder, RecordPasses
from headrace.formats.core.table import DecodedRows, DetectionReport
from headrace.formats.core.text_fields import Conversion, convert
from headrace.formats.inference.hazards import text_hazards
from headrace.formats.inference.numbers import NumberSettings
from headrace.formats.inference.schema import SchemaInference
from headrace.formats.json.columns import ColumnReader, widen
from headrace.formats.json.extractors import all_extractors, declared_extractors
from headrace.formats.json.shape import JsonShape

_VALUES_AT_ONCE = 2_000_000


class ObjectDecoder(RecordDecoder):
    """Infers a schema from JSON objects, and decodes them into typed rows."""

    def __init__(self, fields: Fields | None, is_markup: bool = False) -> None:
        self._fields = fields or {}
        self._flat_fields = {name: field for name, field in self._fields.items() if not field.type.is_nested()}
        self._shape = JsonShape(is_markup, is_record=True)

    def infer_schema(self, passes: RecordPasses, is_all_seen: bool, found: DetectionReport) -> None:
        self._shape.aliases = self.aliases
        for records in passes():
            widen(self._shape, records, bool(self._fields))
        shape, fields = self._shape, self._fields
        extractors, self.missing_field_error = (
            declared_extractors(shape, fields) if fields else (all_extractors(shape), None)
        )
        self._reader = ColumnReader(self._shape, extractors, self._fields)
        self.width = sum(each.shape.width for each in extractors.values())
        self.schema = {name: each.shape.dtype(NIL if is_all_seen else STRING) for name, each in extractors.items()}
        strings = [name for name, each in extractors.items() if each.shape.kind == "string"]
        self._type_text(strings, passes, is_all_seen, found)
        self.schema = {**self.schema, **{name: each.dtype for name, each in self.conversions.items()}}
        self.needs_more_records |= self.missing_field_error is not None
        for name, each in extractors.items():
            if name not in self._fields and each.shape.kind in ("text", "json"):
                as_what = "JSON text" if each.shape.kind == "json" else "text"
                found.warn(f"field {name} is {as_what}, as no other type holds all its values exactly")

    def decode(self, chunk: RecordChunk) -> DecodedRows:
        values, rows, rejects = self._reader.read(chunk.text)
        converted, failures = convert({name: values[name] for name in self.conversions}, self.conversions, len(rows))
        fields = {
            name: converted[name] if name in converted else reshaped(values[name], dtype, self._inner, (name,))
            for name, dtype in self.schema.items()
        }
        written = chunk.written
        part = DecodedRows.of(frame_of(fields, len(rows)), chunk.lines.gather(rows) if rejects.height else chunk.lines)
        part = part.rejecting(failures, lambda few: written.gather(rows.gather(few)))
        at = rejects["line"]
        return part.with_rejects(rejects.with_columns(line=chunk.lines.gather(at), text=written.gather(at)))

    def text_forms(self) -> Iterable[tuple[object, object]]:
        # As JSON, a string keeps its quotes.
        return () if self._fields else self._shape.text_paths()

    def signature(self) -> object:
        return self._shape.signature(), self.schema, self.conversions

    def _type_text(self, strings: list[str], passes: RecordPasses, is_all_seen: bool, found: DetectionReport) -> None:
        """Decides the conversions of text fields. JSON has no dates, so they are inferred from its strings."""
        dates = {name: field for name, field in self._flat_fields.items() if field.type.is_temporal()}
        schema_inference = SchemaInference(dates, NumberSettings())
        inferences = {name: TypeInference() for name in strings}
        first_values: dict[str, pl.Series] = {}
        for values in self._columns(passes):
            schema_inference.observe({name: values[name] for name in dates})
            first_values |= {
                name: values[name] for name in strings if name not in first_values and values[name].count()
            }
            for name, inference in inferences.items():
                inference.observe(values[name])
            inferences = {name: each for name, each in inferences.items() if each.may_be_temporal}
            if not (dates or inferences):
                break
        self.needs_more_records = schema_inference.is_ambiguous
        self.conversions = (
            {name: Conversion(field.type) for name, field in self._flat_fields.items()}
            | {name: Conversion(each.dtype, is_inferred=True) for name, each in inferences.items()}
            | schema_inference.conversions(is_all_seen, found)
        )
        for name, text in first_values.items():
            if name not in inferences or inferences[name].dtype == STRING:
                found.hazards |= text_hazards(name, text)

    def _columns(self, passes: RecordPasses) -> Iterator[dict[str, pl.Series]]:
        yield self._reader.read(pl.Series(dtype=STRING)).values
        size = max(1, _VALUES_AT_ONCE // max(1, self.width))
        for records in passes():
            for start in range(0, len(records), size):
                yield self._reader.read(records.slice(start, size)).values

    def _inner(self, text: pl.Series, dtype: pl.DataType, path: KeyPath) -> pl.Series:
        """Converts text inside a list or a dict to its inferred type."""
        return text.cast(dtype)


class MarkupDecoder(ObjectDecoder):
    """A decoder for JSON that was made from XML. All values are text, and are typed at every depth as in CSV."""

    def __init__(self, fields: Fields | None, numbers: NumberSettings) -> None:
        super().__init__(fields, is_markup=True)
        self._numbers = numbers
        self._by_path: dict[str, Conversion] = {}

    def signature(self) -> object:
        return super().signature(), self._by_path

    def _type_text(self, strings: list[str], passes: RecordPasses, is_all_seen: bool, found: DetectionReport) -> None:
        schema_inference = SchemaInference(self._flat_fields, self._numbers)
        for values in self._columns(passes):
            schema_inference.observe(
                {"/".join(path): texts(text) for name in values for path, text in leaves(values[name], (name,))}
            )
        self._by_path = by_path = schema_inference.conversions(is_all_seen, found)
        self.conversions = {name: by_path[name] for name, dtype in self.schema.items() if not dtype.is_nested()}
        self.schema = {
            name: retyped(dtype, lambda _, path: by_path["/".join(path)].dtype, (name,))
            for name, dtype in self.schema.items()
        }

    def _inner(self, text: pl.Series, dtype: pl.DataType, path: KeyPath) -> pl.Series:
        """Converts nested text. Inference saw every value, so none should fail."""
        values, failures = convert({"text": text}, {"text": self._by_path["/".join(path)]}, len(text))
        if failures is not None:
            raise FormatError(failures["message"][0], None, "/".join(path))
        return values["text"]

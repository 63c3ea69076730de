"""Locates each field's value within a JSON record."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import polars as pl

from headrace.data.errors import quoted, suggest
from headrace.data.nested import KeyPath
from headrace.data.types import kind
from headrace.formats.core.columns import field_names, folded, wanted_columns
from headrace.formats.core.document import FormatError
from headrace.formats.core.reader import DeclaredField, Fields
from headrace.formats.json.exact import RecordError
from headrace.formats.json.shape import TEXT_KEY, JsonShape


class FieldExtractor(NamedTuple):
    """How to extract one field from a JSON record: the path of keys to it, and the shape of its value."""

    path: KeyPath
    shape: JsonShape
    """The shape that the exact parser coerces the value to."""
    typed_shape: JsonShape | None = None
    """For a declared field that is read as text: a shape that gives the declared type itself, from the usual values."""
    distinct: Collection[str] | None = None
    """Keys that must not be taken for other spellings of those in `path`. With None, only exact keys match."""
    is_element_text: bool = False

    def value(self, record: dict[str, Any]) -> Any:
        """Extracts the field's value from a record. Raises RecordError."""
        value: Any = record
        for key in self.path:
            if isinstance(value, list):
                raise RecordError(f"what holds {quoted(key)} is a list; declare that as a `list`")
            value = self._member(value, key) if isinstance(value, dict) else None
        if self.is_element_text and isinstance(value, list):
            raise RecordError("the element repeats; declare it as a `list`")
        if self.is_element_text and isinstance(value, dict):
            if TEXT_KEY not in value:
                raise RecordError("the element has attributes or children, and no text; declare it as a `dict`")
            value = value[TEXT_KEY]
        return self.shape.coerced(value)

    def _member(self, members: dict[str, Any], key: str) -> Any:
        if key in members or self.distinct is None:
            return members.get(key)
        alike = (other for other in members if folded(other) == folded(key) and other not in self.distinct)
        return members.get(next(alike, key))


def all_extractors(record: JsonShape) -> dict[str, FieldExtractor]:
    keys = list(record.members)
    names = field_names(["text" if key == TEXT_KEY and "text" not in keys else key for key in keys])
    return {name: FieldExtractor((key,), record.members[key]) for name, key in zip(names, keys, strict=True)}


def declared_extractors(record: JsonShape, fields: Fields) -> tuple[dict[str, FieldExtractor], FormatError | None]:
    """An extractor for each declared field, and the error to raise if no record has one of them."""
    extractors, lacking = {}, None
    wanted = wanted_columns(fields)
    asked = {key for key in wanted.values() if isinstance(key, str)}
    for name, field in fields.items():
        path = _path_to(wanted[name], record)
        extractors[name], is_there = _extractor(record, path, field, asked)
        if not is_there and record.seen and lacking is None:
            hint = suggest(str(wanted[name]), record.members) or ""
            lacking = FormatError(f"there is no key {quoted(str(wanted[name]))}. {hint}".strip(), None, name)
    return extractors, lacking


def _path_to(wanted: str | int, record: JsonShape) -> KeyPath:
    keys = list(record.members)
    if isinstance(wanted, int):
        return (keys[wanted] if wanted < len(keys) else str(wanted),)
    if wanted == "text" and TEXT_KEY in keys and wanted not in keys:
        return (TEXT_KEY,)
    parts = tuple(re.split("[./]", wanted))
    known = set(map(folded, keys))
    return parts if folded(wanted) not in known and folded(parts[0]) in known else (wanted,)


def _extractor(
    record: JsonShape, wanted: KeyPath, field: DeclaredField, asked: Collection[str]
) -> tuple[FieldExtractor, bool]:
    own: JsonShape | None = record
    path: list[str] = []
    distinct = set(asked)
    for key in wanted:
        if own is not None and own.kind == "list":
            own = own.item
        alike = sorted(own.keys_like(key) if own else (), key=lambda other: other != key)
        path.append(alike[0] if alike else key)
        distinct |= {other for other in alike[1:] if own and own.are_together(alike[0], other)}
        own = own and (own.members.get(path[-1]) or own.entry or own.item)
    shapes = _shapes_for(own or JsonShape(record.is_markup), field.type)
    is_element_text = record.is_markup and not field.type.is_nested()
    return FieldExtractor(tuple(path), *shapes, distinct, is_element_text), own is not None


def _shapes_for(own: JsonShape, dtype: pl.DataType) -> tuple[JsonShape, JsonShape | None]:
    """A declared field's `shape` and `typed_shape`."""
    if dtype.is_nested():
        return own if kind(own.dtype()) == kind(dtype) else own.narrowed(kind(dtype)), None
    is_typed = own.kind in ("boolean", "long", "double") and own.dtype() == dtype
    return JsonShape.of_any_text(), own if is_typed else None

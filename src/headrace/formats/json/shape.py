"""Infers the structure and types of JSON values."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy, deepcopy
from functools import cached_property
from typing import Any

import polars as pl

from headrace.data.errors import quoted, shortened
from headrace.data.types import BOOLEAN, DOUBLE, LONG, STRING
from headrace.formats.core.columns import folded
from headrace.formats.json.exact import FloatText, IntegerText, RecordError, SampleMismatchError, is_double, json_of

MOST_FIXED_KEYS = 500
TEXT_KEY = "#text"
"""Where an XML element that has attributes keeps its text."""

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_SCALARS: dict[str, pl.DataType] = {"boolean": BOOLEAN, "long": LONG, "double": DOUBLE}
_MOST_SETS_OF_ALIKE_KEYS = 200


class JsonShape:
    """The inferred type of the JSON values at one path in a document's records. It widens with each value observed.

    In XML (`is_markup`), one element is a list of one wherever others repeat, and bare text is a dict wherever others
    have attributes.
    """

    def __init__(self, is_markup: bool = False, is_record: bool = False) -> None:
        self.seen: set[str] = set()
        self.members: dict[str, JsonShape] = {}
        self.item: JsonShape | None = None
        """The shape of a list's items."""
        self.entry: JsonShape | None = None
        """The shape of the values of a dict whose keys are not fixed. Such a dict has no `members`."""
        self.is_markup = is_markup
        self.names: Mapping[str, str] = {}
        """For a record: the keys, at any depth, that stand for others. The shape has only those others."""
        self.aliases: Mapping[str, str] = {}
        """For a record: its own keys that stand for others, once `names` have been replaced."""
        self._is_record = is_record
        self._is_declared = False
        self._by_folded: dict[str, list[str]] = {}
        self.alike_keys: list[list[str]] = []
        """The groups of members' keys that differ only in letter case or spaces."""
        self._together: list[set[str]] = []
        """Alike keys that some dict had at once."""

    @classmethod
    def of_any_text(cls) -> "JsonShape":
        shape = cls()
        shape.kind = "text"
        return shape

    def narrowed(self, kind: str) -> "JsonShape":
        """A copy that accepts only lists or only dicts, as `kind` says."""
        shape = deepcopy(self)
        shape.observe([] if kind == "list" else {})
        if self.is_markup and kind == "dict" and shape.item is not None:
            return shape.item.narrowed(kind)
        shape.seen, shape._is_declared = {kind}, True
        shape.__dict__.pop("kind", None)
        return shape

    def keys_like(self, key: str) -> list[str]:
        """The members' keys that differ from this one at most in letter case or spaces."""
        return self._by_folded.get(folded(key), [])

    def are_together(self, *keys: str) -> bool:
        """Whether some dict here has all these keys, which are alike."""
        return any(found.issuperset(keys) for found in self._together)

    @property
    def width(self) -> int:
        """How many columns of plain values it makes."""
        inner = self.item or self.entry
        return max(1, inner.width if inner else sum(member.width for member in self.members.values()))

    @cached_property
    def kind(self) -> str:
        """The kind of value that covers all those seen. `text` takes any value as its text, and `json` as its JSON."""
        seen = self.seen - {"neutral"}
        if not seen:
            return "string" if self.seen else "nil"
        if seen <= {"long", "large"} and seen == self.seen:
            return "long"
        if seen <= {"long", "double"}:
            return "double"
        is_unmixed = len(seen) == 1 and (seen == self.seen or self.is_markup or "string" in seen)
        if is_unmixed and not seen & {"inexact", "large"}:
            return "map" if "dict" in seen and (self.entry or not (self.members or self._is_record)) else seen.pop()
        return "json" if seen & {"list", "dict"} else "text"

    def dtype(self, unseen: pl.DataType = STRING) -> pl.DataType:
        """The Polars type for this shape. `unseen` is used wherever only nil was seen."""
        if self.kind in ("list", "map"):
            shape = self.item if self.kind == "list" else self.entry
            inner = shape.dtype(unseen) if shape else unseen
            return pl.List(inner) if self.kind == "list" else pl.Map(STRING, inner)
        if self.kind == "dict":
            return pl.Struct({key: member.dtype(unseen) for key, member in self.members.items()})
        return unseen if self.kind == "nil" else _SCALARS.get(self.kind, STRING)

    def signature(self) -> tuple[object, ...]:
        """A value that is equal for two shapes if they take the same values, and convert them in the same way."""
        members = [(key, member.signature()) for key, member in self.members.items()]
        inner = [shape and shape.signature() for shape in (self.item, self.entry)]
        return self.kind, "dict" in self.seen, members, inner, self._together, self.names

    def text_paths(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], bool]]:
        """Each path whose values become text, and whether that is their JSON. An empty key stands for any item."""
        if self.kind in ("string", "text", "json"):
            yield path, self.kind == "json"
        elif self.kind == "dict":
            for key, member in self.members.items():
                yield from member.text_paths((*path, key))
        elif inner := self.item or self.entry:
            yield from inner.text_paths((*path, ""))

    def observe(self, value: Any) -> None:
        if value is None:
            return
        if self.is_markup:
            self._widen_markup(value)
            value = self._wrapped(value)
        if (kind := self._kind_of(value)) not in self.seen:
            self.seen.add(kind)
            self.__dict__.pop("kind", None)
        if kind == "list":
            self.item = self.item or JsonShape(self.is_markup)
            for item in value:
                self.item.observe(item)
        elif kind == "dict":
            self._see_members(value)

    def coerced(self, value: Any) -> Any:
        """Converts a value to the form that Polars takes for this shape's type. Raises RecordError."""
        if self.is_markup and value is not None:
            value = self._wrapped(value)
        kind = self.kind
        if value is None:
            return None
        if kind in ("text", "json"):
            return str(value) if kind == "text" and isinstance(value, str) else json_of(value)
        own = self._kind_of(value)
        if kind == own == "boolean" or (kind in ("string", "nil") and own in ("string", "neutral")):
            return value
        if kind == "long" and own in ("long", "large"):
            return int(value)
        if kind == "double" and own in ("long", "double", "neutral"):
            return float(int(value) if own == "long" else value)
        if kind == own == "list":
            item = self.item or JsonShape()
            return [item.coerced(each) for each in value]
        if kind == "map" and own == "dict":
            entry = self.entry or JsonShape()
            return {key: entry.coerced(each) for key, each in value.items()}
        if kind == own == "dict":
            return {key: self.coerced_member(key, each) for key, each in value.items() if each is not None}
        if self.is_markup and own == "neutral":
            return None
        what = "nil" if kind == "nil" else f"a {'dict' if kind == 'map' else kind}"
        shown = shortened(json_of(value), 200)
        if self._is_declared:
            raise RecordError(f"{shown} is not {what}")
        raise SampleMismatchError(f"{shown} is not {what} like the first rows' values")

    def coerced_member(self, key: str, value: Any) -> Any:
        try:
            if key not in self.members:
                raise SampleMismatchError(f"the key {quoted(key)} is in none of the first rows")
            return self.members[key].coerced(value)
        except RecordError as error:
            error.path.insert(0, key)
            raise

    def _kind_of(self, value: Any) -> str:
        """A value's kind. `neutral` is text that fits other kinds too: an empty element, or NaN or an infinity."""
        if type(value) is str:
            return "neutral" if (not value if self.is_markup else value in _NOT_FINITE) else "string"
        if type(value) is IntegerText:
            if len(value) <= 15:
                return "long"
            return "large" if len(value) <= 20 and -(2**63) <= int(value) < 2**63 else "inexact"
        if type(value) is FloatText:
            return "double" if is_double(value) else "inexact"
        return "boolean" if type(value) is bool else type(value).__name__

    def _see_members(self, value: dict[str, Any]) -> None:
        if self.entry is None and not value.keys() <= self.members.keys():
            self.__dict__.pop("kind", None)
            for key in value:
                self._member(key)
            if not (self._is_record or self.is_markup) and _are_data(self.members):
                self._make_map()
        for keys in self.alike_keys:
            self._note_together(value.keys() & keys)
        for key, member in value.items():
            (self.entry or self.members[key]).observe(member)

    def _member(self, key: str) -> "JsonShape":
        """The shape of a key's values, which is added if it is new."""
        if key not in self.members:
            self.members[key] = JsonShape(self.is_markup)
            (alike := self._by_folded.setdefault(folded(key), [])).append(key)
            if len(alike) == 2:
                self.alike_keys.append(alike)
        return self.members[key]

    def _note_together(self, keys: set[str]) -> None:
        if len(keys) > 1 and len(self._together) < _MOST_SETS_OF_ALIKE_KEYS and not self.are_together(*keys):
            self._together.append(keys)

    def _make_map(self) -> "JsonShape":
        """Stops telling keys apart, and returns the shape of all their values."""
        self.entry = self.entry or JsonShape()
        for member in self.members.values():
            self.entry._merge(member)
        self.members, self._by_folded, self.alike_keys = {}, {}, []
        return self.entry

    def _merge(self, other: "JsonShape") -> None:
        self.seen |= other.seen
        self.__dict__.pop("kind", None)
        for keys in other._together:
            self._note_together(keys)
        for key, member in other.members.items():
            self._member(key)._merge(member)
        if other.item is not None:
            self.item = self.item or JsonShape()
            self.item._merge(other.item)
        if self.entry or other.entry:
            self._make_map()._merge(other.entry or JsonShape())

    def _widen_markup(self, value: Any) -> None:
        if isinstance(value, list) and self.item is None:
            item = copy(self)
            self.__dict__ = JsonShape(True).__dict__ | {"item": item, "seen": {"list"}}
        elif isinstance(value, dict) and "string" in self.seen:
            self.seen.remove("string")
            self._member(TEXT_KEY).observe("some")

    def _wrapped(self, value: Any) -> Any:
        if self.item is not None and not isinstance(value, list):
            return [value]
        return {TEXT_KEY: value} if "dict" in self.seen and value and isinstance(value, str) else value


def _are_data(keys: Collection[str]) -> bool:
    """Whether a dict's keys vary with its data. Those that start with a digit are ids or dates."""
    return len(keys) > MOST_FIXED_KEYS or all(key[:1].isdigit() for key in keys)

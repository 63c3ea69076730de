"""The names of the fields that elements and attributes become.

A name loses its namespace unless it would then be that of a sibling, in any record. That is known only when all records
have been seen. So records are first kept as JSON with full keys, which are renamed as the records are decoded.

A full key is `PLACE/NAME`, with `@` before an attribute's name. The place is a checksum of the path to its parent. A
name in another namespace than its parent's is followed by a checksum of that namespace and by its prefix.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote
from zlib import crc32

import polars as pl

from headrace.formats.core.names import unescaped, xml_name

_XML = "http://www.w3.org/XML/1998/namespace"
# A quote inside a JSON string has a backslash before it, so only a key can match.
_KEY_IN_JSON = r'"[^"\\]*/[^"\\]*":'


class KeyTree:
    """A tree of the full keys of XML children and attributes. Each node is a record or an element inside one."""

    def __init__(self, place: str = "", prefixes: dict[str, str] | None = None) -> None:
        self._place = place
        self._prefixes = {} if prefixes is None else prefixes
        """The prefix of each namespace, shared by the whole document."""
        self.children: dict[str, tuple[str, KeyTree]] = {}
        """The full key and the subtree of each tag that has been added."""
        self._attributes: dict[str, str] = {}

    def add_child(self, parent: Any, child: Any) -> tuple[str, "KeyTree"]:
        """Adds an lxml element's tag to `children`, and returns its entry."""
        namespace, name = _split(child.tag)
        qualifier = "" if namespace == _split(parent.tag)[0] else self._qualifier(namespace, child.prefix)
        inside = KeyTree(_place_in(self._place, unescaped(name)), self._prefixes)
        self.children[child.tag] = f"{self._place}/{name}{qualifier}", inside
        return self.children[child.tag]

    def attribute(self, element: Any, tag: str) -> str:
        if tag not in self._attributes:
            namespace, name = _split(tag)
            prefixes = (each for each, uri in (element.nsmap | {"xml": _XML}).items() if each and uri == namespace)
            qualifier = self._qualifier(namespace, next(prefixes, None)) if namespace else ""
            self._attributes[tag] = f"{self._place}/@{name}{qualifier}"
        return self._attributes[tag]

    def _qualifier(self, namespace: str, prefix: str | None) -> str:
        """The suffix for a name in a namespace, which keeps its first prefix. One without its own gets `{URI}`."""
        if namespace not in self._prefixes:
            is_own = prefix and f"{prefix}:" not in self._prefixes.values()
            self._prefixes[namespace] = f"{prefix}:" if is_own else f"{{{quote(namespace, safe=':/#')}}}"
        return f" {crc32(namespace.encode()):x} {self._prefixes[namespace]}"


def _place_in(place: str, name: str) -> str:
    return f"{crc32(f'{place}/{name.casefold()}'.encode()):x}"


def _split(tag: str) -> tuple[str, str]:
    """A tag's namespace, and its name in the one spelling that `write_xml` would give it."""
    namespace, _, name = tag.rpartition("}")
    return namespace[1:], xml_name(unescaped(name))


class _Key(NamedTuple):
    place: str
    is_attribute: bool
    name: str
    namespace: str = ""
    """Empty for the parent's own, or for an attribute that has none."""
    prefix: str = ""

    @classmethod
    def of(cls, key: str) -> "_Key":
        place, _, rest = key.partition("/")
        name, *qualifier = rest.split(" ")
        return cls(place, name.startswith("@"), unescaped(name.removeprefix("@")), *qualifier)


def keys_in(records: Iterable[pl.Series]) -> list[str]:
    """The full keys that these records have, in the order in which they first come."""
    found: dict[str, None] = {}
    for texts in records:
        keys = texts.str.extract_all(_KEY_IN_JSON).explode(empty_as_null=False).unique(maintain_order=True)
        found |= dict.fromkeys(key[1:-2] for key in keys)
    return list(found)


def names_of(keys: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """The name for each full key. One that the declared `columns` spell with its prefix or its `@` keeps that."""
    declared = {pair for column in columns for pair in _places_of(column)}
    parsed = {key: _Key.of(key) for key in keys}
    prefixes: dict[str, str] = {}
    siblings: dict[tuple[str, bool, str], dict[str, None]] = defaultdict(dict)
    for key in parsed.values():
        if prefixes.get(key.namespace, "{").startswith("{"):
            prefixes[key.namespace] = key.prefix
    for key in parsed.values():
        siblings[key.place, key.is_attribute, key.name][prefixes[key.namespace]] = None

    def qualified(key: _Key) -> str:
        prefix, others = prefixes[key.namespace], siblings[key.place, key.is_attribute, key.name]
        # The bare name goes to the parent's own namespace, or else to one that is written without a prefix.
        unprefixed = sorted(other for other in others if not other.endswith(":"))
        is_bare = len(others) == 1 or [prefix] == unprefixed[:1]
        is_declared = (key.place, (prefix + key.name).casefold()) in declared
        return key.name if is_bare and not is_declared else prefix + key.name

    names = {text: qualified(key) for text, key in parsed.items()}
    children = {(key.place, names[text]) for text, key in parsed.items() if not key.is_attribute}
    for text, key in parsed.items():
        is_taken = (key.place, names[text]) in children
        if key.is_attribute and (is_taken or (key.place, f"@{names[text]}".casefold()) in declared):
            names[text] = f"@{names[text]}"
    return names


def _places_of(column: str) -> Iterator[tuple[str, str]]:
    """Each name that a declared column has, in small letters and with its place. It may be one name or a path."""
    place = ""
    yield place, column.casefold()
    for name in re.split("[./]", column):
        yield place, name.casefold()
        place = _place_in(place, name.rpartition(":")[2])

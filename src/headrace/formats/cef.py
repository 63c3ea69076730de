"""The Common Event Format: `CEF:0|vendor|product|version|class|name|severity|key=value key=value`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import Field

from headrace.data.flat import mask_of
from headrace.data.frames import frame_of, repeated
from headrace.data.parsing import parse
from headrace.data.text import texts
from headrace.data.types import DATETIME, DOUBLE, LONG, STRING, keep_where
from headrace.formats.core.columns import folded, wanted_columns
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.lines import Lines
from headrace.formats.core.reader import Fields, TextReader
from headrace.formats.core.records import RecordChunk, RecordDecoder, RecordPasses, RecordReader
from headrace.formats.core.table import DecodedRows, DetectionReport, failures_where, first_failures
from headrace.formats.core.text_fields import Conversion, convert

MOST_KEYS = 1000

_HEADER = ("version", "deviceVendor", "deviceProduct", "deviceVersion", "deviceEventClassId", "name", "severity")
_PREFIX = "syslogPrefix"
_NOT_AN_EVENT = "it is not a CEF event, which has `CEF:` and seven fields between bars"
_LONGS = (
    "version cn1 cn2 cn3 cnt destinationTranslatedPort deviceDirection dpid dpt dvcpid eventId flexNumber1 flexNumber2 "
    "fsize in oldFileSize out sourceTranslatedPort spid spt type"
)
_DOUBLES = "cfp1 cfp2 cfp3 cfp4 dlat dlong slat slong"
_TIMES = (
    "art deviceCustomDate1 deviceCustomDate2 end fileCreateTime fileModificationTime flexDate1 mrt oldFileCreateTime "
    "oldFileModificationTime rt start"
)
_TYPES: dict[str, pl.DataType] = {
    key: dtype for keys, dtype in ((_LONGS, LONG), (_DOUBLES, DOUBLE), (_TIMES, DATETIME)) for key in keys.split()
}
# A delimiter for splitting at unescaped bars and before keys. It is safe because no line contains a line end.
_CUT = "\n"
_KEY = r"(?:^| )([\w.\[\]-]+)="


class CefReader(TextReader, RecordReader):
    """Reads Common Event Format (CEF) logs, with one event on each line."""

    has_text_records = True

    is_flat = True

    infer: Literal["sample", "all"] = Field(
        default="all", description="Find the keys in every event, in a pass of its own, or in the first megabyte."
    )

    def records(self, document: Document, scratch: Path | None, found: DetectionReport) -> Lines:
        return Lines.of(document)

    def decoder(self) -> "_CefDecoder":
        return _CefDecoder(self.fields)

    def are_single(self, texts: pl.Series) -> pl.Series:
        return texts.str.contains(r"^[^\r\n]*\S[^\r\n]*$")


class _CefDecoder(RecordDecoder):
    def __init__(self, fields: Fields | None) -> None:
        self._fields = fields or {}

    def infer_schema(self, passes: RecordPasses, is_all_seen: bool, found: DetectionReport) -> None:
        types = {key: _TYPES.get(key, STRING) for key in _HEADER}
        for records in passes():
            for key, text in _split(records, None)[0].items():
                types.setdefault(key, _TYPES.get(key, STRING))
                if types[key] == DATETIME and _times(text).null_count() > keep_where(text, text != "").null_count():
                    found.warn(f"field {key} stays text: a time in it lacks its year or its zone, or has an odd form")
                    types[key] = STRING
            _require_few_keys(len(types))
        by_folded = {folded(key): key for key in types}
        wanted = {name: str(key) for name, key in wanted_columns(self._fields).items()}
        self._keys = {name: key if key in types else by_folded.get(folded(key), key) for name, key in wanted.items()}
        self._spellings = {folded(key): key for key in self._keys.values()}
        for name, key in self._keys.items():
            if key not in types:
                found.warn(f"field {name} is nil, as no event has the key {key}")
        self._keys = self._keys or {key: key for key in types}
        declared = {name: Conversion(field.type, field.format) for name, field in self._fields.items()}
        self.conversions = declared or {key: Conversion(dtype) for key, dtype in types.items()}
        self.width = len(self._keys)
        self.schema = {name: conversion.dtype for name, conversion in self.conversions.items()}

    def decode(self, chunk: RecordChunk) -> DecodedRows:
        height = len(chunk.text)
        by_key, broken = _split(chunk.text, set(self._keys.values()), self._spellings)
        text = {name: by_key.get(key, repeated(None, STRING, height)) for name, key in self._keys.items()}
        for name, conversion in self.conversions.items():
            if conversion == Conversion(DATETIME):
                text[name] = texts(_times(text[name])).fill_null(text[name])
        values, failures = convert(text, self.conversions, height)
        part = DecodedRows.of(frame_of(values, height), chunk.lines)
        return part.rejecting(first_failures([broken, failures]), chunk.text.gather)


def _split(
    records: pl.Series, keys: set[str] | None, declared: Mapping[str, str] | None = None
) -> tuple[dict[str, pl.Series], pl.DataFrame | None]:
    """Splits events into a column for each of `keys` (or for every key), and reports the records that fail.

    `declared` maps case-folded keys to declared ones. If none is declared, a record with an unexpected key fails.
    """
    height = len(records)
    found, extension = _headers(records)
    pieces = extension.str.replace_all(_KEY, f"{_CUT}${{1}}=").str.split(_CUT)
    has_too_many_keys = (pieces.list.len() > MOST_KEYS).fill_null(False)
    pairs = _pairs(pieces)
    pairs = pairs.filter(~has_too_many_keys.gather(pairs["row"]))
    failures = [
        failures_where(found["version"].is_null(), None, _NOT_AN_EVENT),
        failures_where(pieces.list.first() != "", None, "its extension does not start with key=value"),
        failures_where(has_too_many_keys, None, f"it has more than {MOST_KEYS:,} keys, which is the limit"),
    ]
    if keys is None:
        _require_few_keys(pairs["key"].n_unique())
    elif declared:
        others = {key: declared.get(folded(key), key) for key in pairs["key"].unique() if key not in keys}
        pairs = pairs.with_columns(pl.col("key").replace(others))
    else:
        failures += _unexpected(pairs, found.get(_PREFIX), keys)
    if keys is not None:
        pairs = pairs.filter(pairs["key"].is_in(keys))
    for (key,), some in pairs.partition_by("key", as_dict=True).items():
        name = str(key)
        if has_repeats := bool(len(_repeated_rows(some))):
            some = some.unique(["row", "value"], maintain_order=True)
        found[name] = repeated(None, STRING, height).scatter(some["row"], some["value"])
        if has_repeats and len(twice := _repeated_rows(some)):
            failures.append(failures_where(mask_of(twice, height), name, "the key comes twice, with different values"))
    return found, first_failures(failures)


def _repeated_rows(pairs: pl.DataFrame) -> pl.Series:
    """The rows that have more than one of these pairs, which are in the order of their rows."""
    rows = pairs["row"]
    return rows[1:].filter(rows[1:] == rows[:-1])


def _headers(records: pl.Series) -> tuple[dict[str, pl.Series], pl.Series]:
    """Splits events into their header values and their extension. All are nil for a line that is not an event."""
    prefix, event = records.str.splitn("CEF:", 2).struct.unnest()
    header = event.str.extract(r"^( ?[0-9]+(?:\|(?:[^|\\]|\\.)*){6})(?:\||$)")
    text, separator = header, "|"
    if header.str.contains("\\", literal=True).any():
        text, separator = header.str.replace_many({"\\\\": "\\", "\\|": "|", "|": _CUT}, leftmost=True), _CUT
    parts = text.str.splitn(separator, len(_HEADER))
    found = dict(zip(_HEADER, parts.struct.unnest(), strict=True))
    prefix = keep_where(prefix.str.strip_chars(), header.is_not_null()).replace("", None)
    if prefix.null_count() < len(records):
        found[_PREFIX] = prefix
    return found, event.str.strip_prefix(header).str.strip_prefix("|").str.strip_chars(" ")


def _pairs(pieces: pl.Series) -> pl.DataFrame:
    """A `row`, a `key` and a `value` for each piece but the first, which is what comes before any key."""
    escapes = {"\\\\": "\\", "\\=": "=", "\\n": "\n", "\\r": "\r", "\\|": "|"}
    return (
        pl.DataFrame({"pair": pieces.list.slice(1)})
        .with_row_index("row")
        .explode("pair", empty_as_null=False, keep_nulls=False)
        .select("row", pl.col("pair").str.splitn("=", 2).struct.rename_fields(["key", "value"]).struct.unnest())
        .with_columns(
            pl.col("key").replace({key: f"{key}_2" for key in (*_HEADER, _PREFIX)}),
            pl.col("value").str.replace_many(escapes, leftmost=True),
        )
    )


def _unexpected(pairs: pl.DataFrame, prefix: pl.Series | None, keys: set[str]) -> Iterator[pl.DataFrame | None]:
    """Fails the records that have a key or a syslog prefix for which there is no field."""
    message = pl.lit("the key is in none of the first events; set `infer: all`")
    yield pairs.filter(~pairs["key"].is_in(keys)).select(pl.col("row").cast(LONG), field="key", message=message)
    if prefix is not None and _PREFIX not in keys:
        yield failures_where(prefix.is_not_null(), _PREFIX, "none of the first events has one; set `infer: all`")


def _require_few_keys(count: int) -> None:
    if count > MOST_KEYS:
        raise FormatError(f"it has more than {MOST_KEYS:,} different keys, which is the limit")


def _times(text: pl.Series) -> pl.Series:
    """Parses milliseconds since 1970, or a time that has a year and either UTC or an offset as its zone."""
    epoch = keep_where(text, text.str.contains("^[0-9]{12,13}$")).cast(LONG)
    values = (epoch * 1000).cast(DATETIME)
    if values.null_count() > text.null_count():
        zoned = text.str.replace(" (?:UTC|GMT|Z)$", " +0000").str.replace(" (?:UTC|GMT)([+-])", " ${1}")
        values = values.fill_null(parse(zoned, DATETIME, "%b %d %Y %H:%M:%S%.f %z"))
        values = values.fill_null(parse(keep_where(text, text.str.contains(r"T.*(?:Z|[+-][0-9:]+)$")), DATETIME))
    return values

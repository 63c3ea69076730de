"""Finds a file's format, its settings and its fields. It opens the file as a run would, so the two always agree."""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

import polars as pl

from headrace.data.errors import quoted, suggest
from headrace.data.types import NIL, STRING, type_name
from headrace.formats.catalog import ReadFormat, reader_class, validated_settings
from headrace.formats.core.compression import as_utf8, compression_of, scratch_copy, unpacked
from headrace.formats.core.document import MAGIC_BYTES, AmbiguousFormatError, Document, FormatError
from headrace.formats.core.table import SuggestedType, Table, rejects_of
from headrace.formats.csv.reader import CsvReader
from headrace.settings.engine import Engine
from headrace.settings.types import STANDARD_STREAM

_TEXT = {
    "json": rb'\s*(?:\{\s*["}]|\[\s*[{\]\[]|\[\s*$)|(?:.*\n){1,5}\{".*\}\s*\{"',
    "xml": rb"\s*<[?!A-Za-z_]|\xff\xfe<\0|\xfe\xff\0<",
    "cef": rb"(?:.*\n){0,5}.*CEF: ?[0-9]+\|",
}
_SUFFIXES = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".xml": "xml", ".cef": "cef", ".csv": "csv"}
_DELIMITED = (".csv", ".tsv")
_HEAD_BYTES = 2**14


class Detection(NamedTuple):
    """The result of `detect`: a file's format, the settings to read it with, and notes for the user."""

    format: str
    settings: dict[str, Any]
    """Settings for the format's `read_` step, including `fields`, that leave nothing to be detected."""
    notes: list[str]
    likely: Mapping[str, str | None] = {}
    """The probable type of each field that is text for lack of evidence, or None if it has no values."""

    @property
    def reader_settings(self) -> dict[str, Any]:
        """The settings as a format's reader class takes them, which knows no shorthand for a field."""
        return _spelled_out(self.settings)


def detect(path: Path, scratch: Path, format: str | None = None, **given: Any) -> Detection:
    """Detects how to read a file. Raises FormatError, OSError, or ValueError if a `given` setting is wrong."""
    if format not in (None, *get_args(ReadFormat)):
        raise ValueError(f"there is no format {quoted(str(format))}\n{suggest(str(format), get_args(ReadFormat))}")
    if "charset" in given:
        validated_settings(CsvReader, {"charset": given["charset"]})
    if str(given.get("skip_rows", "")).isdecimal():
        given["skip_rows"] = int(given["skip_rows"])
    if re.fullmatch("0|[1-9][0-9]{0,8}", str(given.get("sheet"))):
        given["sheet"] = int(given["sheet"])
    document, *others = unpacked(
        scratch_copy(sys.stdin.buffer, "-", scratch) if path == STANDARD_STREAM else Document.of(path),
        None,
        None,
        scratch,
    )
    notes = [f"this is {Path(document.name).name}, the first of the {len(others) + 1} files in it"] if others else []
    if "charset" in given and not any(re.match(magic, document.read(0, 8)) for magic in MAGIC_BYTES.values()):
        document = as_utf8(document, given["charset"], scratch)
    name = format or format_of(document)
    table = _open(name, document, scratch, given, notes)
    if name == "csv" and format is None and len(table.schema) == 1 and document.suffix != ".csv":
        with suppress(FormatError):
            name, table = "fixed_width", _open("fixed_width", document, scratch, given, notes)
    if name == "json" and "record" not in given and (key := _key_of_rows(table)) is not None:
        given["record"] = key
        table = _open(name, document, scratch, given, notes)
    if name == "csv" and _has_only_short_rows(table):
        given["short_rows"] = "pad"
        notes.append("its records lack their last values, which are taken for nil")
        table = _open(name, document, scratch, given, notes)
    fields: dict[str, Any] = {}
    for field, dtype in table.schema.items():
        kind, more = type_name(STRING if dtype == NIL else dtype), table.found.fields.get(field)
        fields[field] = {"type": kind, **more} if more else kind
    known = {key: value for key, value in given.items() if key in reader_class(name).model_fields and key != "infer"}
    settings = known | table.found.settings | ({"fields": fields} if fields else {})
    first_rejects = _first_rejects(table)
    for (field, _), caution in table.found.hazards.items():
        declared = _with_declaration(settings, field, caution.suggestion)
        if declared is not None and _reject_count(name, declared, document, scratch) == first_rejects.height:
            settings = declared
        else:
            notes.append(f"field {field}: {caution.why}")
    likely = {field: None for field, dtype in table.schema.items() if dtype == NIL} | table.found.ambiguous
    rejects = [f"line {line} would be an error row: {why}" for line, _, why, _ in first_rejects.head(1).rows()]
    return Detection(name, settings, notes + table.found.notes + rejects, likely)


def _first_rejects(table: Table) -> pl.DataFrame:
    return next((part.rejects for part in table.parts(Engine())), rejects_of([]))


def _has_only_short_rows(table: Table) -> bool:
    part = next(table.parts(Engine()))
    messages = part.rejects["message"]
    return part.lines.is_empty() and len(messages) > 0 and messages.str.contains("`short_rows", literal=True).all()


def _with_declaration(settings: dict[str, Any], field: str, declaration: SuggestedType | None) -> dict[str, Any] | None:
    """The settings with a field's suggested type. Declaring it as text would allow the flow to sort it wrongly."""
    if declaration is None or field not in settings.get("fields", {}):
        return None
    currency = list(dict.fromkeys([*settings.get("currency", ()), *declaration.currency]))
    others = {key: value for key, value in settings.items() if key != "fields"}
    fields = settings["fields"] | {field: declaration.type}
    return others | ({"currency": currency} if currency else {}) | {"fields": fields}


def _spelled_out(settings: dict[str, Any]) -> dict[str, Any]:
    fields = {field: each if isinstance(each, dict) else {"type": each} for field, each in settings["fields"].items()}
    return settings | {"fields": fields}


def _reject_count(name: str, settings: dict[str, Any], document: Document, scratch: Path) -> int | None:
    """How many of the first records these settings reject. None if they are invalid or cannot read the file."""
    try:
        reader = validated_settings(reader_class(name), _spelled_out(settings))
        return _first_rejects(reader.table(reader.decoded(document, scratch), scratch)).height
    except (FormatError, ValueError):
        return None


def obvious_format(path: Path) -> str | None:
    """A file's format, if its first bytes and name show it and its reader needs no setting. Otherwise use `detect`."""
    document = Document.of(path)
    if compression_of(document):
        return "csv" if document.suffix in _DELIMITED else None
    name = format_of(document)
    return name if name in MAGIC_BYTES or (name == "csv" and document.suffix in _DELIMITED) else None


def format_of(document: Document) -> str:
    head = document.read(0, _HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    by_content = next((name for name, magic in (MAGIC_BYTES | _TEXT).items() if re.match(magic, head)), None)
    return by_content or _SUFFIXES.get(document.suffix, "csv")


def _open(name: str, document: Document, scratch: Path, given: dict[str, Any], notes: list[str]) -> Table:
    """Opens a document, resolving ambiguities by their likeliest settings, which it adds to `given` and `notes`."""
    kind = reader_class(name)
    reader = validated_settings(kind, {key: value for key, value in given.items() if key in kind.model_fields})
    try:
        return reader.table(reader.decoded(document, scratch), scratch)
    except AmbiguousFormatError as error:
        if error.likeliest.items() <= given.items():
            raise
        given |= error.likeliest
        notes.append(error.note)
        return _open(name, document, scratch, given, notes)


def _key_of_rows(table: Table) -> str | None:
    """The key of the rows in a document that is one object with one array of objects, as API responses often are."""
    lists = {key: dtype for key, dtype in table.schema.items() if isinstance(dtype, pl.List)}
    keys = [key for key, dtype in lists.items() if isinstance(dtype.inner, pl.Struct)]
    if len(keys) != 1 or "." in keys[0]:
        return None
    return keys[0] if len(next(table.parts(Engine())).lines) == 1 else None

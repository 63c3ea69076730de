"""The part of the SDK for Headrace's types, and for operations on Polars columns that keep values exact."""

from headrace.data import units
from headrace.data.credentials import url_credential_values
from headrace.data.error_rows import ERROR_FIELDS, READER_ERROR_FIELDS, REJECT_FIELDS, reader_error_rows
from headrace.data.flat import (
    counting,
    grouped,
    item_positions,
    items_of,
    mask_of,
    parents_of,
    placed,
    starts_of,
    sums_of,
)
from headrace.data.frames import columns, frame_of, repeated, with_fields
from headrace.data.hosts import is_loopback
from headrace.data.nested import members_of, merged_type, reshaped, retyped
from headrace.data.origin import FileSpan
from headrace.data.parsing import decimal_places, parse
from headrace.data.secrets import MASK, Secrets
from headrace.data.selection import as_indexes
from headrace.data.spellings import has_spellings, pack_spellings, spelled, unpack_spellings
from headrace.data.text import day_texts, escape_controls, json_lines, json_texts, one_line, printed, texts
from headrace.data.types import (
    ANY_LIST,
    BINARY,
    BOOLEAN,
    DATE,
    DATETIME,
    DOUBLE,
    LOCAL_DATETIME,
    LONG,
    MOST_DIGITS,
    NIL,
    STRING,
    common_type,
    keep_where,
    kind,
    scale,
    schema_hash,
    type_name,
    utf8,
    widen,
)

__all__ = [
    "ANY_LIST", "BINARY", "BOOLEAN", "DATE", "DATETIME", "DOUBLE", "ERROR_FIELDS", "LOCAL_DATETIME", "LONG", "MASK",
    "MOST_DIGITS", "NIL", "READER_ERROR_FIELDS", "REJECT_FIELDS", "STRING", "FileSpan", "Secrets", "as_indexes",
    "columns", "common_type", "counting", "day_texts", "decimal_places", "escape_controls", "frame_of", "grouped",
    "has_spellings", "is_loopback", "item_positions", "items_of", "json_lines", "json_texts", "keep_where", "kind",
    "mask_of", "members_of", "merged_type", "one_line", "pack_spellings", "parents_of", "parse", "placed", "printed",
    "reader_error_rows", "repeated", "reshaped", "retyped", "scale", "schema_hash", "spelled", "starts_of", "sums_of",
    "texts", "type_name", "units", "unpack_spellings", "url_credential_values", "utf8", "widen", "with_fields",
]  # fmt: skip

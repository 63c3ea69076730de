"""Keeps secret values out of everything that Headrace shows or stores about a run."""

import json
import re
import threading
from base64 import b64encode
from collections.abc import Container, Iterable
from urllib.parse import quote, quote_plus

import polars as pl

from headrace.data.errors import quoted
from headrace.data.flat import items_of
from headrace.data.frames import columns, frame_of
from headrace.data.text import escape_controls, texts
from headrace.data.types import BINARY, STRING, keep_where

MASK = "***"

_PRINTED_LENGTH = 30
_MOST_TOKENS = 100
# Messages cut a long value short before they are masked, and then close its quotes or add dots. A shorter beginning
# than the least is too often that of other text as well, and no message shows more than the most.
_LEAST_CUT, _MOST_CUT = 16, 1000
_AFTER_A_CUT = ('"', "\\", "…", "...")
# Tokens are added while a flow runs.
_ADDING = threading.Lock()


class Secrets:
    """The secret values that a flow has been given."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: list[str] = []
        self._spellings: list[str] = []
        self._tokens: list[str] = []
        self.add_all(values)

    def add_all(self, values: Iterable[str]) -> None:
        for value in values:
            if value not in self.values:
                self.add(value)

    def add(self, value: str) -> None:
        with _ADDING:
            self.values = list(dict.fromkeys([*self.values, value]))
            self._spellings = sorted({*self._spellings, *_spellings_of(value)}, key=len, reverse=True)

    def add_token(self, token: str) -> None:
        """A flow that keeps running gets ever new ones, and the oldest have long expired."""
        with _ADDING:
            self._tokens += [token] * (token not in self.values)
            if len(self._tokens) > _MOST_TOKENS:
                old, self._tokens = self._tokens[: _MOST_TOKENS // 2], self._tokens[_MOST_TOKENS // 2 :]
                self.values = [value for value in self.values if value not in old]
                self._spellings = sorted(set().union(*map(_spellings_of, self.values)), key=len, reverse=True)
        self.add(token)

    @property
    def spellings(self) -> list[str]:
        """The longest first."""
        return self._spellings

    def are_in(self, text: str) -> bool:
        return any(spelling in text for spelling in self._spellings)

    def mask(self, text: str) -> str:
        masks = {found: mask for found, mask in self._masks(text).items() if found in text}
        return re.sub("|".join(map(re.escape, masks)), lambda found: masks[found[0]], text) if masks else text

    def mask_values(self, values: pl.Series) -> pl.Series:
        """Text has the secret starred out. A value of any other type that spells it becomes nil."""
        if not self._spellings:
            return values
        text = values if values.dtype == STRING else texts(values)
        masks = self._masks(self._beginnings_in(text))
        if values.dtype == STRING:
            return values.str.replace_many(masks, leftmost=True)
        spelled = text.str.contains_any(list(masks))
        if values.dtype == BINARY:
            spelled |= values.bin.encode("hex").str.contains_any([each.encode().hex() for each in self._spellings])
        return keep_where(values, ~spelled)

    def mask_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._spellings:
            return frame
        fields: dict[str, pl.Series] = {}
        for name, values in columns(frame).items():
            masked = self.mask(name)
            while masked in fields:
                masked += "*"
            fields[masked] = self._scrubbed(self.mask_values(values))
        return frame_of(fields, frame.height)

    def _scrubbed(self, values: pl.Series) -> pl.Series:
        """Arrow keeps the bytes of what has become nil or was left out, and would write them to a file."""
        if any(map(self.are_in, _keys_in(values.dtype))):
            values = self.mask_values(texts(values))
        if values.dtype in (STRING, BINARY) or values.dtype.is_nested():
            stored = values.to_frame().write_ipc(None).getvalue()
            if any(value.encode() in stored for value in self.values if value):
                return pl.Series(values.name, values.to_list(), values.dtype)
        return values

    def _beginnings_in(self, text: pl.Series) -> set[str]:
        sought = list({spelling[:_LEAST_CUT] for spelling in self._spellings if len(spelling) > _LEAST_CUT})
        return set(items_of(text.str.extract_many(sought, overlapping=True)).unique()) if sought else set()

    def _masks(self, beginnings: Container[str]) -> dict[str, str]:
        """What to replace by what, the longest first: each spelling, and each cut of those that begin like these."""
        cuts = {
            spelling[:length] + sign: MASK + sign
            for spelling in self._spellings
            if spelling[:_LEAST_CUT] in beginnings
            for length in range(_LEAST_CUT, min(len(spelling), _MOST_CUT + 1))
            for sign in _AFTER_A_CUT
        }
        masks = cuts | dict.fromkeys(self._spellings, MASK)
        return {found: masks[found] for found in sorted(masks, key=len, reverse=True)}


def _keys_in(dtype: object) -> list[str]:
    if isinstance(dtype, pl.Struct):
        return [key for field in dtype.fields for key in (field.name, *_keys_in(field.dtype))]
    return _keys_in(dtype.inner) if isinstance(dtype, pl.List) else []


def _spellings_of(value: str) -> set[str]:
    spellings = {value, value.strip(), b64encode(value.encode()).decode(), repr(value)[1:-1]}
    spellings |= {quote(value, safe=""), quote_plus(value)}
    # Servers repeat what they were sent, in their own JSON.
    spellings |= {text.replace("/", slash) for text in (value, json.dumps(value)[1:-1]) for slash in ("/", "\\/")}
    # That is how Polars prints a long text.
    spellings |= {value[:_PRINTED_LENGTH] + "…"} if len(value) > _PRINTED_LENGTH else set()
    # A value is escaped in a message, again if that is in a list, and again when the log shows the list.
    for _ in range(3):
        escaped = {escape_controls(text) for text in spellings}
        spellings |= escaped | {text.replace("\n", "\\n") for text in escaped}
        spellings |= {quoted(text)[1:-1] for text in spellings}
    return spellings - {""}

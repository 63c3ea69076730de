"""Keeps secret values out of everything that Headrace shows or stores about a run."""

import re

import polars as pl

from headrace.data.errors import quoted
from headrace.data.frames import columns, frame_of
from headrace.data.text import escape_controls, json_texts, texts
from headrace.data.types import BINARY, STRING, keep_where

MASK = "***"


class Secrets:
    """The secret values that a flow has been given."""

    def __init__(self) -> None:
        self._spellings: list[str] = []

    def add(self, value: str) -> None:
        # Messages and logs escape a value before they are masked, and a cast trims it.
        spellings = {
            spelling
            for text in (value, value.strip())
            for escaped in (text, quoted(text)[1:-1])
            for spelling in (escaped, escape_controls(escaped), escape_controls(escaped).replace("\n", "\\n"))
        }
        self._spellings = sorted({*self._spellings, *spellings} - {""}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        return re.sub("|".join(map(re.escape, self._spellings)), MASK, text) if self._spellings else text

    def mask_values(self, values: pl.Series) -> pl.Series:
        """Text has the secret starred out. A value of any other type that spells it becomes nil."""
        if not self._spellings:
            return values
        if values.dtype == STRING:
            return values.str.replace_many(self._spellings, [MASK], leftmost=True)
        if values.dtype == BINARY:
            spelled = values.bin.encode("hex").str.contains_any([text.encode().hex() for text in self._spellings])
            spelled |= texts(values).is_in(self._spellings)
        elif values.dtype.is_nested():
            spelled = json_texts(values).str.contains_any(self._spellings)
        else:
            spelled = texts(values).is_in(self._spellings)
        return keep_where(values, ~spelled)

    def mask_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self._spellings:
            return frame
        return frame_of({name: self.mask_values(values) for name, values in columns(frame).items()}, frame.height)

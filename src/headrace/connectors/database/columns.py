"""A column of any database, in the terms that reading and writing it need."""

from typing import Literal, NamedTuple

import polars as pl

from headrace.sdk.data import BINARY, BOOLEAN, DATE, DATETIME, DOUBLE, LOCAL_DATETIME, LONG, MOST_DIGITS, STRING

ColumnKind = Literal[
    "integer", "decimal", "single", "double", "boolean", "text", "json", "binary", "date", "time", "local", "instant",
    "array", "other", "any",
]  # fmt: skip
"""A family of SQL types. `other` is read and written as text, and `any` may hold values of several types."""

_TYPES: dict[ColumnKind, pl.DataType] = {
    "integer": LONG,
    "single": DOUBLE,
    "double": DOUBLE,
    "boolean": BOOLEAN,
    "binary": BINARY,
    "date": DATE,
    "local": LOCAL_DATETIME,
    "instant": DATETIME,
}


class Column(NamedTuple):
    """A column of a table or a query result, described in the same terms for every database."""

    name: str
    kind: ColumnKind = "any"
    size: int | None = None
    """A decimal's digits, the characters that a text would be cut to, or the bytes that binary would be padded to."""
    scale: int | None = None
    """The digits kept after the point, of a number or of seconds."""
    sql_type: str = ""
    """The type's name in SQL."""
    pattern: str = ""
    """A regular expression that text must match, where the database would silently alter other text."""
    item: "Column | None" = None
    guesses: tuple[pl.DataType, ...] = ()
    """For the kind `any`: the types that its declaration suggests. The first that holds every value is used."""
    code_page: int | None = None
    """The Windows code page of its text, where the database would replace a character that is not in it."""

    @property
    def has_exact_equality(self) -> bool:
        """True if the database takes two values for equal only where they are the same, as it may not with text."""
        return self.kind in ("integer", "boolean", "date", "local", "instant")

    @property
    def dtype(self) -> pl.DataType | None:
        """The Polars type that the column is read as, or None if that must be inferred from its values."""
        if self.kind == "array" and self.item is not None:
            return pl.List(self.item.dtype or STRING)
        if self.kind != "decimal":
            return None if self.kind == "any" else _TYPES.get(self.kind, STRING)
        if not self.size or self.scale is None:
            return None
        # PostgreSQL allows a scale below zero, or above the size.
        digits = max(self.size - min(self.scale, 0), self.scale)
        return pl.Decimal(digits, max(self.scale, 0)) if digits <= MOST_DIGITS else None

"""Parses and infers locale-specific number formats: decimal commas, thousands separators and currency symbols."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from typing import Annotated, Literal, NamedTuple, Self

import polars as pl
from pydantic import Field, model_validator

from headrace.data.types import keep_where
from headrace.settings.types import Settings

_SIGNS = {"": "", ".": ".", ",": ",", " ": " \u00a0\u202f\u2009", "'": "'\u2019"}
_ANY_SIGN = "".join(_SIGNS.values())
_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_OPENING, _CLOSING = "^[-+(\u2212]?", "[-)]?$"
_MARKED = f"{_OPENING}(?:[0-9]+[{_ANY_SIGN}]|[.,])[0-9{_ANY_SIGN}]*{_EXPONENT}{_CLOSING}"


class NumberFormat(NamedTuple):
    """A number format: its decimal separator and its thousands separator."""

    decimal: str = "."
    thousands: str = ""


PLAIN = NumberFormat()
UNKNOWN = NumberFormat("")
"""The format of a field whose separators are ambiguous. No number that has one is read."""

_FORMATS = [
    PLAIN,
    NumberFormat(","),
    NumberFormat(".", ","),
    NumberFormat(",", "."),
    *(NumberFormat(a, b) for b in " '" for a in ".,"),
]


class NumberSettings(Settings):
    """Reader settings for how numbers are written: separators and currency symbols."""

    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal separator in numbers. Found from the file, unless set."
    )
    thousands: Literal[".", ",", " ", "'"] | None = Field(
        default=None, description="The thousands separator in numbers. Found from the file, unless set."
    )
    currency: list[Annotated[str, Field(pattern=r"^[^0-9.,()+-]+$")]] = Field(
        default_factory=list,
        description="Currency symbols or codes to remove from the numbers of declared fields.",
        examples=["[€, EUR]"],
    )

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` cannot be the same mark")
        return self

    def number_formats(self) -> list[NumberFormat]:
        allowed = (marks for marks in _FORMATS if self.decimal in (None, marks.decimal))
        return [marks for marks in allowed if self.thousands in (None, marks.thousands)]


def has_separator(text: str) -> bool:
    """Whether the text could be a number with a decimal separator or one between thousands."""
    return re.match(_MARKED, text) is not None


def normalised(text: pl.Series, marks: NumberFormat) -> pl.Series:
    """Rewrites numbers with a decimal point and no thousands separator. Nil where a separator is misplaced."""
    if marks.thousands:
        is_grouped = text.str.contains_any(list(_SIGNS[marks.thousands]))
        if is_grouped.any():
            text = keep_where(text, ~is_grouped | text.str.contains(_pattern(marks)))
            text = text.str.replace_many(list(_SIGNS[marks.thousands]), [""])
    if marks.decimal == ".":
        return text
    if (has_point := text.str.contains(".", literal=True)).any():
        text = keep_where(text, ~has_point)
    return text.str.replace_all(",", ".", literal=True) if marks.decimal else text


def normalised_leniently(text: pl.Series, marks: NumberFormat) -> pl.Series:
    """Normalises numbers, and also accepts any thousands separator in one whose fraction makes that unambiguous."""
    plain = normalised(text, marks)
    for other in _FORMATS:
        if other.thousands and other.decimal == marks.decimal and not marks.thousands:
            is_clear = text.str.contains(_pattern(other)) & text.str.contains(marks.decimal, literal=True)
            plain = normalised(text, other).zip_with(is_clear, plain)
    return plain


def without_currency(text: pl.Series, signs: Sequence[str]) -> pl.Series:
    """Removes one currency symbol from before or after each number."""
    if not signs:
        return text
    sign = "|".join(map(pl.escape_regex, sorted(signs, key=len, reverse=True)))
    before, after = rf"([-+(\u2212]?)\s*(?:{sign})\s*(.*[0-9].*)", rf"(.*[0-9][.,]?[-)]?)\s*(?:{sign})([-)]?)"
    return text.str.replace(rf"^\s*(?:{before}|{after})\s*$", "${1}${2}${3}${4}")


def with_plain_sign(text: pl.Series) -> pl.Series:
    """Rewrites `(4.75)`, `4.75-` and numbers with a Unicode minus to have a leading hyphen."""
    return text.str.replace("^(?:\\(([0-9.,][^()]*)\\)|([0-9.,].*)-|\u2212(.*))$", "-${1}${2}${3}")


class NumberFormatInference:
    """Infers a field's number format, by counting how many of its values each candidate format reads."""

    def __init__(self, styles: Collection[NumberFormat]) -> None:
        self.count = 0
        """How many values have a separator."""
        self.example = ""
        self.is_like_addresses = True
        self._fits = dict.fromkeys(styles, 0)

    def observe(self, text: pl.Series) -> None:
        marked = text.filter(text.str.contains(_MARKED))
        if marked.is_empty():
            return
        self.count += len(marked)
        self.example = self.example or marked[0]
        value = pl.first()
        counts = marked.to_frame().select(
            *(value.str.contains(_pattern(marks)).sum().alias(str(marks)) for marks in self._fits),
            addresses=value.str.contains(r"^(?:[0-9]+\.){3}[0-9]+$").all(),
        )
        *fits, are_addresses = counts.row(0)
        self._fits = {marks: count + more for (marks, count), more in zip(self._fits.items(), fits, strict=True)}
        self.is_like_addresses &= are_addresses

    @property
    def best(self) -> list[NumberFormat]:
        """The formats that read the most values, the plainest first."""
        most = max(self._fits.values())
        return [marks for marks, count in self._fits.items() if count == most]

    @property
    def fits_all(self) -> bool:
        return max(self._fits.values()) == self.count

    @property
    def ambiguous_separator(self) -> str | None:
        """The character, if any, that is the decimal separator in one best format and groups thousands in another."""
        best = self.best
        if not self._fits[best[0]] or len({marks.decimal for marks in best}) == 1:
            return None
        return next((sign for sign in ".," if {sign} == {".", ","} & set(self.example) and _is_both(sign, best)), None)

    @property
    def evidence(self) -> NumberFormat | None:
        """The number format, if this field's values alone determine it."""
        best = self.best
        return best[0] if self.count and self._fits[best[0]] and len({m.decimal for m in best}) == 1 else None


def _is_both(sign: str, styles: Collection[NumberFormat]) -> bool:
    return any(marks.decimal == sign for marks in styles) and any(marks.thousands == sign for marks in styles)


@cache
def _pattern(marks: NumberFormat) -> str:
    whole = "[0-9]*"
    if marks.thousands:
        between = f"[{_SIGNS[marks.thousands]}]"
        # In India, all but the last three digits go in twos.
        pairs = f"|[1-9][0-9]?(?:{between}[0-9]{{2}})+{between}[0-9]{{3}}" if marks.thousands == "," else ""
        whole = f"(?:{whole}|[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+{pairs})"
    return f"{_OPENING}{whole}(?:[{marks.decimal}][0-9]*)?{_EXPONENT}{_CLOSING}"

"""Text patterns: a value with each capital replaced by `A`, each other letter by `a`, and each digit by `9`."""

import string

import polars as pl

from headrace.profiler.figures.joined_text import JoinedText

_SIGNS = bytes.maketrans(
    (string.ascii_uppercase + string.ascii_lowercase + string.digits).encode(), b"A" * 26 + b"a" * 26 + b"9" * 10
)
_BEYOND_ASCII = {r"[\p{Lu}\p{Lt}--A]": "A", r"[\p{Ll}\p{Lo}\p{Lm}--a]": "a", r"[\p{Nd}--9]": "9"}
_ACCENTED = r"([Aa])\p{M}+"


def patterns_of(text: JoinedText) -> pl.Series:
    patterns = text.translated(_SIGNS, unused="0")
    if text.is_ascii:
        return patterns
    rough = exact = patterns.filter(patterns.str.len_bytes() != patterns.str.len_chars()).unique()
    for signs, sign in _BEYOND_ASCII.items():
        exact = exact.str.replace_all(signs, sign)
    return patterns.replace(rough, exact.str.replace_all(_ACCENTED, "${1}"))

"""Text values as one run of bytes, which is searched and translated ten times as fast as the values are by a regex."""

import numpy as np
import polars as pl

from headrace.data.types import BINARY, STRING
from headrace.profiler.figures.counts import MOST_IN_PYTHON

# UTF-8 has no such byte.
_SEPARATOR = 0xFF
_LETTERS = 26
_SPACE, _TILDE = b" ~"


class JoinedText:
    """The UTF-8 of one or more values, none of them nil, with a separator between them."""

    def __init__(self, values: pl.Series) -> None:
        if len(values) <= MOST_IN_PYTHON:
            encoded = list(map(str.encode, values.to_list()))
            sizes, joined = np.array(list(map(len, encoded))), b"!".join(encoded)
        else:
            value = pl.first()
            found = values.to_frame().select(value.str.len_bytes().implode(), joined=value.str.join("!").cast(BINARY))
            sizes, joined = found[0, 0].to_numpy(), found[0, 1]
        self.sizes, self._bytes = sizes.astype(np.int64), bytearray(joined)
        codes, ends = np.frombuffer(self._bytes, np.uint8), (self.sizes + 1).cumsum() - 1
        least, most = codes.min(initial=_TILDE), codes.max(initial=_SPACE)
        self.is_ascii = bool(most < 0x80)
        self.is_plain = bool(least >= _SPACE and most <= _TILDE and self.sizes.all())
        """Whether all the values are printable ASCII, and none is empty or starts or ends with a space."""
        if self.is_plain and least == _SPACE:
            self.is_plain = _SPACE not in codes[ends - 1] and _SPACE not in codes[ends - self.sizes]
        codes[ends[:-1]] = _SEPARATOR

    def __contains__(self, character: str) -> bool:
        return character.encode() in self._bytes

    def cases(self) -> set[str]:
        """Which of `upper` and `lower` case the ASCII letters have."""
        codes = np.frombuffer(self._bytes, np.uint8)
        return {case for case, first in (("upper", "A"), ("lower", "a")) if (codes - ord(first) < _LETTERS).any()}

    def translated(self, table: bytes, unused: str, deleted: bytes = b"") -> pl.Series:
        """The values after `bytes.translate`, which may change only ASCII, and must never give the `unused` sign."""
        codes = self._bytes.translate(table[:_SEPARATOR] + unused.encode(), deleted)
        if len(self.sizes) <= MOST_IN_PYTHON:
            return pl.Series("value", codes.decode().split(unused), STRING)
        joined = pl.Series("value", [bytes(codes)], BINARY).cast(STRING)
        values: pl.Series = joined.str.split(unused)[0]
        return values.alias("value")

"""The exact parser, one record at a time. It is the definition of what a file means; the fast path must agree.

A value is quoted if a quote is its first character after any spaces. It then ends at the first quote that is not
doubled, and only spaces may follow. Any other value runs to the next separator or line end, may hold quotes, and
loses the spaces around it.
"""

import re
from typing import NamedTuple

from headrace.formats.csv.dialect import MOST_RECORD_BYTES, Dialect
from headrace.formats.csv.window import Window, too_long

Values = list[bytes | None]


class Record(NamedTuple):
    values: Values | None
    """None if a quote is not closed. The record then ends with the line that opened it, so the next ones are safe."""
    end: int


class ExactParser:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        separator, quote, eol = (re.escape(sign) for sign in dialect)
        self._pad = b"" if dialect.separator == b" " else b" "
        self._before_eol = b"\r" if dialect.eol == b"\n" else b""
        pad = b" *+" if self._pad else b""
        line_end = (b"\r*+" if self._before_eol else b"") + eol
        self._opening = re.compile(pad + quote)
        self._inside = re.compile(b"[^%b]*+(?:%b%b[^%b]*+)*+" % ((quote,) * 4))
        self._closing = re.compile(b"%b%b(?:(%b)|%b)" % (quote, pad, separator, line_end))
        self._unquoted = re.compile(b"[^%b%b]*+" % (separator, eol))

    def record(self, window: Window, start: int) -> Record:
        separator, quote, eol = self._dialect
        end = window.data.index(eol, start)
        if end - start > MOST_RECORD_BYTES:
            raise too_long(window.file.path)
        line = window.data[start:end]
        if quote not in line:
            return Record(
                [text.strip(self._pad) or None for text in line.rstrip(self._before_eol).split(separator)], end + 1
            )
        values: Values = []
        at, is_last = start, False
        while not is_last:
            if opening := self._opening.match(window.data, at):
                stop = self._end_of_quoted(window, opening.end(), start + MOST_RECORD_BYTES)
                closing = self._closing.match(window.data, stop) if stop is not None else None
                if closing is None:
                    return Record(None, window.data.index(eol, at) + 1)
                values.append(window.data[opening.end() : stop].replace(quote * 2, quote))
                at, is_last = closing.end(), closing[1] is None
            else:
                stop = _end(self._unquoted.match(window.data, at))
                text, is_last = window.data[at:stop], window.data[stop] == eol[0]
                values.append((text.rstrip(self._before_eol) if is_last else text).strip(self._pad) or None)
                at = stop + 1
        return Record(values, at)

    def _end_of_quoted(self, window: Window, at: int, limit: int) -> int | None:
        # A window ends with a line, so never between the two of a doubled quote.
        while (at := _end(self._inside.match(window.data, at, limit + 2))) == len(window.data):
            if at >= limit or not window.grow():
                return None
        return at if at < limit else None


def _end(match: re.Match[bytes] | None) -> int:
    assert match is not None, "these patterns match the empty text"
    return match.end()

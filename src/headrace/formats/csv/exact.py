"""The exact parser, one record at a time. It is the definition of what a file means; the fast path must agree.

A value is quoted if a quote is its first character after any spaces. It then ends at the first quote that is not
doubled or escaped, and only spaces or tabs may follow. Any other value runs to the next separator or line end, may
hold quotes, and loses the spaces around it. An escape counts only before a quote, a separator or another escape.
"""

import re
from functools import cache
from typing import NamedTuple

from headrace.formats.core.document import MOST_RECORD_BYTES, too_long_error
from headrace.formats.csv.dialect import Dialect
from headrace.formats.csv.line_buffer import LineBuffer

Values = list[bytes | None]


class Record(NamedTuple):
    """One record as the exact parser read it: its raw values, and the offset at which it ends."""

    values: Values | None
    """None if a quote is not closed. The record then ends with the quote's line, so later ones are unharmed."""
    end: int
    has_split_quote: bool = False
    """True if a quote opens inside one unquoted value and closes a later one, as in `9.50"Socks, wool"`."""


@cache
def parser_for(dialect: Dialect) -> "ExactParser":
    """The parser of a dialect, which is made only once."""
    return ExactParser(dialect)


class ExactParser:
    """The reference CSV parser, in pure Python, which reads one record at a time."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        separator, quote, eol, escape = (re.escape(sign) for sign in dialect)
        ordinary = b"[^%b%b]" % (quote or eol, escape)
        quote = quote or b"(?!)"
        self._pad = b"" if dialect.separator == b" " else b" "
        self._before_eol = b"\r" if dialect.eol == b"\n" else b""
        pad = b" *+" if self._pad else b""
        after_quote = b"[ \t]*+" if dialect.separator not in b" \t" else pad
        line_end = (b"\r*+" if self._before_eol else b"") + eol
        escaped = b"%b(%b|%b|%b)" % (escape, quote, separator, escape) if escape else b"(?!)()"
        # Python 3.11's `re` loses track of a group inside a possessive repeat.
        skipped = b"|%b(?:%b|%b|%b)?" % (escape, quote, separator, escape) if escape else b""
        self._opening = re.compile(pad + quote)
        self._inside = re.compile(b"(?:%b++|%b%b%b)*+" % (ordinary, quote, quote, skipped))
        self._closing = re.compile(b"%b%b(?:(%b)|%b)" % (quote, after_quote, separator, line_end))
        self._unquoted = re.compile(b"(?:[^%b%b%b]++%b)*+" % (separator, eol, escape, skipped))
        # An inch mark has a space after it, or ends its value.
        self._opening_inside = re.compile(b"%b++%b[^ ]" % (ordinary, quote))
        self._escaped = re.compile(escaped)
        self._escaped_or_doubled = re.compile(b"%b|%b(%b)" % (escaped, quote, quote))

    def record(self, window: LineBuffer, start: int) -> Record:
        separator, quote, eol, escape = self._dialect
        end = window.data.index(eol, start)
        if end - start > MOST_RECORD_BYTES:
            raise too_long_error("line")
        line = window.data[start:end]
        if not (quote and quote in line) and not (escape and escape in line):
            texts = line.rstrip(self._before_eol).split(separator)
            return Record([text.strip(self._pad) or None for text in texts], end + 1)
        values: Values = []
        at, is_last = start, False
        is_quote_open = has_split_quote = False
        while not is_last:
            if opening := self._opening.match(window.data, at):
                stop = self._end_of_quoted(window, opening.end(), start + MOST_RECORD_BYTES)
                closing = self._closing.match(window.data, stop) if stop is not None else None
                if closing is None:
                    return Record(None, window.data.index(eol, at) + 1)
                text = window.data[opening.end() : stop]
                text = self._escaped_or_doubled.sub(rb"\1\2", text) if escape else text.replace(quote * 2, quote)
                values.append(text)
                at, is_last = closing.end(), closing[1] is None
            else:
                stop = _end(self._unquoted.match(window.data, at))
                text, is_last = window.data[at:stop], window.data[stop] == eol[0]
                text = (text.rstrip(self._before_eol) if is_last else text).strip(self._pad)
                values.append((self._escaped.sub(rb"\1", text) if escape else text) or None)
                at = stop + 1
                if quote and text.count(quote) % 2 and not (escape and escape in text):
                    has_split_quote |= is_quote_open and text.endswith(quote)
                    is_quote_open = self._opening_inside.match(text) is not None
        return Record(values, at, has_split_quote)

    def cells(self, window: LineBuffer, start: int, record: Record) -> list[str | None]:
        """A record's values as text, for classifying its line. A malformed record is split at every separator."""
        values = record.values or window.data[start : record.end].strip().split(self._dialect.separator)
        return [value.decode(errors="replace") if value else None for value in values]

    def _end_of_quoted(self, window: LineBuffer, at: int, limit: int) -> int | None:
        # A window ends with a line, so never between the two of a doubled or an escaped quote.
        while (at := _end(self._inside.match(window.data, at, limit + 2))) == len(window.data):
            if at >= limit or not window.grow():
                return None
        return at if at < limit else None


def _end(match: re.Match[bytes] | None) -> int:
    assert match is not None, "these patterns match the empty text"
    return match.end()

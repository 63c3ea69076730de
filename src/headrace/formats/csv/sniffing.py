"""Finds a file's dialect by trying each on its first records."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from headrace.data.errors import quoted
from headrace.formats.core.document import FormatError
from headrace.formats.core.table import SAMPLE_BYTES
from headrace.formats.csv.dialect import Dialect
from headrace.formats.csv.exact import ExactParser, Record, parser_for
from headrace.formats.csv.line_buffer import LineBuffer

_SEPARATORS = (b",", b";", b"\t", b"|")
_TRIED_RECORDS = 80
_LEAST_RUN = 5
_MOST_BLANK_BYTES = 2**20


class DialectOptions(NamedTuple):
    """The parts of a CSV dialect that the user has set. Any that is None is detected."""

    separator: bytes | None = None
    quote: bytes | None = None
    escape: bytes | None = None


class _Trial(NamedTuple):
    dialect: Dialect
    width: int
    """The number of values that most records have."""
    fits: int
    """How many records have that width."""
    first_width: int
    broken: int
    last_run: int
    """How many consecutive records at the end have that width, as they do below a long run of titles."""


def find_dialect(window: LineBuffer, signs: DialectOptions, eol: bytes, line: int) -> Dialect:
    quotes = [signs.quote] if signs.quote is not None else [b'"', b"'"] if b"'" in window.data else [b'"']
    separators = [signs.separator] if signs.separator else _SEPARATORS
    trials = [
        _likeliest_quote(window, [Dialect(separator, quote, eol, signs.escape or b"") for quote in quotes])
        for separator in separators
        if separator in window.data or separator == separators[0]
    ]
    trial = trials[0] if len(trials) == 1 else _likeliest_separator(window, trials, line)
    file = window.file
    sample = LineBuffer(file, window.start, file.line_start(window.start + SAMPLE_BYTES, eol), eol)
    if signs.quote is None and may_be_unquoted(sample, trial.dialect):
        if _quotes_join_lines(sample, trial):
            message = "its quotes may be text, or may enclose several lines; set `quote` to none or to '\"'"
            raise FormatError(message, line)
        return trial.dialect._replace(quote=b"")
    return trial.dialect if signs.escape is not None else _with_escape(window, sample, trial)


def has_only_one_reading(first_line: bytes, dialect: Dialect, signs: DialectOptions) -> bool:
    """Whether any file that starts with this line, and whose records are all valid in this dialect, has this dialect.

    The exception is a file that `may_be_unquoted`.
    """
    is_split_once = signs.separator or not any(each in first_line for each in _SEPARATORS if each != dialect.separator)
    has_usual_quote = signs.quote is not None or (dialect.quote == b'"' and b"'" not in first_line)
    return bool(is_split_once) and has_usual_quote and (signs.escape is not None or not dialect.escape)


def filled_records(window: LineBuffer, dialect: Dialect) -> Iterator[tuple[int, Record]]:
    """The records that are not blank, with their starts."""
    parser = parser_for(dialect)
    at = end_of_last = 0
    while at < len(window.data) or window.grow():
        if at - end_of_last > _MOST_BLANK_BYTES:
            if end_of_last:
                return
            raise FormatError("its first megabyte is blank")
        record = parser.record(window, at)
        if record.values is None or any(value is not None for value in record.values):
            yield at, record
            end_of_last = record.end
        at = record.end


def _tried(window: LineBuffer, dialect: Dialect) -> _Trial:
    widths = [len(record.values or ()) for _, record in islice(filled_records(window, dialect), _TRIED_RECORDS)]
    counts = Counter(width for width in widths if width > 1)
    width, fits = max(counts.items(), key=lambda pair: pair[::-1], default=(1, 0))
    last_run = sum(1 for _ in takewhile(width.__eq__, reversed(widths))) if fits else 0
    return _Trial(dialect, width, fits, next(iter(widths), 0), widths.count(0), last_run)


def _likeliest_quote(window: LineBuffer, dialects: list[Dialect]) -> _Trial:
    """Picks the quote: `'` only if no value is in `"`, and it fits more records or encloses every header."""
    usual = _tried(window, dialects[0])
    start = b"(?:^|[\r\n%b]) *" % re.escape(usual.dialect.separator)
    if len(dialects) == 1 or re.search(start + b'"', window.data) or not re.search(start + b"'", window.data):
        return usual
    other = _tried(window, dialects[1])
    is_header_quoted = re.match(
        b"(?: *'[^'\r\n]+' *[%b\r\n]){%d}" % (re.escape(usual.dialect.separator), other.width), window.data
    )
    return other if not other.broken and (other.fits > usual.fits or is_header_quoted) else usual


def _likeliest_separator(window: LineBuffer, trials: list[_Trial], line: int) -> _Trial:
    """Picks the separator that splits most records alike. It must split the first, or most, or the last few."""
    count = sum(1 for _ in islice(filled_records(window, trials[0].dialect), _TRIED_RECORDS))
    splitting = [trial for trial in trials if trial.first_width > 1 or trial.fits * 2 >= count > 1]
    splitting = splitting or [trial for trial in trials if trial.last_run >= _LEAST_RUN]
    if not splitting:
        return trials[0]
    most = max(trial.fits for trial in splitting)
    best = [trial for trial in splitting if trial.fits == most]
    if len({trial.width for trial in best}) > 1 and _has_only_decimal_commas(window):
        best = [trial for trial in best if trial.dialect.separator != b","]
    best = [trial for trial in best if trial.width == max(other.width for other in best)]
    if len(best) > 1:
        if b"\0" in window.data:
            raise FormatError("it holds zero bytes, so it is no text, or needs a `charset` such as utf-16", line)
        signs = " and ".join(quoted(trial.dialect.separator.decode()) for trial in best)
        raise FormatError(f"its records split equally well at {signs}; set `separator`", line)
    return best[0]


def _has_only_decimal_commas(window: LineBuffer) -> bool:
    _, *records = window.data.splitlines()[:_TRIED_RECORDS]
    return bool(records) and not any(re.search(rb"(?<![0-9]),|,(?![0-9])|,[0-9]+,", record) for record in records)


def may_be_unquoted(sample: LineBuffer, dialect: Dialect) -> bool:
    """Whether tab-separated text is unquoted, as it often is. A quote is then text, and must not join lines."""
    if dialect.separator != b"\t" or b'"' not in sample.data:
        return False
    lines = [line.rstrip(b"\r") for line in sample.data.split(dialect.eol) if line.strip()]
    if len({line.count(b"\t") for line in lines}) > 1:
        return False
    opened = [value.rstrip() for line in lines for value in line.split(b"\t") if value.startswith(b'"')]
    whole = sum(len(value) > 1 and value.endswith(b'"') for value in opened)
    return whole * 2 <= len(opened) > whole


def _quotes_join_lines(sample: LineBuffer, trial: _Trial) -> bool:
    """Whether the sample is also well-formed if its quotes do enclose values."""
    size = len(sample.data)
    for at, record in filled_records(sample, trial.dialect):
        if at >= size:
            break
        if len(record.values or ()) != trial.width:
            return False
    return True


def _with_escape(window: LineBuffer, sample: LineBuffer, trial: _Trial) -> Dialect:
    """Makes backslash the escape if that fixes the first records, or fixes more lines with one than it breaks."""
    dialect = trial.dialect
    if b"\\" not in sample.data:
        return dialect
    escaping = dialect._replace(escape=b"\\")
    if (other := _tried(window, escaping)).broken < trial.broken and other.fits > trial.fits:
        return escaping
    found = islice(re.finditer(rb"\\[%b]" % re.escape(dialect.separator + dialect.quote), sample.data), _TRIED_RECORDS)
    starts = {sample.data.rfind(dialect.eol, 0, each.start()) + 1 for each in found}
    _, first = next(filled_records(window, escaping), (0, None))
    widths = {trial.width, trial.first_width, len(first.values or ()) if first else 1} - {0}

    def fits(parser: ExactParser) -> int:
        return sum(len(parser.record(sample, start).values or ()) in widths for start in starts)

    if trial.first_width > 1 and trial.fits <= len(starts):
        widths = {trial.first_width}
    return escaping if fits(parser_for(escaping)) > fits(parser_for(dialect)) else dialect

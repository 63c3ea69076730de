"""The figures of a field of text.

One scan reads every distinct value. It sets aside the few that may be flawed, and those that may be numbers, dates or
special words, and only those are examined further.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from headrace.compute.spill.frames import SpillableFrames
from headrace.compute.spill.memory_pool import MemoryPool
from headrace.data.types import LONG
from headrace.profiler.document import Figures
from headrace.profiler.figures.counts import ValueSummary, by_slices, counts_frame, is_most, recounted, total
from headrace.profiler.figures.histograms import histogram
from headrace.profiler.figures.joined_text import JoinedText
from headrace.profiler.figures.parsing import (
    FORMAT_SEPARATOR,
    MAY_BE_DATE,
    MAY_BE_NUMBER,
    NumberReader,
    date_formats,
    resolve_ambiguous,
)
from headrace.profiler.figures.patterns import patterns_of
from headrace.profiler.figures.ranks import SortedCounts
from headrace.profiler.figures.spellings import spellings

_BLANK = r"^\s*$"
_NON_PRINTING = r"[[\p{Cc}\p{Cf}\p{Z}]--[ \t\r\n]]"
# UTF-8 that was read as Latin-1 or Windows-1252, and the sign that a decoder leaves where it gave up.
_GARBLED = "[\u00c2\u00c3][\u0080-\u00bf\u0178\u0153\u2013\u201e]|\u00e2\u20ac|\ufffd"
_FLAWS = {"blank": _BLANK, "outer_spaces": r"^\s+\S|\S\s+$", "non_printing": _NON_PRINTING, "garbled": _GARBLED}
_ANY_FLAW = rf"^(?:\s|$)|\s$|{_NON_PRINTING}|{_GARBLED}"
_PLACEHOLDER = r"(?i:#?n/a|na|n\.a\.|null|nil|none|nan|undefined|-{1,3}|\?{1,3}|\\N)"
_BOOLEAN = "(?i:true|false)"
_MAY_BE_TYPED = rf"^\s*(?:{_PLACEHOLDER}|{_BOOLEAN}|{MAY_BE_NUMBER}|{MAY_BE_DATE})\s*$"
_ADDRESS = r"^[^@\s]+@[^@\s.]+(?:\.[^@\s.]+)+$"
_USUAL_PATTERN_SHARE = 0.95


class _Scan:
    """What one pass finds in a slice of the value counts."""

    def __init__(self, frame: pl.DataFrame) -> None:
        values, counts = frame.get_columns()
        text, numbers = JoinedText(values), counts.to_numpy()
        lengths = text.sizes if text.is_ascii else values.str.len_chars().cast(LONG).to_numpy()
        least, most = int(lengths.min()), int(lengths.max())
        np.add.at(sums := np.zeros(most - least + 1, np.int64), lengths - least, numbers)
        self.lengths = dict(zip((sums.nonzero()[0] + least).tolist(), sums[sums > 0].tolist(), strict=True))
        self.ends = [str(values.min()), str(values.max())]
        self.extremes = [str(values.filter(pl.Series(lengths == length)).min()) for length in {least, most}]
        self.patterns = pl.DataFrame([patterns_of(text), counts])
        self.flawed = None if text.is_plain else _where(frame, values.str.contains(_ANY_FLAW))
        self.typed = _where(frame, values.str.contains(_MAY_BE_TYPED))
        self.non_ascii_count = 0 if text.is_ascii else int(numbers[lengths != text.sizes].sum())
        self.address_count = int(counts.filter(values.str.contains(_ADDRESS)).sum()) if "@" in text else 0
        self.cases = text.cases() if text.is_plain and " " not in text else {"upper", "lower"}


class _Totals:
    """The sum of the scans of a field."""

    def __init__(self, pool: MemoryPool) -> None:
        self.lengths = Counter[int]()
        self.ends: list[str] = []
        """The least and the greatest value."""
        self.extremes: list[str] = []
        """The shortest and the longest value."""
        self.flaws = {name: ValueSummary() for name in _FLAWS}
        self.typed = SpillableFrames(pool)
        """The counts of the values that may be numbers, dates, booleans or placeholders."""
        self.non_ascii_count = self.address_count = 0
        self.cases = set[str]()
        """The cases of the letters. Both are assumed if there are spaces, or anything but printable ASCII."""

    def add(self, scan: _Scan) -> _Scan:
        ends, extremes = self.ends + scan.ends, sorted(self.extremes + scan.extremes)
        self.ends, self.extremes = [min(ends), max(ends)], [min(extremes, key=len), max(extremes, key=len)]
        self.lengths.update(scan.lengths)
        if scan.typed is not None:
            self.typed.add(scan.typed)
        if scan.flawed is not None:
            for name, regex in _FLAWS.items():
                self.flaws[name].add(scan.flawed, scan.flawed["value"].str.contains(regex))
        self.non_ascii_count += scan.non_ascii_count
        self.address_count += scan.address_count
        self.cases |= scan.cases
        return scan


def text_figures(counts: SpillableFrames, top: int, flagged: dict[str, ValueSummary]) -> Figures:
    found = _Totals(counts.pool)
    patterns = recounted(counts.pool, (found.add(scan).patterns for scan in by_slices(counts, _Scan)))
    figures = _patterns(counts, patterns, top, flagged)
    patterns.clear()
    flagged |= found.flaws
    filled = found.lengths.total() - flagged["blank"].count
    if len(found.cases) > 1:
        flagged["spellings"] = spellings(counts)
    if found.address_count < filled and is_most(found.address_count, filled):
        flagged["not_addresses"] = _failing(counts, lambda text: text.str.contains(_ADDRESS))
    return figures | {
        **dict(zip(("min", "max", "shortest", "longest"), found.ends + found.extremes, strict=True)),
        "blank_count": flagged["blank"].count,
        "non_ascii_count": found.non_ascii_count,
        "non_printing_count": flagged["non_printing"].count,
        "outer_space_count": flagged["outer_spaces"].count,
        **_lengths(found.lengths),
        **(_typed(counts, found.typed, filled, flagged) if found.typed.height else {}),
    }


def _where(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame | None:
    return frame.filter(mask) if mask.any() else None


def _failing(counts: SpillableFrames, test: Callable[[pl.Series], pl.Series]) -> ValueSummary:
    """The values that fail `test`, other than blank ones."""

    def failed(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(~test(frame["value"])).filter(~pl.col("value").str.contains(_BLANK))

    return ValueSummary.of_counts(by_slices(counts, failed))


def _lengths(lengths: Counter[int]) -> Figures:
    values, counts = zip(*sorted(lengths.items()), strict=True)
    frame = counts_frame(pl.Series("value", values, LONG), counts)
    return {
        "min_length": min(lengths),
        "max_length": max(lengths),
        "mean_length": sum(length * count for length, count in lengths.items()) / lengths.total(),
        "length_histogram": histogram(SortedCounts([frame], LONG)),
    }


def _patterns(counts: SpillableFrames, found: SpillableFrames, top: int, flagged: dict[str, ValueSummary]) -> Figures:
    usual, rare = ValueSummary(top), ValueSummary(top, is_rarest=True)
    for frame in found:
        usual.add(frame)
        rare.add(frame)
    patterns = usual.listed("pattern")
    if usual.count > patterns[0]["count"] >= _USUAL_PATTERN_SHARE * usual.count:
        flagged["odd_patterns"] = _failing(counts, lambda text: patterns_of(JoinedText(text)) == patterns[0]["pattern"])
    return {"pattern_count": usual.distinct, "patterns": patterns, "rare_patterns": rare.listed("pattern")}


def _typed(counts: SpillableFrames, typed: SpillableFrames, filled: int, flagged: dict[str, ValueSummary]) -> Figures:
    """The figures of the values that may be of another type. `filled` counts all the values that are not blank."""
    placeholders, booleans = ValueSummary(), 0
    for frame in typed:
        placeholders.add(frame, frame["value"].str.contains(rf"^\s*{_PLACEHOLDER}\s*$"))
        booleans += int(frame["count"].filter(frame["value"].str.contains(f"^{_BOOLEAN}$")).sum())
    flagged["placeholders"] = placeholders
    if booleans < filled and is_most(booleans, filled):
        flagged["not_booleans"] = _failing(counts, lambda text: text.str.contains(f"^{_BOOLEAN}$"))
    figures = _numbers(typed, flagged) | _dates(typed, flagged)
    if is_most(max(figures["number_count"], figures["date_count"]), filled) and typed.height < counts.height:
        others = _failing(counts, lambda text: text.str.contains(_MAY_BE_TYPED))
        flagged["not_numbers"].merge(others)
        flagged["not_dates"].merge(others)
    return figures


def _numbers(counts: SpillableFrames, flagged: dict[str, ValueSummary]) -> Figures:
    reader = NumberReader(text.str.strip_chars() for text, _ in counts)
    others, count, ends = ValueSummary(), 0, list[float]()
    for frame, numbers in _parsed(counts, reader.read):
        others.add(frame, numbers.is_null())
        if numbers.count():
            count += total(frame.filter(numbers.is_not_null()))
            ends += numbers.drop_nulls().to_numpy().min().item(), numbers.drop_nulls().to_numpy().max().item()
    flagged["not_numbers"] = others
    is_sure = ends and not reader.is_ambiguous
    return {"number_count": count} | ({"min_number": min(ends) + 0.0, "max_number": max(ends) + 0.0} if is_sure else {})


def _dates(counts: SpillableFrames, flagged: dict[str, ValueSummary]) -> Figures:
    others, by_format = ValueSummary(), defaultdict[str, ValueSummary](lambda: ValueSummary(1))
    for frame, formats in _parsed(counts, date_formats):
        others.add(frame, formats.is_null())
        for name in formats.drop_nulls().unique():
            by_format[name].add(frame, formats.eq_missing(name))
    sums: Counter[str] = Counter()
    for name, meant in resolve_ambiguous({name: dates.count for name, dates in by_format.items()}).items():
        sums[meant] += by_format[name].count
    names = sorted(sums, key=lambda name: (-sums[name], name))
    # Ambiguous dates do not count as a format of their own if other dates have both of their readings.
    separate = [
        name for name in names if name.partition(FORMAT_SEPARATOR)[0] not in sums or FORMAT_SEPARATOR not in name
    ]
    flagged["not_dates"] = others
    flagged["date_formats"] = ValueSummary.of([by_format[name] for name in separate])
    return {"date_count": sums.total(), "date_formats": [{"format": name, "count": sums[name]} for name in names]}


def _parsed(
    counts: SpillableFrames, parse: Callable[[pl.Series], pl.Series]
) -> Iterable[tuple[pl.DataFrame, pl.Series]]:
    return by_slices(counts, lambda frame: (frame, parse(frame["value"].str.strip_chars())))

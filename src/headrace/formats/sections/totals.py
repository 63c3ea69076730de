"""Recognises the labels of rows of totals, which would be counted twice if they were read as records."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from headrace.formats.sections.columns import ColumnLayout
from headrace.formats.sections.lines import CellKind, Line, kind_of
from headrace.formats.sections.sums import rough_number
from headrace.formats.sections.words import STATISTIC, word_offsets

_TOTAL = r"totals?|totale|totaal|totalt|totaux|summe|gesamt(?:summe|ergebnis)?|insgesamt|ergebnis|итого"
_CJK_TOTAL = "合计|合計|总计|總計|総計"
_SUBTOTAL = r"sub[- ]?total[es]?|zwischensumme|sous-total|subtotaal"

TOTAL_WORDS = ("tota", "sum", "gesamt", "ergebnis", "того", "计", "計")
"""Fragments of which every label of totals has one, once its ASCII letters are in lower case."""
SUBTOTAL_LABEL = rf"(?i:(?:.+ )?(?:{_SUBTOTAL})\b.*|(?:grand|overall) totals?\b.*)"
"""Labels that cannot be a name in the data, and so mark totals wherever they are."""

_WITHIN_A_WORD = re.compile(rb"(?i)sum(?!me\b)[a-z]")
_BARE_LABEL = rf"(?i:(?:{_TOTAL}|sum|.*(?:{_CJK_TOTAL}))[\s:]*)"
_LABELS = (_BARE_LABEL, rf"(?i:.+ \(?(?:{_TOTAL})\)?[\s:]*)", rf"(?i:(?:{_TOTAL})\W.+)")
_SUM_LABEL = r"(?i:.+ sum|sum of .+)"


def total_word_offsets(data: bytes) -> Iterator[int]:
    """The offsets of TOTAL_WORDS in UTF-8 text. This is far quicker than a search for whole labels."""
    return word_offsets(data.lower(), filter(str.isascii, TOTAL_WORDS) if data.isascii() else TOTAL_WORDS)


def may_have_total_label(data: bytes) -> bool:
    """False if UTF-8 text has no label of totals. Unlike TOTAL_WORDS, a word such as `consumer` does not count."""
    return not all(_WITHIN_A_WORD.match(data, offset) for offset in total_word_offsets(data))


def is_total(line: Line, labels: Iterable[str], currency: Sequence[str]) -> bool:
    """True if the line has only numbers and a label that fits one of these patterns."""
    label = label_of(line, currency)
    return label is not None and any(re.fullmatch(pattern, label) for pattern in labels)


def is_statistic(line: Line, columns: ColumnLayout) -> bool:
    """True if a last line has values after a label like `Average`, or after any label where records have dates.

    `Average` may be a grade, so among other labels it must be set off, or have the mean of the records.
    """
    at = min(line.filled, default=0)
    if line.kinds.get(at) is not CellKind.TEXT or not line.values or list(line.kinds.values()).count(CellKind.TEXT) > 1:
        return False
    if not STATISTIC.fullmatch(line.first):
        return columns.kinds.get(at) is CellKind.DATE and not re.search(r"\d", line.first) and len(columns.records) > 2
    column, others = max(line.values), [record for record in columns.records if record is not line]
    numbers = [rough_number(record.filled[column]) for record in others if column in record.values]
    mean = sum(numbers) / len(numbers) if len(numbers) > 1 else math.nan
    is_mean = math.isclose(mean, rough_number(line.filled[column]), rel_tol=0.005)
    return is_mean or line.follows_blank or at in columns.kinds or columns.lacks_labels(line)


def label_of(line: Line, currency: Sequence[str] = ()) -> str | None:
    """The text that a line's numbers follow, if it could label them as totals. It is empty if there are only numbers.

    Beside other texts, it must have a word for totals. A bare `Total` after a name or a year is a value, as `Male` is.
    """
    kinds = {at: _kind(line, at, currency) for at in line.kinds}
    numbers = [at for at, kind in kinds.items() if kind is CellKind.NUMBER]
    texts = {line.filled[at]: at for at, kind in kinds.items() if kind not in (CellKind.NUMBER, CellKind.MISSING)}
    if not (texts and numbers):
        return "" if numbers else None
    if list(texts) == [line.first]:
        return line.first if kind_of(line.first) is CellKind.TEXT else None
    for label, at in texts.items():
        before = [cell for column, cell in line.filled.items() if column < at]
        is_row_number = len(before) < 2 and all(re.fullmatch(r"\d{1,3}", cell) for cell in before)
        is_label = re.fullmatch(SUBTOTAL_LABEL, label) or label_pattern(label)
        figures = sum(column > at for column in numbers)
        has_more_figures = figures > sum(each > at for each in texts.values())
        if is_label and (is_row_number or not is_bare_label(label)) and has_more_figures:
            return label
    return None


def label_pattern(label: str) -> str | None:
    """The form of a label such as `Total`, `North Total` or `Total North`, which may be a name too."""
    return next((pattern for pattern in _LABELS if re.fullmatch(pattern, label)), None)


def group_label_pattern(label: str, record: Line) -> str | None:
    """The form of a label such as `North Total` or `Sum of North`, if the record has that group's name."""
    names = (cell for at, cell in record.filled.items() if record.kinds[at] is CellKind.TEXT and len(cell) > 2)
    if label_pattern(record.first) or not any(name in label and name != label for name in names):
        return None
    return label_pattern(label) or (_SUM_LABEL if re.fullmatch(_SUM_LABEL, label) else None)


def is_bare_label(label: str) -> bool:
    return re.fullmatch(_BARE_LABEL, label) is not None


def _kind(line: Line, at: int, currency: Sequence[str]) -> CellKind:
    """A cell's kind, where durations and amounts with one of the user's currency symbols count as numbers."""
    if re.fullmatch(r"\d+(?::\d\d){1,2}", line.filled[at]):
        return CellKind.NUMBER
    if line.kinds[at] is not CellKind.TEXT or not currency:
        return line.kinds[at]
    signs = "|".join(map(re.escape, sorted(currency, key=len, reverse=True)))
    return kind_of(re.sub(rf"\s*(?:{signs})\s*", "", line.filled[at]))

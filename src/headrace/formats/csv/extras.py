"""Takes the lines that are not records out of a block: units, totals, notes, repeated headers and other tables."""

import re
from collections.abc import Mapping
from itertools import product

import polars as pl

from headrace.data.types import LONG, STRING
from headrace.formats.core.table import rejects_of
from headrace.formats.core.text_fields import NIL_WORDS, Conversion
from headrace.formats.csv.dialect import RecordSpec
from headrace.formats.csv.exact import parser_for
from headrace.formats.csv.records import BlockRecords
from headrace.formats.sections.body import NonRecordKind, other_table_message
from headrace.formats.sections.lines import Line, Row
from headrace.formats.sections.totals import is_total, total_word_offsets


def without_extras(records: BlockRecords, shape: RecordSpec) -> BlockRecords:
    extras, window = shape.extras, records.window
    if extras.other_table is not None and extras.other_table < records.end:
        first = window.data.count(shape.dialect.eol, 0, max(0, extras.other_table - window.start))
        lines = records.lines.filter(records.lines >= first)
        message = other_table_message(extras.other_header, extras.first_line)
        records = _without(records, shape, lines, message, is_skipped=False)
    by_role: dict[NonRecordKind, list[int]] = {
        NonRecordKind.HEADERS: _headers(records, shape),
        NonRecordKind.TOTALS: _totals(records, shape),
    }
    for offset, role in extras.roles:
        if window.start <= offset < records.end:
            by_role.setdefault(role, []).append(window.data.count(shape.dialect.eol, 0, offset - window.start))
    for role, numbers in by_role.items():
        if numbers:
            lines = records.lines.filter(records.lines.is_in(pl.Series(numbers, dtype=LONG).implode()))
            records = _without(records, shape, lines, role.message, extras.are_skipped)
    return records


def _without(
    records: BlockRecords, shape: RecordSpec, lines: pl.Series, message: str, is_skipped: bool
) -> BlockRecords:
    is_other = ~pl.col("line").is_in(lines.implode())
    records = records._replace(
        parts=[part.filter(is_other) for part in records.parts], rejects=records.rejects.filter(is_other)
    )
    if is_skipped:
        return records._replace(blank_count=records.blank_count + len(lines))
    texts = records.texts(lines, shape)
    more = rejects_of((line, None, message, text) for line, text in zip(lines, texts, strict=True))
    return records._replace(rejects=pl.concat([records.rejects, more]).sort("line"))


def columns_to_find_headers(shape: RecordSpec, conversions: Mapping[int, Conversion]) -> set[int]:
    """The columns whose text is needed to find a repeated header.

    No column is needed if a name cannot be a value of its column, as the kernel then leaves the header's line alone.
    """
    needed = set()
    for named in filter(None, (_names(tier, shape) for tier in shape.extras.header)):
        if not any(
            conversions[at].dtype != STRING and _is_word(name) for at, name in named.items() if at in conversions
        ):
            needed.add(max(named))
    return needed


def _is_word(name: str) -> bool:
    """True for a name that is no number, time, boolean or nil marker."""
    return name[0].isalpha() and name.lower() not in ("true", "false") and name not in NIL_WORDS


def _names(tier: Row, shape: RecordSpec) -> dict[int, str]:
    return {at: name for at in shape.wanted if at < len(tier) and (name := tier[at])}


def _headers(records: BlockRecords, shape: RecordSpec) -> list[int]:
    """Files that were joined end to end have their header again, perhaps after a byte-order mark."""
    found = []
    separator, quote = map(bytes.decode, shape.dialect[:2])
    for tier, part in product(shape.extras.header, records.parts):
        named, types = _names(tier, shape), part.schema
        if (at := max((at for at in named if types.get(str(at)) == STRING), default=None)) is None:
            continue
        is_like = part[str(at)] == named[at]
        if (is_like := is_like if at else is_like | (part["0"] == "\ufeff" + named[at])).any():
            lines = part["line"].filter(is_like)
            cells = records.texts(lines, shape).str.replace_all(f"[\ufeff {pl.escape_regex(quote)}]", "")
            expected = re.sub(f"[ {re.escape(quote)}]", "", separator.join(cell or "" for cell in tier))
            found += lines.filter(cells.str.strip_chars_end(separator) == expected.rstrip(separator)).to_list()
    return found


def _totals(records: BlockRecords, shape: RecordSpec) -> list[int]:
    if not (labels := shape.extras.total_labels):
        return []
    window, eol, parser = records.window, shape.dialect.eol, parser_for(shape.dialect)
    data, found, line, last = window.data, [], 0, 0
    for start in sorted({data.rfind(eol, 0, offset) + 1 for offset in total_word_offsets(data)}):
        line, last = line + data.count(eol, last, start), start
        cells = parser.cells(window, start, parser.record(window, start))
        if is_total(Line(line, cells), labels, shape.extras.currency):
            found.append(line)
    return found

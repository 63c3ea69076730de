"""A delimited file as a table of typed fields, read in blocks that owe nothing to each other."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from headrace.data.errors import counted, quoted, suggest
from headrace.data.frames import frame_of
from headrace.data.inference import Inference
from headrace.data.parsing import datetime_type
from headrace.data.types import LONG, NIL, STRING, Schema
from headrace.formats.csv.blocks import guess_start, read_records
from headrace.formats.csv.dialect import FormatError, Shape
from headrace.formats.csv.layout import Layout, Options, field_names, find_layout
from headrace.formats.csv.records import Records
from headrace.formats.csv.window import Snapshot
from headrace.formats.text_fields import Conversion, convert, without_nil_marks

SAMPLE_BYTES = 2**20

_SPARE = ""


class Declared(NamedTuple):
    name: str
    dtype: pl.DataType
    column: str | int | None = None
    pattern: str | None = None


class Block(NamedTuple):
    """Lines count from 0 here, because how many came before is known only once the earlier blocks are read."""

    start: int
    stop: int
    end: int
    """Past `stop` if the last record ran on."""
    rows: pl.DataFrame
    lines: pl.Series
    rejects: pl.DataFrame
    line_count: int
    blank_count: int


class Table(NamedTuple):
    file: Snapshot
    layout: Layout
    shape: Shape
    columns: Mapping[str, int]
    conversions: Mapping[str, Conversion]
    record_bytes: float
    """The size of a typical record."""
    trailing_blanks: int

    @property
    def schema(self) -> Schema:
        return {name: conversion.dtype for name, conversion in self.conversions.items() if name != _SPARE}

    def guess_start(self, offset: int) -> int:
        return offset if offset <= self.layout.start else guess_start(self.file, offset, self.shape)

    def read(self, start: int, stop: int) -> Block:
        """`start` must be where a record starts, and `stop` where a line does."""
        records = read_records(self.file, start, stop, self.shape)
        text, rejects = records.values, records.rejects
        values, failures = convert(_by_field(records, self.columns), self.conversions, text.height)
        rows, lines = frame_of({name: values[name] for name in self.schema}, text.height), text["line"]
        if failures is not None:
            failed = lines.gather(failures["row"])
            written = records.texts(failed, self.shape)
            more = failures.select(failed, pl.col("field").replace(_SPARE, None), "message", text=written)
            rejects = pl.concat([rejects, more]).sort("line")
            good = pl.repeat(True, text.height, eager=True).scatter(failures["row"], False)
            rows, lines = rows.filter(good), lines.filter(good)
        return Block(start, stop, records.end, rows, lines, rejects, records.line_count, records.blank_count)


@lru_cache(maxsize=8)
def open_table(
    file: Snapshot, options: Options, declared: tuple[Declared, ...] | None, keep_blank: bool, infer_all: bool
) -> Table:
    """Raises FormatError. It is cached because checking a flow and running it ask alike."""
    layout = find_layout(file, options)
    names = field_names(layout.headers)
    width = len(names)
    trailing_blanks = 0
    if width == 1 and not keep_blank:
        # With one column a blank line is a nil, except after the last value.
        file, trailing_blanks = _without_trailing_blanks(file, layout)
        keep_blank = True
    if declared is None:
        columns = {name: index for index, name in enumerate(names)}
    else:
        columns = _declared_columns(declared, layout.headers, names, options.header)
    may_have_spare = width > 1 and not layout.headers[-1] and options.header
    wanted = {*columns.values(), *([width - 1] if may_have_spare else [])}
    shape = Shape(layout.dialect, width, tuple(sorted(wanted)), keep_blank, may_have_spare)
    blocks = _blocks(file, layout.start, shape)
    sample = next(blocks)

    conversions = {field.name: _conversion(field, sample.values[str(columns[field.name])]) for field in declared or ()}
    inferences = {name: Inference() for name in columns if name not in conversions}
    is_spare_empty = may_have_spare and (declared is None or width - 1 not in columns.values())
    records: Records | None = sample
    unfilled = set(inferences)
    while records is not None:
        is_all_seen = records.end >= file.size
        unfilled = {
            name for name in unfilled if records.values[str(columns[name])].null_count() == records.values.height
        }
        is_spare_empty = is_spare_empty and not (records.values[str(width - 1)] != "").any()
        for name, inference in inferences.items():
            inference.see(without_nil_marks(records.values[str(columns[name])]))
        records = next(blocks, None) if infer_all and inferences else None
    conversions |= {name: Conversion(inference.dtype, is_inferred=True) for name, inference in inferences.items()}
    if is_all_seen:
        # A column with no value at all is nil, which every formula takes: a day with no data is not a type error.
        conversions |= dict.fromkeys(unfilled, Conversion(NIL))
    if is_spare_empty and declared is None:
        del columns[names[-1]], conversions[names[-1]]
    if is_spare_empty:
        columns[_SPARE], conversions[_SPARE] = width - 1, Conversion(NIL)
    shape = shape._replace(has_spare=is_spare_empty, longs=_plain_longs(sample, columns, conversions))
    record_bytes = (sample.end - layout.start) / max(
        1, sample.values.height + sample.rejects.height + sample.blank_count
    )
    return Table(file, layout, shape, columns, conversions, record_bytes, trailing_blanks)


def _blocks(file: Snapshot, start: int, shape: Shape) -> Iterator[Records]:
    size = SAMPLE_BYTES
    while True:
        records = read_records(file, start, file.line_start(start + size, shape.dialect.eol), shape)
        yield records
        start, size = records.end, 8 * SAMPLE_BYTES
        if start >= file.size:
            return


def _plain_longs(sample: Records, columns: Mapping[str, int], conversions: Mapping[str, Conversion]) -> frozenset[int]:
    others = {columns[name] for name, conversion in conversions.items() if conversion.dtype != LONG}
    texts = {index: sample.values.get_column(str(index)) for index in set(columns.values()) - others}
    return frozenset(index for index, text in texts.items() if text.cast(LONG, strict=False).cast(STRING).equals(text))


def _by_field(records: Records, columns: Mapping[str, int]) -> dict[str, pl.Series]:
    return {name: records.values.get_column(str(index)) for name, index in columns.items()}


def _conversion(field: Declared, sample: pl.Series) -> Conversion:
    is_datetime = isinstance(field.dtype, pl.Datetime)
    dtype = datetime_type(without_nil_marks(sample), field.pattern) if is_datetime else field.dtype
    return Conversion(dtype, field.pattern)


def _declared_columns(
    declared: tuple[Declared, ...], headers: tuple[str, ...], names: list[str], has_header: bool
) -> dict[str, int]:
    """The index of each field's column. With no header and no `column`, fields are in the file's order."""
    as_written: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        as_written.setdefault(header, []).append(index)
        folded.setdefault(_folded(header), []).append(index)
    by_name = {name: [index] for index, name in enumerate(names)}

    def index_of(wanted: str | int, field: str) -> int:
        if isinstance(wanted, int):
            if wanted >= len(headers) and (headers or has_header):
                message = f"there is no column {wanted}: the file has {counted(len(headers), 'column')}"
                advice = "; put a header that is a number in quotes" * (str(wanted) in headers)
                raise FormatError(message + advice, None, field)
            return wanted
        found = as_written.get(wanted) or folded.get(_folded(wanted)) or by_name.get(wanted)
        if found is None:
            hint = suggest(wanted, names) or "The file is empty."
            raise FormatError(f"there is no column {quoted(wanted)}. {hint}", None, field)
        if len(found) > 1:
            indexes = " and ".join(map(str, found))
            message = f"columns {indexes} are both headed {quoted(wanted)}; set the field's `column` to one index"
            raise FormatError(message, None, field)
        return found[0]

    return {
        name: index_of(column if column is not None else name if has_header else order, name)
        for order, (name, _, column, _) in enumerate(declared)
    }


def _folded(header: str) -> str:
    return " ".join(header.casefold().split())


def _without_trailing_blanks(file: Snapshot, layout: Layout) -> tuple[Snapshot, int]:
    eol = layout.dialect.eol
    end, blanks = file.size, 0
    while end > layout.start:
        tail = file.read(max(layout.start, end - 2**16), end)
        kept = len(tail.rstrip(b" \r" + eol))
        end, blanks = end - len(tail) + kept, blanks + tail.count(eol, kept)
        if kept:
            return file._replace(size=file.line_start(end + 1, eol)), max(0, blanks - 1)
    return file._replace(size=end), blanks

"""Reads a block with the reading kernel, and hands the exact parser the records that the kernel leaves."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import nanoarrow
import numpy as np
import polars as pl

from headrace.data.frames import frame_of
from headrace.data.spellings import spelling_column
from headrace.data.types import BOOLEAN, DATE, DATETIME, DOUBLE, LOCAL_DATETIME, LONG, NIL, STRING
from headrace.formats.core.document import MOST_RECORD_BYTES
from headrace.formats.core.table import RECORD_COLUMN
from headrace.formats.core.text_fields import NIL_MARKERS, Conversion
from headrace.formats.csv.dialect import Decoding, Dialect, RecordSpec
from headrace.formats.csv.exact import parser_for
from headrace.formats.csv.kernels import interface as api
from headrace.formats.csv.line_buffer import LineBuffer
from headrace.formats.csv.records import BlockRecords, RecordCollector
from headrace.kernels import buffers
from headrace.kernels.buffers import Array, ArrowColumn, Buffers, imported, words
from headrace.kernels.library import Kernels

# The exact parser takes about as long for one record as Polars does to convert this many values.
ROWS_FOR_A_MISS = 128

_KINDS = {
    LONG: api.LONG,
    DOUBLE: api.DOUBLE,
    DATE: api.DATE,
    LOCAL_DATETIME: api.LOCAL_DATETIME,
    DATETIME: api.DATETIME,
    BOOLEAN: api.BOOLEAN,
    NIL: api.NIL,
}
_NIL_WORDS = [int.from_bytes(word.encode(), "little") | len(word) << 56 for word in NIL_MARKERS[0]]
# Making one of these takes longer than importing a short column does.
_ARROW_TEXT, _ARROW_LONG, _ARROW_DOUBLE = map(
    nanoarrow.c_schema, (nanoarrow.string_view(), nanoarrow.int64(), nanoarrow.float64())
)
_AS_TEXT = Conversion(STRING)
_SIGNS_OF_VALUES = b".+-:"
_MOST_DECIMAL_DIGITS = 18
_OUTPUTS_FOR_SHARING = 32
_SAMPLED_BYTES = 2**16
_SAMPLED_FOR_A_COLUMN = 2**9


class _Output(NamedTuple):
    name: str
    form: int
    column: int
    dtype: pl.DataType = STRING


def read_compiled(window: LineBuffer, shape: RecordSpec, decoding: Decoding, kernels: Kernels) -> BlockRecords:
    """Reads the block. A column in which the kernel proves too few values valid is given as text from then on."""
    while True:
        reading = _BlockReading(window, shape, decoding)
        reading.run(kernels)
        if not (unproven := reading.often_missed()):
            return reading.result()
        decoding.as_text.update(unproven)


def _kind(conversion: Conversion, dialect: Dialect) -> int:
    """How the kernel can check a column. It is TEXT if that is left to `convert`."""
    dtype, signs = conversion.dtype, dialect.separator + dialect.quote
    if conversion.pattern is not None or any(sign in _SIGNS_OF_VALUES or chr(sign).isalnum() for sign in signs):
        return api.TEXT
    if isinstance(dtype, pl.Decimal):
        return api.DECIMAL if dtype.scale <= _MOST_DECIMAL_DIGITS else api.TEXT
    return api.TEXT if isinstance(dtype, pl.Datetime) and b" " in signs else _KINDS.get(dtype, api.TEXT)


@lru_cache(maxsize=256)
def _column_entry(conversion: Conversion, dialect: Dialect) -> Sequence[int]:
    """A column's entry in the kernel's table of columns."""
    kind = _kind(conversion, dialect)
    entry, dtype, decimal = [0] * api.COLUMN_WORDS, conversion.dtype, conversion.number_format.decimal
    if isinstance(dtype, pl.Decimal) and kind == api.DECIMAL:
        entry[api.SCALE], entry[api.LIMIT] = dtype.scale, 10 ** min(dtype.precision, _MOST_DECIMAL_DIGITS)
        decimal = decimal.replace(",", "")
    entry[api.KIND], entry[api.IS_INFERRED] = kind, conversion.is_inferred
    entry[api.POINT] = _sign(decimal.encode())
    entry[api.BARE_POINT] = _sign(decimal.encode().replace(dialect.separator, b""))
    return entry


def _sign(sign: bytes) -> int:
    return sign[0] if sign else api.NO_SIGN


def _outputs(shape: RecordSpec, decoding: Decoding, typed: Collection[int]) -> list[_Output]:
    """What the kernel is to give. `typed` has the columns that it checks against their types."""
    outputs = []
    for index in shape.wanted:
        conversion = decoding.conversions.get(index)
        if index not in typed:
            if index not in decoding.unused or (conversion is not None and conversion.dtype != STRING):
                outputs.append(_Output(str(index), api.AS_TEXT, index))
        elif index not in decoding.unused and conversion is not None:
            outputs.append(_Output(str(index), api.AS_VALUE, index, conversion.dtype))
            if index in decoding.spelled:
                outputs.append(_Output(spelling_column(str(index)), api.AS_TEXT, index))
    return [*outputs, _Output(RECORD_COLUMN, api.AS_RECORD, shape.width - 1)] if decoding.record else outputs


def _alike_outputs(outputs: Sequence[_Output]) -> list[list[int]]:
    """The indexes of the outputs, in groups that share their memory. In a narrow file, each is alone."""
    alike: dict[tuple[int, int], list[int]] = {}
    for at, output in enumerate(outputs):
        alike.setdefault((output.form, id(output.dtype)), []).append(at)
    size = 1 + len(outputs) // _OUTPUTS_FOR_SHARING
    return [indexes[at : at + size] for indexes in alike.values() for at in range(0, len(indexes), size)]


class _OutputGroup:
    """Outputs of one type that lie one after another in memory, as importing a series costs far more than a slice."""

    def __init__(self, indexes: Sequence[int], output: _Output, rows: int) -> None:
        self._indexes, self._output = indexes, output
        # Each output starts at a whole byte of the validity bits.
        self._rows = rows if len(indexes) == 1 else rows + -rows % 8
        self._words = 1 if output.form == api.AS_VALUE else 2
        self._values = buffers.allocate(len(indexes) * self._rows * self._words, np.int64)
        self._validity = buffers.allocate(len(indexes) * -(-self._rows // 8), np.uint8)
        self._validity.fill(0xFF)

    def columns(self) -> Iterator[tuple[int, ArrowColumn]]:
        """The memory of each output, after its index."""
        validity, values = (each.reshape(len(self._indexes), -1) for each in (self._validity, self._values))
        return zip(self._indexes, map(ArrowColumn, validity, values), strict=True)

    def series(self, texts: list[Array], height: int, has_nil: Sequence[bool]) -> Iterator[tuple[int, pl.Series]]:
        """The first rows of each output, after its index."""
        indexes, whole = self._indexes, ArrowColumn(self._validity, self._values)
        self._values.reshape(len(indexes), -1)[:-1, height * self._words :] = 0
        length = (len(indexes) - 1) * self._rows + height
        values = _series(self._output, whole, texts, length, any(has_nil[at] for at in indexes))
        return ((at, values.slice(place * self._rows, height)) for place, at in enumerate(indexes))


class _BlockReading:
    """The calls of the kernel on one block. Each time that its outputs are full, they become a frame."""

    def __init__(self, window: LineBuffer, shape: RecordSpec, decoding: Decoding) -> None:
        self._window, self._shape = window, shape
        separator, quote, eol, escape = shape.dialect
        checked = {index: each for index, each in decoding.conversions.items() if index not in decoding.as_text}
        entries = [_column_entry(checked.get(index, _AS_TEXT), shape.dialect) for index in range(shape.width + 1)]
        self._outputs = _outputs(shape, decoding, {index for index in checked if entries[index][api.KIND] != api.TEXT})
        self._groups = _alike_outputs(self._outputs)
        self._columns = words(entries)
        self._record_columns = words(decoding.record)
        self._state = state = words([0] * api.STATE_WORDS)
        state[[api.SEPARATOR, api.QUOTE, api.EOL, api.ESCAPE]] = [*map(_sign, (separator, quote, eol, escape))]
        state[api.OUTPUT_SEPARATOR] = _sign(decoding.separator or separator)
        state[api.LEAST_WIDTH] = 1 if shape.pads else shape.width - shape.has_spare
        state[api.KEEPS_BLANK], state[api.MOST_BYTES] = shape.keep_blank, MOST_RECORD_BYTES
        state[api.STOP] = window.length
        self._block = buffers.with_slack(window.data, window.length, api.SLACK)
        self._rewritten_bytes = 0
        self._frames: list[pl.DataFrame] = []
        self._left: list[int] = []
        """The start and the line of each record that is left to the exact parser."""

    def run(self, kernels: Kernels) -> None:
        window, state = self._window, self._state
        # Too low a guess makes a second frame, which for a wide file costs more than the kernel does.
        sampled = min(window.length, max(_SAMPLED_BYTES, _SAMPLED_FOR_A_COLUMN * self._shape.width))
        lines = window.data.count(self._shape.dialect.eol, 0, sampled) * window.length // sampled
        # Blank lines make no rows, and only padding makes a row of less than a byte for each column.
        rows = min(lines + lines // 16, window.length // self._shape.width) + 8
        while state[api.AT] < window.length:
            before = int(state[api.AT])
            self._fill(kernels, rows)
            rows = min(2 * rows, int(rows * 1.25 * (window.length - state[api.AT]) / (state[api.AT] - before))) + 8

    def often_missed(self) -> list[int]:
        rows = sum(map(len, self._frames)) + len(self._left) // 2
        return np.flatnonzero(self._columns[:, api.MISSES] * ROWS_FOR_A_MISS > rows).tolist()

    def result(self) -> BlockRecords:
        window, exact = self._window, RecordCollector(self._window, self._shape)
        for start, line in sorted(zip(self._left[::2], self._left[1::2], strict=True)):
            exact.take(start, line)
        end, line_count, blanks = self._state[[api.AT, api.LINE, api.BLANK_COUNT]].tolist()
        parts = (*self._frames, exact.values()) if exact.rows else tuple(self._frames)
        return BlockRecords(parts, exact.rejects(), window, window.offset(end), line_count, blanks + exact.blanks)

    def _fill(self, kernels: Kernels, rows: int) -> None:
        """Reads up to this many records."""
        state, arguments = self._state, Buffers(api.READ_BUFFERS)
        lines, irregular = buffers.allocate(rows, np.int64), buffers.allocate(2 * rows, np.int64)
        groups = [_OutputGroup(indexes, self._outputs[indexes[0]], rows) for indexes in self._groups]
        memory = {at: column for group in groups for at, column in group.columns()}
        entries, texts = [], [self._block]
        for at, output in enumerate(self._outputs):
            entries.append((output.form, output.column, arguments.append(memory[at].values), 0))
            arguments.append(memory[at].validity)
        arguments[api.STATE], arguments[api.BLOCK], arguments[api.COLUMNS] = state, self._block, self._columns
        arguments[api.OUTPUTS] = outputs = words(entries)
        arguments[api.RECORD_COLUMNS], arguments[api.NIL_WORDS] = self._record_columns, words(_NIL_WORDS)
        arguments[api.LINES], arguments[api.IRREGULAR] = lines, irregular
        state[[api.ROW, api.IRREGULAR_COUNT, api.REWRITTEN_SIZE]] = 0
        while (status := arguments.call(kernels["read_records"])) not in (api.DONE, api.NEEDS_ROWS):
            if status == api.NEEDS_ROOM:
                self._add_room(arguments, texts)
            else:
                self._skip_record()
        height = int(state[api.ROW])
        self._left += irregular[: 2 * state[api.IRREGULAR_COUNT]].tolist()
        has_nil = [bool(entry[api.NIL_COUNT]) for entry in outputs.tolist()]
        series = {at: values for group in groups for at, values in group.series(texts, height, has_nil)}
        found = {output.name: series[at] for at, output in enumerate(self._outputs)}
        self._frames.append(frame_of(found | {"line": pl.Series(lines[:height])}, height))

    def _add_room(self, arguments: Buffers, texts: list[Array]) -> None:
        """Gives the kernel a new buffer for texts and records, as large as the rest of the block is likely to need."""
        state = self._state
        at, stop, used, needed = state[[api.AT, api.STOP, api.REWRITTEN_SIZE, api.ROOM_NEEDED]].tolist()
        self._rewritten_bytes += used
        likely = min(int(1.05 * self._rewritten_bytes * (stop - at) / max(1, at)), 2 * (stop - at))
        state[api.REWRITTEN_NUMBER], state[api.REWRITTEN_SIZE] = len(texts), 0
        size = 2 * needed + max(likely, min(stop - at, _SAMPLED_BYTES))
        arguments[api.REWRITTEN] = room = buffers.allocate(size, np.uint8)
        texts.append(room)

    def _skip_record(self) -> None:
        """Has the exact parser find where the record at which the kernel has stopped ends."""
        window, (start, line) = self._window, self._state[[api.AT, api.LINE]].tolist()
        end = parser_for(self._shape.dialect).record(window, start).end
        self._left += (start, line)
        self._state[[api.AT, api.LINE]] = end, line + window.data.count(self._shape.dialect.eol, start, end)


def _series(output: _Output, column: ArrowColumn, texts: list[Array], height: int, has_nil: bool) -> pl.Series:
    column, dtype = column if has_nil else column._replace(validity=column.validity[:0]), output.dtype
    if output.form != api.AS_VALUE:
        # Only records lie in the block, which is the first buffer.
        texts = texts if output.form == api.AS_RECORD else [np.empty(0, np.uint8), *texts[1:]]
        return imported(column._replace(texts=texts), _ARROW_TEXT, height)
    if dtype == NIL:
        return pl.repeat(None, height, eager=True)
    if isinstance(dtype, pl.Decimal):
        low = column.values[:height]
        wide = column._replace(values=np.stack([low, low >> 63], axis=1).ravel())
        return imported(wide, nanoarrow.decimal128(dtype.precision, dtype.scale), height)
    if dtype == DOUBLE:
        return imported(column, _ARROW_DOUBLE, height)
    longs = imported(column, _ARROW_LONG, height)
    return longs if dtype == LONG else longs.cast(dtype)

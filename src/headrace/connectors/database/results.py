"""A query's rows as typed fields.

Rows first become a *raw* frame, which has each column as the driver gave it, named by its index. Where the database
does not say what type a column has, all its values are seen before one is chosen, so that none is rounded.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import islice
from json import dumps
from operator import iadd
from types import NoneType
from typing import Any, TypeVar

import polars as pl

from headrace.connectors.database.columns import Column
from headrace.connectors.database.exact import exactly, places_needed
from headrace.sdk import Engine, Refusal, Refusals, RunError, Schema, quoted, suggest
from headrace.sdk.data import (
    BINARY,
    BOOLEAN,
    DATE,
    DOUBLE,
    LONG,
    MOST_DIGITS,
    NIL,
    STRING,
    frame_of,
    json_texts,
    merged_type,
    repeated,
    texts,
    type_name,
)

Row = Sequence[Any]
Decoder = Callable[[pl.Series, Column], pl.Series]
Item = TypeVar("Item")

_PLAIN: dict[type, pl.DataType] = {int: LONG, float: DOUBLE, str: STRING, bytes: BINARY, bool: BOOLEAN, date: DATE}
_BYTES = (bytes, bytearray, memoryview)
_FIRST_CHUNK, _LARGEST_CHUNK = 16, 50_000
# So many values are still in the processor's cache when they are converted.
_CACHED_VALUES, _LEAST_PIECE = 16_384, 512
_DAY = len("2024-01-31")
_MOST_SHOWN = 100
_EXACT_DOUBLES = 2**53
BUFFER_SHARE = 1 / 64
"""The share of the memory pool for rows that are buffered to be read once, for which the disk serves as well."""


def raw_frame(rows: Iterable[Row], columns: Sequence[Column]) -> pl.DataFrame:
    if not columns:
        return pl.DataFrame(height=sum(1 for _ in rows))
    # One flat list lets each row be freed as it comes, and is quicker to slice than rows are to transpose.
    return _unflattened(reduce(iadd, rows, []), columns)


def _unflattened(flat: list[Any], columns: Sequence[Column]) -> pl.DataFrame:
    series = {str(at): raw_series(flat[at :: len(columns)], column) for at, column in enumerate(columns)}
    return frame_of(series, len(flat) // len(columns))


class Chunker:
    """Cuts a stream of rows into chunks of about a batch's bytes, going by the row size of the previous chunk."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._size = min(_FIRST_CHUNK, engine.batch_rows)

    def split(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        items = iter(items)
        while chunk := list(islice(items, self._size)):
            yield chunk

    def raw_frames(self, rows: Iterator[Row], columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        while (raw := raw_frame(islice(rows, self._size), columns)).height:
            yield self.measure(raw)

    def piece_rows(self, width: int) -> int:
        """How many rows the next list for `joined_pieces` should have."""
        return min(self._size, max(_LEAST_PIECE, _CACHED_VALUES // width))

    def joined_pieces(self, pieces: Iterable[list[Any]], columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        """Makes chunks from lists of values, row after row. A chunk ends early where a column's type changes."""
        held, types, height = list[pl.DataFrame](), list[pl.DataType]([NIL] * len(columns)), 0
        for flat in pieces:
            raw = _unflattened(flat, columns)
            fits = all(NIL in (old, new) or old == new for old, new in zip(types, raw.dtypes, strict=True))
            if held and (not fits or height + raw.height > self._size):
                yield pl.concat(held, how="vertical_relaxed", rechunk=True)
                held, types, height = [], raw.dtypes, 0
            held.append(self.measure(raw))
            types = [old if new == NIL else new for old, new in zip(types, raw.dtypes, strict=True)]
            height += raw.height
        if held:
            yield pl.concat(held, how="vertical_relaxed", rechunk=True)

    def measure(self, frame: pl.DataFrame) -> pl.DataFrame:
        self.resize(frame.estimated_size() / max(1, frame.height))
        return frame

    def resize(self, row_bytes: float) -> None:
        self._size = min(self._size * 8, _LARGEST_CHUNK, self._engine.rows_in_batch(row_bytes))


class ResultTyper:
    """Chooses the field types of one query result, and converts its raw frames to them."""

    def __init__(self, columns: Sequence[Column], declared: Schema, decoder: Decoder) -> None:
        names = [column.name for column in columns]
        for name in {name for name in names if names.count(name) > 1 or not name}:
            what = f"two columns named {quoted(name)}" if name else "a column with no name"
            raise RunError(f"the query gives {what}\nName each with AS.")
        for name in declared.keys() - names:
            raise RunError(f"`types` names {quoted(name)}, and there is no such column\n{suggest(name, names)}")
        self.columns = columns
        self._decoder = decoder
        self._types = [_chosen(column, declared.get(column.name)) for column in columns]
        self._inferences = {at: _TypeInference(columns[at]) for at, dtype in enumerate(self._types) if dtype is None}

    @property
    def is_known(self) -> bool:
        """True if no type needs inferring. Otherwise `observe` must get every row before any is converted."""
        return not self._inferences

    @property
    def schema(self) -> dict[str, pl.DataType]:
        pairs = enumerate(zip(self.columns, self._types, strict=True))
        return {column.name: dtype or self._inferences[at].dtype for at, (column, dtype) in pairs}

    def observe(self, raw: pl.DataFrame) -> None:
        for at, inference in self._inferences.items():
            inference.observe(raw.to_series(at))

    def typed(self, raw: pl.DataFrame) -> tuple[dict[str, pl.Series], Refusals]:
        fields, refusals = {}, Refusals()
        for values, column, dtype in zip(raw, self.columns, self.schema.values(), strict=True):
            is_as_given = values.dtype == dtype or values.null_count() == len(values)
            fields[column.name] = typed = exactly(values if is_as_given else self._decoder(values, column), dtype)
            if typed.null_count() > values.null_count():
                advice = "" if dtype == STRING else f"; read it as text with `types: {{{column.name}: string}}`"
                refusals = cast_errors(values, typed, column.name, f" is not a {type_name(dtype)}{advice}") | refusals
        return fields, refusals


def cast_errors(given: pl.Series, made: pl.Series, field: str, why: str) -> Refusals:
    """An error for each value that a conversion turned into nil."""
    rows = (made.is_null() & given.is_not_null()).arg_true()
    failed = json_texts(given.gather(rows))
    shown = (text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}..." for text in failed)
    return {row: Refusal(field, text + why) for row, text in zip(rows, shown, strict=True)}


def _chosen(column: Column, declared: pl.DataType | None) -> pl.DataType | None:
    own = column.dtype
    if declared is None or (type(own) is type(declared) and isinstance(own, pl.Datetime | pl.List)):
        return own
    if declared.is_nested():
        raise RunError(f"{column.name} cannot be read as a {type_name(declared)}\nUse json.parse on it in a formula.")
    return declared


class _TypeInference:
    def __init__(self, column: Column) -> None:
        self._column = column
        self._guesses = list(column.guesses)
        self._merged: pl.DataType = NIL
        self._has_huge_long = False
        self._whole = self._written = self._needed = 0
        """The most digits of a decimal: before the point, after it, and after it but for zeros at the end."""

    def observe(self, values: pl.Series) -> None:
        if (values := values.drop_nulls()).is_empty():
            return
        self._guesses = _holding(self._guesses, values)
        self._merged = BINARY if BINARY in (self._merged, values.dtype) else merged_type(self._merged, values.dtype)
        self._has_huge_long |= values.dtype == LONG and not values.is_between(-_EXACT_DOUBLES, _EXACT_DOUBLES).all()
        if self._column.kind == "decimal":
            text = texts(values)
            whole, written = (text.str.extract(part).str.len_bytes() for part in (r"^-?0*([0-9]*)", r"\.([0-9]*)"))
            self._whole = max(self._whole, _most(whole))
            self._written = max(self._written, _most(written))
            self._needed = max(self._needed, _most(places_needed(text)))

    @property
    def dtype(self) -> pl.DataType:
        if self._column.kind == "decimal":
            scales = [each for each in (self._written, self._needed) if self._whole + each <= MOST_DIGITS]
            return pl.Decimal(MOST_DIGITS, scales[0]) if scales else STRING
        if self._guesses:
            return self._guesses[0]
        return STRING if self._merged == DOUBLE and self._has_huge_long else self._merged


def _holding(guesses: list[pl.DataType], values: pl.Series) -> list[pl.DataType]:
    """The types that hold all the values. Each holds what those before it do, except a midnight that has a zone."""
    for at, dtype in enumerate(guesses):
        if not exactly(values, dtype).has_nulls():
            later, may_have_times = guesses[at + 1 :], dtype == DATE and (texts(values).str.len_bytes() > _DAY).any()
            return [dtype, *(_holding(later, values) if may_have_times else later)]
    return []


def _most(numbers: pl.Series) -> int:
    most = numbers.max()
    return most if isinstance(most, int) else 0


def raw_series(values: Sequence[Any], column: Column) -> pl.Series:
    """Builds a series that holds every value. Polars' constructor would coerce them to the type of the first."""
    first = next((type(value) for value in islice(values, _FIRST_CHUNK) if value is not None), None)
    if first is str or (first is int and column.kind == "integer"):
        # For these, it refuses a value of any other type.
        with suppress(OverflowError, TypeError):
            return pl.Series(values, dtype=_PLAIN[first])
    kinds = set(map(type, values)) - {NoneType}
    if not kinds:
        return repeated(None, NIL, len(values))
    with suppress(OverflowError, TypeError):
        if len(kinds) == 1 and (dtype := _PLAIN.get(next(iter(kinds)))):
            return pl.Series(values, dtype=dtype)
    if kinds == {int, float} and all(type(value) is not int or abs(value) <= _EXACT_DOUBLES for value in values):
        return pl.Series([None if value is None else float(value) for value in values], dtype=DOUBLE)
    if kinds == {datetime} and len(zoned := {value.tzinfo is not None for value in values if value}) == 1:
        if zoned == {False}:
            return pl.Series(values, dtype=pl.Datetime("us"))
        return pl.Series([value and value.astimezone(UTC) for value in values], dtype=pl.Datetime("us", "UTC"))
    if not kinds.isdisjoint(_BYTES):
        encoded = (each if each is None or isinstance(each, _BYTES) else _text(each).encode() for each in values)
        return pl.Series([None if each is None else bytes(each) for each in encoded], dtype=BINARY)
    text = pl.Series([None if value is None else _text(value) for value in values], dtype=STRING)
    if column.kind == "any" and kinds <= {int, Decimal}:
        inference = _TypeInference(Column(column.name, "decimal"))
        inference.observe(text)
        return decimals if (decimals := exactly(text, inference.dtype)).null_count() == text.null_count() else text
    return text


def _text(value: object) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        fraction = f".{seconds.microseconds:06}" if seconds.microseconds else ""
        return f"{'-' if value.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds.seconds:02}{fraction}"
    return dumps(value, ensure_ascii=False, default=_text) if isinstance(value, list | Mapping) else str(value)

"""Casts between scalar types, and the rules for which values count as true."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial

import polars as pl

from headrace.data.parsing import parse
from headrace.data.text import as_text, texts
from headrace.data.types import BOOLEAN, DATE, DOUBLE, LONG, MOST_DIGITS, NIL, STRING, scale, type_name
from headrace.formula.frontend.literals import decimal_type
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import (
    JSON,
    NUMBERS,
    TEMPORALS,
    Function,
    ListLiteral,
    Term,
    Value,
    boolean,
    constant,
    kind_of,
    member_types,
    string,
)
from headrace.formula.operations import json_values, temporal
from headrace.formula.operations.digits import UNKNOWN_SCALE
from headrace.formula.operations.rounding import short_doubles_as_decimals
from headrace.formula.operations.series import completed, with_nil_unless

_SAMPLED = 50
_FALSE_JSON = r'^(?:false|""|-?0(?:\.0+)?(?:[eE].*)?|[\[{]\s*[\]}])$'


def truth(program: Program, term: Term) -> Value:
    """Whether a term counts as true in a condition. The result is never nil."""
    if isinstance(term, Function | ListLiteral):
        return constant(isinstance(term, Function) or bool(term.items), BOOLEAN)
    expr, dtype = term.expr, term.dtype
    match term.kind:
        case "boolean":
            holds = expr
        case "long" | "decimal":
            holds = expr != 0
        case "double":
            holds = program.column(expr).fill_nan(None) != 0
        case "string":
            holds = expr != ""
        case "binary":
            holds = expr.bin.size() > 0
        case "list":
            holds = expr.list.len() > 0
        case "dict" if isinstance(dtype, pl.Map):
            holds = expr.map.len() > 0
        case "json":
            holds = ~json_values.source(term).str.contains(_FALSE_JSON)
        case _:
            holds = pl.lit(False) if member_types(dtype) == {} else expr.is_not_null()
    return Value(holds.fill_null(False), BOOLEAN, is_always_false=term.is_always_false)


def cast(program: Program, value: Value, dtype: pl.DataType | None) -> Value:
    """Casts a value to a scalar type. A `dtype` of None means `decimal` with no precision or scale given."""
    if value.dtype == JSON:
        value = json_values.plain_text(program, value)
        value = string(value.expr.str.replace(r"\.0+$", "")) if dtype == LONG else value
    if dtype is None:
        if value.kind == "decimal":
            return value
        found = cast(program, value, pl.Decimal(MOST_DIGITS, _natural_scale(value)))
        return found._replace(is_stripped=value.dtype in (DOUBLE, STRING) and not value.is_constant)
    source, target = value.kind, kind_of(dtype)
    if value.dtype == dtype:
        return value
    if value.dtype == NIL:
        return Value(value.expr.cast(dtype), dtype, bound=0)
    if target == "string" and source not in ("list", "dict", "binary"):
        return _text(program, value)
    if source == "string" and target == "binary":
        return Value(value.expr.cast(dtype), dtype)
    if source == "string":
        return converted(program, value, dtype, partial(_parsed, dtype), "is not")
    if target == "boolean":
        value = program.store(value)
        return boolean(truth(program, value).expr).where(value.expr.is_not_null())
    if source == "boolean" and target in NUMBERS:
        return cast(program, Value(value.expr.cast(LONG), LONG, bound=1), dtype)
    if source in NUMBERS and target in NUMBERS:
        return _other_number(program, value, dtype)
    if source in TEMPORALS and dtype == DATE:
        return Value(temporal.wall_clock(program, value).cast(DATE), DATE)
    if source in TEMPORALS and target in TEMPORALS:
        return Value(temporal.instants(value).cast(dtype), dtype)
    hint = {"binary": "Use strings.from_bytes.", "list": "Use json.write or strings.join.", "dict": "Use json.write."}
    raise FormulaError(f"a {source} cannot be cast to {target}", hint=hint.get(source) if target == "string" else None)


def literals_as_decimals(values: Sequence[Value]) -> Sequence[Value]:
    """Makes constant doubles decimals if any value is a decimal: in `in.price * 1.1`, the 1.1 is meant exactly.

    If one of the constants is NaN or infinite, the decimals become doubles instead.
    """
    if not any(value.kind == "decimal" for value in values):
        return values
    doubles = [value.constant() if value.dtype == DOUBLE else None for value in values]
    if not all(double is None or math.isfinite(double) for double in doubles):
        return [Value(value.expr.cast(DOUBLE), DOUBLE) if value.kind == "decimal" else value for value in values]
    decimals = [None if double is None else Decimal(repr(double)) for double in doubles]
    pairs = zip(values, decimals, strict=True)
    return [value if decimal is None else constant(decimal, decimal_type(decimal)) for value, decimal in pairs]


def converted(
    program: Program,
    value: Value,
    dtype: pl.DataType,
    convert: Callable[[pl.Series], pl.Series],
    verb: str = "does not fit in",
) -> Value:
    """Converts by a function that gives nil where it cannot, and fails those rows."""
    value = program.store(value)
    return _checked(program, value, Value(program.call(convert, value.expr), dtype), verb)


def _checked(program: Program, value: Value, result: Value, verb: str) -> Value:
    result = program.store(result)
    fails = result.expr.is_null() & value.expr.is_not_null()
    program.check(fails, value, f" {verb} a {type_name(result.dtype)}", code="CAST_ERROR")
    return result


def _other_number(program: Program, value: Value, dtype: pl.DataType) -> Value:
    if dtype == DOUBLE:
        return Value(value.expr.cast(DOUBLE), DOUBLE)
    if dtype == LONG:
        value = program.store(value)
        return _checked(program, value, Value(value.expr.cast(LONG, strict=False), LONG), "does not fit in")
    if value.dtype == LONG and dtype == pl.Decimal(MOST_DIGITS, 0):
        return Value(value.expr.cast(dtype), dtype, value.bound or 2**63)
    assert isinstance(dtype, pl.Decimal)
    return converted(program, value, dtype, partial(_decimals, dtype))


def _decimals(dtype: pl.Decimal, numbers: pl.Series) -> pl.Series:
    """The numbers in this type, or nil where it has too few digits. A double is the number that it prints as."""
    if numbers.dtype == DOUBLE:
        return completed(short_doubles_as_decimals(numbers, dtype), numbers, lambda rest: parse(texts(rest), dtype))
    found = numbers.cast(dtype, strict=False)
    if scale(numbers.dtype) <= dtype.scale:
        return found
    return with_nil_unless(found, found.cast(numbers.dtype, strict=False).eq_missing(numbers))


def _parsed(dtype: pl.DataType, text: pl.Series) -> pl.Series:
    """Parses text without the spaces around it. Unless the first texts have some, only those that fail are stripped."""

    def stripped(rest: pl.Series) -> pl.Series:
        bare = rest.str.strip_chars()
        return parse(with_nil_unless(bare, bare.str.len_bytes() < rest.str.len_bytes()), dtype)

    if not (first := text.head(_SAMPLED)).equals(first.str.strip_chars()):
        return parse(text.str.strip_chars(), dtype)
    return completed(parse(text, dtype), text, stripped)


def _text(program: Program, value: Value) -> Value:
    if value.kind in TEMPORALS:
        return temporal.text(program, value)
    text = as_text(value.expr, value.dtype)
    if value.is_stripped and scale(value.dtype):
        text = text.str.strip_chars_end("0").str.strip_suffix(".")
    return string(text)


def _natural_scale(value: Value) -> int:
    if value.dtype not in (DOUBLE, STRING):
        return 0
    try:
        written = Decimal(str(value.constant()).strip())
        return decimal_type(written).scale if written.is_finite() else UNKNOWN_SCALE
    except (ArithmeticError, FormulaError):
        return UNKNOWN_SCALE

"""Changing a value's type: `as`, truth, and bringing branches to one type."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial

import polars as pl

from headrace.data.parsing import parse
from headrace.data.text import as_text, texts
from headrace.data.types import (
    DOUBLE,
    LONG,
    MOST_DIGITS,
    NIL,
    STRING,
    common_type,
    kind,
    scale,
    type_name,
    widen,
)
from headrace.formula import exact
from headrace.formula.literals import decimal_type
from headrace.formula.program import Program, Value, boolean, nil
from headrace.formula.syntax import FormulaError

NUMBERS = frozenset({"long", "double", "decimal"})
_DEFAULT_SCALE = 18


def constant(value: object, dtype: pl.DataType) -> Value:
    if value is None:
        return nil(dtype)
    bound = None
    if isinstance(value, Decimal):
        numerator, denominator = value.as_integer_ratio()
        digits = numerator * 10 ** scale(dtype) // denominator
        return Value(pl.lit(digits, dtype=pl.Int128).reinterpret(dtype=dtype), dtype, abs(digits), value)
    if dtype == LONG and isinstance(value, int):
        bound = abs(value)
    return Value(pl.lit(value, dtype=dtype), dtype, bound, value)


def truth(program: Program, value: Value) -> pl.Expr:
    """Whether the value counts as true. Never nil."""
    expr, dtype = value.expr, value.dtype
    match kind(dtype):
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
        case "dict" if isinstance(dtype, pl.Struct) and not dtype.fields:
            holds = pl.lit(False)
        case _:
            holds = expr.is_not_null()
    return holds.fill_null(False)


def cast(program: Program, value: Value, dtype: pl.DataType | None) -> Value:
    """`value as dtype`, where None is a `decimal` with no digits given."""
    if dtype is None:
        dtype = pl.Decimal(MOST_DIGITS, _natural_scale(value))
    source, target = kind(value.dtype), kind(dtype)
    if value.dtype == dtype or (source == target and source in ("list", "dict")):
        return value
    if source == "void":
        return nil(dtype)
    if target == "string" and source not in ("list", "dict", "binary"):
        return Value(as_text(value.expr, value.dtype), STRING)
    if source == "string" and target == "binary":
        return Value(value.expr.cast(dtype), dtype)
    if source == "string" and target not in ("list", "dict"):
        return _converted(program, value, dtype, lambda text: parse(text.str.strip_chars(), dtype), "is not")
    if target == "boolean":
        value = program.keep(value)
        return boolean(pl.when(value.expr.is_not_null()).then(truth(program, value)))
    if source == "boolean" and target in NUMBERS:
        return cast(program, Value(value.expr.cast(LONG), LONG, bound=1), dtype)
    if source in NUMBERS and target == "double":
        return Value(value.expr.cast(DOUBLE), DOUBLE)
    if source in NUMBERS and target == "long":
        return _converted(program, value, dtype, lambda numbers: numbers.cast(LONG, strict=False))
    if source in NUMBERS and target == "decimal":
        # By way of text, a double is the number that it prints as, and no digit is rounded away.
        return _converted(program, value, dtype, lambda numbers: parse(texts(numbers), dtype))
    if {source, target} <= {"date", "datetime"}:
        return Value(value.expr.cast(dtype), dtype)
    raise FormulaError(f"a {source} cannot be cast to {target}")


def to_one_type(values: Sequence[Value]) -> tuple[list[Value], pl.DataType]:
    """The values, with literal doubles made decimals if any is one, and the type that holds them all."""
    values = exact_beside_decimals(values)
    dtype: pl.DataType = NIL
    for value in values:
        common = common_type(dtype, value.dtype)
        if common is None:
            message = f"one branch is a {kind(dtype)} and another a {kind(value.dtype)}"
            raise FormulaError(message, hint="Cast one of them with `as`.")
        dtype = common
    return list(values), dtype


def widened(program: Program, value: Value, dtype: pl.DataType) -> Value:
    """The value as the type that `to_one_type` found."""
    if value.dtype == NIL:
        return nil(dtype)
    if isinstance(dtype, pl.Decimal) and value.dtype != dtype:
        return exact.rescale(program, value, dtype.scale)
    if value.dtype == LONG and dtype == DOUBLE and exact.bound(value) > 2**53:
        program.wants_bounds = True
        return _converted(program, value, dtype, partial(widen, dtype=dtype))
    return value if value.dtype == dtype else Value(value.expr.cast(dtype), dtype)


def exact_beside_decimals(values: Sequence[Value]) -> Sequence[Value]:
    """In `in.price * 1.1` with a decimal price, the 1.1 is meant exactly."""
    if not any(isinstance(value.dtype, pl.Decimal) for value in values):
        return values
    return [_as_written(value) for value in values]


def _as_written(value: Value) -> Value:
    if isinstance(value.constant, float) and math.isfinite(value.constant):
        written = Decimal(repr(value.constant))
        return constant(written, decimal_type(written))
    return value


def _natural_scale(value: Value) -> int:
    if value.dtype not in (DOUBLE, STRING):
        return scale(value.dtype)
    try:
        written = Decimal(str(value.constant).strip())
    except ArithmeticError:
        return _DEFAULT_SCALE
    return decimal_type(written).scale if written.is_finite() else _DEFAULT_SCALE


def _converted(
    program: Program,
    value: Value,
    dtype: pl.DataType,
    convert: Callable[[pl.Series], pl.Series],
    verb: str = "does not fit in",
) -> Value:
    """Converts by a function that gives nil where it cannot, and fails those rows."""
    value = program.keep(value)
    result = program.call(convert, value.expr)
    program.check(result.is_null() & value.expr.is_not_null(), value, f" {verb} a {type_name(dtype)}")
    return Value(result, dtype)

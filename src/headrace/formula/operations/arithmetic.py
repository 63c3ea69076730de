"""The operators `+ - * / // % **`: picks exact or floating-point arithmetic, and implements the latter."""

import operator as operators
from functools import partial, reduce

import polars as pl

from headrace.data.types import DOUBLE, LONG, NIL, keep_where
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import NUMBERS, TEMPORALS, Value, long, nil
from headrace.formula.operations import exact
from headrace.formula.operations.casts import cast, literals_as_decimals
from headrace.formula.operations.type_operators import JSON_HINT

# NumPy's `power` takes shortcuts for one exponent, which give other results than it gives for a column of them.
_NUMPY_NAMES = {"/": "divide", "%": "fmod", "**": "float_power"}


def calculate(program: Program, a: Value, operator: str, b: Value) -> Value:
    _require_numbers(operator, a, b)
    if NIL in (a.dtype, b.dtype):
        return nil()
    if operator == "//":
        return exact.truncated_quotient(program, cast(program, a, LONG), cast(program, b, LONG), b.dtype != LONG)
    if operator == "**":
        is_exact = a.kind == "decimal" and b.dtype == LONG
        return exact.power(program, a, b) if is_exact else _on_doubles(program, a, operator, b)
    a, b = literals_as_decimals([a, b])
    kinds = {a.kind, b.kind}
    if kinds == {"decimal", "double"}:
        raise FormulaError(
            f"{operator} on a decimal and a double would lose the decimal's exactness",
            hint="Cast one of them: `as double`, or `as decimal(P,S)`.",
        )
    if "double" in kinds or (operator == "/" and kinds == {"long"}):
        return _on_doubles(program, a, operator, b)
    if operator in ("+", "-"):
        return exact.add(program, a, operator, b)
    return {"*": exact.multiply, "/": exact.divide, "%": exact.remainder}[operator](program, a, b)


def negate(program: Program, a: Value) -> Value:
    _require_numbers("-", a)
    if a.dtype == NIL:
        return a
    return Value(-a.expr, DOUBLE) if a.dtype == DOUBLE else exact.add(program, long(0), "-", a)


def _require_numbers(operator: str, *values: Value) -> None:
    for value in values:
        if value.kind not in (*NUMBERS, "void"):
            hint = JSON_HINT if value.kind == "json" else None
            if value.kind in TEMPORALS:
                hint = "Use time.add_period, time.add_duration or time.days_between."
            if value.kind == "string":
                hint = "Cast it, as in `in.x as long`." + (" To join text, use `..`." if operator == "+" else "")
            raise FormulaError(f"{operator} needs numbers, not a {value.kind}", hint=hint)


def _on_doubles(program: Program, a: Value, operator: str, b: Value) -> Value:
    if operator in exact.OPERATORS:
        return Value(exact.OPERATORS[operator](a.expr.cast(DOUBLE), b.expr.cast(DOUBLE)), DOUBLE)
    if _may_divide_by_zero(a, operator, b):
        a, b = program.store(a), program.store(b)
        is_by_zero = (a.expr == 0) & (b.expr < 0) if operator == "**" else (b.expr == 0) & a.expr.is_not_null()
        exact.check_division(program, is_by_zero, a, f" {operator} ", b)
    # Polars divides by a constant by multiplying with its inverse, so that 49 / 49 is 0.9999999999999999, and its
    # remainder is not exact.
    return in_numpy(program, _NUMPY_NAMES[operator], a.expr.cast(DOUBLE), b.expr.cast(DOUBLE))


def _may_divide_by_zero(a: Value, operator: str, b: Value) -> bool:
    """False if a constant operand rules out a division by zero. A negative power divides by its base."""
    if operator != "**":
        return not b.constant()
    exponent = b.constant()
    return not a.constant() and (exponent is None or exponent < 0)


def in_numpy(program: Program, name: str, *doubles: pl.Expr) -> Value:
    """Applies a NumPy function to doubles. NumPy follows IEEE 754 where Polars does not."""
    return Value(program.call(partial(_numpy, name), *doubles, spread=False), DOUBLE)


def _numpy(name: str, *columns: pl.Series) -> pl.Series:
    import numpy as np

    with np.errstate(all="ignore"):
        result = pl.Series(getattr(np, name)(*(values.to_numpy() for values in columns)), dtype=DOUBLE)
    present = [values.is_not_null() for values in columns if values.has_nulls()]
    return keep_where(result, reduce(operators.and_, present)) if present else result

"""`+ - * / // % **`: which kind of arithmetic the operands call for, and that of doubles."""

import operator as operators

import polars as pl

from headrace.data.types import DOUBLE, LONG, NIL, kind
from headrace.formula import exact
from headrace.formula.casts import NUMBERS, cast, exact_beside_decimals
from headrace.formula.program import Program, Value, nil
from headrace.formula.syntax import FormulaError

_PLAIN = {"+": operators.add, "-": operators.sub, "*": operators.mul}
_NUMPY_NAMES = {"/": "divide", "%": "fmod", "**": "power"}


def calculate(program: Program, a: Value, operator: str, b: Value) -> Value:
    if NIL in (a.dtype, b.dtype):
        return nil()
    _require_numbers(operator, a, b)
    if operator == "//":
        return exact.cut_quotient(program, cast(program, a, LONG), cast(program, b, LONG), b.dtype != LONG)
    if operator == "**":
        is_exact = kind(a.dtype) == "decimal" and b.dtype == LONG
        return exact.power(program, a, b) if is_exact else _on_doubles(program, a, operator, b)
    a, b = exact_beside_decimals([a, b])
    kinds = {kind(a.dtype), kind(b.dtype)}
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
    if a.dtype == NIL:
        return a
    _require_numbers("-", a)
    return Value(-a.expr, DOUBLE) if a.dtype == DOUBLE else exact.negate(program, a)


def _require_numbers(operator: str, *values: Value) -> None:
    for value in values:
        if kind(value.dtype) not in NUMBERS:
            hint = None
            if kind(value.dtype) == "string":
                hint = "Cast it, as in `in.x as long`." + (" To join text, use `..`." if operator == "+" else "")
            raise FormulaError(f"{operator} needs numbers, not a {kind(value.dtype)}", hint=hint)


def _on_doubles(program: Program, a: Value, operator: str, b: Value) -> Value:
    x, y = a.expr.cast(DOUBLE), b.expr.cast(DOUBLE)
    if operator in _PLAIN:
        return Value(_PLAIN[operator](x, y), DOUBLE)

    # Polars divides by a constant by multiplying with its inverse, so that 49 / 49 is 0.9999999999999999, and its
    # remainder is not exact. NumPy follows IEEE 754.
    def compute(left: pl.Series, right: pl.Series) -> pl.Series:
        import numpy as np

        with np.errstate(all="ignore"):
            return pl.Series(getattr(np, _NUMPY_NAMES[operator])(left.to_numpy(), right.to_numpy()), dtype=DOUBLE)

    x, y = program.column(x), program.column(y)
    return Value(pl.when(x.is_not_null() & y.is_not_null()).then(program.call(compute, x, y)), DOUBLE)

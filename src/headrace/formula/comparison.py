"""`== != < <= > >=`. The result is never nil."""

import operator as operators

import polars as pl

from headrace.data.types import DOUBLE, NIL, common_type, kind
from headrace.formula.casts import NUMBERS, exact_beside_decimals
from headrace.formula.program import Program, Value, boolean
from headrace.formula.syntax import FormulaError

_ADVICE = "Cast one of them with `as`. If a reader inferred the type, declare its `fields`."
_ORDERS = {"<": operators.lt, "<=": operators.le, ">": operators.gt, ">=": operators.ge}
_ORDERED = [NUMBERS, {"string"}, {"date", "datetime"}]


def compare(program: Program, a: Value, operator: str, b: Value) -> Value:
    if operator in ("==", "!="):
        equal = _equal(program, a, b)
        return boolean(equal if operator == "==" else ~equal)
    if NIL in (a.dtype, b.dtype):
        return boolean(_both_nil(a, b) if "=" in operator else pl.lit(False))
    if not _are_ordered(a, b):
        raise FormulaError(f"{operator} cannot compare a {kind(a.dtype)} with a {kind(b.dtype)}", hint=_ADVICE)
    a, b, are_numbers = _comparable(program, a, b)
    if "=" in operator and a.constant is None and b.constant is None:
        a, b = program.keep(a), program.keep(b)
        holds = _ORDERS[operator](a.expr, b.expr).fill_null(_both_nil(a, b))
    else:
        holds = _ORDERS[operator](a.expr, b.expr).fill_null(False)
    return boolean(holds if are_numbers is None else holds & are_numbers)


def _equal(program: Program, a: Value, b: Value) -> pl.Expr:
    if _are_ordered(a, b):
        a, b, are_numbers = _comparable(program, a, b)
        equal = a.expr.eq_missing(b.expr)
        return equal if are_numbers is None else equal & are_numbers
    if a.dtype == b.dtype != NIL:
        return a.expr.eq_missing(b.expr)
    if a.dtype.is_nested() and kind(a.dtype) == kind(b.dtype):
        raise FormulaError(f"these {kind(a.dtype)}s hold different types, so they cannot be compared")
    if NIL not in (a.dtype, b.dtype) and None in (a.constant, b.constant):
        program.doubt(FormulaError(f"a {kind(a.dtype)} never equals a {kind(b.dtype)}", hint=_ADVICE))
    return _both_nil(a, b)


def _are_ordered(a: Value, b: Value) -> bool:
    return any({kind(a.dtype), kind(b.dtype)} <= family for family in _ORDERED)


def _both_nil(a: Value, b: Value) -> pl.Expr:
    return a.expr.is_null() & b.expr.is_null()


def _comparable(program: Program, a: Value, b: Value) -> tuple[Value, Value, pl.Expr | None]:
    """The two as types that Polars compares rightly and, for doubles, where neither is NaN: it orders NaN last."""
    a, b = exact_beside_decimals([a, b])
    if DOUBLE in (a.dtype, b.dtype):
        a, b = (program.keep(value._replace(expr=value.expr.cast(DOUBLE), dtype=DOUBLE)) for value in (a, b))
        return a, b, a.expr.is_not_nan().fill_null(True) & b.expr.is_not_nan().fill_null(True)
    if a.dtype.is_temporal() and (dtype := common_type(a.dtype, b.dtype)) is not None:
        a, b = (value._replace(expr=value.expr.cast(dtype), dtype=dtype) for value in (a, b))
    return a, b, None

"""The comparison operators `== != === !== < <= > >=`, whose result is never nil."""

import operator as operators
from functools import partial

import polars as pl

from headrace.data.parsing import parse
from headrace.data.types import BOOLEAN, DATE, DOUBLE, LONG, NIL, STRING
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
    all_present,
    boolean,
    long,
    member_types,
    string,
)
from headrace.formula.operations import casts, coercion, containers, dicts, json_values, lists, mixed_numbers, temporal

_ADVICE = "Cast one of them with `as`. If a reader inferred the type, declare its `fields`."
_BOOLEAN_ADVICE = "Write `a < b && b < c` for a range, and `not (a < b)` with parentheses."
_ORDERS = {"<": operators.lt, "<=": operators.le, ">": operators.gt, ">=": operators.ge}
_ORDERED = [NUMBERS, {"string"}, TEMPORALS]
_PLAIN_LISTS = [pl.List(dtype) for dtype in (BOOLEAN, LONG, STRING, DATE)]
_JSON_TYPES = {"string": STRING, "boolean": BOOLEAN, "long": LONG, "double": DOUBLE}


def compare(program: Program, left: Term, operator: str, right: Term) -> Value:
    if operator not in _ORDERS:
        holds = equal(program, left, right, strictly=len(operator) == 3)
        return boolean(holds if operator[0] == "=" else ~holds)
    a, b = coercion.as_value(program, left), coercion.as_value(program, right)
    if NIL in (a.dtype, b.dtype):
        return boolean(_both_nil(a, b) if "=" in operator else pl.lit(False))
    if (a.dtype == JSON) != (b.dtype == JSON):
        return boolean(_with_json(program, a, operator, b))
    if not _are_ordered(a, b):
        hint = _BOOLEAN_ADVICE if a.dtype == BOOLEAN else _ADVICE
        raise FormulaError(f"{operator} cannot compare a {a.kind} with a {b.kind}", hint=hint)
    a, b, are_numbers = _comparable(program, a, b)
    if "=" in operator and not (a.expr.meta.is_literal() and b.expr.meta.is_literal()):
        a, b = program.store(a), program.store(b)
    may_both_be_nil = "=" in operator and not any(
        value.is_constant and not value.series().has_nulls() for value in (a, b)
    )
    holds = _ORDERS[operator](a.expr, b.expr).fill_null(_both_nil(a, b) if may_both_be_nil else False)
    return boolean(holds if are_numbers is None else holds & are_numbers)


def order(program: Program, a: Value, b: Value) -> Value:
    """Three-way comparison, giving -1, 0 or 1. Nil comes first, then NaN."""
    a, b = program.store(a), program.store(b)

    def is_after(x: Value, y: Value, operator: str) -> pl.Expr:
        is_number = [each.expr.is_not_nan() if each.dtype == DOUBLE else each.expr.is_not_null() for each in (x, y)]
        by_rank = (x.expr.is_not_null() & y.expr.is_null()) | (is_number[0] & ~is_number[1]).fill_null(False)
        return (compare(program, a, operator, b).expr | by_rank).cast(pl.Int8)

    return long(is_after(a, b, ">") - is_after(b, a, "<"))._replace(bound=1)


def equal(program: Program, left: Term, right: Term, strictly: bool = False) -> pl.Expr:
    """Tests two terms for equality. With `strictly`, their types and their time zones must be the same too."""
    if isinstance(left, Function) or isinstance(right, Function):
        return pl.lit(False)
    if isinstance(left, ListLiteral) and isinstance(right, ListLiteral):
        pairs = [equal(program, x, y, strictly) for x, y in zip(left.items, right.items, strict=False)]
        return pl.all_horizontal(pl.lit(len(left.items) == len(right.items)), *pairs)
    a, b = coercion.as_value(program, left), coercion.as_value(program, right)
    if NIL in (a.dtype, b.dtype):
        return _both_nil(a, b)
    if a.dtype == b.dtype == JSON:
        raise FormulaError("two JSON values cannot be compared", hint="Cast one of them with `as`.")
    if JSON in (a.dtype, b.dtype):
        return _with_json(program, a, "===" if strictly else "==", b)
    if a.kind != b.kind and (strictly or not _are_ordered(a, b)):
        if not (a.is_constant and b.is_constant):
            how = " exactly" if strictly and _are_ordered(a, b) else ""
            program.warn(FormulaError(f"a {a.kind} never equals a {b.kind}{how}", hint=_ADVICE))
        return _both_nil(a, b)
    if a.kind in ("list", "dict"):
        a, b = program.store(a), program.store(b)
        return program.column((all_present(a, b) & _same_items(program, a, b, strictly)) | _both_nil(a, b))
    if strictly and a.kind == "datetime":
        a, b = program.store(a), program.store(b)
        same_zone = temporal.zone_of(a).expr.eq_missing(temporal.zone_of(b).expr) | a.expr.is_null()
        return equal(program, a, b) & same_zone
    a, b, are_numbers = _comparable(program, a, b)
    holds = a.expr.eq_missing(b.expr)
    return holds if are_numbers is None else holds & are_numbers


def _same_items(program: Program, a: Value, b: Value, strictly: bool) -> pl.Expr:
    """Whether two lists, or two dicts, have equal items. The result is undefined where either is nil."""
    if a.dtype == b.dtype and a.dtype in _PLAIN_LISTS:
        a, b = program.broadcast([a, b])
        return a.expr.eq_missing(b.expr)
    same_size = containers.size(program, a).expr.eq_missing(containers.size(program, b).expr)

    def matches(item: Value, key: Value) -> pl.Expr:
        other = containers.access(program, b, key)
        return containers.has(program, b, key).expr & equal(program, item, other, strictly)

    if member_types(b.dtype) is not None:
        a, b = b, a
    if member_types(a.dtype) is not None:
        members = dicts.members(program, a).items()
        return pl.all_horizontal(same_size, *(matches(member, string(key)) for key, member in members))

    def differs(item: Value, index: Value) -> Value:
        return boolean(~matches(*((item, index) if a.kind == "list" else dicts.key_and_value(program, item)[::-1])))

    return same_size & lists.first_index(program, a if a.kind == "list" else dicts.entries(a), differs).expr.is_null()


def _with_json(program: Program, a: Value, operator: str, b: Value) -> pl.Expr:
    """Compares JSON with a typed value. The result is false where the JSON holds another kind of value."""
    a, b = program.store(a), program.store(b)
    document, other = (a, b) if a.dtype == JSON else (b, a)
    if other.kind in ("list", "dict"):
        candidates = [json_values.unpacked(program, document, other.kind)]
    elif other.kind == "decimal":
        # A number that the decimal's type cannot hold is not equal to it, and is ordered as a double.
        number = program.store(document.where(json_values.kind_name(program, document).is_in(["long", "double"])))
        exactly = other.with_expr(program.call(partial(parse, dtype=other.dtype), json_values.source(number)))
        candidates = [exactly]
        if operator in _ORDERS:
            candidates.append(casts.cast(program, number.where(exactly.expr.is_null()), DOUBLE))
    elif other.kind in _JSON_TYPES:
        found, candidates = json_values.kind_name(program, document), []
        for kind in ("long", "double") if other.kind in NUMBERS else (other.kind,):
            candidates.append(casts.cast(program, document.where(found == kind), _JSON_TYPES[kind]))
    else:
        raise FormulaError(f"JSON cannot be compared with a {other.kind}", hint=f"Cast it `as {other.kind}`.")
    tests = []
    for candidate in map(program.store, candidates):
        left, right = (candidate, other) if document is a else (other, candidate)
        tests.append(candidate.expr.is_not_null() & compare(program, left, operator, right).expr)
    return program.column(pl.any_horizontal(*tests, _both_nil(a, b) & ("=" in operator)))


def _are_ordered(a: Value, b: Value) -> bool:
    return any({a.kind, b.kind} <= family for family in _ORDERED)


def _both_nil(a: Value, b: Value) -> pl.Expr:
    return a.expr.is_null() & b.expr.is_null()


def _comparable(program: Program, a: Value, b: Value) -> tuple[Value, Value, pl.Expr | None]:
    """Both values in types that Polars compares correctly, and a mask of the rows without NaN, which it orders last."""
    a, b = casts.literals_as_decimals([a, b])
    if DOUBLE in (a.dtype, b.dtype):
        may_be_nan = [
            value.dtype == DOUBLE and (not value.is_constant or value.constant() != value.constant())
            for value in (a, b)
        ]
        if a.dtype != DOUBLE:
            a, b = mixed_numbers.as_doubles(program, a, b)
        elif b.dtype != DOUBLE:
            b, a = mixed_numbers.as_doubles(program, b, a)
        a, b = program.store(a), program.store(b)
        tests = [value.expr.is_not_nan().fill_null(True) for value, may in zip((a, b), may_be_nan, strict=True) if may]
        return a, b, pl.all_horizontal(tests) if tests else None
    if a.kind in TEMPORALS and not a.dtype == b.dtype == DATE:
        return long(temporal.instants(a)), long(temporal.instants(b)), None
    return a, b, None

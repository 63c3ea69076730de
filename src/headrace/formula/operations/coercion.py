"""Type coercion: gives one type to the branches of a choice, the items of a list, or a result and its field."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import polars as pl

from headrace.data.types import ANY_LIST, DATETIME, DOUBLE, LONG, MOST_DIGITS, NIL, STRING, common_type, scale, widen
from headrace.formula import zones
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import (
    JSON,
    TEMPORALS,
    ZONED,
    Function,
    Term,
    Value,
    item_type,
    kind_of,
    member_types,
    nil,
    string,
)
from headrace.formula.operations import casts, dicts, exact, json_values, lists, temporal

# Polars walks an expression by recursion, so a longer chain of cases is cut into working columns.
_MAX_NESTED_CASES = 40


class MismatchError(Exception):
    """Raised when two types have no common type. Its arguments are their kinds."""


def common_dtype(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    """The narrowest type that holds values of all these types. Raises MismatchError."""
    distinct = [dtype for dtype in dict.fromkeys(dtypes) if dtype != NIL]
    if len(distinct) < 2:
        return distinct[0] if distinct else NIL
    kinds = {kind_of(dtype) for dtype in distinct}
    if JSON in distinct:
        return JSON if kinds & {"list", "dict"} else common_dtype([dtype for dtype in distinct if dtype != JSON])
    if kinds == {"list"}:
        return pl.List(common_dtype([item_type(dtype) for dtype in distinct]))
    if kinds == {"dict"}:
        return _common_dict(distinct)
    if kinds <= TEMPORALS and (ZONED in distinct or len(set(map(zones.zone_of_type, distinct))) > 1):
        return ZONED

    def both(a: pl.DataType, b: pl.DataType) -> pl.DataType:
        if (dtype := common_type(a, b)) is None:
            raise MismatchError(kind_of(a), kind_of(b))
        return dtype

    return reduce(both, distinct)


def _common_dict(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    """The common type of dicts: a map if their keys differ or, if no map can hold the values, a struct of all keys."""
    shapes = [types for dtype in dtypes if (types := member_types(dtype)) is not None]
    maps = [item_type(dtype) for dtype in dtypes if isinstance(dtype, pl.Map)]
    if maps or any(shape.keys() != shapes[0].keys() for shape in shapes):
        try:
            return pl.Map(STRING, common_dtype([*maps, *(dtype for shape in shapes for dtype in shape.values())]))
        except MismatchError:
            if maps:
                raise
    keys = dict.fromkeys(key for shape in shapes for key in shape)
    return pl.Struct({key: common_dtype([shape[key] for shape in shapes if key in shape]) for key in keys})


def unified(values: Sequence[Value], noun: str) -> tuple[Sequence[Value], pl.DataType]:
    """The values, with double literals made decimals if any is a decimal, and a type to which all can be widened."""
    values = casts.literals_as_decimals(values)
    try:
        return values, common_dtype([value.dtype for value in values])
    except MismatchError as mismatch:
        a, b = mismatch.args
        are_containers = all(value.kind in ("list", "dict", "void") for value in values)
        verb = "holds" if are_containers and {a, b} - {"list", "dict"} else "is"
        raise FormulaError(f"one {noun} {verb} a {a} and another a {b}", hint="Cast one of them with `as`.") from None


def widened(program: Program, value: Value, dtype: pl.DataType) -> Value:
    """Converts a value to the type that `common_dtype` found, or JSON to any type."""
    if value.dtype == dtype:
        return value
    if value.dtype == NIL and dtype.is_nested():
        return nil(dtype)
    if dtype == JSON:
        return json_values.wrapped(program, json_values.serialised(program, value))
    if dtype == ZONED:
        value = program.store(value if value.kind in TEMPORALS else casts.cast(program, value, DATETIME))
        return temporal.zoned(program, temporal.instants(value), temporal.zone_of(value))
    if value.dtype == JSON and (types := member_types(dtype)) is not None:
        value = program.store(value)
        is_dict = _checked_kind(program, value, json_values.members_of(program, value), "dict")
        members = {key: widened(program, json_values.member(program, value, key), types[key]) for key in types}
        return dicts.record(program, members, is_dict)
    if value.dtype == JSON and dtype.is_nested():
        value = unpacked(program, value, kind_of(dtype))
        return value if value.dtype == dtype else widened(program, value, dtype)
    if isinstance(dtype, pl.List):
        return lists.mapped(program, value, lambda item, _: widened(program, item, item_type(dtype)))
    if isinstance(dtype, pl.Map):
        return dicts.map_of(program, entries(program, value, item_type(dtype)))
    if (types := member_types(dtype)) is not None:
        value = program.store(value)
        if isinstance(value.dtype, pl.Map):
            found = {key: Value(value.expr.map.get(pl.lit(key)), item_type(value.dtype)) for key in types}
        else:
            found = dicts.members(program, value)
        return dicts.record(program, {key: widened(program, found.get(key, nil()), types[key]) for key in types}, value)
    if value.kind in ("long", "decimal") and dtype == pl.Decimal(MOST_DIGITS, max(scale(dtype), scale(value.dtype))):
        return exact.rescale(program, value, scale(dtype))
    if value.dtype == LONG and dtype == DOUBLE and exact.bound(value) > 2**53:
        program.wants_bounds = True
        return casts.converted(program, value, dtype, partial(widen, dtype=dtype))
    return casts.cast(program, value, dtype)


def unpacked(program: Program, value: Value, kind: str) -> Value:
    """Unpacks JSON into a list or a dict, and fails the rows in which it is something else."""
    value = program.store(value)
    return _checked_kind(program, value, json_values.unpacked(program, value, kind), kind)


def _checked_kind(program: Program, value: Value, found: Value, kind: str) -> Value:
    """Fails the rows that have JSON, but in which none of this kind was `found`."""
    shown = string(json_values.source(value))
    program.check(found.expr.is_null() & value.expr.is_not_null(), shown, f" is not a {kind}", code="CAST_ERROR")
    return found


def entries(program: Program, mapping: Value, dtype: pl.DataType | None = None) -> Value:
    """Any dict as a list of keys and values, with the values of this type or else their common one."""
    if isinstance(mapping.dtype, pl.Map):
        if dtype in (None, item_type(mapping.dtype)):
            return dicts.entries(mapping)

        def retyped(key: Value, value: Value) -> Value:
            return dicts.entry(program, key, widened(program, value, dtype or NIL))

        return dicts.for_each_entry(program, dicts.entries(mapping), retyped)
    mapping = program.store(mapping)
    members = dicts.members(program, mapping)
    values: Sequence[Value] = list(members.values())
    if dtype is None:
        values, dtype = unified(values, "value of this dict")
    pairs = [
        dicts.entry(program, string(key), widened(program, value, dtype))
        for key, value in zip(members, values, strict=True)
    ]
    return _list_of(program, pairs, pl.Struct({"key": STRING, "value": dtype})).where(mapping.expr.is_not_null())


def as_value(program: Program, term: Term) -> Value:
    if isinstance(term, Function):
        message = f"{term.name} is a function, but a value is needed here"
        raise FormulaError(message, hint="Call it, with its arguments in parentheses.")
    if isinstance(term, Value):
        return term
    values, dtype = unified([as_value(program, item) for item in term.items], "item")
    return _list_of(program, [widened(program, value, dtype) for value in values], dtype)


def _list_of(program: Program, values: Sequence[Value], dtype: pl.DataType) -> Value:
    program.check_nesting(pl.List(dtype))
    values = program.broadcast(values)
    expr = pl.list([value.expr for value in values]) if values else pl.lit([], dtype=ANY_LIST).cast(pl.List(dtype))
    return program.store(Value(expr, pl.List(dtype)))


def choose(program: Program, cases: Sequence[tuple[pl.Expr, Term]], noun: str = "branch") -> Term:
    """Picks each row's value from cases, each a mask and a result. Exactly one mask is true in each row."""
    if len(cases) == 1:
        return cases[0][1]
    if any(isinstance(term, Function) for _, term in cases):
        for taken, term in cases:
            if Value(taken, pl.Boolean()).constant():
                return term
        raise FormulaError("a function cannot be chosen row by row", hint="Call it inside each branch instead.")

    def each_where_taken(change: Callable[[Any], Value], terms: Sequence[Term]) -> list[Value]:
        changed = []
        for (taken, _), term in zip(cases, terms, strict=True):
            with program.only_where(taken):
                changed.append(change(term))
        return changed

    given, dtype = unified(each_where_taken(partial(as_value, program), [term for _, term in cases]), noun)
    values = each_where_taken(lambda value: widened(program, value, dtype), given)
    values = list(program.broadcast(values, *(taken for taken, _ in cases)))
    result = values[-1].expr
    for index in reversed(range(len(cases) - 1)):
        result = pl.when(cases[index][0]).then(values[index].expr).otherwise(result)
        if index and index % _MAX_NESTED_CASES == 0:
            result = program.column(result)
    bound = max(map(exact.bound, values)) if kind_of(dtype) in ("long", "decimal") else None
    decimals = [value for value in given if value.kind == "decimal"]
    return Value(result, dtype, bound, is_stripped=bool(decimals) and all(value.is_stripped for value in decimals))


def either(program: Program, holds: pl.Expr, then: Term, otherwise: Term) -> Value:
    """Chooses between two items by a condition, for library functions. A nil condition is false."""
    holds = program.column(holds.fill_null(False))
    return program.store(as_value(program, choose(program, [(holds, then), (~holds, otherwise)], "item")))


def as_field(program: Program, value: Value) -> Value:
    """Converts a result to a type that a field can have: JSON to text, and a `ZONED` datetime to UTC."""
    return widened(program, value, _field_type(value.dtype))


def _field_type(dtype: pl.DataType) -> pl.DataType:
    if isinstance(dtype, pl.List):
        return pl.List(_field_type(item_type(dtype)))
    if isinstance(dtype, pl.Map):
        return pl.Map(STRING, _field_type(item_type(dtype)))
    if (types := member_types(dtype)) is not None:
        return pl.Struct({key: _field_type(member) for key, member in types.items()})
    return DATETIME if dtype == ZONED else STRING if dtype == JSON else dtype

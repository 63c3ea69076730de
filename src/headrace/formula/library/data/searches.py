"""Functions of the `data` library that search. A search stops at its match, so later errors are ignored."""

from collections.abc import Callable
from functools import partial

import polars as pl

from headrace.data.types import DOUBLE
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import (
    Function,
    ListLiteral,
    Term,
    Value,
    boolean,
    item_type,
    kind_of,
    long,
    member_types,
)
from headrace.formula.library.data.items import passes
from headrace.formula.library.declaration import Library
from headrace.formula.operations import containers, dicts, lists
from headrace.formula.operations.coercion import as_value
from headrace.formula.operations.comparison import equal

PART = Library("data")

_HASHABLE_KINDS = ("string", "long", "double", "decimal", "date", "boolean")


def _first(program: Program, xs: Value, p: Function, wanted: bool = True, backwards: bool = False) -> Value:
    return lists.first_index(program, xs, lambda *item: boolean(passes(program, p, *item).expr == wanted), backwards)


@PART.function("find_index(list xs, function p) -> long")
def find_index(program: Program, xs: Value, p: Function) -> Value:
    """The index of the first item for which `p` holds, or nil.

    > data.find_index([3, 8, 9], (x) -> x > 5)
    1
    """
    return _first(program, xs, p)


@PART.function("find_last_index(list xs, function p) -> long")
def find_last_index(program: Program, xs: Value, p: Function) -> Value:
    """The index of the last item for which `p` holds, or nil.

    > data.find_last_index([3, 8, 9], (x) -> x > 5)
    2
    """
    return _first(program, xs, p, backwards=True)


@PART.function("find(list xs, function p) -> any")
def find(program: Program, xs: Value, p: Function) -> Value:
    """The first item for which `p` holds, or nil.

    > data.find([3, 8, 9], (x) -> x > 5)
    8
    """
    return lists.item_at(program, xs, find_index(program, xs, p))


@PART.function("find_last(list xs, function p) -> any")
def find_last(program: Program, xs: Value, p: Function) -> Value:
    """The last item for which `p` holds, or nil.

    > data.find_last([3, 8, 9], (x) -> x > 5)
    9
    """
    return lists.item_at(program, xs, find_last_index(program, xs, p))


@PART.function("any?(list xs, function p) -> boolean")
def for_any(program: Program, xs: Value, p: Function) -> Value:
    """Whether `p` holds for an item.

    > data.any?([1, nil], core.nil?)
    true
    """
    return lists.holds_for_any(program, xs, partial(passes, program, p))


@PART.function("none?(list xs, function p) -> boolean")
def for_none(program: Program, xs: Value, p: Function) -> Value:
    """Whether `p` holds for no item.

    > data.none?([1, 2], (x) -> x < 0)
    true
    """
    return boolean(~for_any(program, xs, p).expr)


@PART.function("all?(list xs, function p) -> boolean")
def for_all(program: Program, xs: Value, p: Function) -> Value:
    """Whether `p` holds for every item, as it does if there are none.

    > data.all?([1, 2], (x) -> x > 1)
    false
    """
    return boolean(~lists.holds_for_any(program, xs, lambda *item: boolean(~passes(program, p, *item).expr)).expr)


def _declare_cut(verb: str, when: str, text: str, test: str, result: str) -> None:
    def cut(program: Program, p: Function, xs: Value) -> Value:
        size = lists.size(xs).expr
        at = _first(program, xs, p, wanted=when == "until").expr.fill_null(size)
        return lists.sliced(program, xs, *((long(0).expr, at) if verb == "take" else (at, size)))

    example = f"> data.{verb}_{when}((x) -> {test}, [1, 2, 9, 1])\n{result}"
    PART.function(f"{verb}_{when}(function p, list xs) -> list", f"{text}\n\n{example}")(cut)


_declare_cut("take", "while", "The items before the first for which `p` does not hold.", "x < 5", "[1,2]")
_declare_cut("take", "until", "The items before the first for which `p` holds.", "x > 5", "[1,2]")
_declare_cut("drop", "while", "The items from the first for which `p` does not hold.", "x < 5", "[9,1]")
_declare_cut("drop", "until", "The items from the first for which `p` holds.", "x > 5", "[9,1]")


@PART.function("contains?(collection xs, x) -> boolean")
def contains(program: Program, xs: Term, x: Term) -> Value:
    """Whether `x` is one of its values. It must be of their type: a long is not the same as a double.

    > data.contains?(["DE", "AT", "CH"], "AT")
    true
    """
    values = _comparable(program, _values(program, xs), x)
    if isinstance(values, Value) and isinstance(x, Value) and _can_use_set(values, x):
        is_number = x.expr.is_not_nan().fill_null(True) if x.dtype == DOUBLE else True
        found = x.expr.is_in(values.expr, nulls_equal=True) & is_number
    elif isinstance(values, Value):
        found = lists.holds_for_any(program, values, lambda item, _: _is_same(program, item, x)).expr.fill_null(False)
    else:
        found = _index_of(program, values, x, lambda _: pl.lit(True)).expr.is_not_null()
    return boolean(found).where(containers.size(program, xs).expr.is_not_null())


def _can_use_set(values: Value, x: Value) -> bool:
    is_alike = x.kind in _HASHABLE_KINDS and values.dtype == pl.List(x.dtype)
    return is_alike and values.is_constant and not values.series().has_nulls()


@PART.function("index_of(list xs, x, long start=0) -> long")
def index_of(program: Program, xs: Term, x: Term, start: Value) -> Value:
    """The index of the first `x` at or after `start`, or -1.

    > data.index_of(["a", "b", "a"], "a", 1)
    2
    """
    found = _index_of(
        program, xs, x, lambda at: pl.lit(True) if start.constant() == 0 else at >= start.expr
    ).expr.fill_null(-1)
    return long(found).where(containers.size(program, xs).expr.is_not_null() & start.expr.is_not_null())


@PART.function("last_index_of(list xs, x, long end=nil) -> long")
def last_index_of(program: Program, xs: Term, x: Term, end: Value) -> Value:
    """The index of the last `x` at or before `end`, or -1.

    > data.last_index_of(["a", "b", "a"], "z")
    -1
    """
    found = _index_of(program, xs, x, lambda at: (at <= end.expr).fill_null(True), backwards=True)
    return long(found.expr.fill_null(-1)).where(containers.size(program, xs).expr.is_not_null())


@PART.function("key_of(dict xs, x) -> string")
def key_of(program: Program, xs: Value, x: Term) -> Value:
    """The first key whose value is `x`, or nil.

    > data.key_of({:low 1, :high 9}, 9)
    "high"
    """
    at = _index_of(program, _values(program, xs), x, lambda _: xs.expr.is_not_null())
    return lists.item_at(program, containers.keys_of(program, xs), at)


def _values(program: Program, xs: Term) -> Term:
    if not isinstance(xs, Value) or xs.kind == "list":
        return xs
    if member_types(xs.dtype) is None:
        return containers.values_of(program, xs)
    return ListLiteral(tuple(dicts.members(program, xs).values()))


def _comparable(program: Program, xs: Term, x: Term) -> Term:
    """The list to search. A search that the types rule out is refused, as a field's type may have been inferred."""
    if _is_constant(xs) and _is_constant(x):
        return xs
    values = as_value(program, xs)
    kinds = {kind_of(item_type(values.dtype)), x.kind}
    if len(kinds) > 1 and kinds.isdisjoint(["void", "json"]):
        message = f"a {x.kind} is never the same as one of these {kind_of(item_type(values.dtype))}s"
        raise FormulaError(message, hint="Give both one type, or compare with == in data.any?.")
    return values


def _is_constant(term: Term) -> bool:
    if isinstance(term, ListLiteral):
        return all(map(_is_constant, term.items))
    return not isinstance(term, Value) or term.is_constant


def _is_same(program: Program, item: Term, x: Term) -> Value:
    return boolean(equal(program, item, x, strictly=True).fill_null(False))


def _index_of(
    program: Program, xs: Term, x: Term, counts: Callable[[pl.Expr], pl.Expr], backwards: bool = False
) -> Value:
    def is_it(item: Term, at: Value) -> Value:
        return boolean(_is_same(program, item, x).expr & counts(at.expr).fill_null(False))

    xs = _comparable(program, xs, x)
    if not isinstance(xs, ListLiteral):
        return lists.first_index(program, as_value(program, xs), is_it, backwards)
    found = [pl.when(is_it(item, long(at)).expr).then(at) for at, item in enumerate(xs.items)]
    return long(pl.coalesce(*(found[::-1] if backwards else found), pl.lit(None)))

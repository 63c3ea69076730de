"""Higher-order functions of the `data` library, such as `map`, `filter`, `sort` and `reduce`."""

from collections.abc import Callable
from functools import partial

import polars as pl

from headrace.data.flat import counting, grouped, items_of, parents_of
from headrace.data.types import LONG, STRING
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import (
    Function,
    ListLiteral,
    Term,
    Value,
    boolean,
    is_nil,
    item_type,
    kind_of,
    long,
    member_types,
    string,
)
from headrace.formula.library.data.building import flatten
from headrace.formula.library.data.items import MAX_UNROLLED, CollectionItems, applied, passes
from headrace.formula.library.declaration import Library
from headrace.formula.operations import casts, coercion, containers, dicts, functions, lists, loops
from headrace.formula.operations.coercion import as_value
from headrace.formula.operations.comparison import compare, order

PART = Library("data")

_MAX_WIDENINGS = 4
_PER_INDEX = "Python runs once for each place in the longest list, though not for each row."


@PART.function("map(collection xs, function f) -> collection")
def mapped(program: Program, xs: Term, f: Function) -> Term:
    """The collection with each value replaced by what `f` gives for it.

    > data.map([1, 2], (x) -> x * 10)
    [10,20]
    > data.map({:a 1}, (x, key) -> key .. x)
    {"a":"a1"}
    """
    return _map_values(program, xs, partial(functions.call_with, program, f))


@PART.function("pluck(collection xs, key) -> collection")
def pluck(program: Program, xs: Term, key: Value) -> Term:
    """The collection with each value replaced by what it has at this key.

    > data.pluck([{:id 4}, {:id 9}], :id)
    [4,9]
    """
    found = _map_values(program, xs, lambda item, _: containers.access(program, item, key))
    return found if key.constant() is not None else as_value(program, found).where(key.expr.is_not_null())


def _map_values(program: Program, xs: Term, change: Callable[[Term, Value], Term]) -> Term:
    def changed(item: Term, key: Value) -> Value:
        return program.store(as_value(program, change(item, key)))

    if isinstance(xs, ListLiteral) and len(xs.items) <= MAX_UNROLLED:
        found = (change(item, long(at)) for at, item in enumerate(xs.items))
        return ListLiteral(tuple(program.store(item) if isinstance(item, Value) else item for item in found))
    value = program.store(as_value(program, xs))
    if value.kind == "list":
        return lists.mapped(program, value, changed)
    if member_types(value.dtype) is not None:
        with program.only_where(value.expr.is_not_null()):
            members = {key: changed(member, string(key)) for key, member in dicts.members(program, value).items()}
        return dicts.record(program, members, value)

    def entry(key: Value, member: Value) -> Value:
        return dicts.entry(program, key, changed(member, key))

    return dicts.map_of(program, dicts.for_each_entry(program, dicts.entries(value), entry))


@PART.function("filter(collection xs, function p) -> collection")
def filtered(program: Program, xs: Value, p: Function) -> Value:
    """The collection with only the values for which `p` holds.

    > data.filter([1, nil, 3], core.present?)
    [1,3]
    """
    items = CollectionItems.of(program, xs)
    left = lists.filter_map(program, items.lists, lambda item, at: (passes(program, p, *items.unpack(item, at)), item))
    return left if xs.kind == "list" else dicts.map_of(program, left)


@PART.function("flatmap(collection xs, function f) -> list")
def flatmap(program: Program, xs: Term, f: Function) -> Term:
    """What `f` gives for each value, flattened.

    > data.flatmap(["a b", "c"], (x) -> strings.split(x))
    ["a","b","c"]
    """
    return flatten(program, _results(program, xs, f))


@PART.function("mapcat(collection xs, function f) -> list")
def mapcat(program: Program, xs: Term, f: Function) -> Value:
    """The lists that `f` gives, one after the other. Anything else that it gives is left out.

    > data.mapcat([1, 2, 3], (x) -> if x != 2 then [x, x] else nil)
    [1,1,3,3]
    """
    found = _results(program, xs, f)
    if isinstance(found, ListLiteral):
        found = ListLiteral(tuple(item for item in found.items if item.kind == "list"))
    value = as_value(program, found)
    if kind_of(item_type(value.dtype)) == "list":
        return lists.flattened(program, value)
    return as_value(program, ListLiteral(())).where(value.expr.is_not_null())


def _results(program: Program, xs: Term, f: Function) -> Term:
    found = mapped(program, xs, f)
    return found if found.kind == "list" else containers.values_of(program, as_value(program, found))


@PART.function("index_by(collection xs, function f) -> dict")
def index_by(program: Program, xs: Value, f: Function) -> Value:
    """Each value under the key that `f` gives for it. Of two with one key the last counts, and nil leaves one out.

    > data.index_by([{:id 4}, {:id 9}], (x) -> x[:id])
    {"4":{"id":4},"9":{"id":9}}
    """
    return dicts.map_of(program, _with_keys(program, xs, f))


@PART.function("group_by(collection xs, function f) -> dict")
def group_by(program: Program, xs: Value, f: Function) -> Value:
    """Groups the values by the key that `f` gives, as a dict of lists. A nil key leaves a value out.

    > data.group_by([1, 2, 3], (x) -> if x % 2 == 0 then "even" else "odd")
    {"odd":[1,3],"even":[2]}
    """

    def gather(pairs: pl.Series) -> pl.Series:
        sizes = pairs.list.len().cast(LONG)
        items = items_of(pairs).struct.unnest().with_columns(row=parents_of(sizes))
        groups = items.group_by("row", "key", maintain_order=True).agg("value")
        through = groups["row"].search_sorted(counting(len(sizes)), "right").cast(LONG)
        return grouped(groups.drop("row").to_struct(), through - through.shift(fill_value=0) + sizes * 0)

    pairs = _with_keys(program, xs, f)
    values = (member_types(item_type(pairs.dtype)) or {})["value"]
    dtype = pl.List(pl.Struct({"key": STRING, "value": pl.List(values)}))
    return dicts.map_of(program, Value(program.call(gather, pairs.expr), dtype))


def _with_keys(program: Program, xs: Value, f: Function) -> Value:
    items = CollectionItems.of(program, xs)

    def entry(item: Value, at: Value) -> tuple[Value, Value]:
        value, place = items.unpack(item, at)
        key = program.store(casts.cast(program, applied(program, f, value, place), STRING))
        return boolean(key.expr.is_not_null()), dicts.entry(program, key, value)

    return lists.filter_map(program, items.lists, entry)


@PART.function("sort(list xs, function f=nil) -> list")
def sort(program: Program, xs: Value, f: Term) -> Value:
    """The list sorted, with equal items in their original order. `f` takes two items, and gives a negative number if
    the first goes first and a positive one if it goes last. With no `f`, the order is that of `<`, after nil and NaN.

    > data.sort(["pear", "fig"])
    ["fig","pear"]
    > data.sort([{:n 1}, {:n 2}], (a, b) -> b[:n] - a[:n])
    [{"n":2},{"n":1}]
    """

    def comes_later(a: Value, b: Value) -> Value:
        found = applied(program, f, a, b, needs=2) if isinstance(f, Function) else order(program, a, b)
        if found.kind == "boolean":
            hint = "Use a comparator, such as math.compare."
            raise FormulaError("a sort's function must give a number, not a boolean", hint=hint)
        return compare(program, found, ">", long(0))

    if is_nil(f) and kind_of(item_type(xs.dtype)) in ("string", "long", "double", "decimal", "date"):
        return lists.in_order(program, xs)
    return loops.sorted_by(program, xs, comes_later)


@PART.function("reduce(collection xs, init, function f) -> any", slow=_PER_INDEX)
def reduce(program: Program, xs: Value, init: Value, f: Function) -> Value:
    """Folds the values into one result. It starts as `init`, and `f` takes it and each value and gives the next.

    > data.reduce([2, 3, 4], 1, (product, x) -> product * x)
    24
    """
    return _reduced(program, xs, init, f, lambda _: pl.lit(True))


@PART.function("reduce_while(collection xs, init, function p, function f) -> any", slow=_PER_INDEX)
def reduce_while(program: Program, xs: Value, init: Value, p: Function, f: Function) -> Value:
    """Folds like `reduce`, but only while `p` holds for the result so far.

    > data.reduce_while([5, 6, 7], 0, (sum) -> sum < 10, (sum, x) -> sum + x)
    11
    """
    return _reduced(program, xs, init, f, lambda so_far: passes(program, p, so_far).expr)


@PART.function("reduce_until(collection xs, init, function p, function f) -> any", slow=_PER_INDEX)
def reduce_until(program: Program, xs: Value, init: Value, p: Function, f: Function) -> Value:
    """Folds like `reduce`, but only until `p` holds for the result so far.

    > data.reduce_until([5, 6, 7], 0, (sum) -> sum > 0, (sum, x) -> sum + x)
    5
    """
    return _reduced(program, xs, init, f, lambda so_far: ~passes(program, p, so_far).expr)


def _reduced(program: Program, xs: Value, init: Value, f: Function, goes_on: Callable[[Value], pl.Expr]) -> Value:
    items = CollectionItems.of(program, xs)

    def following(so_far: Value, item: Value, at: Value) -> Value:
        return applied(program, f, so_far, *items.unpack(item, at), needs=2)

    def step(so_far: Value, item: Value, at: Value) -> tuple[Value, Value]:
        holds = program.column(goes_on(so_far))
        with program.only_where(holds):
            return boolean(holds), coercion.widened(program, following(so_far, item, at), so_far.dtype)

    # The result has one type at every step, so it is widened until the function returns the type that it is given.
    for _ in range(_MAX_WIDENINGS):
        with program.nested_block():
            sample = following(*(program.variable(dtype) for dtype in (init.dtype, item_type(items.lists.dtype), LONG)))
        (init, _), dtype = coercion.unified([init, sample], "result of this reduction")
        if dtype == init.dtype:
            return loops.folded(program, items.lists, init, step)
        init = program.store(coercion.widened(program, init, dtype))
    hint = "Round a product of decimals with decimals.with_scale." if init.kind == "decimal" else None
    raise FormulaError("the type of this result would grow with each item", hint=hint)

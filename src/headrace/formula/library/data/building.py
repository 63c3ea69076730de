"""Functions of the `data` library that build, slice and join lists."""

import polars as pl

from headrace.data.flat import grouped, sums_of
from headrace.data.types import DOUBLE
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import ListLiteral, Term, Value, item_type, kind_of, long, nil
from headrace.formula.library import arguments
from headrace.formula.library.declaration import Library
from headrace.formula.operations import containers, json_values, lists
from headrace.formula.operations.coercion import as_value, either
from headrace.formula.operations.rounding import INT128

PART = Library("data")


@PART.function("range(long start=0, long end=0) -> list")
def numbers(program: Program, start: Value, end: Value) -> Value:
    """The longs from `start` to `end`, both included.

    > data.range(1, 3)
    [1,2,3]
    """
    count = end.expr.cast(INT128) - start.expr.cast(INT128) + 1
    return lists.tabulated(program, count, lambda at: long(start.expr + at.expr))


@PART.function("repeat(long n, x) -> list")
def repeat(program: Program, n: Value, x: Value) -> Value:
    """A list of `x` repeated `n` times.

    > data.repeat(2, "ha")
    ["ha","ha"]
    """
    program.check(n.expr < 0, "n cannot be negative: ", n, code="INDEX_OUT_OF_BOUNDS")
    return lists.tabulated(program, n.expr, lambda _: x)


@PART.function("prepend(x, list xs) -> list")
def prepend(program: Program, x: Term, xs: Term) -> Term:
    """The list with `x` added at its start.

    > data.prepend(0, [1, 2])
    [0,1,2]
    """
    return containers.concatenated(program, [ListLiteral((x,)), xs])


@PART.function("append(list xs, x) -> list")
def append(program: Program, xs: Term, x: Term) -> Term:
    """The list with `x` added at its end.

    > data.append([1, 2], 3)
    [1,2,3]
    """
    return containers.concatenated(program, [xs, ListLiteral((x,))])


@PART.function("insert(list xs, long i, v) -> list")
def insert(program: Program, xs: Value, i: Value, v: Value) -> Value:
    """The list with `v` inserted at an index. A list that is too short is filled with nil.

    > data.insert(["a", "c"], 1, "b")
    ["a","b","c"]
    """
    index = arguments.index(program, i, "i", xs)

    def item(at: Value) -> Value:
        return either(program, at.expr == index, v, lists.item_at(program, xs, long(at.expr - (at.expr > index))))

    return lists.tabulated(program, lists.size(xs).expr.clip(index) + 1, item)


@PART.function("interpose(list xs, s) -> list")
def interpose(program: Program, xs: Value, s: Value) -> Value:
    """The list with `s` between its items.

    > data.interpose([1, 2, 3], 0)
    [1,0,2,0,3]
    """

    def item(at: Value) -> Value:
        return either(program, at.expr % 2 == 1, s, lists.item_at(program, xs, long(at.expr // 2)))

    return lists.tabulated(program, lists.size(xs).expr * 2 - 1, item)


@PART.function("concat(list lists) -> list")
def concat(program: Program, parts: Term) -> Term:
    """The lists, one after the other. It is nil if any is.

    > data.concat([[1], [2, 3]])
    [1,2,3]
    """
    if isinstance(parts, ListLiteral):
        kinds = {part.kind for part in parts.items}
    else:
        parts = as_value(program, parts)
        kinds = {kind_of(item_type(parts.dtype))}
    if others := kinds - {"list", "void"}:
        raise FormulaError(f"data.concat needs a list of lists, not of {min(others)}s")
    if isinstance(parts, ListLiteral):
        return containers.concatenated(program, parts.items)
    return containers.joined(program, parts)


@PART.function("flatten(list xs) -> list")
def flatten(program: Program, xs: Term) -> Term:
    """The list with each item that is a list replaced by its items.

    > data.flatten([[1, 2], 3])
    [1,2,3]
    """

    def spread(item: Term) -> Term:
        if item.kind != "list":
            return ListLiteral((item,))
        return either(program, item.expr.is_null(), ListLiteral((nil(),)), item) if isinstance(item, Value) else item

    if isinstance(xs, ListLiteral):
        return containers.concatenated(program, [spread(item) for item in xs.items])
    value = as_value(program, xs)
    if kind_of(item_type(value.dtype)) != "list":
        return value
    return lists.flattened(program, lists.mapped(program, value, lambda item, _: as_value(program, spread(item))))


@PART.function("zip(list xs, list ys) -> list")
def zipped(program: Program, xs: Value, ys: Value) -> Value:
    """Each item of `xs` in a pair with the item of `ys` at its index. The two need a common type.

    > data.zip([1, 2], [10])
    [[1,10],[2,null]]
    """
    pairs = lists.mapped(program, xs, lambda x, at: as_value(program, ListLiteral((x, lists.item_at(program, ys, at)))))
    return pairs.where(ys.expr.is_not_null())


@PART.function("head(list xs) -> any")
def head(program: Program, xs: Term) -> Term:
    """The first item. An empty list is an error, for which `xs[0]` gives nil.

    > data.head([1, 2, 3])
    1
    """
    _nonempty_size(program, xs)
    return containers.access(program, xs, long(0))


@PART.function("last(list xs) -> any")
def last(program: Program, xs: Term) -> Term:
    """The last item. An empty list is an error.

    > data.last([1, 2, 3])
    3
    """
    size = _nonempty_size(program, xs)
    return lists.last_item(program, xs) if isinstance(xs, Value) else containers.access(program, xs, long(size - 1))


@PART.function("tail(list xs) -> list")
def tail(program: Program, xs: Term) -> Term:
    """The list without its first item. An empty list is an error.

    > data.tail([1, 2, 3])
    [2,3]
    """
    return containers.sliced(program, xs, long(1).expr, _nonempty_size(program, xs))


@PART.function("init(list xs) -> list")
def init(program: Program, xs: Term) -> Term:
    """The list without its last item. An empty list is an error.

    > data.init([1, 2, 3])
    [1,2]
    """
    return containers.sliced(program, xs, long(0).expr, _nonempty_size(program, xs) - 1)


def _nonempty_size(program: Program, xs: Term) -> pl.Expr:
    size = program.column(containers.size(program, xs).expr)
    program.check(size == 0, "the list is empty")
    return size


@PART.function("take(long n, list xs) -> list")
def take(program: Program, n: Value, xs: Term) -> Term:
    """The first `n` items, or all if there are fewer.

    > data.take(2, [1, 2, 3])
    [1,2]
    """
    return containers.sliced(program, xs, long(0).expr, n.expr)


@PART.function("drop(long n, list xs) -> list")
def drop(program: Program, n: Value, xs: Term) -> Term:
    """The list without its first `n` items.

    > data.drop(2, [1, 2, 3])
    [3]
    """
    return containers.sliced(program, xs, n.expr, containers.size(program, xs).expr)


@PART.function("slice(list xs, long start=0, long end=nil) -> list")
def sliced(program: Program, xs: Term, start: Value, end: Value) -> Term:
    """The items from `start` up to, but not including, `end`. A nil `end` takes all the rest. A nil or negative start
    is an error.

    > data.slice([1, 2, 3, 4], 1, 3)
    [2,3]
    """
    first, length = arguments.slice_bounds(program, containers.size(program, xs), start, end)
    return containers.sliced(program, xs, first, first + length)


@PART.function("slices(list xs, long s=1) -> list")
def slices(program: Program, xs: Value, s: Value) -> Value:
    """The list cut into lists of `s` items. The last may have fewer.

    > data.slices([1, 2, 3], 2)
    [[1,2],[3]]
    """
    program.check((s.expr <= 0) & xs.expr.is_not_null(), "s must be 1 or more, not ", s)
    step = program.column(arguments.clamped(s).clip(1))
    count = (lists.size(xs).expr + step - 1) // step
    return lists.tabulated(program, count, lambda at: lists.sliced(program, xs, at.expr * step, (at.expr + 1) * step))


@PART.function("reverse(list xs) -> list")
def reverse(program: Program, xs: Term) -> Term:
    """The list in reverse order.

    > data.reverse([1, 2, 3])
    [3,2,1]
    """
    if isinstance(xs, ListLiteral):
        return ListLiteral(xs.items[::-1])
    value = as_value(program, xs)
    return value.with_expr(value.expr.list.reverse())


@PART.function("unique(list xs) -> list")
def unique(program: Program, xs: Value) -> Value:
    """The list without duplicates, keeping the first of each. Lists and dicts are the same if their JSON is.

    > data.unique([2, 1, 2])
    [2,1]
    """

    if kind_of(item_type(xs.dtype)) in ("string", "long", "date"):
        return xs.with_expr(program.call(lambda values: values.list.unique(maintain_order=True), xs.expr))

    def keyed(item: Value, index: Value) -> list[Value]:
        if item.kind in ("list", "dict", "json", "void"):
            return [item, Value(json_values.serialised(program, item, in_key_order=True), pl.String()), long(0)]
        return [item, item, index.where(item.expr.is_nan()) if item.dtype == DOUBLE else long(0)]

    def finish(done: lists.ItemOutputs) -> pl.Series:
        items, key, tiebreak = done.outputs
        is_first = pl.select(pl.struct(row=done.parents, key=key, tiebreak=tiebreak).is_first_distinct()).to_series()
        return grouped(items.filter(is_first), sums_of(is_first, done.sizes))

    return xs.with_expr(lists.for_each_item(program, xs, keyed, finish)[0])

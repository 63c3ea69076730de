"""The `math` library's constants and numeric functions."""

import math
from collections.abc import Callable

import polars as pl

from headrace.data.flat import grouped, items_of, parents_of
from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, NIL, STRING, scale
from headrace.formula.frontend.syntax import Type
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import (
    ListLiteral,
    Term,
    Value,
    all_present,
    boolean,
    is_nil,
    item_type,
    kind_of,
    long,
    nil,
)
from headrace.formula.library import arguments
from headrace.formula.library.declaration import Library
from headrace.formula.library.hash_codes import random_doubles
from headrace.formula.operations import arithmetic, casts, coercion, comparison, exact, lists, type_operators
from headrace.formula.operations.digits import Digits, shifted
from headrace.formula.operations.rounding import INT128, max_magnitude, unscaled_integers

PART = Library("math")

_FACTORIALS = [found for n in range(MOST_DIGITS) if (found := math.factorial(n)) < 10**MOST_DIGITS]

PART.number("e", math.e, "The base of natural logarithms.")
PART.number("pi", math.pi, "A circle's circumference over its diameter.")
PART.number("min_long", -(2**63), "The least long.")
PART.number("max_long", 2**63 - 1, "The greatest long.")


@PART.function("abs(number x) -> number")
def absolute(program: Program, x: Value) -> Value:
    """The absolute value.

    > math.abs(-1.50d)
    1.50
    """
    if x.dtype == LONG and exact.bound(x) >= 2**63:
        program.wants_bounds = True
        program.check(x.expr == -(2**63), "overflow: the size of ", x, " does not fit in a long", code=exact.OVERFLOW)
    return x if is_nil(x) else x._replace(expr=x.expr.abs())


@PART.function("inc(number x) -> number")
def inc(program: Program, x: Value) -> Value:
    """`x` plus one.

    > math.inc(41)
    42
    """
    return arithmetic.calculate(program, x, "+", long(1))


@PART.function("dec(number x) -> number")
def dec(program: Program, x: Value) -> Value:
    """`x` minus one.

    > math.dec(0.5)
    -0.5
    """
    return arithmetic.calculate(program, x, "-", long(1))


@PART.function("compare(number a, number b) -> long")
def compare(program: Program, a: Value, b: Value) -> Value:
    """-1, 0 or 1, as `a` is less than, equal to or greater than `b`. Nil comes first, then NaN.

    > data.sort([10, nil, 9], math.compare)
    [null,9,10]
    """
    return comparison.order(program, a, b)


@PART.function("min(list xs) -> number")
def least(program: Program, xs: Term) -> Value:
    """The least of the numbers. It is nil if there are none, or if one is nil or NaN.

    > math.min([3, 1, 2])
    1
    """
    return _extreme(program, xs, "<", pl.min_horizontal, lambda numbers: numbers.list.min())


@PART.function("max(list xs) -> number")
def greatest(program: Program, xs: Term) -> Value:
    """The greatest of the numbers. It is nil if there are none, or if one is nil or NaN.

    > math.max([3, nil])
    nil
    """
    return _extreme(program, xs, ">", pl.max_horizontal, lambda numbers: numbers.list.max())


def _extreme(
    program: Program, xs: Term, beats: str, across: Callable[..., pl.Expr], along: Callable[[pl.Expr], pl.Expr]
) -> Value:
    def usable(item: Value) -> Value:
        return program.store(item.with_expr(item.expr.fill_nan(None)) if item.dtype == DOUBLE else item)

    if isinstance(xs, ListLiteral):
        given, dtype = coercion.unified([_number(program, item) for item in xs.items], "item")
        if dtype == NIL:
            return nil()
        longs = tuple(value for value in given if value.dtype == LONG)
        if dtype == DOUBLE and any(exact.bound(value) > 2**53 for value in longs):
            # A long that no double holds is an error only in the rows where it is the result.
            program.wants_bounds = True
            others = tuple(value for value in given if value.dtype != LONG)
            whole, double = (
                program.store(_extreme(program, ListLiteral(some), beats, across, along)) for some in (longs, others)
            )
            is_whole = comparison.compare(program, whole, beats, double).expr
            return coercion.either(program, is_whole, whole, double).where(all_present(whole, double))
        values = [usable(coercion.widened(program, value, dtype)) for value in given]
        bound = None if dtype == DOUBLE else max(map(exact.bound, values))
        return Value(across(value.expr for value in values), dtype, bound).where(all_present(*values))
    numbers = _each(program, coercion.as_value(program, xs), lambda item: usable(_number(program, item)))
    if (dtype := item_type(numbers.dtype)) == NIL:
        return nil()
    return Value(along(numbers.expr), dtype).where(lists.has_no_nil(program, numbers))


@PART.function("sum(list xs) -> number")
def total(program: Program, xs: Value) -> Value:
    """The sum of the numbers, which is exact for longs and decimals. It is 0 if there are none, and nil if one is nil.

    > math.sum([0.10d, 0.25d])
    0.35
    """
    numbers = xs
    if item_type(xs.dtype) != DOUBLE:
        numbers = _each(program, xs, lambda item: _number(program, long(item.expr) if is_nil(item) else item))
    if (dtype := item_type(numbers.dtype)) == DOUBLE:
        return Value(program.call(_sums_in_order, numbers.expr), DOUBLE).where(lists.has_no_nil(program, numbers))
    found = pl.when(lists.has_no_nil(program, numbers)).then(program.call(_exact_sums, numbers.expr))
    return exact.checked(program, found, dtype if dtype == LONG else exact.decimal_type(scale(dtype)), "the sum")


def _exact_sums(numbers: pl.Series) -> pl.Series:
    """The sum of each list's unscaled integers, in 128 bits."""
    sizes, digits = numbers.list.len().cast(LONG), unscaled_integers(items_of(numbers))
    if max_magnitude(digits) * len(digits) < 2**63:
        return (numbers if item_type(numbers.dtype) == LONG else grouped(digits, sizes)).list.sum().cast(INT128)
    wide = pl.lit(grouped(digits.cast(INT128), sizes))
    return pl.select(exact.unless_wrapped(wide.list.sum(), wide.cast(pl.List(DOUBLE)).list.sum())).to_series()


def _sums_in_order(numbers: pl.Series) -> pl.Series:
    """Sums each list from left to right. Polars adds doubles in an order that depends on the other rows."""
    import numpy as np

    parents = parents_of(numbers.list.len().cast(LONG)).to_numpy()
    return pl.Series(np.bincount(parents, items_of(numbers).to_numpy(), len(numbers)), dtype=DOUBLE)


def _each(program: Program, xs: Value, as_number: Callable[[Value], Value]) -> Value:
    """The lists with each item made a number. Longs and decimals need no change."""
    if kind_of(item_type(xs.dtype)) in ("long", "decimal"):
        return program.store(xs)
    return lists.mapped(program, xs, lambda item, _: as_number(item))


def _number(program: Program, term: Term) -> Value:
    return program.store(coercion.as_value(program, type_operators.cast(program, term, Type("number"))))


@PART.function("round(x) -> long")
def rounded(program: Program, x: Value) -> Value:
    """The nearest long. A half rounds up, towards the greater long. To keep digits after the point, use
    `decimals.with_scale`.

    > math.round(2.5)
    3
    > math.round(-2.5)
    -2
    """
    if x.kind == "double":
        below = program.column(x.expr.floor())
        return casts.cast(program, x.with_expr(below + (x.expr - below >= 0.5).cast(DOUBLE)), LONG)
    if x.kind not in ("decimal", "string", "json"):
        return casts.cast(program, x, LONG)
    digits = Digits(program, x if x.kind == "decimal" else casts.cast(program, x, STRING))
    return exact.checked(program, (shifted(program, digits.unscaled, 1 - digits.places, "floor", x) + 5) // 10, LONG, x)


@PART.function("ceil(double x) -> double")
def ceil(program: Program, x: Value) -> Value:
    """The least whole number that is not below it.

    > math.ceil(-2.7)
    -2.0
    """
    return x.with_expr(x.expr.ceil())


@PART.function("floor(double x) -> double")
def floor(program: Program, x: Value) -> Value:
    """The greatest whole number that is not above it.

    > math.floor(-2.7)
    -3.0
    """
    return x.with_expr(x.expr.floor())


@PART.function("NaN?(x) -> boolean")
def is_nan(program: Program, x: Term) -> Value:
    """Whether `x` is NaN, which no comparison can tell.

    > math.NaN?(math.sqrt(-1))
    true
    """
    return boolean(x.expr.is_nan().fill_null(False) if isinstance(x, Value) and x.dtype == DOUBLE else pl.lit(False))


@PART.function("finite?(number x) -> boolean")
def is_finite(program: Program, x: Value) -> Value:
    """Whether `x` is neither nil, NaN nor infinite.

    > math.finite?(1e308 * 10)
    false
    """
    return boolean(x.expr.is_finite().fill_null(False) if x.dtype == DOUBLE else x.expr.is_not_null())


@PART.function("sqrt(double x) -> double")
def sqrt(program: Program, x: Value) -> Value:
    """The square root. That of a negative number is NaN.

    > math.sqrt(2.25)
    1.5
    """
    return x.with_expr(x.expr.sqrt())


def _declare_in_numpy(name: str, numpy_name: str, text: str, argument: str, result: float) -> None:
    def apply(program: Program, x: Value) -> Value:
        return arithmetic.in_numpy(program, numpy_name, x.expr)

    PART.function(f"{name}(double x) -> double", f"{text}\n\n> math.{name}({argument})\n{result}")(apply)


_declare_in_numpy("log", "log", "The natural logarithm.", "math.e", 1.0)
_declare_in_numpy("log10", "log10", "The logarithm to base 10.", "1000", 3.0)
_declare_in_numpy("sin", "sin", "The sine of an angle in radians.", "math.pi / 2", 1.0)
_declare_in_numpy("cos", "cos", "The cosine of an angle in radians.", "math.pi", -1.0)
_declare_in_numpy("tan", "tan", "The tangent of an angle in radians.", "0", 0.0)
_declare_in_numpy("asin", "arcsin", "The angle that has this sine, from -pi/2 to pi/2.", "1", math.pi / 2)
_declare_in_numpy("acos", "arccos", "The angle that has this cosine, from 0 to pi.", "-1", math.pi)
_declare_in_numpy("atan", "arctan", "The angle that has this tangent, from -pi/2 to pi/2.", "1", math.pi / 4)


@PART.function("factorial(long x) -> decimal")
def factorial(program: Program, x: Value) -> Value:
    """The product of 1 to `x`. A decimal holds it up to an `x` of 33.

    > math.factorial(21)
    51090942171709440000
    """
    at = arguments.within(program, x, "x", 0, len(_FACTORIALS) - 1)
    return exact.decimal(pl.lit(pl.Series(_FACTORIALS, dtype=INT128)).gather(at), 0)


@PART.function("bit_count(long x) -> long")
def bit_count(program: Program, x: Value) -> Value:
    """How many of its 64 bits are 1.

    > math.bit_count(0xFF)
    8
    """
    return long(x.expr.bitwise_count_ones())._replace(bound=64)


@PART.function("rand(seed) -> double")
def rand(program: Program, seed: Term) -> Value:
    """A number from 0 up to 1 that looks random, and is the same for the same seed. Any value is a seed, but near
    ones give near numbers: for another number in each row, use `uuid.v4()`.

    > math.rand(7) == math.rand(7)
    true
    """
    return random_doubles(program, seed, long(0))


@PART.function("rands(long count, seed) -> list")
def rands(program: Program, count: Value, seed: Term) -> Value:
    """A list of `count` numbers like those of `rand`, all from one seed.

    > data.size(math.rands(3, "seed"))
    3
    """
    program.check(count.expr < 0, "count cannot be negative: ", count)
    return lists.tabulated(program, count.expr, lambda at: random_doubles(program, seed, at))

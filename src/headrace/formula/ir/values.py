"""The terms that parts of a formula compile to: typed column expressions, functions and list literals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from headrace.data import types
from headrace.data.types import BOOLEAN, DATETIME, LONG, NIL, STRING, kind, scale
from headrace.formula.frontend.syntax import Type

if TYPE_CHECKING:
    from headrace.formula.ir.program import Program

NUMBERS = frozenset({"long", "double", "decimal"})
TEMPORALS = frozenset({"date", "datetime"})

# Two types exist only inside formulas. As structs they pass through lists, dicts and branches like any other.
ZONED = pl.Struct({"\0instant": DATETIME, "\0zone": STRING})
"""A datetime whose zone varies by row, or is one that Polars has no type for."""
JSON = pl.Struct({"\0json": STRING})
"""Valid JSON text, with no spaces around it. JSON's null is nil."""


class UnscaledForms(NamedTuple):
    """A decimal expression, with expressions for its unscaled integer that cost less than converting it."""

    decimal: pl.Expr
    wide: pl.Expr
    narrow: pl.Expr | None
    """The integer as a long, if it is known to fit."""


class Value(NamedTuple):
    """A Polars expression with its type, and what the compiler knows about its values."""

    expr: pl.Expr
    dtype: pl.DataType
    bound: int | None = None
    """An upper bound on the magnitude of a long, or of a decimal's unscaled integer."""
    is_always_false: bool = False
    """True for a condition that the types alone make false, so that what it guards is not compiled."""
    is_stripped: bool = False
    """True for a decimal that is written as text without trailing zeros."""
    digits: UnscaledForms | None = None

    @property
    def known_digits(self) -> UnscaledForms | None:
        """The `digits`, unless `expr` has been replaced since they were set."""
        return self.digits if self.digits is not None and self.digits.decimal is self.expr else None

    @property
    def kind(self) -> str:
        return kind_of(self.dtype)

    @property
    def is_constant(self) -> bool:
        """Whether the value is the same for every row, and so known at compile time."""
        return not self.expr.meta.root_names()

    def series(self) -> pl.Series:
        """A constant's value, as a one-row series."""
        return pl.select(self.expr).to_series()

    def constant(self) -> Any:
        """A constant's Python value, or None if the value varies by row."""
        return self.series().to_list()[0] if self.is_constant else None

    def with_expr(self, expr: pl.Expr) -> "Value":
        """A value of the same type with another expression."""
        return Value(expr, self.dtype)

    def where(self, holds: pl.Expr) -> "Value":
        """The value where `holds` is true, and nil in the other rows."""
        return self._replace(expr=pl.when(holds).then(self.expr))


class Parameter(NamedTuple):
    """A function's parameter, with its declared type and its default."""

    name: str
    type: Type | None
    default: "Term | None"


@dataclass(frozen=True)
class Function:
    """A function of the formula language. It exists only at compile time: each call inlines its body."""

    name: str
    parameters: tuple[Parameter, ...]
    body: Callable[["Program", Sequence["Term"]], "Term"]
    """Compiles a call, given one argument for each parameter, already cast."""
    takes_extras: bool = True
    """Whether functions such as `data.map` may pass an item's index to a parameter that has a default."""
    warning: tuple[str, str] | None = None
    """A warning and its hint, for a call with several arguments and none of them named."""
    signature: str | None = None
    kind = "function"


@dataclass(frozen=True)
class ListLiteral:
    """A list whose items are separate terms, as in `[a, b]`. They need a common type only once it becomes a column."""

    items: tuple["Term", ...]
    kind = "list"

    @cached_property
    def size(self) -> int:
        """The number of items, counting those of nested list literals."""
        return sum(1 + (item.size if isinstance(item, ListLiteral) else 0) for item in self.items)


Term = Value | Function | ListLiteral


def kind_of(dtype: pl.DataType) -> str:
    return "datetime" if dtype == ZONED else "json" if dtype == JSON else kind(dtype)


def item_type(dtype: pl.DataType) -> pl.DataType:
    """The type of a list's items, or of a map's values."""
    assert isinstance(dtype, pl.List | pl.Map)
    return types.inner_type(dtype)


def member_types(dtype: pl.DataType) -> dict[str, pl.DataType] | None:
    """The type of each member of a dict with fixed keys, or None for any other type."""
    if not isinstance(dtype, pl.Struct) or dtype in (ZONED, JSON):
        return None
    return types.member_types(dtype)


def inner_types(dtype: pl.DataType) -> list[pl.DataType]:
    """The types of a list's or a dict's values."""
    return [item_type(dtype)] if isinstance(dtype, pl.List | pl.Map) else list((member_types(dtype) or {}).values())


def levels_of(dtype: pl.DataType) -> Iterator[list[pl.DataType]]:
    """Yields the types at each level of nesting, starting with the type itself."""
    level = [dtype]
    while level:
        yield level
        level = [inner for outer in level for inner in inner_types(outer)]


def holds_lists(dtype: pl.DataType) -> bool:
    """Whether the type has a list or a map at any level, so that a value may hold any number of items."""
    return any(isinstance(each, pl.List | pl.Map) for level in levels_of(dtype) for each in level)


def nil(dtype: pl.DataType = NIL) -> Value:
    return Value(pl.lit(None, dtype=dtype), dtype, bound=0)


def boolean(expr: pl.Expr) -> Value:
    return Value(expr, BOOLEAN)


def long(expr: pl.Expr | int) -> Value:
    return constant(expr, LONG) if isinstance(expr, int) else Value(expr.cast(LONG), LONG)


def string(expr: pl.Expr | str) -> Value:
    return constant(expr, STRING) if isinstance(expr, str) else Value(expr, STRING)


def constant(value: object, dtype: pl.DataType) -> Value:
    if value is None:
        return nil(dtype)
    if isinstance(value, Decimal):
        numerator, denominator = value.as_integer_ratio()
        digits = numerator * 10 ** scale(dtype) // denominator
        return Value(pl.lit(digits, dtype=pl.Int128).reinterpret(dtype=dtype), dtype, abs(digits))
    return Value(pl.lit(value, dtype=dtype), dtype, abs(value) if dtype == LONG and isinstance(value, int) else None)


def constant_of(one: pl.Series) -> Value:
    """A constant from a one-row series."""
    if one.dtype.is_nested() or one.dtype.is_temporal():
        return Value(pl.lit(one.alias("value")).first(), one.dtype)
    return constant(one[0], one.dtype)


def all_present(*values: Value) -> pl.Expr:
    """A mask of the rows in which none of the values is nil."""
    return pl.all_horizontal(value.expr.is_not_null() for value in values)


def is_nil(term: Term) -> bool:
    """Whether the term has the type of nil, and so is nil in every row."""
    return isinstance(term, Value) and term.dtype == NIL

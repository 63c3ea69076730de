"""Aggregate functions, computed through partial states: columns whose rows can be merged in any grouping.

A state's column is named `HOW:INDEX:DETAIL`, for how it merges and which aggregate it serves.
"""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from headrace.compute import sums
from headrace.compute.keys import comparable
from headrace.data.errors import RunError
from headrace.data.frames import repeated
from headrace.data.types import BOOLEAN, DOUBLE, LONG, MOST_DIGITS, NIL, keep_where, scale, type_name

AGGREGATES = ("count", "count_distinct", "sum", "mean", "median", "min", "max", "first", "last", "list")
NEED_ALL_VALUES = ("count_distinct", "median", "list")
"""The holistic aggregates, whose states are the values themselves and so can be merged only once."""

SharedStates = dict[int | None, sums.Limbs]
"""The columns that aggregates of one batch have in common: the limbs of each argument by its `id`, and a count."""

_OF_NUMBERS = ("sum", "mean", "median")


class AggregateState(NamedTuple):
    """One column of a partial aggregate, such as a count or a part of an exact sum, and how two of them merge."""

    how: str
    owner: int
    detail: str = ""

    @classmethod
    def named(cls, name: str) -> "AggregateState":
        how, owner, detail = name.split(":")
        return cls(how, int(owner), detail)

    def __str__(self) -> str:
        return f"{self.how}:{self.owner}:{self.detail}"


class Aggregate(NamedTuple):
    """An aggregate function to compute, with the name of its result field and the type of its argument."""

    name: str
    function: str
    dtype: pl.DataType

    def type_error(self) -> str | None:
        if self.function in _OF_NUMBERS and not (self.dtype.is_numeric() or self.dtype == NIL):
            hint = "\nWrite: if condition then 1 else 0." if self.dtype == BOOLEAN else ""
            return f"{self.function} needs a number, and this is a {type_name(self.dtype)}{hint}"
        if self.function in ("min", "max") and self.dtype.is_nested():
            return f"a {type_name(self.dtype)} has no order, so it has no {self.function}"
        return None

    def result_type(self) -> pl.DataType:
        if self.function.startswith("count"):
            return LONG
        if self.function in _OF_NUMBERS:
            return sums.sum_type(self.dtype) if self.function == "sum" else DOUBLE
        return pl.List(self.dtype) if self.function == "list" else self.dtype

    def states(
        self, index: int, values: pl.Series | None, height: int, shared: SharedStates | None = None
    ) -> dict[str, pl.Series]:
        """The state columns for single rows. With no `values`, the state counts the rows."""
        function, shared = self.function, {} if shared is None else shared
        if values is None or function in ("count", "sum", "mean"):
            if None not in shared:
                shared[None] = {"ones": repeated(1, pl.Int8(), height)}
            is_given = (
                values.is_not_null().cast(pl.Int8)
                if values is not None and values.has_nulls()
                else shared[None]["ones"]
            )
            count = {str(AggregateState("count", index)): is_given}
            if values is None or function == "count":
                return count
            if (limbs := shared.get(id(values))) is None:
                limbs = shared[id(values)] = sums.limbs_of(values)
            return count | {str(AggregateState("sum", index, place)): limb for place, limb in limbs.items()}
        if function == "median":
            values = values.cast(DOUBLE)
        if function in ("count_distinct", "min", "max", "median"):
            values = comparable(values)
        return {str(AggregateState(function, index)): values}

    def result(self, index: int, combined: pl.DataFrame) -> pl.Series:
        """The aggregate's values, from its merged states. Raises RunError if a sum overflows."""
        own = {state: combined[str(state)] for state in states_in(combined) if state.owner == index}
        if self.function not in ("sum", "mean"):
            [values] = own.values()
            return repeated(None, NIL, len(values)) if self.result_type() == NIL else values.cast(self.result_type())
        count = own.pop(AggregateState("count", index))
        limbs = {state.detail: limb for state, limb in own.items()}
        if self.function == "mean":
            divisor = count.cast(DOUBLE) * 10.0 ** scale(self.dtype)
            return keep_where(_divided(sums.as_double(limbs, self.dtype, len(count)), divisor), count > 0)
        if (values := sums.total(limbs, self.dtype, len(count))).has_nulls():
            if self.dtype.is_decimal():
                raise RunError(f"field {self.name}: a sum overflows the {MOST_DIGITS} digits of a decimal")
            raise RunError(f"field {self.name}: a sum overflows a long\nSum it `as decimal({MOST_DIGITS},0)`.")
        return values if count.min() else keep_where(values, count > 0)


def states_in(frame: pl.DataFrame) -> list[AggregateState]:
    return [AggregateState.named(name) for name in frame.columns if ":" in name]


def merge_expression(state: AggregateState, schema: Mapping[str, pl.DataType]) -> pl.Expr:
    """The expression that merges a state's column. The rows must be in input order."""
    values = pl.col(str(state))
    match state.how:
        case "count":
            return values.cast(LONG).sum()
        case "sum":
            return values.cast(sums.WIDE).sum()
        case "min":
            return values.min()
        case "max":
            # NaN sorts above every number, and Polars' plain `max` would skip it.
            return values.nan_max() if schema[str(state)] == DOUBLE else values.max()
        case "first":
            return values.first()
        case "last":
            return values.last()
        case "list":
            return values.implode()
        case "count_distinct":
            return values.n_unique().cast(LONG) - (values.null_count() > 0).cast(LONG)
    return midpoint(values.quantile(0.5, "lower"), values.quantile(0.5, "higher"))


def midpoint(low: pl.Expr, high: pl.Expr) -> pl.Expr:
    return pl.when(low == high).then(low).otherwise(low * 0.5 + high * 0.5)


def _divided(values: pl.Series, divisors: pl.Series) -> pl.Series:
    """Divides in NumPy: Polars takes a series of one for a constant, and multiplies by its inexact inverse."""
    return pl.Series(values.to_numpy() / divisors.clip(1).to_numpy())

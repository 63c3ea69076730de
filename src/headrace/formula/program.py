"""What formulas are compiled into: stages of Polars expressions over a frame of working columns.

No expression in a program may raise, because Polars computes the branches that a row does not take. An operation
that can fail gives nil there, and adds a check that names the rows on which it did.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl

from headrace.data.text import as_json, as_text
from headrace.data.types import BOOLEAN, NIL, STRING
from headrace.formula.syntax import FormulaError


class Value(NamedTuple):
    """A compiled part of a formula."""

    expr: pl.Expr
    dtype: pl.DataType
    bound: int | None = None
    """For a long or a decimal: its digits, read as a whole number, are at most this far from zero."""
    constant: object = None
    """Its value, if that is the same for every row, and known."""


def nil(dtype: pl.DataType = NIL) -> Value:
    return Value(pl.lit(None, dtype=dtype), dtype, bound=0)


class _Kernel(NamedTuple):
    function: Callable[..., pl.Series]
    arguments: tuple[str, ...]


class _Check(NamedTuple):
    column: str
    result: str
    message: pl.Expr


class Computed(NamedTuple):
    values: dict[str, pl.Series]
    """Each result, for every row. It means nothing in a row that failed."""
    failed: pl.Series | None
    """Which rows failed, if any did."""
    fields: pl.Series
    """For each row that failed: the first result that did."""
    messages: pl.Series


class Program:
    """Built by the compiler, then run on any number of frames, side by side."""

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        """The working column of each input field that is read."""
        self.wants_bounds = False
        """Whether a check for overflow was needed, which knowing the fields' ranges might have saved."""
        self.doubts: list[tuple[str, FormulaError]] = []
        """What is allowed but can hardly be meant, with the result that it is in."""
        self._stages: list[dict[str, pl.Expr | _Kernel]] = []
        self._stage_of: dict[str, int] = {}
        self._checks: list[_Check] = []
        self._results: dict[str, str] = {}
        self._result = ""
        self._guard: pl.Expr | None = None

    def field(self, name: str) -> pl.Expr:
        return pl.col(self.fields.setdefault(name, f"in{len(self.fields)}"))

    def begin(self, result: str) -> None:
        """Checks added from now on belong to this result."""
        self._result = result

    def end(self, value: Value) -> Value:
        value = self.keep(value)
        self._results[self._result] = value.expr.meta.output_name()
        return value

    def doubt(self, doubt: FormulaError) -> None:
        self.doubts.append((self._result, doubt))

    def keep(self, value: Value) -> Value:
        """The value in a working column. Use it for any that is read twice, or nested formulas grow exponentially."""
        return value._replace(expr=self.column(value.expr))

    def column(self, expr: pl.Expr) -> pl.Expr:
        return expr if expr.meta.is_column() else self._add(expr, expr.meta.root_names())

    def call(self, function: Callable[..., pl.Series], *arguments: pl.Expr) -> pl.Expr:
        """The result of a function on whole columns, for what no expression does right."""
        names = tuple(self.column(argument).meta.output_name() for argument in arguments)
        return self._add(_Kernel(function, names), names)

    def check(self, fails: pl.Expr, *message: str | Value) -> None:
        """Fails the rows for which this is true. The values in the message must have been kept."""
        if self._guard is not None:
            fails = fails & self._guard
        parts = [pl.lit(part) if isinstance(part, str) else _spelled(part) for part in message]
        column = self.column(fails.fill_null(False)).meta.output_name()
        self._checks.append(_Check(column, self._result, pl.concat_str(parts)))

    @contextmanager
    def only_where(self, taken: pl.Expr) -> Iterator[None]:
        """Checks added inside apply only to the rows that take this branch."""
        outer = self._guard
        self._guard = taken if outer is None else outer & taken
        try:
            yield
        finally:
            self._guard = outer

    def run(self, fields: Mapping[str, pl.Series], height: int) -> Computed:
        work = pl.DataFrame(height=height).hstack([fields[name].alias(column) for name, column in self.fields.items()])
        for stage in self._stages:
            work = work.with_columns(
                (how if isinstance(how, pl.Expr) else how.function(*map(work.get_column, how.arguments))).alias(column)
                for column, how in stage.items()
            )
        values = {name: work.get_column(column) for name, column in self._results.items()}
        checks = [check for check in self._checks if work.get_column(check.column).any()]
        if not checks:
            return Computed(values, None, pl.Series(dtype=STRING), pl.Series(dtype=STRING))
        failed = work.select(pl.any_horizontal(check.column for check in checks)).to_series()
        why = work.filter(failed).select(
            field=pl.coalesce(pl.when(check.column).then(pl.lit(check.result)) for check in checks),
            message=pl.coalesce(pl.when(check.column).then(check.message) for check in checks),
        )
        return Computed(values, failed, why["field"], why["message"])

    def _add(self, how: pl.Expr | _Kernel, needs: Sequence[str]) -> pl.Expr:
        """Puts a column in the earliest stage that has what it needs."""
        stage = 1 + max((self._stage_of.get(column, -1) for column in needs), default=-1)
        if stage == len(self._stages):
            self._stages.append({})
        column = f"v{len(self._stage_of)}"
        self._stages[stage][column] = how
        self._stage_of[column] = stage
        return pl.col(column)


def boolean(expr: pl.Expr) -> Value:
    return Value(expr, BOOLEAN)


def _spelled(value: Value) -> pl.Expr:
    spell = as_json if value.dtype == STRING else as_text
    return spell(value.expr, value.dtype).fill_null("nil")

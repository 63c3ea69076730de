"""The working tables of a running program: one for the rows, and one for the items of each list looped over."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, SupportsFloat

import polars as pl

from headrace.data.flat import nested_item_counts
from headrace.data.frames import repeated
from headrace.data.types import LONG, STRING
from headrace.formula.ir.values import holds_lists

MAX_ITEMS = 10_000_000
"""The most list items that one row may need at one time."""
ERROR = pl.Struct({"code": STRING, "message": STRING, "thrown": STRING})
"""The type of a row's error. `thrown` is the JSON of what `throw` was given."""

_ITEMS_IN_BATCH = 1_000_000
ITEM_BYTES = 16
MAX_BYTES = MAX_ITEMS * ITEM_BYTES
"""The most bytes that one working column may take, beyond a multiple of what the input fields take."""

_most_result_bytes = ContextVar("most_result_bytes", default=float("inf"))


class TooLargeError(Exception):
    """A batch needs too much memory to be computed at once, and must be cut into `pieces` smaller ones."""

    def __init__(self, pieces: int) -> None:
        super().__init__(f"this needs more than {MAX_ITEMS:,} items, or {MAX_BYTES // 10**6} MB, at once")
        self.pieces = pieces


class ResultTooLargeError(Exception):
    """A program's results exceed the limit of `limiting_results`, so the caller must give it fewer rows."""


@contextmanager
def limiting_results(most_bytes: float) -> Iterator[None]:
    """Has a program that must compute its rows in pieces give up once their results take more than this."""
    token = _most_result_bytes.set(most_bytes)
    try:
        yield
    finally:
        _most_result_bytes.reset(token)


def check_result_size(size: float) -> None:
    if size > _most_result_bytes.get():
        raise ResultTooLargeError


class Kernel(NamedTuple):
    """A Python function that computes one column from whole columns, and the names of those that it reads."""

    function: Callable[["WorkingTable"], pl.Series]
    needs: frozenset[str]


class Check(NamedTuple):
    """A run-time check: a mask of the rows that fail it, and the error that they get."""

    fails: pl.Expr
    """The mask, which is never nil."""
    error: pl.Expr
    """A struct of the type `ERROR`, computed only for the rows that fail."""
    thrown_types: tuple[pl.DataType, ...]
    result: str


class Failures(NamedTuple):
    """The rows of a working table that failed a check, and their errors."""

    failed: pl.Series
    """A mask over all rows, true for those that failed."""
    errors: pl.Series
    """The first error of each row that failed."""
    results: pl.Series
    """The name of the formula that each error is in."""


Stage = dict[str, pl.Expr | Kernel]


class WorkingTable:
    """The working columns of one block while it runs. `parents` gives each row's index in the outer table."""

    def __init__(
        self,
        own: Mapping[str, pl.Series],
        height: int,
        outer: "WorkingTable | None" = None,
        parents: pl.Series | None = None,
    ) -> None:
        self.height = height
        self._frame = pl.DataFrame(height=height)
        self._add(own)
        self._names = set(own)
        self.encodings: dict[str, tuple[pl.Series, pl.Series]] = {}
        """For some working columns: their distinct values, and each row's index into those."""
        self._outer = outer
        self._parents = parents
        self._max_items: int = outer._max_items if outer else (MAX_ITEMS if height <= 1 else _ITEMS_IN_BATCH)
        self._max_bytes: float = outer._max_bytes if outer else MAX_BYTES + 8 * self._frame.estimated_size()

    def inner(self, parents: pl.Series, own: Mapping[str, pl.Series] | None = None) -> "WorkingTable":
        return WorkingTable(own or {}, len(parents), self, parents)

    def reserve(self, items: SupportsFloat) -> None:
        """Raises TooLargeError if this many items would exceed the limit. Call it before making them."""
        if float(items) > self._max_items:
            raise TooLargeError(int(float(items) // self._max_items) + 1)

    def gathered(self, values: pl.Series, at: pl.Series) -> pl.Series:
        """Gathers values by index, first reserving memory for nested values, which are copied each time."""
        if holds_lists(values.dtype):
            self.reserve(nested_item_counts(values).gather(at).sum())
        return values[at.cast(pl.get_index_type())]

    def run(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            made = {name: how.function(self) if isinstance(how, Kernel) else how for name, how in stage.items()}
            self._fetch(how for how in made.values() if isinstance(how, pl.Expr))
            if exprs := [how.alias(name) for name, how in made.items() if isinstance(how, pl.Expr)]:
                self._frame = self._frame.with_columns_seq(exprs)
            self._add({name: how for name, how in made.items() if isinstance(how, pl.Series)})
            self._names.update(made)
            # Lists and texts that are joined over and over are stopped here, before they double once more.
            if (size := max(self._frame.get_column(name).estimated_size() for name in made)) > self._max_bytes:
                raise TooLargeError(int(size // self._max_bytes) + 1)

    def evaluate(self, expr: pl.Expr) -> pl.Series:
        """Evaluates an expression to one value for each row."""
        if not expr.meta.root_names():
            return self._repeated(pl.select(expr).to_series())
        self._fetch([expr])
        if expr.meta.is_column():
            return self._frame.get_column(expr.meta.output_name())
        return self._frame.select(expr).to_series()

    def locate(self, expr: pl.Expr) -> tuple[pl.Series, pl.Series | None]:
        """A working column or a constant as it is stored, and each row's index into it (None for an own column)."""
        if not expr.meta.root_names():
            return pl.select(expr).to_series(), repeated(0, LONG, self.height)
        if (name := expr.meta.output_name()) in self._names:
            return self._frame.get_column(name), None
        assert self._outer is not None
        assert self._parents is not None
        values, rows = self._outer.locate(expr)
        return values, self._parents if rows is None else rows.gather(self._parents)

    def failures(self, checks: Sequence[Check]) -> Failures | None:
        """Evaluates the checks, and returns None if no row failed."""
        checks = [check for check in checks if self.evaluate(check.fails).any()]
        if not checks:
            return None
        failed = self.evaluate(pl.any_horizontal(check.fails for check in checks))
        failed_rows = self.inner(failed.arg_true())
        results = pl.coalesce(pl.when(check.fails).then(pl.lit(check.result)) for check in checks)
        return Failures(failed, failed_rows.evaluate(first_error(checks)), failed_rows.evaluate(results))

    def _repeated(self, one: pl.Series) -> pl.Series:
        if one.dtype.is_nested():
            return self.gathered(one, repeated(0, LONG, self.height))
        return one.new_from_index(0, self.height)

    def _add(self, columns: Mapping[str, pl.Series]) -> None:
        """Adds computed columns, without the cost of a query. A single value stands for all rows."""
        whole = {name: one.new_from_index(0, self.height) if len(one) == 1 else one for name, one in columns.items()}
        self._frame = self._frame.hstack([values.alias(name) for name, values in whole.items()])

    def _fetch(self, exprs: Iterable[pl.Expr]) -> None:
        if self._outer is None:
            return
        for name in {name for expr in exprs for name in expr.meta.root_names()}.difference(self._frame.columns):
            values, rows = self.locate(pl.col(name))
            assert rows is not None
            self._add({name: self._repeated(values) if len(values) == 1 else self.gathered(values, rows)})


def first_error(checks: Sequence[Check]) -> pl.Expr:
    return pl.coalesce(pl.when(check.fails).then(check.error) for check in checks)

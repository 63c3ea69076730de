"""Folding and sorting lists, which need a sequence of steps. Each step is vectorised over all rows."""

from collections.abc import Callable

import polars as pl

from headrace.data.flat import grouped, item_positions, placed
from headrace.data.types import LONG
from headrace.formula.ir.program import Program
from headrace.formula.ir.tables import ITEM_BYTES, WorkingTable
from headrace.formula.ir.values import Value, item_type
from headrace.formula.operations.lists import FlatLists, name_of, run_block

MAX_FOLD_ITEMS = 10_000


def folded(
    program: Program, lists: Value, first: Value, step: Callable[[Value, Value, Value], tuple[Value, Value]]
) -> Value:
    """Folds each list. `step` maps the accumulator, an item and its index to whether to go on, and the next value."""
    expr, start = program.column(lists.expr), program.column(first.expr)
    program.check(expr.list.len() > MAX_FOLD_ITEMS, f"a list may have {MAX_FOLD_ITEMS:,} items at most to be reduced")
    with program.nested_block() as block:
        variables = [program.variable(dtype) for dtype in (first.dtype, item_type(lists.dtype), LONG)]
        continues, following = step(*variables)

    def run(table: WorkingTable, taken: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        items, starts, sizes, _ = FlatLists.of(table, expr)
        rows = ((sizes <= MAX_FOLD_ITEMS) & taken).arg_true()
        accumulator = table.evaluate(start).gather(rows)
        done, errors = _ColumnBuilder(), _ColumnBuilder()
        done.add(rows[:0], accumulator[:0])
        index = 0
        while len(rows):
            rows, accumulator = done.add_others(sizes.gather(rows) > index, rows, accumulator)
            given = [accumulator, items.gather(starts.gather(rows) + index), rows.cast(LONG) * 0 + index]
            inner = table.inner(rows, dict(zip(map(name_of, variables), given, strict=True)))
            inner.run(block.stages)
            stays = inner.evaluate(continues.expr)
            if (failures := inner.failures(block.checks)) is not None:
                errors.add(rows.filter(failures.failed), failures.errors)
                stays &= ~failures.failed
            rows, _ = done.add_others(stays, rows, accumulator)
            accumulator, index = inner.evaluate(following.expr).filter(stays), index + 1
            table.reserve(accumulator.estimated_size() / ITEM_BYTES)
        return done.column(table.height), errors.column(table.height) if errors.rows else None

    return first.with_expr(run_block(program, block, run, [expr, start, continues.expr, following.expr]))


def sorted_by(program: Program, lists: Value, comes_later: Callable[[Value, Value], Value]) -> Value:
    """A stable merge sort. Each item finds its place in the run beside its own by bisection."""
    expr = program.column(lists.expr)
    with program.nested_block() as block:
        a, b = (program.variable(item_type(lists.dtype)) for _ in range(2))
        is_later = comes_later(a, b)

    def run(table: WorkingTable, taken: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        import numpy as np

        items, starts, sizes, _ = FlatLists.of(table, expr).reserved(table, taken)
        parents, places = item_positions(sizes)
        index, ends = places.to_numpy(), sizes.gather(parents).to_numpy()
        base = np.arange(len(parents)) - index
        order = starts.gather(parents).to_numpy() + index
        errors = _ColumnBuilder()
        width = 1
        while width < ends.max(initial=0):
            is_left = index // width % 2 == 0
            beside = np.minimum((index // width ^ 1) * width, ends)
            low, high = beside.copy(), np.minimum(beside + width, ends)
            while len(at := np.flatnonzero(low < high)):
                middle = (low[at] + high[at]) // 2
                own, other, left = order[at], order[base[at] + middle], is_left[at]
                pair = {name_of(a): np.where(left, own, other), name_of(b): np.where(left, other, own)}
                inner = table.inner(parents.gather(at), {name: items.gather(which) for name, which in pair.items()})
                inner.run(block.stages)
                if (failures := inner.failures(block.checks)) is not None:
                    errors.add(parents.gather(at).filter(failures.failed), failures.errors)
                goes_after = inner.evaluate(is_later.expr).to_numpy() == left
                low[at], high[at] = np.where(goes_after, middle + 1, low[at]), np.where(goes_after, high[at], middle)
            # Sorting the places keeps every item even if the comparison contradicts itself.
            order = order[np.argsort(base + index - np.where(is_left, 0, width) + low - beside, kind="stable")]
            width *= 2
        return grouped(items.gather(order), sizes), errors.firsts(table.height) if errors.rows else None

    return lists.with_expr(run_block(program, block, run, [expr, is_later.expr]))


class _ColumnBuilder:
    """Collects a column's values a few rows at a time."""

    def __init__(self) -> None:
        self.rows: list[pl.Series] = []
        self._values: list[pl.Series] = []

    def add(self, rows: pl.Series, values: pl.Series) -> None:
        if len(rows) or not self.rows:
            self.rows.append(rows)
            self._values.append(values)

    def add_others(self, stays: pl.Series, rows: pl.Series, values: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Adds the rows that do not stay, and returns those that do, with their values."""
        if stays.all():
            return rows, values
        self.add(rows.filter(~stays), values.filter(~stays))
        return rows.filter(stays), values.filter(stays)

    def column(self, height: int) -> pl.Series:
        """The whole column, of which no row may have been given two values."""
        return placed(pl.concat(self._values), pl.concat(self.rows), height)

    def firsts(self, height: int) -> pl.Series:
        """The whole column. Of two values for one row, the first is kept."""
        rows = pl.concat(self.rows)
        is_first = rows.is_first_distinct()
        return placed(pl.concat(self._values).filter(is_first), rows.filter(is_first), height)

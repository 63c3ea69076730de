"""Folding and sorting lists, which need a sequence of steps. Each step is vectorised over all rows."""

from collections.abc import Callable

import polars as pl

from headrace.data.flat import grouped, item_positions, placed
from headrace.data.frames import repeated
from headrace.data.selection import as_indexes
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

    uses_index = name_of(variables[2]) in block.reads([continues.expr, following.expr])
    always_continues = continues.constant() is True

    def run(table: WorkingTable, taken: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        flat = FlatLists.of(table, expr)
        starts, sizes = (each.cast(pl.get_index_type()) for each in (flat.starts, flat.sizes))
        is_folded = (sizes <= MAX_FOLD_ITEMS) & taken
        rows, accumulator = is_folded.arg_true(), table.evaluate(start).filter(is_folded)
        starts, sizes = starts.filter(is_folded), sizes.filter(is_folded)
        done, errors = _ColumnBuilder(), _ColumnBuilder()
        done.add(rows[:0], accumulator[:0])
        index = 0
        while True:
            if not (stays := sizes > index).all():
                done.add(rows.filter(ends := ~stays), accumulator.filter(ends))
                rows, accumulator, starts, sizes = (each.filter(stays) for each in (rows, accumulator, starts, sizes))
            if not len(rows):
                return done.column(table.height), errors.column(table.height) if errors.rows else None
            given = [
                accumulator,
                flat.items[starts + index],
                *([repeated(index, LONG, len(rows))] if uses_index else []),
            ]
            inner = table.inner(rows, dict(zip(map(name_of, variables), given, strict=False)))
            inner.run(block.stages)
            goes_on = None if always_continues else inner.evaluate(continues.expr)
            if (failures := inner.failures(block.checks)) is not None:
                errors.add(rows.filter(failures.failed), failures.errors)
                goes_on = ~failures.failed if goes_on is None else goes_on & ~failures.failed
            before, accumulator, index = accumulator, inner.evaluate(following.expr), index + 1
            if goes_on is not None and not goes_on.all():
                done.add(rows.filter(ends := ~goes_on), before.filter(ends))
                rows, accumulator, starts, sizes = (each.filter(goes_on) for each in (rows, accumulator, starts, sizes))
            table.reserve(accumulator.estimated_size() / ITEM_BYTES)

    return first.with_expr(run_block(program, block, run, [expr, start, continues.expr, following.expr]))


def sorted_by(program: Program, lists: Value, comes_later: Callable[[Value, Value], Value]) -> Value:
    """A stable merge sort. Each item finds its place in the run beside its own by bisection."""
    expr = program.column(lists.expr)
    with program.nested_block() as block:
        a, b = (program.variable(item_type(lists.dtype)) for _ in range(2))
        is_later = comes_later(a, b)

    def run(table: WorkingTable, taken: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        import numpy as np

        flat = FlatLists.of(table, expr).reserved(table, taken)
        items, starts, sizes = flat.items, flat.starts, flat.sizes
        parents, places = item_positions(sizes)
        parents = parents.cast(pl.get_index_type())
        index, ends = (each.cast(pl.Int32).to_numpy() for each in (places, sizes[parents]))
        base = np.arange(len(parents), dtype=np.int32) - index
        order = (starts[parents] + places).cast(pl.UInt32).to_numpy()
        errors = _ColumnBuilder()
        width = 1
        while width < ends.max(initial=0):
            is_left = index & width == 0
            beside = np.minimum((index & -width) ^ width, ends)
            low, high = beside.copy(), np.minimum(beside + width, ends)
            while len(at := np.flatnonzero(low < high)):
                least, most, left, rows = low.take(at), high.take(at), is_left.take(at), parents[as_indexes(at)]
                middle = (least + most) >> 1
                own, other = order.take(at), order.take(base.take(at) + middle)
                pair = {name_of(a): np.where(left, own, other), name_of(b): np.where(left, other, own)}
                inner = table.inner(rows, {name: items[as_indexes(which)] for name, which in pair.items()})
                inner.run(block.stages)
                if (failures := inner.failures(block.checks)) is not None:
                    errors.add(rows.filter(failures.failed), failures.errors)
                goes_after = inner.evaluate(is_later.expr).to_numpy() == left
                low[at], high[at] = np.where(goes_after, middle + 1, least), np.where(goes_after, most, middle)
            # Sorting the places keeps every item even if the comparison contradicts itself.
            order = order[np.argsort(base + index - np.where(is_left, 0, width) + low - beside, kind="stable")]
            width *= 2
        return grouped(items[as_indexes(order)], sizes), errors.firsts(table.height) if errors.rows else None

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

    def column(self, height: int) -> pl.Series:
        """The whole column, of which no row may have been given two values."""
        return placed(pl.concat(self._values), pl.concat(self.rows), height)

    def firsts(self, height: int) -> pl.Series:
        """The whole column. Of two values for one row, the first is kept."""
        rows = pl.concat(self.rows)
        is_first = rows.is_first_distinct()
        return placed(pl.concat(self._values).filter(is_first), rows.filter(is_first), height)

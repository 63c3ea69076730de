"""Vectorised operations on list columns, which flatten the lists into items and regroup the results."""

from collections.abc import Callable, Sequence
from functools import cached_property

import polars as pl

from headrace.data.flat import (
    counting,
    first_places,
    grouped,
    item_positions,
    items_of,
    parents_of,
    placed,
    starts_of,
    sums_of,
)
from headrace.data.types import DOUBLE, LONG, keep_where
from headrace.formula.ir.program import LoopLevel, Program
from headrace.formula.ir.tables import ERROR, MAX_ITEMS, WorkingTable
from headrace.formula.ir.values import Value, boolean, holds_lists, item_type, long
from headrace.formula.operations.series import with_nil_unless

Body = Callable[[Value, Value], Value]
"""Compiles the body of a loop, given an item and its index."""

_MAX_SIZE = 2**32


class FlatLists:
    """A list column in flat form: each row's list is a range of `items`. Rows with one list may share a range."""

    def __init__(self, items: pl.Series, sizes: pl.Series, starts: pl.Series | None = None) -> None:
        """Without `starts`, the lists hold each of the items once, in order."""
        self.items = items
        self.sizes = sizes
        """The length of each list, or nil for a nil list."""
        self._starts = starts

    @classmethod
    def of(cls, table: WorkingTable, expr: pl.Expr) -> "FlatLists":
        values, rows = table.locate(expr)
        sizes = values.list.len().cast(LONG)
        if rows is None:
            return cls(items_of(values), sizes)
        return cls(items_of(values), sizes.gather(rows), starts_of(sizes).gather(rows))

    @cached_property
    def starts(self) -> pl.Series:
        return starts_of(self.sizes) if self._starts is None else self._starts

    def reserved(self, table: WorkingTable, taken: pl.Series) -> "FlatLists":
        """Reserves memory for work on every item of the active rows. The other rows' lists become nil."""
        kept = self if taken.all() else FlatLists(self.items, keep_where(self.sizes, taken), self.starts)
        table.reserve(len(kept.items) if kept._starts is None else kept.sizes.sum())
        return kept

    def packed_items(self, table: WorkingTable) -> pl.Series:
        """The items of each row's list, one list after the other."""
        if self._starts is None:
            return self.items
        return table.gathered(self.items, items_of(pl.int_ranges(self.starts, self.starts + self.sizes, eager=True)))


class ItemOutputs:
    """The outputs of a loop body for every item, in order, with the row and the index of each item."""

    def __init__(self, sizes: pl.Series) -> None:
        self.sizes = sizes
        self.outputs: list[pl.Series] = []

    @cached_property
    def parents(self) -> pl.Series:
        return parents_of(self.sizes)

    @cached_property
    def indexes(self) -> pl.Series:
        return counting(len(self.parents)) - starts_of(self.sizes).gather(self.parents)


def size(lists: Value) -> Value:
    return long(lists.expr.list.len())._replace(bound=_MAX_SIZE)


def has_no_nil(program: Program, lists: Value) -> pl.Expr:
    def test(values: pl.Series) -> pl.Series:
        if not (items := items_of(values)).has_nulls():
            return values.is_not_null()
        return (sums_of(items.is_null(), values.list.len().cast(LONG)) == 0).fill_null(False)

    return program.call(test, lists.expr)


def item_at(program: Program, lists: Value, index: Value) -> Value:
    """The item at an index, or nil if there is none. A list from an outer block is not copied for each item."""
    expr, at, dtype = program.column(lists.expr), program.column(index.expr), item_type(lists.dtype)
    known = index.constant()

    def look_up(table: WorkingTable) -> pl.Series:
        values, rows = table.locate(expr)
        if rows is None and not holds_lists(dtype) and known is not None and 0 <= known < MAX_ITEMS:
            return values.list.get(known, null_on_oob=True)
        indexes = table.evaluate(at)
        if len(values) == 1:
            items = items_of(values)
            return table.gathered(items, with_nil_unless(indexes, (indexes >= 0) & (indexes < len(items))))
        flat = FlatLists.of(table, expr)
        return table.gathered(flat.items, flat.starts + keep_where(indexes, (indexes >= 0) & (indexes < flat.sizes)))

    return Value(program.compute(look_up, [expr, at]), dtype)


def last_item(program: Program, lists: Value) -> Value:
    """The last item, or nil if there is none."""
    if holds_lists(dtype := item_type(lists.dtype)):
        return item_at(program, lists, long(size(lists).expr - 1))
    return Value(program.call(lambda values: values.list.get(-1, null_on_oob=True), lists.expr), dtype)


def index_of_text(program: Program, texts: Value, sought: Value) -> Value:
    """The first index of a string in a list, or nil. It uses a join, so many look-ups in one long list are cheap."""
    expr, text = program.column(texts.expr), program.column(sought.expr)

    def look_up(table: WorkingTable) -> pl.Series:
        values, rows = table.locate(expr)
        parents, at = item_positions(values.list.len().cast(LONG))
        known = pl.DataFrame({"row": parents, "text": items_of(values), "at": at}).unique(["row", "text"], keep="first")
        rows = counting(table.height) if rows is None else rows
        asked = pl.DataFrame({"row": rows.cast(LONG), "text": table.evaluate(text)})
        return asked.join(known, ["row", "text"], "left", maintain_order="left")["at"]

    return Value(program.compute(look_up, [expr, text]), LONG, bound=_MAX_SIZE)


def indexes(program: Program, sizes: pl.Expr) -> Value:
    """The lists 0, 1, 2, ... of these sizes, which are whole numbers of any width. A negative one counts as 0."""
    sizes = program.column(sizes.clip(0))
    program.check(sizes > MAX_ITEMS, f"a list may have {MAX_ITEMS:,} items at most")
    wanted = program.column(pl.when((sizes <= MAX_ITEMS) & program.active_rows([sizes])).then(sizes).cast(LONG))

    def count(table: WorkingTable) -> pl.Series:
        ends = table.evaluate(wanted)
        table.reserve(ends.sum())
        return pl.int_ranges(ends * 0, ends, eager=True)

    return Value(program.compute(count, [wanted]), pl.List(LONG))


def tabulated(program: Program, sizes: pl.Expr, body: Callable[[Value], Value]) -> Value:
    """Lists of these sizes, with what the body gives for each index."""
    return mapped(program, indexes(program, sizes), lambda index, _: body(index._replace(bound=MAX_ITEMS)))


def sliced(program: Program, lists: Value, start: pl.Expr, end: pl.Expr) -> Value:
    """The items from `start` up to `end`. Both may lie outside the list."""
    lists = program.store(lists)
    first = program.column(start.clip(0, _MAX_SIZE))
    length = program.column((end.clip(0, _MAX_SIZE) - first).clip(0))
    taken = program.column(program.active_rows([lists.expr, first, length]))

    def cut(table: WorkingTable) -> pl.Series:
        values, rows = table.locate(lists.expr)
        if rows is None and not holds_lists(item_type(lists.dtype)) and len(items_of(values)) <= MAX_ITEMS:
            found = table.evaluate(lists.expr.list.slice(first.fill_null(0), length.fill_null(0)))
            return with_nil_unless(found, table.evaluate(length).is_not_null())
        flat, skipped, most = FlatLists.of(table, lists.expr), table.evaluate(first), table.evaluate(length)
        wanted = pl.select(pl.lit(flat.sizes - skipped).clip(0).clip(None, pl.lit(most)) + most * 0).to_series()
        part = FlatLists(flat.items, wanted, flat.starts + skipped).reserved(table, table.evaluate(taken))
        return grouped(part.packed_items(table), part.sizes)

    return lists.with_expr(program.compute(cut, [lists.expr, first, length, taken]))


def in_order(program: Program, lists: Value) -> Value:
    """Sorts each list, with nil first and then NaN. Sorting all items at once is faster than Polars' `list.sort`."""

    def sort(values: pl.Series) -> pl.Series:
        sizes = values.list.len().cast(LONG)
        items = pl.DataFrame({"row": parents_of(sizes), "item": items_of(values)})
        item, are_doubles = pl.col("item"), item_type(lists.dtype) == DOUBLE
        keys = [item.is_not_null(), item.fill_nan(None)] if are_doubles else [item]
        # Only doubles have equal items that can be told apart: 0.0 and -0.0.
        return grouped(items.sort("row", *keys, maintain_order=are_doubles)["item"], sizes)

    return lists.with_expr(program.call(sort, lists.expr))


def mapped(program: Program, lists: Value, body: Body) -> Value:
    expr, [dtype] = for_each_item(
        program, lists, lambda *given: [body(*given)], lambda done: grouped(done.outputs[0], done.sizes)
    )
    return Value(expr, pl.List(dtype))


def filter_map(program: Program, lists: Value, body: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
    """Filters and maps each list. The body returns whether to keep an item, and the value to keep for it."""

    def finish(done: ItemOutputs) -> pl.Series:
        keep, values = done.outputs
        return grouped(values.filter(keep), sums_of(keep, done.sizes))

    expr, [_, dtype] = for_each_item(program, lists, body, finish)
    return Value(expr, pl.List(dtype))


def first_index(program: Program, lists: Value, test: Body, backwards: bool = False) -> Value:
    """The index of the first item that passes the test, or nil. Errors in items beyond that one are ignored."""

    def finish(done: ItemOutputs) -> pl.Series:
        return first_places(done.outputs[0], done.sizes, backwards) - starts_of(done.sizes)

    expr, _ = for_each_item(program, lists, lambda *given: [test(*given)], finish, stops=True, backwards=backwards)
    return Value(expr, LONG, bound=_MAX_SIZE)


def holds_for_any(program: Program, lists: Value, test: Body) -> Value:
    """Whether an item passes the test, or nil for a nil list. Errors in the items after that one are ignored."""

    def finish(done: ItemOutputs) -> pl.Series:
        return ~grouped(~done.outputs[0], done.sizes).list.all()

    return boolean(for_each_item(program, lists, lambda *given: [test(*given)], finish, stops=True)[0])


def flattened(program: Program, lists: Value) -> Value:
    """Flattens lists of lists by one level. A nil inner list adds nothing."""

    def flatten(outer: pl.Series) -> pl.Series:
        inner = items_of(outer)
        return grouped(items_of(inner), sums_of(inner.list.len(), outer.list.len().cast(LONG)))

    return Value(program.call(flatten, lists.expr), item_type(lists.dtype))


def for_each_item(
    program: Program,
    lists: Value,
    body: Callable[[Value, Value], Sequence[Value]],
    finish: Callable[[ItemOutputs], pl.Series],
    stops: bool = False,
    backwards: bool = False,
) -> tuple[pl.Expr, list[pl.DataType]]:
    """Runs the body on all items of all rows at once. With `stops`, its first output says where a row is done."""
    expr = program.column(lists.expr)
    with program.nested_block() as block:
        item, index = program.variable(item_type(lists.dtype)), program.variable(LONG)._replace(bound=_MAX_SIZE)
        outputs = body(item, index)
    results = [output.expr for output in outputs]
    uses_index, uses_outer = name_of(index) in block.reads(results), bool(block.needs(results))

    def run(table: WorkingTable, taken: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        flat = FlatLists.of(table, expr).reserved(table, taken)
        items, done = flat.packed_items(table), ItemOutputs(flat.sizes)
        variables = {name_of(item): items} | ({name_of(index): done.indexes} if uses_index else {})
        inner = WorkingTable(variables, len(items), table, done.parents if uses_outer else None)
        inner.run(block.stages)
        done.outputs = [inner.evaluate(output.expr) for output in outputs]
        if (failures := inner.failures(block.checks)) is None:
            return finish(done), None
        errors = placed(failures.errors, failures.failed.arg_true(), inner.height)
        ends = failures.failed | done.outputs[0] if stops else failures.failed
        return finish(done), errors.gather(first_places(ends, flat.sizes, backwards))

    return run_block(program, block, run, [expr, *results]), [output.dtype for output in outputs]


def run_block(
    program: Program,
    block: LoopLevel,
    run: Callable[[WorkingTable, pl.Series], tuple[pl.Series, pl.Series | None]],
    reads: Sequence[pl.Expr],
) -> pl.Expr:
    """Adds a column that runs a nested block. `run` takes the active rows, and returns values and any errors."""
    needs = block.needs(reads)
    taken = program.column(program.active_rows([], needs))
    thrown = [dtype for check in block.checks for dtype in check.thrown_types]
    if not block.checks:
        return program.compute(lambda table: run(table, table.evaluate(taken))[0], [taken], needs)
    return fallible(program, lambda table: run(table, table.evaluate(taken)), [taken], needs, thrown)


def fallible(
    program: Program,
    run: Callable[[WorkingTable], tuple[pl.Series, pl.Series | None]],
    reads: Sequence[pl.Expr],
    needs: Sequence[str] | set[str] = (),
    thrown_types: Sequence[pl.DataType] = (),
) -> pl.Expr:
    """Adds a column like `Program.compute`, from a function that also returns errors for some rows."""

    def compute(table: WorkingTable) -> pl.Series:
        values, errors = run(table)
        why = pl.lit(None, dtype=ERROR) if errors is None else errors
        return values.to_frame("value").with_columns(error=why).to_struct()

    both = program.compute(compute, reads, needs)
    program.fail(both.struct.field("error").is_not_null(), both.struct.field("error"), thrown_types)
    return program.column(both.struct.field("value"))


def name_of(variable: Value) -> str:
    return variable.expr.meta.output_name()

"""The compiled form of formulas: stages of Polars expressions over working columns.

No expression in a program may raise, because Polars computes the branches that a row does not take. An operation
that can fail gives nil there, and adds a check that names the rows on which it did.

The body of a loop over a list is a block of its own. A column goes into the outermost block that has what it
needs, and one that needs nothing is computed at once, as a constant.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import polars as pl

from headrace.data.frames import repeated
from headrace.data.text import as_json, as_text
from headrace.data.types import STRING
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.frontend.token_stream import MAX_DEPTH, LimitError
from headrace.formula.ir.tables import (
    ITEM_BYTES,
    MAX_BYTES,
    Check,
    Failures,
    Kernel,
    Stage,
    TooLargeError,
    WorkingTable,
    check_result_size,
)
from headrace.formula.ir.values import Value, constant_of, levels_of

MAX_OPERATIONS = 30_000

_MAX_SHOWN = 200
_MAX_COPIED = 500
_NO_TEXT = pl.lit(None, dtype=STRING)


class ProgramResult(NamedTuple):
    """The result of evaluating compiled formulas on a frame: the values, and the rows that failed."""

    values: dict[str, pl.Series]
    """A column for each formula. Its value is undefined in a row that failed."""
    failed: pl.Series | None
    """A mask of the rows that failed, or None if none did."""
    fields: pl.Series
    """The name of the first formula that failed, for each row that failed."""
    messages: pl.Series


class LoopLevel:
    """The working columns and checks of one loop level: those computed for each row, or for each list item."""

    def __init__(self, anchor: str, parent: "LoopLevel | None") -> None:
        self.anchors: tuple[str, ...] = (*(parent.anchors if parent else ()), anchor)
        """Dummy columns of this block and its outer ones. A column that needs them all is computed in this block."""
        self.stages: list[Stage] = []
        self.stage_of = {anchor: -1}
        self.checks: list[Check] = []

    def needs(self, outputs: Iterable[pl.Expr]) -> set[str]:
        """The columns of outer blocks that this block reads."""
        return self.reads(outputs).difference(self.stage_of)

    def reads(self, outputs: Iterable[pl.Expr]) -> set[str]:
        """The columns that this block reads, its own included."""
        steps = [how for stage in self.stages for how in stage.values()]
        exprs = [*outputs, *(expr for check in self.checks for expr in (check.fails, check.error))]
        exprs += [how for how in steps if isinstance(how, pl.Expr)]
        return _roots(exprs).union(*(how.needs for how in steps if isinstance(how, Kernel)))


class Position(NamedTuple):
    """The compiler's insertion point: the block, the guard and the list to which new checks are added."""

    block: LoopLevel
    guard: pl.Expr | None
    """A mask of the rows that reach this point, or None for all rows."""
    checks: list[Check]


class Program:
    """Compiled formulas, as stages of Polars expressions. Once built, it can run on many frames concurrently."""

    def __init__(self, start_time: Value) -> None:
        self.start_time = start_time
        self.fields: dict[str, str] = {}
        """The working column of each input field that is read."""
        self.wants_bounds = False
        """True if an overflow check was added that knowing the fields' ranges might have avoided."""
        self.warnings: list[tuple[str, FormulaError]] = []
        """Warnings about code that is valid but probably a mistake, each with the name of its formula."""
        self.results: dict[str, Value] = {}
        self._is_address = False
        self._memo: dict[object, tuple[Value, list[Check]]] = {}
        self._owners: dict[str, LoopLevel] = {}
        self._top = self._new_block(None)
        self.position = Position(self._top, None, self._top.checks)
        self._result = ""
        self._operations = 0

    @property
    def can_fail(self) -> bool:
        """True unless every row is sure to get its values. A kernel may find a row too large."""
        has_kernels = any(isinstance(how, Kernel) for stage in self._top.stages for how in stage.values())
        return has_kernels or bool(self._top.checks)

    def field(self, name: str) -> pl.Expr:
        if name not in self.fields:
            self.fields[name] = self._name(self._top, -1)
        return pl.col(self.fields[name])

    def variable(self, dtype: pl.DataType) -> Value:
        """A new input column of the current block, which the code that runs the block must supply."""
        return Value(pl.col(self._name(self.position.block, -1)), dtype)

    def begin(self, result: str, is_address: bool = False) -> None:
        """Starts a formula, to which checks added from now on belong. An address is a path or a URL."""
        self._is_address = is_address
        self._result = result
        self._operations = 0

    def end(self, value: Value) -> None:
        self._operations = 0
        self.results[self._result] = self.store(value)

    def count_operations(self, operations: int = 1) -> None:
        self._operations += operations
        if self._operations > MAX_OPERATIONS:
            raise LimitError(f"with each call written out, a formula may have {MAX_OPERATIONS:,} operations at most")

    def warn(self, warning: FormulaError) -> None:
        self.warnings.append((self._result, warning))

    def store(self, value: Value) -> Value:
        """Stores a value in a working column. Store any value read twice, or nested formulas grow exponentially."""
        return value._replace(expr=self.column(value.expr))

    def column(self, expr: pl.Expr) -> pl.Expr:
        return expr if expr.meta.is_column() or expr.meta.is_literal() else self._add(expr, _roots([expr]))

    def memoised(self, value: Value, purpose: Hashable, make: Callable[[Value], Value]) -> Value:
        """Memoises costly work on a value across formulas. The result must not be larger than the value."""
        value = self.store(value)
        if value.is_constant:
            return make(value)
        if (key := (value.expr.meta.output_name(), purpose)) not in self._memo:
            with self.at(Position(self.position.block, None, [])) as alone:
                self._memo[key] = self.store(make(value)), alone.checks
        made, checks = self._memo[key]
        for check in checks:
            self.fail(check.fails, check.error)
        return made

    def broadcast(self, values: Sequence[Value], *others: pl.Expr) -> Sequence[Value]:
        """Prepares values for one expression, which copies constants to every row: large ones reserve memory."""
        needs = _roots([*others, *(value.expr for value in values)])

        def spread(value: Value, table: WorkingTable) -> pl.Series:
            table.reserve(table.height * value.series().estimated_size() / ITEM_BYTES)
            return table.evaluate(value.expr)

        def is_large(value: Value) -> bool:
            is_sized = value.dtype.is_nested() or value.dtype == STRING
            return bool(needs) and is_sized and value.is_constant and value.series().estimated_size() > _MAX_COPIED

        return [
            value.with_expr(self.compute(partial(spread, value), [], needs)) if is_large(value) else value
            for value in values
        ]

    def check_nesting(self, dtype: pl.DataType) -> None:
        """Checks a list or dict type against the limits before it is built: Polars slows down with large types."""
        for depth, level in enumerate(levels_of(dtype)):
            self.count_operations(len(level))
            if depth > MAX_DEPTH:
                raise LimitError(f"lists and dicts may be nested {MAX_DEPTH} deep at most")

    def call(self, function: Callable[..., pl.Series], *arguments: pl.Expr, spread: bool = True) -> pl.Expr:
        """Adds a column that a function computes from series. Without `spread`, a constant is passed as one row."""
        kept = [self.column(argument) for argument in arguments]

        sources = [one if spread or one.meta.root_names() else pl.select(one).to_series() for one in kept]

        def compute(table: WorkingTable) -> pl.Series:
            return function(*(table.evaluate(one) if isinstance(one, pl.Expr) else one.clone() for one in sources))

        return self.compute(compute, kept)

    def compute(
        self, function: Callable[[WorkingTable], pl.Series], reads: Iterable[pl.Expr], more: Iterable[str] = ()
    ) -> pl.Expr:
        """Adds a column like `call`, from a function that takes its inputs from the working table itself."""
        needs = _roots(reads).union(more)
        return self._add(Kernel(function, frozenset(needs)), needs)

    def check(self, fails: pl.Expr, *message: str | Value, code: str = "ILLEGAL_ARGUMENT") -> None:
        """Fails the rows for which `fails` is true, with a message joined from these parts."""
        text = pl.concat_str(pl.lit(part) if isinstance(part, str) else _shown(part) for part in message)
        self.fail(fails, error(pl.lit(code), text))

    def check_joined(self, has_nil: pl.Expr) -> None:
        """Fails the rows that would join the word `nil` into a path or a URL."""
        if self._is_address:
            self.check(has_nil, "nil cannot be a part of a path or a URL; give that part a `default`")

    def joinable(self, text: Value) -> pl.Expr:
        """Prepares a string for concatenation: nil is spelled `nil`, or fails the row in a path or a URL."""
        text = self.store(text) if self._is_address else text
        self.check_joined(text.expr.is_null())
        return text.expr.fill_null("nil")

    def fail(self, fails: pl.Expr, why: pl.Expr, thrown_types: Sequence[pl.DataType] = ()) -> None:
        guard, fails = self.position.guard, fails.fill_null(False)
        if thrown_types or fails.meta.root_names() or pl.select(fails).item():
            column = self.column(fails if guard is None else fails & guard)
            self.position.checks.append(Check(column, why, tuple(thrown_types), self._result))

    def active_rows(self, reads: Iterable[pl.Expr], more: Iterable[str] = ()) -> pl.Expr:
        """A mask of the rows that need costly work on these columns: all rows, if it can move to an outer block."""
        block, guard, _ = self.position
        return (
            guard if guard is not None and self._innermost_block(_roots(reads).union(more)) is block else pl.lit(True)
        )

    @contextmanager
    def at(self, position: Position) -> Iterator[Position]:
        outer, self.position = self.position, position
        try:
            yield position
        finally:
            self.position = outer

    @contextmanager
    def only_where(self, taken: pl.Expr | None) -> Iterator[None]:
        """Limits the checks added inside to the rows that take this branch. The condition is never nil."""
        guard = self.position.guard
        if taken is not None:
            guard = taken if guard is None else guard & taken
        with self.at(self.position._replace(guard=guard)):
            yield

    @contextmanager
    def catching(self) -> Iterator[list[Check]]:
        """Collects the checks added inside for the caller, so that they fail no row."""
        with self.at(self.position._replace(checks=[])) as position:
            yield position.checks

    @contextmanager
    def nested_block(self) -> Iterator[LoopLevel]:
        """Compiles into a new nested block, which does nothing unless a column of the outer block runs it."""
        block = self._new_block(self.position.block)
        with self.at(Position(block, None, block.checks)):
            yield block

    def run(self, fields: Mapping[str, pl.Series], height: int) -> ProgramResult:
        try:
            return self._run(fields, height)
        except TooLargeError as excess:
            if height == 1:
                values = {name: repeated(None, value.dtype, 1) for name, value in self.results.items()}
                return ProgramResult(values, pl.Series([True]), repeated(None, STRING, 1), pl.Series([str(excess)]))
            size = -(-height // excess.pieces)
        heights = {start: min(size, height - start) for start in range(0, height, size)}
        pieces, result_bytes = [], 0.0
        for start in heights:
            pieces.append(
                self.run({name: values.slice(start, size) for name, values in fields.items()}, heights[start])
            )
            result_bytes += sum(values.estimated_size() for values in pieces[-1].values.values())
            check_result_size(result_bytes)
        failed = pl.concat(
            repeated(False, pl.Boolean(), count) if piece.failed is None else piece.failed
            for piece, count in zip(pieces, heights.values(), strict=True)
        )
        return ProgramResult(
            {name: pl.concat(piece.values[name] for piece in pieces) for name in self.results},
            failed if failed.any() else None,
            pl.concat(piece.fields for piece in pieces),
            pl.concat(piece.messages for piece in pieces),
        )

    def run_on(self, table: WorkingTable) -> tuple[dict[str, pl.Series], Failures | None]:
        """Runs the program on a working table, and returns each formula's values and the failures."""
        table.run(self._top.stages)
        values = {name: table.evaluate(value.expr) for name, value in self.results.items()}
        return values, table.failures(self._top.checks)

    def _run(self, fields: Mapping[str, pl.Series], height: int) -> ProgramResult:
        values, failures = self.run_on(
            WorkingTable({column: fields[name] for name, column in self.fields.items()}, height)
        )
        if failures is None:
            return ProgramResult(values, None, pl.Series(dtype=STRING), pl.Series(dtype=STRING))
        return ProgramResult(values, failures.failed, failures.results, failures.errors.struct.field("message"))

    def _new_block(self, parent: LoopLevel | None) -> LoopLevel:
        anchor = f"v{len(self._owners)}"
        self._owners[anchor] = LoopLevel(anchor, parent)
        return self._owners[anchor]

    def _name(self, block: LoopLevel, stage: int) -> str:
        name = f"v{len(self._owners)}"
        self._owners[name], block.stage_of[name] = block, stage
        return name

    def _innermost_block(self, needs: Iterable[str]) -> LoopLevel | None:
        return max((self._owners[name] for name in needs), key=lambda block: len(block.anchors), default=None)

    def _add(self, how: pl.Expr | Kernel, needs: set[str]) -> pl.Expr:
        """Puts a column in the earliest stage that has what it needs."""
        self.count_operations()
        if (block := self._innermost_block(needs)) is None:
            return _constant_folded(how)
        stage = 1 + max(block.stage_of.get(name, -1) for name in needs)
        if stage == len(block.stages):
            block.stages.append({})
        name = self._name(block, stage)
        block.stages[stage][name] = how
        return pl.col(name)


def error(code: pl.Expr, message: pl.Expr, thrown: pl.Expr = _NO_TEXT) -> pl.Expr:
    return pl.struct(code=code, message=message, thrown=thrown)


def _constant_folded(how: pl.Expr | Kernel) -> pl.Expr:
    try:
        one = how.function(WorkingTable({}, 1)) if isinstance(how, Kernel) else pl.select(how).to_series()
    except TooLargeError as excess:
        raise LimitError(str(excess)) from None
    if one.estimated_size() > MAX_BYTES:
        raise LimitError(f"a constant may take {MAX_BYTES // 10**6} MB at most")
    return constant_of(one).expr


def _roots(exprs: Iterable[pl.Expr]) -> set[str]:
    return {name for expr in exprs for name in expr.meta.root_names()}


def _shown(value: Value) -> pl.Expr:
    if value.dtype == STRING:
        return as_json(value.expr.str.head(_MAX_SHOWN), STRING)
    return as_text(value.expr, value.dtype).fill_null("nil")

"""Compiles exact rounding, with the checks that fail a row. The arithmetic itself is in `rounding`."""

from collections.abc import Callable
from functools import cached_property, partial

import polars as pl

from headrace.data.errors import quoted, suggest
from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, STRING, scale
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Value, long
from headrace.formula.operations.rounding import INT128, MODES, at_scale, digit_counts, digits_and_places, quotients

UNKNOWN_SCALE = 18
"""The scale of a decimal that is made from doubles or text that vary by row."""


class Digits:
    """A number or a text as `unscaled / 10 ** places`, exactly. A double is taken as the number that it prints as.

    A row that is no such number fails. Printing is slow, so a double's digits are computed only if they are used.
    """

    def __init__(self, program: Program, value: Value) -> None:
        self._program = program
        self.source = value = program.store(value)
        if value.dtype in (DOUBLE, STRING):
            is_number = value.expr.is_finite() if value.dtype == DOUBLE else self.unscaled.is_not_null()
            program.check(~is_number & value.expr.is_not_null(), value, " is not a decimal", code="CAST_ERROR")

    @property
    def unscaled(self) -> pl.Expr:
        return self._parts[0]

    @property
    def places(self) -> pl.Expr:
        return self._parts[1]

    @property
    def scale(self) -> int:
        """The scale that a decimal column of these numbers is given."""
        known = long(self.places).constant()
        return UNKNOWN_SCALE if known is None else min(max(known, 0), MOST_DIGITS)

    @cached_property
    def _parts(self) -> tuple[pl.Expr, pl.Expr]:
        program, value = self._program, self.source
        if value.dtype not in (DOUBLE, STRING):
            whole = value.expr if value.dtype == LONG else value.expr.reinterpret(dtype=INT128)
            return whole, long(scale(value.dtype)).expr
        both = program.call(_as_struct, value.expr)
        return program.column(both.struct.field("whole")), program.column(both.struct.field("places"))


def _as_struct(values: pl.Series) -> pl.Series:
    whole, places = digits_and_places(values)
    return pl.DataFrame({"whole": whole, "places": places}).to_struct()


def mode_named(name: str) -> str:
    if name.lower() not in MODES:
        raise FormulaError(f"there is no rounding mode {quoted(name)}", hint=suggest(name, MODES))
    return name.lower()


def digit_count(program: Program, whole: pl.Expr) -> pl.Expr:
    """The number of decimal digits in each integer."""
    return program.call(digit_counts, whole)


def shifted(
    program: Program, x: pl.Expr, shift: pl.Expr, mode: str, *what: str | Value, by: pl.Expr | None = None
) -> pl.Expr:
    """`x * 10 ** shift / by` as a whole number of 128 bits. `by` is never zero, and `what` names it all for errors."""
    given = [program.column(each) for each in (x, shift, by) if each is not None]
    return checked_rounding(program, quotients, mode, given, *what)


def to_places(program: Program, x: Digits, places: int, mode: str) -> pl.Expr:
    """The number rounded to these decimal places, as an unscaled integer of 128 bits."""
    if x.source.dtype != DOUBLE:
        return shifted(program, x.unscaled, places - x.places, mode, x.source)
    return checked_rounding(
        program, lambda how, doubles: at_scale(how, places, doubles), mode, [x.source.expr], x.source
    )


def checked_rounding(
    program: Program, rounded: Callable[..., pl.Series], mode: str, given: list[pl.Expr], *what: str | Value
) -> pl.Expr:
    """Calls `rounded` with the mode and the given columns. It gives nil where a result has too many digits."""
    result = program.call(partial(rounded, mode), *given, spread=False)
    overflows = pl.all_horizontal(result.is_null(), *(each.is_not_null() for each in given))
    program.check(overflows, f"overflow: more than {MOST_DIGITS} digits in ", *what, code="NUMBER_OUT_OF_BOUNDS")
    if mode == "unnecessary":
        upwards = program.call(partial(rounded, "up"), *given, spread=False)
        program.check(result != upwards, *what, " would have to be rounded", code="ROUNDING_NECESSARY")
    return result

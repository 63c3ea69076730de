"""Formats numbers by a pattern, for `math.formatter`."""

from functools import partial

import polars as pl

from headrace.data.types import DOUBLE, LONG, STRING
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Value, is_nil, long, string
from headrace.formula.library.declaration import Library
from headrace.formula.library.math import patterns
from headrace.formula.library.math.patterns import NumberPattern
from headrace.formula.operations import rounding

PART = Library("math")


@PART.function(
    'formatter(string pattern="0.##", dict decimal_symbols=nil, string rounding_mode="half_even", '
    "boolean always_show_decimal_separator=false)(number x) -> string"
)
def formatter(
    program: Program, pattern: str, symbols: dict[str, object] | None, mode: str, shows_point: bool, x: Value
) -> Value:
    """Writes a number by a pattern. A double is rounded as the number that it prints as.

    > math.formatter("#,##0.00")(1234567.891)
    "1,234,567.89"
    > math.formatter("#,##0.00 €", locale.decimal_symbols("de"))(-1234.5d)
    "-1.234,50 €"
    > math.formatter("0.0%")(0.256)
    "25.6%"
    """
    form, mode = patterns.read(pattern, symbols), rounding.mode_named(mode)
    form = form._replace(shows_point=form.shows_point or shows_point)
    x = long(x.expr) if is_nil(x) else x
    whole, places, _, _ = rounding.digits_of(program, x.where(x.expr.is_finite()) if x.dtype == DOUBLE else x)
    write = _scientific if form.exponent else _fixed_point
    text = write(program, form, mode, whole, program.column(places - form.power), x)
    own = dict(zip("0123456789", form.digits, strict=True))
    own |= {patterns.ENGLISH[key]: form.signs[key] for key in form.signs if key.endswith(("separator", "sign"))}
    if changed := {plain: sign for plain, sign in own.items() if plain != sign}:
        text = text.str.replace_many(changed)
    if x.dtype == DOUBLE:
        text = pl.when(x.expr.is_infinite()).then(pl.lit(form.signs["infinity"])).otherwise(text)
    sides = zip(form.negative, form.positive, strict=True)
    before, after = (
        pl.lit(plus) if minus == plus else pl.when(x.expr < 0).then(pl.lit(minus)).otherwise(pl.lit(plus))
        for minus, plus in sides
    )
    text = pl.concat_str(before, text, after)
    if x.dtype == DOUBLE:
        text = pl.when(x.expr.is_nan()).then(pl.lit(form.signs["NaN"])).otherwise(text)
    return string(text)


def _fixed_point(
    program: Program, form: NumberPattern, mode: str, whole: pl.Expr, places: pl.Expr, x: Value
) -> pl.Expr:
    cut = program.column((places - form.most_fraction).clip(0))
    return _spelled(program, form, rounding.shifted(program, whole, -cut, mode, x), places - cut)


def _scientific(program: Program, form: NumberPattern, mode: str, whole: pl.Expr, places: pl.Expr, x: Value) -> pl.Expr:
    """Formats with an exponent. With more `#` than `0`, as in `##0.#E0`, that is a multiple of the whole digits."""
    is_stepped = form.most_whole > max(form.least_whole, 1)
    significant = (form.most_whole if is_stepped else form.least_whole) + form.most_fraction
    cut = program.column((rounding.count(whole) - max(significant, 1)).clip(0))
    whole, places = rounding.shifted(program, whole, -cut, mode, x), program.column(places - cut)
    leading = rounding.count(whole) - places - 1
    exponent = leading // form.most_whole * form.most_whole if is_stepped else leading - form.least_whole + 1
    exponent = program.column(pl.when(whole == 0).then(0).otherwise(exponent).cast(LONG))
    inside = form._replace(least_whole=1 if is_stepped else form.least_whole, most_fraction=significant + 1, group=0)
    sign = pl.when(exponent < 0).then(pl.lit("E-")).otherwise(pl.lit("E"))
    mantissa = _spelled(program, inside, whole, pl.when(whole == 0).then(0).otherwise(places + exponent))
    return mantissa + sign + exponent.abs().cast(STRING).str.zfill(form.exponent)


def _spelled(program: Program, form: NumberPattern, whole: pl.Expr, places: pl.Expr) -> pl.Expr:
    """Writes the digits with English separators. The number has no more places than the pattern."""
    digits, width = program.call(_digit_texts, whole), form.most_fraction
    digits = program.column(digits.str.pad_end(digits.str.len_bytes() + (width - places), "0").str.zfill(width))
    after = digits.str.tail(width)
    if form.least_fraction < width:
        after = program.column(after.str.strip_chars_end("0").str.pad_end(form.least_fraction, "0"))
    before = (digits.str.head(-width) if width else digits).str.strip_chars_start("0").str.zfill(form.least_whole)
    if not form.least_whole:
        before = before.str.zfill((after == "").cast(LONG))
    if form.group:
        before = program.call(partial(_grouped, form.group), before)
    if form.shows_point or form.least_fraction:
        return pl.concat_str(before, pl.lit("."), after)
    return pl.concat_str(before, pl.lit("."), after).str.strip_suffix(".") if width else before


def _digit_texts(whole: pl.Series) -> pl.Series:
    return (whole.cast(LONG) if rounding.max_magnitude(whole) < 2**63 else whole).abs().cast(STRING)


def _grouped(size: int, digits: pl.Series) -> pl.Series:
    """The digits with a comma between each group of `size`, counted from the right."""
    value, most = pl.col("value"), rounding.max_magnitude(digits.str.len_bytes())
    if most <= size:
        return digits
    groups = [value.str.slice(-end, size) for end in range(most + -most % size, 0, -size)]
    return digits.to_frame("value").select(pl.concat_str(groups, separator=",").str.strip_chars_start(",")).to_series()

"""Formats numbers by a pattern, for `math.formatter`."""

from functools import partial

import polars as pl

from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, STRING
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Value, is_nil, long, string
from headrace.formula.library.declaration import Library
from headrace.formula.library.math import patterns
from headrace.formula.library.math.patterns import NumberPattern
from headrace.formula.operations.digits import Digits, checked_rounding, digit_count, mode_named, shifted
from headrace.formula.operations.rounding import as_decimals, at_scale, digits_and_places, max_magnitude, quotients
from headrace.formula.operations.series import completed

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
    form, mode = patterns.read(pattern, symbols), mode_named(mode)
    form = form._replace(shows_point=form.shows_point or shows_point)
    x = long(x.expr) if is_nil(x) else x
    finite = program.store(x.where(x.expr.is_finite()) if x.dtype == DOUBLE else x)
    if form.exponent:
        text = _scientific(program, form, mode, Digits(program, finite))
    else:
        text = _spelled(program, form, checked_rounding(program, partial(_fixed_point, form), mode, [finite.expr], x))
    own = dict(zip("0123456789", form.digits, strict=True))
    own |= {patterns.ENGLISH[key]: form.signs[key] for key in form.signs if key.endswith(("separator", "sign"))}
    if changed := {plain: sign for plain, sign in own.items() if plain != sign}:
        text = text.str.replace_many(changed)
    return string(program.call(partial(_with_affixes, form), text, x.expr))


def _fixed_point(form: NumberPattern, mode: str, numbers: pl.Series) -> pl.Series:
    """Each number's magnitude, rounded, with as many digits after the point as the pattern allows."""
    width = form.most_fraction

    def by_digits(some: pl.Series) -> pl.Series:
        whole, places = digits_and_places(some)
        kept = (places - form.power).clip(None, width)
        return _with_point(width, quotients(mode, whole, kept + form.power - places), kept)

    if width > MOST_DIGITS:
        return by_digits(numbers)
    digits = at_scale(mode, width + form.power, numbers).abs()
    return completed(as_decimals(digits, pl.Decimal(MOST_DIGITS, width)).cast(STRING), numbers, by_digits)


def _scientific(program: Program, form: NumberPattern, mode: str, x: Digits) -> pl.Expr:
    """Formats with an exponent. With more `#` than `0`, as in `##0.#E0`, that is a multiple of the whole digits."""
    is_stepped = form.most_whole > max(form.least_whole, 1)
    significant = (form.most_whole if is_stepped else form.least_whole) + form.most_fraction
    cut = program.column((digit_count(program, x.unscaled) - max(significant, 1)).clip(0))
    whole = shifted(program, x.unscaled, -cut, mode, x.source)
    places = program.column(x.places - form.power - cut)
    leading = digit_count(program, whole) - places - 1
    exponent = leading // form.most_whole * form.most_whole if is_stepped else leading - form.least_whole + 1
    exponent = program.column(pl.when(whole == 0).then(0).otherwise(exponent).cast(LONG))
    inside = form._replace(least_whole=1 if is_stepped else form.least_whole, most_fraction=significant + 1, group=0)
    sign = pl.when(exponent < 0).then(pl.lit("E-")).otherwise(pl.lit("E"))
    own_places = pl.when(whole == 0).then(0).otherwise(places + exponent)
    mantissa = _spelled(program, inside, program.call(partial(_with_point, inside.most_fraction), whole, own_places))
    return mantissa + sign + exponent.abs().cast(STRING).str.zfill(form.exponent)


def _with_point(width: int, whole: pl.Series, places: pl.Series) -> pl.Series:
    """The magnitude of `whole / 10 ** places` with `width` digits after the point, which is no less than `places`."""
    digits = (whole.cast(LONG) if max_magnitude(whole) < 2**63 else whole).abs().cast(STRING)
    text = pl.col("digits")
    padded = text.str.pad_end(text.str.len_bytes() + (width - pl.col("places")), "0").str.zfill(width)
    before = (text.str.head(-width) if width else text).str.strip_chars_start("0").str.zfill(1)
    frame = pl.DataFrame({"digits": digits, "places": places}).select(padded)
    return frame.select(pl.concat_str(before, pl.lit("."), text.str.tail(width)) if width else before).to_series()


def _spelled(program: Program, form: NumberPattern, text: pl.Expr) -> pl.Expr:
    """Adds the pattern's zeros and English separators to a magnitude like `1234.500`, and drops the optional zeros."""
    width = form.most_fraction
    fraction = width + 1 if width else 0
    if form.least_whole > 1:
        text = text.str.zfill(form.least_whole + fraction)
    if form.group:
        text = program.call(partial(_grouped, form.group, fraction), text)
    if optional := width - form.least_fraction:
        text = program.column(text)
        short = text.str.strip_chars_end("0")
        text = short.str.pad_end(text.str.len_bytes() - optional, "0") if form.least_fraction else short
    if not form.least_whole:
        text = program.column(text)
        text = pl.when(text.str.len_bytes() > len("0.")).then(text.str.strip_prefix("0")).otherwise(text)
    if form.shows_point:
        return text if width else text + "."
    return text.str.strip_suffix(".") if width and not form.least_fraction else text


def _grouped(size: int, fraction: int, text: pl.Series) -> pl.Series:
    """Puts a comma between each group of `size` digits, counted leftwards from the last `fraction` characters."""
    value, most = pl.col("value"), max_magnitude(text.str.len_bytes()) - fraction
    if most <= size:
        return text
    groups = [value.str.slice(-end - fraction, size) for end in range(most + -most % size, size, -size)]
    joined = pl.concat_str(*groups, value.str.tail(size + fraction), separator=",")
    return text.to_frame("value").select(joined.str.strip_chars_start(",")).to_series()


def _with_affixes(form: NumberPattern, texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Adds each number's prefix and suffix, and writes those that are not finite."""
    text, x = pl.col("text"), pl.col("x")
    all_finite = numbers.dtype != DOUBLE or numbers.is_finite().all()
    negative = form.negative if (numbers < 0).any() else form.positive
    before, after = (
        [pl.when(x < 0).then(pl.lit(minus)).otherwise(pl.lit(plus))] if minus != plus else [pl.lit(plus)] * bool(plus)
        for minus, plus in zip(negative, form.positive, strict=True)
    )
    if not all_finite:
        text = pl.when(x.is_infinite()).then(pl.lit(form.signs["infinity"])).otherwise(text)
    if before or after:
        text = pl.concat_str(*before, text, *after)
    if not all_finite:
        text = pl.when(x.is_nan()).then(pl.lit(form.signs["NaN"])).otherwise(text)
    return pl.DataFrame({"text": texts, "x": numbers}).select(text).to_series()

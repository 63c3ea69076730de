"""Parses numbers by a pattern, for `math.parser`."""

from decimal import Decimal

import polars as pl

from headrace.data.parsing import parse
from headrace.data.types import DOUBLE, LONG, MOST_DIGITS, STRING, type_name
from headrace.formula.frontend.literals import decimal_type
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Value, string
from headrace.formula.library.declaration import Library
from headrace.formula.library.math import patterns
from headrace.formula.library.math.patterns import NumberPattern

PART = Library("math")

# Languages group digits with a no-break space of one width or another, and people type a plain one.
_SPACES = " \u00a0\u202f"


@PART.function(
    'parser(string pattern="0.##", dict decimal_symbols=nil, boolean lenient=false, boolean parse_decimal=false)'
    "(string x) -> number"
)
def parser(
    program: Program, pattern: str, symbols: dict[str, object] | None, lenient: bool, is_decimal: bool, x: Value
) -> Value:
    """Reads a number by a pattern. It is a long if the pattern has only whole digits, and else a double. With
    `parse_decimal`, it is a decimal with the pattern's digits after the point. A number that this type cannot hold
    is an error. With `lenient`, text after the number is passed over, and groups of digits may have any size.

    > math.parser("#,##0.00", locale.decimal_symbols("de"), parse_decimal: true)("1.234,5")
    1234.50
    > math.parser("0", lenient: true)("12 kg")
    12
    > math.parser("#,##0.00")("1,5")
    error: "1,5" does not match the pattern
    """
    form = patterns.read(pattern, symbols)
    text = program.column(_plain(program, form, lenient, x))
    program.check(text.is_null() & x.expr.is_not_null(), x, " does not match the pattern ", string(pattern))
    places = form.most_fraction + form.power
    dtype: pl.DataType = DOUBLE if places or form.exponent else LONG
    if is_decimal:
        dtype = pl.Decimal(MOST_DIGITS, min(places, MOST_DIGITS))
    if (known := string(text).constant()) is not None:
        dtype = _type_for_known(Decimal(known), dtype)
    found = program.call(lambda texts: _numbers(texts, dtype), text)
    program.check(found.is_null() & text.is_not_null(), x, f" does not fit in a {type_name(dtype)}")
    return Value(found, dtype)


def _plain(program: Program, form: NumberPattern, lenient: bool, x: Value) -> pl.Expr:
    """The number in a normal form such as `-1234.5e0`, or nil if the text does not match."""
    signs = {key: pl.escape_regex(sign) for key, sign in form.signs.items()}
    comma = f"[{_SPACES}]" if form.signs["grouping_separator"] in _SPACES else f"(?:{signs['grouping_separator']})"
    digit = f"[0-9{''.join(form.digits)}]"
    size = form.group
    grouped = f"{digit}{{1,{size}}}(?:{comma}{digit}{{{min(2, size)},{size}}})*{comma}{digit}{{{size}}}"
    whole = f"{digit}*" if not form.group else f"{digit}*(?:{comma}{digit}+)*" if lenient else f"{grouped}|{digit}*"
    exponent = f"{signs['exponent_separator']}((?:{signs['minus_sign']}|-)?{digit}{{1,9}})"
    number = f"(?:({signs['infinity']})|({whole})(?:{signs['decimal_separator']}({digit}*))?(?:{exponent})?)"

    # Usual numbers need no groups captured, which is slow.
    usual = pl.lit(None, dtype=STRING)
    if _is_usual(form):
        point, separator = form.signs["decimal_separator"], form.signs["grouping_separator"]
        is_usual = x.expr.str.contains(rf"\A-?(?:{grouped if size else digit}|{digit}+)(?:[{point}]{digit}+)?\z")
        bare = x.expr.str.replace_all(separator, "", literal=True) if size else x.expr
        bare = bare if point == "." else bare.str.replace(",", ".", literal=True)
        usual = program.column(pl.when(is_usual).then(bare))
    unusual = program.column(pl.when(usual.is_null()).then(x.expr))

    def with_affixes(before: str, after: str, sign: str) -> pl.Expr:
        shape = rf"\A{pl.escape_regex(before)}{number}{pl.escape_regex(after)}" + ("" if lenient else r"\z")
        groups = program.column(unusual.str.extract_groups(shape))
        infinity, first, second, power = (groups.struct.field(at) for at in "1234")
        first, second = _in_ascii(first.str.replace_all(comma, ""), form), _in_ascii(second, form).fill_null("")
        power = _in_ascii(power.str.replace(signs["minus_sign"], "-"), form).cast(LONG).fill_null(0) - form.power
        finite = pl.when(first + second != "").then(sign + "0" + first + "." + second + "0e" + power.cast(STRING))
        return pl.when(infinity.is_not_null()).then(pl.lit(sign + "Infinity")).otherwise(finite)

    is_nan = x.expr == form.signs["NaN"]
    negative, positive = with_affixes(*form.negative, "-"), with_affixes(*form.positive, "")
    return pl.coalesce(usual, negative, positive, pl.when(is_nan).then(pl.lit("NaN")))


def _is_usual(form: NumberPattern) -> bool:
    """Whether the pattern has only ASCII digits, a leading hyphen, and a point and a comma as its separators."""
    separators = {form.signs["decimal_separator"], form.signs["grouping_separator"]}
    is_bare = (*form.positive, *form.negative) == ("", "", "-", "") and not form.power
    return is_bare and separators == {".", ","} and "".join(form.digits) == "0123456789"


def _in_ascii(digits: pl.Expr, form: NumberPattern) -> pl.Expr:
    return digits if form.digits[0] == "0" else digits.str.replace_many(form.digits, list("0123456789"))


def _type_for_known(number: Decimal, dtype: pl.DataType) -> pl.DataType:
    """The type for a number parsed from constant text, which gets the type that it needs, as in tweakflow."""
    if not number.is_finite() or abs(number.adjusted()) > MOST_DIGITS:
        return dtype if dtype.is_decimal() else DOUBLE
    if isinstance(dtype, pl.Decimal):
        written = Decimal(f"{number:f}".rstrip("0") if "." in f"{number:f}" else number)
        return pl.Decimal(MOST_DIGITS, max(dtype.scale, decimal_type(written).scale))
    return LONG if number == int(number) and -(2**63) <= number < 2**63 else DOUBLE


def _numbers(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Parses numbers, giving nil where the type cannot hold one. A double must hold a long's value exactly."""
    if dtype.is_decimal():
        return parse(texts, dtype)
    if dtype == LONG:
        return parse(texts, pl.Decimal(MOST_DIGITS, 0)).cast(LONG, strict=False)
    doubles = parse(texts, DOUBLE)
    at = doubles.abs().is_between(2**53, 2**63).arg_true()
    return doubles.scatter(at.filter(_numbers(texts.gather(at), LONG) != doubles.gather(at).cast(pl.Int128)), None)

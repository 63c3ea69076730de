"""Parses datetimes for `time.parser`. A pattern becomes a regex, whose fields are then combined and checked."""

import re

import polars as pl

from headrace.data.errors import quoted
from headrace.data.types import LOCAL_DATETIME, LONG
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Value, long, string
from headrace.formula.library.declaration import Library
from headrace.formula.library.languages import locale_of
from headrace.formula.library.time import calendars, patterns
from headrace.formula.library.time.patterns import PatternField, Piece
from headrace.formula.operations import temporal
from headrace.formula.zones import DAY, HOUR, SECOND

PART = Library("time")

_MAX_DIGITS = {**dict.fromkeys("uyY", 4), "D": 3, "A": 8, "n": 9, "N": 14}
_RANGES = {"u": (0, 10**9), "M": (1, 12), "H": (0, 23), "m": (0, 59), "s": (0, 59)}
_HOURS = "[+-][0-9]{2}"
_OFFSETS = {1: f"{_HOURS}(?:[0-9]{{2}})?", 2: f"{_HOURS}[0-9]{{2}}", 3: f"{_HOURS}:[0-9]{{2}}"}
_FROM_GMT = "(?:GMT|UTC?)(?:[+-][0-9]{1,2}(?::[0-9]{2})?)?"
# Names such as CST and IST stand for several zones, so only those that cannot mislead are read.
_ZONE = rf"[A-Za-z]+(?:/[A-Za-z0-9_+-]+)+|{_FROM_GMT}|{_OFFSETS[3]}|Z"


@PART.function(
    """parser(string pattern="uuuu-MM-dd'T'HH:mm:ss[ZZZZZ]['@`'VV'`']", string lang="en-US", """
    'string default_tz="UTC", boolean lenient=false)(string x) -> datetime'
)
def parser(program: Program, pattern: str, lang: str, default_tz: str, lenient: bool, x: Value) -> Value:
    """Reads a datetime by a pattern, which needs at least a year. The zone is `default_tz` unless the text has one.
    With `lenient`, a part past its range carries over, so that January 32 is February 1. For a date, add `as date`.

    > time.parser("d MMM uuuu[ HH:mm]", default_tz: "Europe/London")("1 Jul 2024 09:30")
    2024-07-01T09:30:00+01:00
    > time.parser("dd/MM/uuuu")("31/04/2024")
    error: "31/04/2024" is not a date and time that exists
    """
    pieces = patterns.read(pattern)
    if mistake := patterns.likely_mistake(pieces):
        raise mistake
    numbers = []
    zones: dict[str, list[pl.Expr]] = {"offset": [], "name": []}
    texts, matches = _texts(program, pieces, lang, x)
    program.check(~matches, x, " does not match the pattern ", string(pattern))
    for field, text in zip(patterns.fields_of(pieces), texts, strict=True):
        if field.letter in patterns.ZONE_LETTERS:
            zones["name" if field.letter in "Vz" else "offset"].append(text)
        else:
            numbers.append((patterns.canonical_letter(field), program.column(_number(program, field, text, lang, x))))
    if not {letter for letter, _ in numbers} & {"u", "Y"}:
        raise FormulaError(f"the pattern {quoted(pattern)} has no year")
    wall, exists = _wall(program, numbers, lang)
    program.check(wall.is_null() & matches if lenient else ~exists & matches, x, " is not a date and time that exists")
    with program.only_where(matches.fill_null(False)):
        wall = pl.when(matches).then(wall)
        default = temporal.zone_named(program, string(default_tz)).expr
        by_offset, by_name = (
            [temporal.zone_named(program, string(text)).expr for text in found] for found in zones.values()
        )
        moment = temporal.at_clock(program, wall, string(pl.coalesce(*by_offset, *by_name, default)))
    if not (by_offset and by_name):
        return moment
    return temporal.at_instants(program, temporal.instants(moment), string(pl.coalesce(*by_name, *by_offset, default)))


def _texts(program: Program, pieces: list[Piece], lang: str, x: Value) -> tuple[list[pl.Expr], pl.Expr]:
    """The text of each field, and whether the whole matches."""
    shape = rf"\A({_regex(pieces, lang)})\z"
    if (places := _places(pieces, lang)) is not None:
        return [x.expr.str.slice(*place) for place in places], program.column(x.expr.str.contains(shape))
    groups = program.column(x.expr.str.extract_groups(shape))
    whole, *texts = (groups.struct.field(str(at + 1)) for at in range(1 + len(list(patterns.fields_of(pieces)))))
    return texts, pl.when(x.expr.is_not_null()).then(whole.is_not_null())


def _places(pieces: list[Piece], lang: str) -> list[tuple[int, int]] | None:
    """The offset and the length of each field, if they are the same in every text. Slicing is faster than capturing."""
    places, at = [], 0
    for piece in pieces:
        if isinstance(piece, str):
            at += len(piece)
        elif isinstance(piece, PatternField) and (width := _fixed_width(piece, lang)):
            places.append((at, width))
            at += width
        else:
            return None
    return places


def _fixed_width(field: PatternField, lang: str) -> int | None:
    if field.letter not in patterns.ZONE_LETTERS and (names := patterns.names(field, lang)) is not None:
        widths = set(map(len, names.values()))
        return widths.pop() if len(widths) == 1 else None
    found = re.fullmatch(r"\[0-9\]\{([0-9]+),\1\}", _field_regex(field, lang))
    return int(found[1]) if found else None


def _regex(pieces: list[Piece], lang: str) -> str:
    def one(piece: Piece) -> str:
        if isinstance(piece, PatternField):
            return f"({_field_regex(piece, lang)})"
        return pl.escape_regex(piece) if isinstance(piece, str) else f"(?:{_regex(piece, lang)})?"

    return "".join(map(one, pieces))


def _field_regex(field: PatternField, lang: str) -> str:
    letter, width = field
    if letter in "Vz":
        return _ZONE
    if letter == "O" or field == ("Z", 4):
        return _FROM_GMT
    if letter in "XxZ":
        style = (3 if width == 5 else 2) if letter == "Z" or width > 3 else width
        return _OFFSETS[style] + ("|Z" if letter == "X" or field == ("Z", 5) else "")
    if (names := patterns.names(field, lang)) is not None:
        if len(set(names.values())) < len(names):
            raise FormulaError(f"{letter * width} cannot be read, since one letter stands for several names")
        return f"(?i:{'|'.join(map(pl.escape_regex, sorted(names.values(), key=len, reverse=True)))})"
    most = width if letter == "S" or field.is_short_year else max(width, _MAX_DIGITS.get(letter, 2))
    return f"[0-9]{{{width},{most}}}"


def _number(program: Program, field: PatternField, text: pl.Expr, lang: str, x: Value) -> pl.Expr:
    if (names := patterns.names(field, lang)) is not None:
        numbers = {name.lower(): number for number, name in names.items()}
        return text.str.to_lowercase().replace_strict(numbers, default=None, return_dtype=LONG)
    number = text.cast(LONG, strict=False)
    if field.letter in "SnN":
        number = program.column(number * 10 ** (9 - field.width) if field.letter == "S" else number)
        calendars.micros_of(program, long(number))
    return number + 2000 if field.is_short_year else number


def _wall(program: Program, numbers: list[tuple[str, pl.Expr]], lang: str) -> tuple[pl.Expr, pl.Expr]:
    """The clock time, with any excess carried over, and whether it then has all the numbers that were read."""
    letters = {letter for letter, _ in numbers}

    def given(letter: str, otherwise: int | None = None) -> pl.Expr:
        found = [number for each, number in numbers if each == letter]
        return pl.coalesce(*found, pl.lit(otherwise, dtype=LONG))

    if "u" in letters:
        month = given("M") if "Q" not in letters else pl.coalesce(given("M"), given("Q") * 3 - 2)
        first = temporal.month_starts(program, calendars.month_of(given("u"), month.fill_null(1)))
        days = first + given("d", 1) - 1
        if "D" in letters:
            days = pl.coalesce(temporal.month_starts(program, given("u") * 12) + given("D") - 1, days)
    else:
        locale = locale_of(lang)
        deciding = program.column(temporal.month_starts(program, given("Y") * 12) + locale.min_week_days - 1)
        weekday = pl.coalesce(patterns.into_week(given("E") - 4, lang), given("e", 1) - 1)
        days = deciding - patterns.into_week(deciding, lang) + (given("w", 1) - 1) * 7 + weekday
    wall = days * DAY
    if not letters.isdisjoint("HkhKmsSnAN"):
        from_am_pm = pl.coalesce(given("h") % 12, given("K", 0)) + given("a", 0) * 12
        hour = pl.coalesce(given("H"), given("k") % 24, from_am_pm)
        micros = pl.coalesce(given("S"), given("n", 0)) // 1000
        time = hour * HOUR + (given("m", 0) * 60 + given("s", 0)) * SECOND + micros
        wall += pl.coalesce(given("N") // 1000, given("A") * 1000, time)
    wall = program.column(wall)
    clock = program.column(wall.cast(LOCAL_DATETIME))
    # Where no two fields say the same thing, most can be wrong only by being out of range, which is cheaper to test.
    ranges = _RANGES if len(letters) == len(numbers) and letters.isdisjoint("ADNQY") else {}
    agree = (
        number.is_between(*ranges[letter]) if letter in ranges else patterns.number(letter, clock, wall, lang) == number
        for letter, number in numbers
    )
    return wall, pl.all_horizontal(wall.is_not_null(), *(each.fill_null(True) for each in agree))

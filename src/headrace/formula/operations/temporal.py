"""Operations on dates and datetimes, in terms of instants, zones and wall-clock times, all in microseconds."""

from collections.abc import Callable
from datetime import date
from functools import cache

import polars as pl

from headrace.data.flat import placed
from headrace.data.frames import repeated
from headrace.data.text import as_text
from headrace.data.types import DATE, DATETIME, LOCAL_DATETIME, LONG
from headrace.formula import zones
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import ZONED, Value, long, string
from headrace.formula.zones import DAY, SECOND

FIRST_YEAR, LAST_YEAR = 1, 9999
OUT_OF_RANGE = f"a date must be in the years {FIRST_YEAR} to {LAST_YEAR}"

_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))
_INSTANT, _ZONE = (field.name for field in ZONED.fields)
_FIELDS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "year": lambda clock: clock.dt.year(),
    "quarter": lambda clock: clock.dt.quarter(),
    "month": lambda clock: clock.dt.month(),
    "day_of_month": lambda clock: clock.dt.day(),
    "day_of_year": lambda clock: clock.dt.ordinal_day(),
    "day_of_week": lambda clock: clock.dt.weekday(),
    "week_of_year": lambda clock: clock.dt.week(),
    "hour": lambda clock: clock.cast(LOCAL_DATETIME).dt.hour(),
    "minute": lambda clock: clock.cast(LOCAL_DATETIME).dt.minute(),
    "second": lambda clock: clock.cast(LOCAL_DATETIME).dt.second(),
    "nano_of_second": lambda clock: clock.cast(LOCAL_DATETIME).dt.nanosecond(),
}


def instants(moment: Value) -> pl.Expr:
    """Microseconds since the epoch. A date counts as its midnight in UTC."""
    if moment.dtype == DATE:
        return moment.expr.to_physical().cast(LONG) * DAY
    return (moment.expr.struct.field(_INSTANT) if moment.dtype == ZONED else moment.expr).to_physical()


def zone_of(moment: Value) -> Value:
    return string(moment.expr.struct.field(_ZONE) if moment.dtype == ZONED else zones.zone_of_type(moment.dtype))


def zone_named(program: Program, name: Value) -> Value:
    """Each zone's canonical name, as `zones.zone_named` gives it. An unknown name fails its row."""
    if (text := name.constant()) is not None:
        try:
            return string(zones.zone_named(text))
        except ValueError as error:
            raise FormulaError(str(error), hint='Name one like "Europe/Berlin", "UTC" or "+02:00".') from None
    name = program.store(name)
    known = program.call(zones.canonical_names, name.expr)
    program.check(known.is_null() & name.expr.is_not_null(), "there is no time zone ", name)
    return string(known)


def by_zone(program: Program, compute: Callable[..., pl.Series], zone: Value, *columns: pl.Expr) -> pl.Expr:
    """Calls `compute` once for each distinct zone, with the zone's name and its rows of each column."""
    if (name := zone.constant()) is not None:
        return program.call(lambda *given: compute(name, *given), *columns)

    def each(names: pl.Series, *given: pl.Series) -> pl.Series:
        groups = names.to_frame("zone").with_row_index("rows").drop_nulls().group_by("zone").agg("rows")
        parts = [("UTC", pl.Series(dtype=pl.UInt32)), *zip(groups["zone"], groups["rows"], strict=True)]
        found = pl.concat(compute(name, *(values.gather(rows) for values in given)) for name, rows in parts)
        return placed(found, pl.concat(rows for _, rows in parts), len(names))

    return program.call(each, zone.expr, *columns)


def offsets(program: Program, moment: Value) -> pl.Expr:
    """Each datetime's offset from UTC. In a zone with a fixed offset it is a constant, even for a nil datetime."""
    moment = program.store(moment)
    zone = zone_of(moment)
    if (name := zone.constant()) is not None and (offset := zones.fixed_offset(name)) is not None:
        return long(offset).expr

    def look_up(stored: Value) -> Value:
        return long(by_zone(program, lambda name, at: zones.offsets_at(at, name), zone, instants(stored)))

    return program.memoised(moment, "offsets", look_up).expr


def wall_clock(program: Program, moment: Value) -> pl.Expr:
    """The wall-clock time in the value's own zone, as a date or a datetime with no zone."""
    moment = program.store(moment)
    if moment.dtype in (DATE, LOCAL_DATETIME):
        return moment.expr

    def shown(stored: Value) -> Value:
        wall = instants(stored) if stored.dtype == DATETIME else instants(stored) + offsets(program, stored)
        return Value(wall.cast(LOCAL_DATETIME), LOCAL_DATETIME)

    return program.memoised(moment, "wall_clock", shown).expr


def wall_micros(program: Program, moment: Value) -> pl.Expr:
    """The wall-clock time, as microseconds since 1970."""
    return instants(Value(wall_clock(program, moment), DATE if moment.dtype == DATE else LOCAL_DATETIME))


def field(shown: pl.Expr, name: str) -> Value:
    """One calendar field, such as `year`, of a result of `wall_clock`."""
    return long(_FIELDS[name](shown))._replace(bound=10**9)


def fields(program: Program, moment: Value) -> dict[str, Value]:
    """The members of the dict that a datetime is cast to."""
    moment = program.store(moment)
    shown = wall_clock(program, moment)
    found = {name: field(shown, name) for name in _FIELDS if name != "quarter"}
    return {**found, "offset_seconds": long(offsets(program, moment) // SECOND), "zone": zone_of(moment)}


def in_range(program: Program, micros: pl.Expr) -> pl.Expr:
    """Fails the rows outside the years 1 to 9999, and makes them nil. The integers may be of any width."""
    micros = program.column(micros)
    fits = program.column(micros.is_between(_FIRST_DAY * DAY, (_LAST_DAY + 1) * DAY - 1))
    program.check(~fits, OUT_OF_RANGE)
    return program.column(pl.when(fits).then(micros).cast(LONG))


def at_instants(program: Program, micros: pl.Expr, zone: Value) -> Value:
    """The datetimes at these instants in a zone, which must come from `zone_named` or `zone_of`."""
    dtype = None if (name := zone.constant()) is None else zones.type_in(name)
    if dtype is not None:
        return Value(micros.cast(dtype), dtype)
    return zoned(program, micros, zone)


def zoned(program: Program, micros: pl.Expr, zone: Value) -> Value:
    micros = program.column(micros)
    both = pl.struct(micros.cast(DATETIME).alias(_INSTANT), zone.expr.alias(_ZONE))
    return program.store(Value(both, ZONED).where(micros.is_not_null() & zone.expr.is_not_null()))


def at_clock(program: Program, wall: pl.Expr, zone: Value, preferred: pl.Expr | None = None) -> Value:
    """The datetimes that have these wall-clock times in a zone. See `zones.offsets_of_clock`."""
    wall, zone = in_range(program, wall), program.store(zone)
    if (name := zone.constant()) is not None and (offset := zones.fixed_offset(name)) is not None:
        return at_instants(program, wall - offset if offset else wall, zone)
    columns = [wall] if preferred is None else [wall, preferred]
    shift = by_zone(program, lambda name, times, *rest: zones.offsets_of_clock(times, name, *rest), zone, *columns)
    return at_instants(program, wall - shift, zone)


def with_wall_clock(program: Program, moment: Value, wall: pl.Expr, keeps_date: bool = False) -> Value:
    """A stored datetime with a new wall-clock time, in the same zone. With `keeps_date`, a date stays a date."""
    if moment.dtype == LOCAL_DATETIME:
        return moment.with_expr(in_range(program, wall).cast(LOCAL_DATETIME))
    if moment.dtype == DATE and keeps_date:
        return moment.with_expr((in_range(program, wall) // DAY).cast(DATE))
    return at_clock(program, wall, zone_of(moment), offsets(program, moment))


def month_starts(program: Program, months: pl.Expr) -> pl.Expr:
    """Each month's first day, in days since 1970, or nil if out of range. Months count from January of year 0."""

    def look_up(counts: pl.Series) -> pl.Series:
        at = counts.clip(-1, 12 * (LAST_YEAR + 2))
        return _month_starts().gather(at + 1)

    return program.call(look_up, months)


def text(program: Program, moment: Value) -> Value:
    """Formats a date or a datetime as ISO 8601."""
    if moment.dtype != ZONED:
        return string(as_text(moment.expr, moment.dtype))
    moment = program.store(moment)
    return string(as_text(wall_clock(program, moment), LOCAL_DATETIME) + offset_text(program, offsets(program, moment)))


def offset_text(program: Program, offset: pl.Expr, zero: str = "Z") -> pl.Expr:
    """Formats an offset like `+02:00`, with seconds if there are any."""
    offset = program.column(offset)
    time = offset.abs().cast(LOCAL_DATETIME).dt.to_string("%H:%M:%S").str.strip_suffix(":00")
    sign = pl.when(offset < 0).then(pl.lit("-")).otherwise(pl.lit("+"))
    return program.column(pl.when(offset == 0).then(pl.lit(zero)).otherwise(sign + time))


@cache
def _month_starts() -> pl.Series:
    """The table for `month_starts`, padded with nil. It has January 10000, as the end of the last month."""
    first, last = pl.lit(_FIRST_DAY).cast(DATE), pl.lit(_LAST_DAY + 1).cast(DATE)
    starts = pl.select(pl.date_range(first, last, "1mo")).to_series().to_physical().cast(LONG)
    return pl.concat([repeated(None, LONG, 1 + 12 * FIRST_YEAR), starts, repeated(None, LONG, 12)])

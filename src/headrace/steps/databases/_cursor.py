"""Only those rows of a query that no earlier run has given.

A run leaves a *floor*, and the digests of all rows that are at or above it or have no cursor value. The next run asks
for just those rows, and leaves out the ones that it has digests of. The new floor is chosen before the rows are read,
and the database says of each row whether it reaches that. So a row that is committed meanwhile is in step with it too.

A slow transaction's rows appear below the floor. Unless `lookback` lowers the floor for them, a run also leaves the
digests of the *recent* rows just below it. Those are of the cursor and the keys alone, so no other change to such a row
has it given again.
"""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field, field_validator, model_validator

from headrace.data.errors import RunError, quoted, suggest
from headrace.data.types import LONG
from headrace.flow.context import Context
from headrace.services.database.columns import Column
from headrace.services.database.results import Row
from headrace.services.database.statements import Statement
from headrace.steps.databases._digests import NO_DIGESTS, Digests, Given, digests_of, packed, spelling, unpacked
from headrace.steps.databases._found import Finding
from headrace.steps.databases._remembered import digest
from headrace.steps.databases._scale import Scale, Sort, declared_sort, lookback_of, sampled_sort

if TYPE_CHECKING:
    from headrace.services.database.link import Link

_MANY_DIGESTS, _MOST_DIGESTS = 100_000, 5_000_000
_RECENT_ROWS = 10_000
_TIE, _RECENT = 1, 2
_FEWER = "Choose a cursor with fewer ties and nils, or a shorter `lookback`."


class Following(Finding):
    cursor: str | None = Field(
        default=None,
        min_length=1,
        description="A column whose values only rise. It then gives just the rows that no earlier good run gave, in "
        "that column's order.",
        examples=["id", "changed_at"],
    )
    cursor_start: str | None = Field(
        default=None, description="The least value of the `cursor` that the first run takes.", examples=["2024-01-31"]
    )
    lookback: str | None = Field(
        default=None,
        description="How far below the highest `cursor` to look for rows that were committed late: a duration for a "
        "date or a datetime, and a count for a number. Unless set, it looks among the newest 10,000 rows.",
        examples=["5m", "1000"],
    )
    keys: list[str] = Field(
        default_factory=list,
        description="The columns that tell apart rows with the same `cursor`. Unless set, the primary key of a "
        "`table`, or else all.",
    )

    @field_validator("lookback")
    @classmethod
    def _is_an_amount(cls, text: str) -> str:
        lookback_of(text)
        return text

    @model_validator(mode="after")
    def _has_a_cursor(self) -> Self:
        for name, value in {"cursor_start": self.cursor_start, "lookback": self.lookback, "keys": self.keys}.items():
            if self.cursor is None and value:
                raise ValueError(f"`{name}` is for a `cursor`, and it has none")
        return self

    def cursor_column(self, found: Sequence[Column]) -> Column:
        """Raises RunError if the cursor or a key is not among them."""
        by_name = {column.name: column for column in found}
        for setting, name in [("cursor", self.cursor or ""), *(("keys", key) for key in self.keys)]:
            if name not in by_name:
                raise RunError(
                    f"`{setting}` names {quoted(name)}, and there is no such column\n{suggest(name, by_name)}"
                )
        return by_name[self.cursor or ""]


class Mark(NamedTuple):
    """How far a run got. It is stored as a mapping with these names."""

    sort: Sort | None = None
    floor: str | None = None
    columns: Sequence[str] = ()
    """Digests of the names of those that `given` was made from."""
    given: str = ""
    recent_floor: str | None = None
    recent_columns: Sequence[str] = ()
    """Empty if the run has looked for no recent rows."""
    recent: str = ""


class _Floors(NamedTuple):
    ties: str | None
    recent: str | None
    """No higher than the other. None is below all values."""


class Poll:
    """One run's look at a query."""

    def __init__(
        self, step: Following, query: tuple[Statement, Row], primary_key: Sequence[str], link: "Link", context: Context
    ) -> None:
        self._step, self._query, self._link, self._context = step, query, link, context
        self._flavor = step.database.flavor
        with link.query(*self._around("*", "1 = 0")) as (self.columns, _):
            self._cursor = step.cursor_column(self.columns)
        self._name = f"q.{link.quote(self._cursor.name)}"
        self._keys = step.keys or primary_key
        self._places = {digest(column.name): at for at, column in enumerate(self.columns)}
        self.mark = Mark()
        """Where the next run starts, once all of `new_rows` are taken."""

    def new_rows(self, last: Mark) -> Generator[pl.DataFrame, None, None]:
        """As raw frames, none of them empty."""
        scale, keys = self._scale(last), [self._cursor.name, *self._keys]
        identity = _identity(keys if self._keys else [column.name for column in self.columns])
        looks_back = scale is not None and scale.can_rank and self._step.lookback is None
        recent_identity = _identity(keys) if looks_back else []
        now = self._floors(scale, last, looks_back)
        then = self._raised(scale, now, looks_back) if scale else now
        given, seen, kept, recent, count = self._given(last), unpacked(last.recent), [NO_DIGESTS], [NO_DIGESTS], 0
        with closing(self._rows(scale, now, then)) as frames:
            for flagged in frames:
                raw, is_late, fate = flagged[:, :-2], flagged[:, -2].cast(LONG) == 1, flagged[:, -1].cast(LONG)
                kept.append(self._digests(raw.filter(fate == _TIE), identity))
                recent.append(self._digests(raw.filter(fate == _RECENT), recent_identity))
                if (count := count + len(kept[-1])) > _MOST_DIGESTS:
                    raise RunError(f"it would have to remember more than {_MOST_DIGESTS:,} rows\n{_FEWER}")
                late, raw = raw.filter(is_late), raw.filter(~is_late)
                late = late.filter(pl.Series(~np.isin(self._digests(late, last.recent_columns), seen)))
                if given.left:
                    raw = raw.filter(pl.Series(~given.take(self._digests(raw, last.columns))))
                if late.height or raw.height:
                    yield pl.concat([late, raw])
        self.mark = Mark(
            scale.sort if scale else None,
            then.ties,
            identity,
            packed(np.concatenate(kept)),
            then.recent,
            recent_identity,
            packed(np.concatenate(recent)),
        )
        if count > _MANY_DIGESTS and self.mark != last:
            self._context.say(
                "warning", f"each run must read {count:,} rows again to tell new ones from them. {_FEWER}"
            )

    def _scale(self, last: Mark) -> Scale | None:
        """None as long as SQLite has no value to tell it by."""
        step, column = self._step, self._cursor
        declared = step.types.get(column.name)
        sort = declared_sort(column, declared, self._flavor) or last.sort or self._sampled()
        if sort is None:
            return None
        if last.sort not in (None, sort):
            raise RunError(
                f"the cursor {quoted(column.name)} was a {last.sort} in earlier runs, and is a {sort} now\n"
                "To start anew, give the step another name, and perhaps a `cursor_start`."
            )
        scale = Scale(column, self._name, sort, self._flavor)
        scale.check(declared, lookback_of(step.lookback or "0"))
        return scale

    def _sampled(self) -> Sort | None:
        name = self._name
        rows = self._fetch(f"{name}, julianday({name}) IS NOT NULL", f"{name} IS NOT NULL AND {name} <> '' LIMIT 1")
        return sampled_sort(self._cursor, *rows[0]) if rows else None

    def _floors(self, scale: Scale | None, last: Mark, looks_back: bool) -> _Floors:
        """This run's."""
        if last.floor is None:
            start = scale.start(self._step.cursor_start) if scale and self._step.cursor_start is not None else None
            return _Floors(start, start)
        knows_recent = last.recent_columns and all(name in self._places for name in last.recent_columns)
        return _Floors(last.floor, last.recent_floor if looks_back and knows_recent else last.floor)

    def _raised(self, scale: Scale, floors: _Floors, looks_back: bool) -> _Floors:
        """The next run's."""
        ties, recent = floors
        if looks_back and len(newest := self._highest(scale, recent, _RECENT_ROWS + 1)) > _RECENT_ROWS:
            # Any number of rows may tie with the one that is too many.
            edge = next((value for value in reversed(newest) if value != newest[-1]), newest[0])
            recent = scale.raised(recent, edge, None)
        for highest in self._highest(scale, ties, 1):
            ties = scale.raised(ties, highest, lookback_of(self._step.lookback or "0"))
        return _Floors(ties, recent if looks_back else ties)

    def _highest(self, scale: Scale, floor: str | None, count: int) -> list[object]:
        (selected, rest), (above, values) = scale.highest(count), _reaching(scale, ">", floor)
        return [value for [value] in self._fetch(selected, f"{above} {rest}", values) if value is not None]

    def _given(self, last: Mark) -> Given:
        given = Given(last.given)
        if given.left and not all(name in self._places for name in last.columns):
            self._context.say(
                "warning",
                f"a column is gone that told rows apart, so up to {given.left:,} of the newest are given again",
            )
            return Given()
        return given

    def _rows(self, scale: Scale | None, now: _Floors, then: _Floors) -> Generator[pl.DataFrame, None, None]:
        """Each row ends with 1 if it is below the floor, and with what it is to the next run.

        With OR, one query could not use an index.
        """
        ties = [f"q.{self._link.quote(key)}" for key in self._keys if key != self._cursor.name]
        is_off = scale.is_off if scale else f"{self._name} IS NULL"
        flags = "q.*, {} AS headrace_late, {} AS headrace_fate".format
        queries = [self._around(flags(0, _TIE), is_off + f" ORDER BY {', '.join(ties)}" * bool(ties))]
        if scale is not None:
            (is_on_time, is_tie, is_recent, is_wanted), (*before, after) = zip(
                *(_reaching(scale, ">=", floor) for floor in (now.ties, *then, now.recent)), strict=True
            )
            selected = flags(
                f"CASE WHEN {is_on_time} THEN 0 ELSE 1 END",
                f"CASE WHEN {is_tie} THEN {_TIE} WHEN {is_recent} THEN {_RECENT} ELSE 0 END",
            )
            order = ", ".join([scale.order, *ties])
            queries.append(self._around(selected, f"{is_wanted} ORDER BY {order}", [*chain(*before)], after))
        for query in queries:
            with self._link.chunks(*query, self._context.engine) as (_, chunks):
                for chunk in chunks:
                    self._context.room.check()
                    yield chunk()

    def _digests(self, raw: pl.DataFrame, names: Sequence[str]) -> Digests:
        if raw.is_empty():
            return NO_DIGESTS
        places, is_sqlite = (self._places[name] for name in names), self._flavor == "sqlite"
        return digests_of(
            [spelling(raw.to_series(at), self.columns[at], self._link.decoded, is_sqlite) for at in places]
        )

    def _fetch(self, selected: str, condition: str, after: Row = ()) -> list[Row]:
        with self._link.query(*self._around(selected, condition, after=after)) as (_, rows):
            return list(rows)

    def _around(self, selected: str, condition: str, before: Row = (), after: Row = ()) -> tuple[Statement, list[Any]]:
        """A query of the user's query. `before` and `after` are the values in `selected` and in `condition`."""
        inner, values = self._query
        head, tail = Statement.own(f"SELECT {selected} FROM ("), Statement.own(f"\n) q WHERE {condition}")
        pieces = (*head.pieces[:-1], *inner.within(head.pieces[-1], tail.pieces[0]).pieces, *tail.pieces[1:])
        names = (*head.names, *inner.names, *(f"{name}'" for name in tail.names))
        return Statement(pieces, names, head.words), [*before, *values, *after]


def _identity(names: Sequence[str]) -> list[str]:
    return sorted(set(map(digest, names)))


def _reaching(scale: Scale, sign: str, floor: str | None) -> tuple[str, Row]:
    is_on = f"NOT ({scale.is_off})"
    return (is_on, ()) if floor is None else (f"{scale.compared(sign)} AND {is_on}", [scale.bound(floor)])

"""Only those rows of a query that no earlier run has given.

A run leaves a *floor*, and the digests of all rows that are at or above it or have no cursor value. The next run asks
for just those rows, and leaves out the ones that it has digests of. The new floor is chosen before the rows are read,
and the database says of each row whether it reaches that. So a row that is committed meanwhile is in step with it too.
"""

from collections.abc import Generator, Sequence
from contextlib import closing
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
from headrace.steps.databases._digests import NO_DIGESTS, Digests, Given, digests_of, packed, spelling
from headrace.steps.databases._found import Finding
from headrace.steps.databases._remembered import digest
from headrace.steps.databases._scale import Scale, Sort, declared_sort, lookback_of, sampled_sort

if TYPE_CHECKING:
    from headrace.services.database.link import Link

_MANY_DIGESTS, _MOST_DIGESTS = 100_000, 5_000_000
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
        "date or a datetime, and a count for a number.",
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
        names = [self._cursor.name, *(self._keys or (column.name for column in self.columns))]
        identity = sorted(set(map(digest, names)))
        scale = self._scale(last)
        floor, next_floor = self._floors(scale, last) if scale else (None, None)
        given, kept, count = self._given(last), [NO_DIGESTS], 0
        with closing(self._rows(scale, floor, next_floor)) as frames:
            for flagged in frames:
                *values, flags = flagged.get_columns()
                raw = pl.DataFrame(values)
                kept.append(self._digests(raw.filter(flags.cast(LONG) == 1), identity))
                if (count := count + len(kept[-1])) > _MOST_DIGESTS:
                    raise RunError(f"it would have to remember more than {_MOST_DIGESTS:,} rows\n{_FEWER}")
                if given.left:
                    raw = raw.filter(pl.Series(~given.take(self._digests(raw, last.columns))))
                if raw.height:
                    yield raw
        self.mark = Mark(scale.sort if scale else None, next_floor, identity, packed(np.concatenate(kept)))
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
        row = self._first(f"{name}, julianday({name}) IS NOT NULL", f"{name} IS NOT NULL AND {name} <> '' LIMIT 1")
        return sampled_sort(self._cursor, *row) if row else None

    def _floors(self, scale: Scale, last: Mark) -> tuple[str | None, str | None]:
        """This run's, and the next one's."""
        floor = last.floor
        if floor is None and self._step.cursor_start is not None:
            floor = scale.start(self._step.cursor_start)
        selected, rest = scale.highest()
        above, values = _reaching(scale, ">", floor)
        [highest] = self._first(selected, f"{above} {rest}", after=values) or [None]
        if highest is None:
            return floor, floor
        return floor, scale.raised(floor, highest, lookback_of(self._step.lookback or "0"))

    def _given(self, last: Mark) -> Given:
        given = Given(last.given)
        if given.left and not all(name in self._places for name in last.columns):
            self._context.say(
                "warning",
                f"a column is gone that told rows apart, so up to {given.left:,} of the newest are given again",
            )
            return Given()
        return given

    def _rows(
        self, scale: Scale | None, floor: str | None, next_floor: str | None
    ) -> Generator[pl.DataFrame, None, None]:
        """Each row ends with 1 if the next run will meet it again. With OR, one query could not use an index."""
        ties = [f"q.{self._link.quote(key)}" for key in self._keys if key != self._cursor.name]
        is_off = scale.is_off if scale else f"{self._name} IS NULL"
        queries = [self._around("q.*, 1 AS headrace_kept", is_off + f" ORDER BY {', '.join(ties)}" * bool(ties))]
        if scale is not None:
            (is_kept, before), (is_wanted, after) = _reaching(scale, ">=", next_floor), _reaching(scale, ">=", floor)
            selected = f"q.*, CASE WHEN {is_kept} THEN 1 ELSE 0 END AS headrace_kept"
            queries.append(
                self._around(selected, f"{is_wanted} ORDER BY {', '.join([scale.order, *ties])}", before, after)
            )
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

    def _first(self, selected: str, condition: str, after: Row = ()) -> Row | None:
        with self._link.query(*self._around(selected, condition, after=after)) as (_, rows):
            return next(iter(list(rows)), None)

    def _around(self, selected: str, condition: str, before: Row = (), after: Row = ()) -> tuple[Statement, list[Any]]:
        """A query of the user's query. `before` and `after` are the values in `selected` and in `condition`."""
        inner, values = self._query
        head, tail = Statement.own(f"SELECT {selected} FROM ("), Statement.own(f"\n) q WHERE {condition}")
        pieces = (*head.pieces[:-1], *inner.within(head.pieces[-1], tail.pieces[0]).pieces, *tail.pieces[1:])
        names = (*head.names, *inner.names, *(f"{name}'" for name in tail.names))
        return Statement(pieces, names, head.words), [*before, *values, *after]


def _reaching(scale: Scale, sign: str, floor: str | None) -> tuple[str, Row]:
    is_on = f"NOT ({scale.is_off})"
    return (is_on, ()) if floor is None else (f"{scale.compared(sign)} AND {is_on}", [scale.bound(floor)])

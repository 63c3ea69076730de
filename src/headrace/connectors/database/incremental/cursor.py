"""The `cursor` of `read_sql`, which gives only the rows of a query that no earlier run has given.

A run saves a watermark, called the *floor*, and the digests of its *ties*: the rows that are at or above it or have no
cursor value. The next run asks for just those rows, and leaves out the ones that it has digests of. The new floor is
chosen before the rows are read, and the database says of each row whether it reaches that. So a row that is committed
meanwhile is in step with it too.

A slow transaction's rows appear below the floor. Unless `lookback` lowers the floor for them, a run also saves the
digests of the *recent* rows just below it. Those have a floor of their own, which open transactions keep from rising.
"""

from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import polars as pl
from pydantic import Field, field_validator, model_validator

from headrace.connectors.database.columns import Column
from headrace.connectors.database.incremental.digests import unpacked
from headrace.connectors.database.incremental.identity import identity_of
from headrace.connectors.database.incremental.open_transactions import Holds, after_waiting, carried_over, names_in
from headrace.connectors.database.incremental.ordering import (
    CursorKind,
    CursorOrder,
    declared_kind,
    lookback_of,
    sampled_kind,
)
from headrace.connectors.database.incremental.progress import digest
from headrace.connectors.database.incremental.seen import DigestRecorder, RowDigester, SeenRows, StoredDigests
from headrace.connectors.database.incremental.unseen import unseen_rows
from headrace.connectors.database.joining import QueryStep
from headrace.connectors.database.results import Row
from headrace.connectors.database.statements import Statement
from headrace.sdk import ColumnName, RunContext, RunError, quoted, suggest
from headrace.sdk.data import LONG

if TYPE_CHECKING:
    from headrace.connectors.database.connection import Connection, OpenTransactions
    from headrace.connectors.database.tables import DatabaseTable

_MANY_DIGESTS, _MOST_DIGESTS = 100_000, 5_000_000
_RECENT_ROWS = 10_000
_TIE, _RECENT = 1, 2
_SHORT_WAIT = 1.0
_FEWER = "Choose a cursor with fewer ties and nils, or a shorter `lookback`."


class CursorStep(QueryStep):
    """The base class with the settings for reading a query incrementally, by a cursor column."""

    cursor: ColumnName | None = Field(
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
        "date or a datetime, and a count for a number. Unless set, it looks among the newest 10,000 rows, and on "
        "PostgreSQL as far back as the oldest open transaction.",
        examples=["5m", "1000"],
    )
    keys: list[ColumnName] = Field(
        default_factory=list,
        description="The columns that tell apart rows with the same `cursor`. If set, a row whose other columns "
        "change is not given again until its `cursor` rises.",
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
        """Finds the cursor among a result's columns. Raises RunError if it or a key is missing."""
        by_name = {column.name: column for column in found}
        for setting, name in [("cursor", self.cursor or ""), *(("keys", key) for key in self.keys)]:
            if name not in by_name:
                hint = suggest(name, by_name)
                raise RunError(f"`{setting}` names {quoted(name)}, and there is no such column\n{hint}")
        return by_name[self.cursor or ""]


class CursorState(NamedTuple):
    """A cursor's saved progress: its watermarks, and the digests of rows near them. Its field names are stored."""

    sort: CursorKind | None = None
    floor: str | None = None
    columns: Sequence[str] = ()
    """Digests of the names of the columns that `given` was made from."""
    given: str = ""
    recent_floor: str | None = None
    recent_columns: Sequence[str] = ()
    """The same as `columns`, for `recent`. It is empty if the run has looked for no recent rows."""
    recent: str = ""
    given_contents: Mapping[str, Any] | None = None
    recent_contents: Mapping[str, Any] | None = None
    holds: Holds | None = None
    """The open transactions that kept `recent_floor` from rising."""
    unheld_floor: str | None = None
    """Where `recent_floor` would be without `holds`, if there are any."""


class _Floors(NamedTuple):
    ties: str | None
    recent: str | None
    """The floor of the recent rows, which is no higher than `ties`. None is below all values."""


class IncrementalRead:
    """One run's incremental read of a query, which yields the new rows and then has the cursor's next state."""

    def __init__(
        self,
        step: CursorStep,
        query: tuple[Statement, Row],
        table: "DatabaseTable | None",
        conn: "Connection",
        context: RunContext,
    ) -> None:
        self._step, self._query, self._conn, self._context = step, query, conn, context
        self._flavor = step.database.flavor
        with conn.query(*self._around("*", "1 = 0")) as (self.columns, _):
            self._cursor = step.cursor_column(self.columns)
        self._name = f"q.{conn.quote(self._cursor.name)}"
        self._identity = identity_of(table or query[0], self.columns, self._cursor, step.keys, conn)
        self._digester = RowDigester(self.columns, conn.decoded, self._flavor == "sqlite")
        self.state = CursorState()
        """Where the next run starts, once all of `new_rows` are taken."""

    def new_rows(self, last: CursorState) -> Generator[pl.DataFrame, None, None]:
        """Yields the rows that earlier runs have not given, as raw frames that are not empty."""
        ordering = self._ordering(last)
        looks_back = ordering is not None and ordering.can_rank and self._step.lookback is None
        current = self._floors(ordering, last, looks_back)
        future, holds, unheld_floor = current, None, None
        if ordering is not None:
            earlier = (last.holds or []) if current.recent == last.recent_floor else []
            # A transaction that has begun since the last run cannot reach as far back as those that were open then.
            start = current._replace(recent=last.unheld_floor) if earlier else current
            future = self._next_floors(ordering, start, looks_back)
            if looks_back and (holds := self._holds(ordering, earlier, start, future)):
                future, unheld_floor = future._replace(recent=holds[0][0]), future.recent

        keys = _stored_names([self._cursor.name, *self._identity.keys])
        contents = _stored_names(self._identity.contents)
        ties = DigestRecorder(self._digester, keys, contents)
        recent = DigestRecorder(self._digester, keys if looks_back else [], contents)
        with closing(self._recorded(self._rows(ordering, current, future), ties, recent)) as frames:
            yield from unseen_rows(frames, self._seen(last), self._identity, ordering, self._context)
        stored_ties, stored_recent = ties.stored(), recent.stored()
        self.state = CursorState(
            sort=ordering.kind if ordering else None,
            floor=future.ties,
            columns=stored_ties.key_columns,
            given=stored_ties.keys,
            given_contents=stored_ties.contents,
            recent_floor=future.recent,
            recent_columns=stored_recent.key_columns,
            recent=stored_recent.keys,
            recent_contents=stored_recent.contents,
            holds=holds or None,
            unheld_floor=unheld_floor,
        )
        if self.state != last:
            for count, advice in [(ties.count, _FEWER), (recent.count, _advice(holds))]:
                if count > _MANY_DIGESTS:
                    self._warn(f"each run must read {count:,} rows again to tell new ones from them. {advice}")

    def _recorded(
        self, frames: Generator[pl.DataFrame, None, None], ties: DigestRecorder, recent: DigestRecorder
    ) -> Generator[tuple[pl.DataFrame, pl.DataFrame], None, None]:
        """Each frame's rows below this run's floor, and its others. Those that the next run will read are recorded."""
        with closing(frames):
            for flagged in frames:
                raw, is_late, role = flagged[:, :-2], flagged[:, -2].cast(LONG) == 1, flagged[:, -1].cast(LONG)
                ties.add(raw.filter(role == _TIE))
                recent.add(raw.filter(role == _RECENT))
                if max(ties.count, recent.count) > _MOST_DIGESTS:
                    raise _too_many(_FEWER)
                yield raw.filter(is_late), raw.filter(~is_late)

    def _seen(self, last: CursorState) -> tuple[SeenRows, SeenRows]:
        """The recent rows and the ties that the last run saved."""
        ties = StoredDigests(last.columns, last.given, last.given_contents)
        if last.given and not self._digester.has(last.columns):
            count, ties = len(unpacked(last.given)), StoredDigests()
            self._warn(f"a column is gone that told rows apart, so up to {count:,} of the newest are given again")
        stable = set(_stored_names(self._identity.contents or [column.name for column in self.columns]))
        recent = StoredDigests(last.recent_columns, last.recent, last.recent_contents)
        return SeenRows(self._digester, recent, stable), SeenRows(self._digester, ties, stable)

    def _holds(self, ordering: CursorOrder, earlier: Holds, start: _Floors, unheld: _Floors) -> Holds:
        """The open transactions that keep the next run's floor below `unheld`.

        They must be found after the highest values are read, and before the rows are.
        """
        if not earlier and start.recent == unheld.recent:
            return []
        found = self._open_transactions(names_in(earlier))
        if found is None:
            self._warn(
                "it cannot read pg_locks and pg_stat_activity, so it finds late commits only among the newest "
                f"{_RECENT_ROWS:,} rows. Grant SELECT on those views, or set `lookback`."
            )
            return []
        new = [[start.recent, list(found)]] if start.recent != unheld.recent else []
        holds = carried_over([*earlier, *new], found)
        if holds and (count := self._count(ordering, holds[0][0], unheld.ties)) > _MANY_DIGESTS:
            # Most transactions are short, and waiting for them costs less than saving so many digests.
            seconds = self._step.database.timeout if count > _MOST_DIGESTS else _SHORT_WAIT
            holds = after_waiting(holds, seconds, lambda known: self._open_transactions(known) or {})
            if holds and count > _MOST_DIGESTS and self._count(ordering, holds[0][0], unheld.ties) > _MOST_DIGESTS:
                raise _too_many(_advice(holds))
        return holds

    def _open_transactions(self, known: Collection[str]) -> "OpenTransactions | None":
        self._context.pool.check_cancelled()
        return self._conn.open_transactions(*self._around(self._name, "1 = 1"), known)

    def _count(self, ordering: CursorOrder, floor: str | None, ceiling: str | None) -> int:
        """Counts the rows from the floor to below the ceiling. It stops once they are too many."""
        (above, low), (below, high) = _floor_condition(ordering, ">=", floor), _floor_condition(ordering, "<", ceiling)
        rows, values = self._around("1", f"{above} AND {below} LIMIT {_MOST_DIGESTS + 1}", after=[*low, *high])
        return int(self._conn.fetch(rows.wrapped("SELECT count(*) FROM (", ") counted"), values)[0][0])

    def _warn(self, message: str) -> None:
        self._context.say("warning", message)

    def _ordering(self, last: CursorState) -> CursorOrder | None:
        """How the cursor's values are ordered, or None as long as SQLite has no value to infer that from."""
        step, column = self._step, self._cursor
        declared = step.types.get(column.name)
        sort = declared_kind(column, declared, self._flavor) or last.sort or self._sampled_kind()
        if sort is None:
            return None
        if last.sort not in (None, sort):
            raise RunError(
                f"the cursor {quoted(column.name)} was a {last.sort} in earlier runs, and is a {sort} now\n"
                "To start anew, give the step another name, and perhaps a `cursor_start`."
            )
        ordering = CursorOrder(column, self._name, sort, self._flavor)
        ordering.check(declared, lookback_of(step.lookback or "0"))
        return ordering

    def _sampled_kind(self) -> CursorKind | None:
        name = self._name
        rows = self._fetch(f"{name}, julianday({name}) IS NOT NULL", f"{name} IS NOT NULL AND {name} <> '' LIMIT 1")
        return sampled_kind(self._cursor, *rows[0]) if rows else None

    def _floors(self, ordering: CursorOrder | None, last: CursorState, looks_back: bool) -> _Floors:
        """The floors that this run reads from."""
        if last.floor is None:
            text = self._step.cursor_start
            start = ordering.start(text) if ordering and text is not None else None
            return _Floors(start, start)
        knows_recent = last.recent_columns and self._digester.has(last.recent_columns)
        return _Floors(last.floor, last.recent_floor if looks_back and knows_recent else last.floor)

    def _next_floors(self, ordering: CursorOrder, floors: _Floors, looks_back: bool) -> _Floors:
        """The floors that the next run will read from."""
        ties, recent = floors
        if looks_back and len(newest := self._highest(ordering, recent, _RECENT_ROWS + 1)) > _RECENT_ROWS:
            # Any number of rows may tie with the one that is too many.
            edge = next((value for value in reversed(newest) if value != newest[-1]), newest[0])
            recent = ordering.next_floor(recent, edge, None)
        for highest in self._highest(ordering, ties, 1):
            ties = ordering.next_floor(ties, highest, lookback_of(self._step.lookback or "0"))
        return _Floors(ties, recent if looks_back else ties)

    def _highest(self, ordering: CursorOrder, floor: str | None, count: int) -> list[object]:
        (selected, rest), (above, values) = ordering.highest(count), _floor_condition(ordering, ">", floor)
        return [value for [value] in self._fetch(selected, f"{above} {rest}", values) if value is not None]

    def _rows(
        self, ordering: CursorOrder | None, current: _Floors, future: _Floors
    ) -> Generator[pl.DataFrame, None, None]:
        """Reads the rows with two more columns: 1 if below the floor, and `_TIE`, `_RECENT` or 0 for the next run.

        Rows with no cursor value have their own query, since one with OR could not use an index.
        """
        ties = [f"q.{self._conn.quote(key)}" for key in self._identity.keys if key != self._cursor.name]
        is_off = ordering.is_unordered if ordering else f"{self._name} IS NULL"
        flags = "q.*, {} AS headrace_late, {} AS headrace_fate".format
        queries = [self._around(flags(0, _TIE), f"{is_off} ORDER BY {', '.join(ties)}" if ties else is_off)]
        if ordering is not None:
            (is_on_time, is_tie, is_recent, is_wanted), (*before, after) = zip(
                *(_floor_condition(ordering, ">=", floor) for floor in (current.ties, *future, current.recent)),
                strict=True,
            )
            selected = flags(
                f"CASE WHEN {is_on_time} THEN 0 ELSE 1 END",
                f"CASE WHEN {is_tie} THEN {_TIE} WHEN {is_recent} THEN {_RECENT} ELSE 0 END",
            )
            order = ", ".join([ordering.order, *ties])
            queries.append(self._around(selected, f"{is_wanted} ORDER BY {order}", [*chain(*before)], after))
        for query in queries:
            with self._conn.chunks(*query, self._context) as (_, chunks):
                for chunk in chunks:
                    self._context.pool.check_cancelled()
                    yield chunk()

    def _fetch(self, selected: str, condition: str, after: Row = ()) -> list[Row]:
        with self._conn.query(*self._around(selected, condition, after=after)) as (_, rows):
            return list(rows)

    def _around(self, selected: str, condition: str, before: Row = (), after: Row = ()) -> tuple[Statement, list[Any]]:
        """A query of the user's query. `before` and `after` are the values in `selected` and in `condition`."""
        inner, values = self._query
        head, tail = Statement.internal(f"SELECT {selected} FROM ("), Statement.internal(f"\n) q WHERE {condition}")
        pieces = (*head.pieces[:-1], *inner.wrapped(head.pieces[-1], tail.pieces[0]).pieces, *tail.pieces[1:])
        names = (*head.names, *inner.names, *(f"{name}'" for name in tail.names))
        return Statement(pieces, names, head.words), [*before, *values, *after]


def _stored_names(names: Sequence[str]) -> list[str]:
    return sorted(set(map(digest, names)))


def _too_many(advice: str) -> RunError:
    return RunError(f"it would have to remember more than {_MOST_DIGESTS:,} rows\n{advice}")


def _advice(holds: Holds | None) -> str:
    """Advice on the transactions that hold the lowest floor."""
    if not holds:
        return _FEWER
    names = ", ".join(holds[0][1][:5])
    return f"Open transactions may still commit rows among them: {names}. End those, or set `lookback`."


def _floor_condition(ordering: CursorOrder, sign: str, floor: str | None) -> tuple[str, Row]:
    is_on = f"NOT ({ordering.is_unordered})"
    return (is_on, ()) if floor is None else (f"{ordering.compared(sign)} AND {is_on}", [ordering.parameter(floor)])

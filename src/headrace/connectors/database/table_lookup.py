"""The queries of the `lookup` step. The database compares the keys, so its collations apply."""

import math
import sys
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Protocol

import polars as pl

from headrace.connectors.database.bad_rows import BadRowFinder
from headrace.connectors.database.columns import Column
from headrace.connectors.database.connection import Connection, DatabaseError
from headrace.connectors.database.joining import Match, RowLookup
from headrace.connectors.database.key_spellings import SpellingCheck
from headrace.connectors.database.results import Chunker, ResultTyper, Row
from headrace.connectors.database.statements import Statement
from headrace.connectors.database.tables import existing_table, fit_to_column
from headrace.sdk import Batch, FieldType, Refusal, RefusedError, RunContext, RunError
from headrace.sdk.data import frame_of, spelled

Key = tuple[Any, ...]

# A key with more matches than this is queried again by itself, so that its rows can stream.
_MOST_MATCHES_HELD = 256


class LookupSettings(Protocol):
    """The settings of a `lookup` step that its queries depend on."""

    table: str
    schema_: str | None
    types: dict[str, FieldType]
    if_many: Literal["error", "all"]
    cache: int


class TableLookup(RowLookup):
    """Looks up a table's rows for many keys in each query, with an optional LRU cache."""

    def __init__(
        self,
        step: LookupSettings,
        keys: Mapping[str, str],
        fields: Mapping[str, str] | None,
        conn: Connection,
        context: RunContext,
    ) -> None:
        self._step, self._conn, self._context = step, conn, context
        table = existing_table(conn, step.table, step.schema_)
        self._keys = {field: table.column(name) for field, name in keys.items()}
        for column in self._keys.values():
            if column.kind == "array":
                raise RunError(f"{column.name} is an array, which cannot be a key here\nUse `read_sql`.")
        if fields is None:
            fields = {each.name: each.name for each in table.columns if each not in self._keys.values()}
        chosen = [f"t.{conn.quote(table.column(name).name)}" for name in fields.values()]
        found = (
            conn.describe(Statement.internal(f"SELECT {', '.join(chosen)} FROM {table.sql} t"), ()) if chosen else []
        )
        self.columns = [column._replace(name=name) for column, name in zip(found, fields, strict=True)]
        self.typer = ResultTyper(self.columns, step.types, conn.decoded)
        match = " AND ".join(f"t.{conn.quote(each.name)} = v.k{at}" for at, each in enumerate(self._keys.values()))
        order = [f"t.{conn.quote(name)}" for name in table.primary_key(conn)] if step.if_many == "all" else []
        self._start = f"SELECT {', '.join(['v.n', *chosen])} FROM "
        self._end = f" JOIN {table.sql} t ON {match}" + (f" ORDER BY {', '.join(order)}" if order else "")
        self._table = table.sql
        self._spelling_check = SpellingCheck(conn, table, self._keys, "lookup", self._recovering, context)
        self._most_held = _MOST_MATCHES_HELD if step.if_many == "all" else 2
        self._chunker = Chunker(context.engine)
        self._cache: OrderedDict[Key, list[Row | Refusal]] = OrderedDict()

    def matches(self, batch: Batch) -> Iterator[Match]:
        for name in self._keys:
            self._context.has_field(batch.schema, name, ("keys",))
        spellings = {
            field: each
            for field, each in batch.spellings.items()
            if field in self._keys and self._keys[field].kind == "text"
        }
        # A text column may have a number or a time as its file spelled it, or in its usual form.
        usual = self._fitted_keys(batch, {})
        as_spelled = self._fitted_keys(batch, spellings) if spellings else usual
        suspects = self._spelling_check.suspects(batch, as_spelled.get_columns())
        for chunk in self._chunker.split(enumerate(as_spelled.iter_rows())):
            known = self._cached_matches(chunk, as_spelled)
            others = {index: usual.row(index) for index, key in chunk if spellings and not known.get(key)}
            if untried := [(index, key) for index, key in others.items() if key not in known]:
                known |= self._cached_matches(untried, usual)
            for index, first in chunk:
                if index in suspects and (refusal := self._spelling_check.refusal(suspects[index])):
                    yield index, refusal
                    continue
                key, keys = (others[index], usual) if index in others else (first, as_spelled)
                rows: Iterable[Row | Refusal | None] = known.get(key) or [None]
                if len(known.get(key, ())) == self._most_held:
                    several = f"several rows of {self._step.table} match it; `if_many: all` gives them all"
                    rows = self._rows(keys[index]) if self._step.if_many == "all" else [Refusal(None, several)]
                for row in rows:
                    yield index, row if row is None or isinstance(row, Refusal) else row[1:]

    def _fitted_keys(self, batch: Batch, spellings: Mapping[str, pl.Series]) -> pl.DataFrame:
        """The keys as their columns hold them. One that its column could not hold is nil, and so matches nothing."""
        conn, fit = self._conn, {}
        for field, column in self._keys.items():
            values = batch.column(field)
            values = spelled(values, spellings[field], as_text=True) if field in spellings else values
            fit[field] = conn.as_stored(fit_to_column(values, field, column, conn)[0], self._table, column)
        return frame_of(fit, len(batch))

    def _cached_matches(self, chunk: Sequence[tuple[int, Key]], keys: pl.DataFrame) -> dict[Key, list[Row | Refusal]]:
        distinct = {key: index for index, key in chunk if None not in key}
        known = {key: self._cache.pop(key) for key in distinct if key in self._cache}
        new = [key for key in distinct if key not in known]
        size = max(1, self._conn.max_keys // keys.width)
        for some in (new[start : start + size] for start in range(0, len(new), size)):
            known |= zip(some, self._query_matches(keys[[distinct[key] for key in some]]), strict=True)
        held = (value for rows in known.values() for row in rows for value in row)
        self._chunker.resize(sum(map(sys.getsizeof, held)) / max(1, len(known)))
        if self._step.cache:
            self._cache |= known
            while len(self._cache) > self._step.cache:
                self._cache.popitem(last=False)
        return known

    def _query_matches(self, keys: pl.DataFrame) -> list[list[Row | Refusal]]:
        found = [list[Row | Refusal]() for _ in range(keys.height)]

        def ask(start: int, stop: int) -> None:
            try:
                with self._recovering():
                    for row in self._rows(keys[start:stop]):
                        if len(same := found[start + int(row[0])]) < self._most_held:
                            same.append(row)
            except RefusedError:
                found[start:stop] = [[] for _ in range(start, stop)]
                raise

        for at, refusal in BadRowFinder(math.inf).run(keys.height, ask).items():
            found[at] = [refusal]
        return found

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        """Lets the transaction go on after a query that the database refuses for a key's value."""
        try:
            with self._conn.map_errors():
                yield
        except RefusedError as error:
            if not self._conn.recover():
                raise DatabaseError(str(error)) from None
            raise

    def _rows(self, keys: pl.DataFrame) -> Iterator[Row]:
        """Queries the rows that match the keys. Each row starts with the index of its key."""
        self._context.pool.check_cancelled()
        table, arguments = self._conn.values_table(keys, list(self._keys.values()))
        statement, found = Statement.internal(self._start + table + self._end), [Column("n"), *self.columns]
        with self._conn.map_errors(), self._conn.query(statement, arguments, found) as (_, rows):
            yield from rows

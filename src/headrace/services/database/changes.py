"""Updates and deletes by key. The result is as if the rows were applied one at a time, in order."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import polars as pl

from headrace.data.flat import counting
from headrace.data.frames import columns, frame_of
from headrace.data.types import LONG
from headrace.flow.refusals import RefusedError
from headrace.services.database.link import Link
from headrace.services.database.statements import SLOT, Statement
from headrace.services.database.tables import Table

_WORTH_STAGING = 200
_NUMBER = "headrace_row"


class Changes:
    """Frames have the table's names for their columns."""

    def __init__(
        self,
        link: Link,
        table: Table,
        mode: Literal["upsert", "update", "delete"],
        keys: Sequence[str],
        names: Sequence[str],
        keep_if_nil: Collection[str],
    ) -> None:
        self._link, self._table, self._mode, self._keys, self._names = link, table.sql, mode, keys, names
        self._changed = [name for name in names if name not in keys]
        self._kept = keep_if_nil
        self._staged: str | None = None

    def rounds(self, frame: pl.DataFrame) -> Iterator[tuple[pl.Series, bool]]:
        """The rows' indexes in groups to apply one after another, each with whether it may be applied at once.

        One statement can change a row only once, so the first of each key go together, then the second, and so on.
        """
        rest = counting(frame.height)
        if self._link.can_stage and frame.height >= _WORTH_STAGING:
            keys = frame_of({str(at): columns(frame)[name] for at, name in enumerate(self._keys)}, frame.height)
            turns = keys.select(pl.int_range(pl.len()).over(keys.columns)).to_series()
            for rows in pl.DataFrame({"turn": turns, "row": rest}).sort("turn", "row").partition_by("turn"):
                if rows.height < _WORTH_STAGING:
                    rest = rest.filter(turns >= rows["turn"][0])
                    break
                self._make_staged()
                yield rows["row"], True
            else:
                return
        yield rest, False

    def apply(self, frame: pl.DataFrame, at_once: bool) -> list[int]:
        """Returns the indexes of the rows that met none in the table. An upsert has inserted those."""
        return self._at_once(frame) if at_once and frame.height >= _WORTH_STAGING else self._one_by_one(frame)

    def _one_by_one(self, frame: pl.DataFrame) -> list[int]:
        link, quote = self._link, self._link.quote
        where = " AND ".join(f"{quote(name)} = {SLOT}" for name in self._keys)
        settings = ", ".join(f"{quote(name)} = {self._value(name, SLOT, quote(name))}" for name in self._changed)
        action = f"DELETE FROM {self._table}" if self._mode == "delete" else f"UPDATE {self._table} SET {settings}"
        is_idle = self._mode != "delete" and not settings
        statement = Statement.own(f"{f'SELECT 1 FROM {self._table}' if is_idle else action} WHERE {where}")
        insertion = link.insertion(self._table, [*self._changed, *self._keys])
        had, missing = columns(frame), []
        ordered = frame_of({name: had[name] for name in [*self._changed, *self._keys]}, frame.height)
        for at, row in enumerate(link.rows(ordered)):
            if not (link.fetch if is_idle else link.execute)(statement, row):
                missing.append(at)
                if self._mode == "upsert":
                    link.execute(insertion, row)
        return missing

    def _at_once(self, frame: pl.DataFrame) -> list[int]:
        link, quote, staged = self._link, self._link.quote, self._staged or ""
        link.restage(staged, frame_of(columns(frame) | {_NUMBER: counting(frame.height)}, frame.height))
        keys = ", ".join(map(quote, self._keys))
        if link.fetch(f"SELECT 1 FROM {staged} GROUP BY {keys} HAVING count(*) > 1 LIMIT 1"):
            raise RefusedError("the database takes two of these keys for one, so they must go apart")
        match = " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in self._keys)
        unmet = f"SELECT {_NUMBER} FROM {staged} s WHERE NOT EXISTS (SELECT 1 FROM {self._table} t WHERE {match})"
        missing = sorted(at for (at,) in link.fetch(unmet))
        if self._mode == "delete":
            link.execute(link.delete_from(self._table, staged, match))
        elif self._changed and len(missing) < frame.height:
            settings = [
                (quote(name), self._value(name, f"s.{quote(name)}", f"t.{quote(name)}")) for name in self._changed
            ]
            link.execute(link.update_from(self._table, staged, match, settings))
        if self._mode == "upsert" and missing:
            link.insert(self._table, frame[pl.Series(missing, dtype=LONG)])
        return missing

    def _value(self, name: str, new: str, old: str) -> str:
        return f"COALESCE({new}, {old})" if name in self._kept else new

    def _make_staged(self) -> None:
        """It has the table's types and collations. The outer join lets each column be nil."""
        if self._staged is None:
            self._staged = f"headrace_{os.urandom(6).hex()}"
            names = ", ".join(f"t.{self._link.quote(name)}" for name in self._names)
            self._link.execute(
                f"CREATE TEMPORARY TABLE {self._staged} AS SELECT {names}, 1000000000 AS {_NUMBER} "
                f"FROM (SELECT 1 AS one) d LEFT JOIN {self._table} t ON 1 = 0 LIMIT 0"
            )

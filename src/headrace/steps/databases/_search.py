"""The rows of a table for many keys at once. The database compares the keys, so its collations hold."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from headrace.data.batch import Batch
from headrace.data.frames import columns, frame_of
from headrace.flow.context import Context
from headrace.flow.refusals import Refusal, RefusedError
from headrace.services.database.columns import Column
from headrace.services.database.isolation import Isolator
from headrace.services.database.link import DatabaseError, Link
from headrace.services.database.results import Row, Typing
from headrace.services.database.statements import Statement
from headrace.services.database.tables import existing_table, for_column
from headrace.steps.databases._found import Answer, Answers, Piece

if TYPE_CHECKING:
    from headrace.steps.databases.lookup import Lookup

# What is found for a slice of a batch is held as Python's objects.
_ROWS_AT_ONCE = 50_000


class Search:
    def __init__(
        self, step: "Lookup", keys: Mapping[str, str], fields: Mapping[str, str] | None, link: Link, context: Context
    ) -> None:
        self._step, self._link, self._context = step, link, context
        table = existing_table(link, step.table, step.schema_)
        self._keys = {field: table.column(name) for field, name in keys.items()}
        if fields is None:
            fields = {each.name: each.name for each in table.columns if each not in self._keys.values()}
        chosen = [f"t.{link.quote(table.column(name).name)}" for name in fields.values()]
        found = link.describe(Statement.own(f"SELECT {', '.join(chosen)} FROM {table.sql} t"), ()) if chosen else []
        self.columns = [column._replace(name=name) for column, name in zip(found, fields, strict=True)]
        self._typing = Typing(self.columns, step.types, link.decoded)
        match = " AND ".join(f"t.{link.quote(each.name)} = v.k{at}" for at, each in enumerate(self._keys.values()))
        order = [f"t.{link.quote(name)}" for name in table.primary_key(link)] if step.if_many == "all" else []
        self._start = f"SELECT {', '.join(['v.n', *chosen])} FROM "
        self._end = f" JOIN {table.sql} t ON {match}" + f" ORDER BY {', '.join(order)}" * bool(order)
        self._cache: OrderedDict[tuple[Any, ...], list[Row | Refusal]] = OrderedDict()

    def pieces(self, batch: Batch) -> Iterator[Piece]:
        for name in self._keys:
            self._context.has_field(batch.schema, name, ("keys",))
        for start in range(0, len(batch) or 1, _ROWS_AT_ONCE):
            part = batch.slice(start, _ROWS_AT_ONCE)
            had = columns(part.frame)
            # A key that its column could not hold is nil here, and so matches nothing.
            fit = [for_column(had[field], field, column, self._link)[0] for field, column in self._keys.items()]
            keys = frame_of({f"k{at}": values for at, values in enumerate(fit)}, len(part))
            distinct = keys.unique(maintain_order=True)
            answers = Answers.of(list(self._answers(distinct)), self.columns)
            rows = (
                keys.with_row_index("row")
                .join(distinct.with_row_index("index"), on=keys.columns, nulls_equal=True, maintain_order="left")
                .join(answers.marks.select("index").with_row_index("answer"), on="index", maintain_order="left_right")
            )
            for lot in rows.iter_slices(self._context.engine.rows_like(answers.raw)) if rows.height else [rows]:
                raw = answers.raw[lot["answer"]] if self.columns else pl.DataFrame(height=lot.height)
                yield Piece(part.gather(lot["row"]), Answers(answers.marks[lot["answer"]], raw), self._typing)

    def _answers(self, distinct: pl.DataFrame) -> Iterator[Answer]:
        keys = distinct.rows()
        known = {key: self._cache.pop(key) for key in keys if key in self._cache}
        new = [at for at, key in enumerate(keys) if key not in known and None not in key]
        size = max(1, self._link.most_keys // distinct.width)
        for lot in (new[start : start + size] for start in range(0, len(new), size)):
            known |= {keys[at]: rows for at, rows in zip(lot, self._found(distinct[lot]), strict=True)}
        for index, key in enumerate(keys):
            rows: Sequence[Row | Refusal | None] = known.get(key) or [None]
            if len(rows) > 1 and self._step.if_many == "error":
                rows = [Refusal(None, f"several rows of {self._step.table} match it; `if_many: all` gives them all")]
            for row in rows:
                yield index, row
        if self._step.cache:
            self._cache |= known
            while len(self._cache) > self._step.cache:
                self._cache.popitem(last=False)

    def _found(self, keys: pl.DataFrame) -> list[list[Row | Refusal]]:
        link, found = self._link, [list[Row | Refusal]() for _ in range(keys.height)]
        most = 2 if self._step.if_many == "error" else float("inf")

        def ask(start: int, stop: int) -> None:
            self._context.room.check()
            table, arguments = link.table_of(keys[start:stop], list(self._keys.values()))
            statement = Statement.own(self._start + table + self._end)
            try:
                with link.explained(), link.query(statement, arguments, [Column("n"), *self.columns]) as (_, rows):
                    for row in rows:
                        if len(same := found[start + int(row[0])]) < most:
                            same.append(tuple(row[1:]))
            except RefusedError as error:
                found[start:stop] = [[] for _ in range(start, stop)]
                if not link.recover():
                    raise DatabaseError(str(error)) from None
                raise

        for at, refusal in Isolator(float("inf")).run(keys.height, ask).items():
            found[at] = [refusal]
        return found

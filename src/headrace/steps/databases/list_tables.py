from collections.abc import Iterator
from typing import Self

import polars as pl
from pydantic import Field

from headrace.connectors.database.commit_tokens import TOKEN_TABLE
from headrace.connectors.database.incremental.progress import ProgressKey, digest
from headrace.connectors.database.service import DatabaseStep
from headrace.sdk import (
    AlwaysOnAware,
    Batch,
    Context,
    Effects,
    IndependentReading,
    Origin,
    Outputs,
    RunContext,
    Schemas,
    Source,
)
from headrace.sdk.data import STRING

_Table = tuple[str | None, str, str]

_FIELDS = dict.fromkeys(("schema", "name", "kind"), STRING)


class ListTables(DatabaseStep, Source, AlwaysOnAware):
    """Give the `schema`, `name` and `kind` (`table` or `view`) of each table, in the order of their names."""

    icon = "list-details"
    keywords = ("show tables", "catalog", "information schema")
    inputs = ()
    can_fail = False

    schema_: str | None = Field(default=None, alias="schema", description="The schema to list, if not the default.")
    only_new: bool = Field(
        default=False,
        description="Leave out the tables that an earlier successful run listed. Under `start` the default is true.",
    )

    def for_always_on(self) -> Self:
        return self if "only_new" in self.model_fields_set else self.model_copy(update={"only_new": True})

    def effects(self) -> Effects:
        return Effects(saves_progress=self.only_new)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        return {"out": _FIELDS}

    def open(self, context: RunContext) -> "_TableListing":
        return _TableListing(self, context)


class _TableListing(IndependentReading[pl.DataFrame]):
    def __init__(self, step: ListTables, context: RunContext) -> None:
        self.schemas = {"out": _FIELDS}
        self._step = step
        self._context = context

    def splits(self) -> Iterator[pl.DataFrame]:
        from headrace.connectors.database.tables import check_schema

        with self._context.services.get(self._step.database).reading(self._context) as conn:
            tables = conn.tables(self._step.schema_)
            if not tables:
                check_schema(conn, self._step.schema_)
        tables = [(schema, name, kind) for schema, name, kind in tables if name != TOKEN_TABLE]
        yield pl.DataFrame(self._new(tables) if self._step.only_new else tables, _FIELDS, orient="row")

    def _new(self, tables: list[_Table]) -> list[_Table]:
        """The tables not listed before. Only existing ones are saved, so one seen to be gone is new if it returns."""
        progress = ProgressKey(self._step.database, [self._step.schema_])
        listed = set(progress.load(self._context) or ())
        found = {digest(table[1]): table for table in tables}
        if found.keys() != listed:
            progress.save(sorted(found), self._context)
        return [table for key, table in found.items() if key not in listed]

    def read(self, split: pl.DataFrame, context: RunContext) -> Outputs:
        return {"out": Batch.numbered(split, Origin(context.step))}

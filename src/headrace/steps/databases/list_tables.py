from collections.abc import Iterator

import polars as pl
from pydantic import Field

from headrace.data.batch import Batch, Origin
from headrace.data.types import STRING
from headrace.flow.context import Context
from headrace.flow.step import IndependentReading, Outputs, Schemas, Source
from headrace.steps.databases._sql import DatabaseStep

_FIELDS = dict.fromkeys(("schema", "name", "kind"), STRING)


class ListTables(DatabaseStep, Source):
    """Give the `schema`, `name` and `kind` (`table` or `view`) of each table, in the order of their names."""

    inputs = ()
    can_fail = False

    schema_: str | None = Field(default=None, alias="schema", description="The one to list, if not the usual one.")

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        return {"out": _FIELDS}

    def open(self, context: Context) -> "_Listing":
        return _Listing(self, context)


class _Listing(IndependentReading[pl.DataFrame]):
    def __init__(self, step: ListTables, context: Context) -> None:
        self.schemas = {"out": _FIELDS}
        self._step = step
        self._context = context

    def splits(self) -> Iterator[pl.DataFrame]:
        from headrace.services.database.tables import check_schema

        with self._context.opened.get(self._step.database).reading(self._context) as link:
            tables = link.tables(self._step.schema_)
            if not tables:
                check_schema(link, self._step.schema_)
        yield pl.DataFrame(tables, _FIELDS, orient="row")

    def read(self, split: pl.DataFrame, context: Context) -> Outputs:
        return {"out": Batch.numbered(split, Origin(context.step))}

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from headrace.connectors.database.joining import QueryStep
from headrace.sdk import (
    Batch,
    CallingStep,
    ColumnName,
    Context,
    FieldName,
    Outputs,
    RunContext,
    Schema,
    Step,
    TableName,
    WritesSpelling,
)

if TYPE_CHECKING:
    from headrace.connectors.database.connection import Connection
    from headrace.connectors.database.table_lookup import TableLookup


class Lookup(QueryStep, CallingStep, WritesSpelling):
    """Look up each row's keys in a database table, and add the matching row's columns. It queries many keys at once."""

    icon = "database-search"
    keywords = ("database lookup", "enrich", "vlookup", "xlookup", "reference table", "dimension")
    shown_first = ("fields", "if_none")

    table: TableName = Field(min_length=1, description="The table or view to look in.")
    schema_: str | None = Field(default=None, alias="schema", description="The table's schema, if not the default.")
    keys: list[FieldName] | dict[FieldName, ColumnName] = Field(
        min_length=1,
        description="The fields to match with columns of the same name, or each field with its column. Nil matches "
        "nothing.",
        examples=["[id]", "{customer_id: id}"],
    )
    fields: list[ColumnName] | dict[str, ColumnName] | None = Field(
        default=None,
        min_length=1,
        description="The columns to add, or each new field with its column. Unless set, all but the keys.",
        examples=["[name, city]", "{customer: name}"],
    )
    if_many: Literal["error", "all"] = Field(
        default="error", description="What to do with a row that has several matches: `all` gives a row for each."
    )
    cache: int = Field(
        default=0, ge=0, le=100_000_000, description="How many keys' results to cache from one batch to the next."
    )

    def specialised(self, gates: tuple[str, ...]) -> Step:
        return self

    def schema_for(self, batch: Batch, context: Context) -> Schema | None:
        known = [context.has_field(batch.schema, name, ("keys",)) for name in self.keys]
        if not all(known):
            return None
        inert = RunContext.of(context)
        return self.described_schema(batch, lambda conn: self._lookup(conn, inert).columns, inert)

    def call(self, batches: Iterable[Batch], context: RunContext) -> Iterator[Outputs]:
        with context.services.get(self.database).reading(context) as conn:
            yield from self.joined(self._lookup(conn, context).chunks(batches, context), context)

    def _lookup(self, conn: "Connection", context: RunContext) -> "TableLookup":
        from headrace.connectors.database.table_lookup import TableLookup

        return TableLookup(self, _by_name(self.keys), (self.fields and _by_name(self.fields)) or None, conn, context)


def _by_name(names: list[str] | dict[str, str]) -> Mapping[str, str]:
    return names if isinstance(names, dict) else {name: name for name in names}

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated

import polars as pl
from pydantic import Field

from headrace.sdk import (
    Batch,
    BufferedInput,
    Code,
    Comparing,
    Comparison,
    Context,
    DynamicGates,
    FieldUsage,
    FlowError,
    Formula,
    FormulaRow,
    InputStream,
    Outputs,
    RunContext,
    Schema,
    Schemas,
    Step,
    StreamingMerge,
    WholeInputStep,
    recast,
    renumbered,
)
from headrace.sdk.data import BOOLEAN, NIL, columns, frame_of, repeated
from headrace.sdk.formulas import evaluate

if TYPE_CHECKING:
    from headrace.connectors.duckdb.query import Query
    from headrace.connectors.duckdb.streamed_query import StreamedQuery

# A table needs a column, even if its input gave no fields or the query reads none.
_NO_FIELD = "(no fields)"
_MOST_ROWS_TO_BUFFER = 122_880
"""One row group of DuckDB. It reads a table of that size on one thread, so the order of a result does not vary."""


class Sql(WholeInputStep, Comparing, DynamicGates, StreamingMerge):
    """Give the result of a query over the inputs, in DuckDB's dialect. It can reach no file and no network."""

    icon = "sql"
    keywords = ("duckdb", "query", "select statement")
    has_open_inputs = True
    more_inputs = "any that hops name"
    can_fail = False

    sql: Code = Field(
        description="One query. Each input gate is a table of that name, and `in` is `input`. "
        "Only `ORDER BY` gives its rows a sure order.",
        examples=["SELECT shop, sum(n) AS total FROM input WHERE n >= $least GROUP BY shop ORDER BY shop"],
    )
    bind: dict[str, Annotated[Formula, FormulaRow(None)]] = Field(
        default_factory=dict, description="A formula for each `$name` in the query.", examples=["{least: params.least}"]
    )

    def specialised(self, gates: tuple[str, ...]) -> Step:
        return recast(self, _ConnectedSql, gates=gates)

    def check(self, context: Context) -> None:
        try:
            names = self._parameters(context)
        except FlowError as error:
            context.refuse(*error.faults)
            return
        for name in sorted(names - self.bind.keys()):
            context.refuse(context.fault(("sql",), f"${name} has no value", f"Give it one, as in bind: {{{name}: 1}}."))
        for name in self.bind.keys() - names:
            context.refuse(context.fault(("bind", name), f"the query has no ${name}"))

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        if self._named_columns() is None:
            return FieldUsage()
        return FieldUsage({gate: self._fields_read(schema) for gate, schema in inputs.items()})

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        from headrace.connectors.duckdb.query_tree import comparisons_in
        from headrace.connectors.duckdb.syntax import syntax_tree

        return comparisons_in(syntax_tree(self.sql.text) or {})

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        with self._query(RunContext.of(context)) as query:
            if query.parameters() != self.bind.keys() or not query.has_fixed_fields():
                return {}
            for gate, schema in inputs.items():
                query.load(_table(gate), [Batch.empty(schema).frame])
            return {"out": query.schema(self._values(context))}

    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        return {gate: self._pruned(batch), _all_fields(gate): batch.unmarked().cleared()}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        bare = [gate for gate in self.input_gates() if partials[gate].schema is None]
        unpruned = _unpruned_schemas(self.input_gates(), partials)
        with self._query(context) as query:
            for gate in self.input_gates():
                if gate in unpruned:
                    query.check_names(_table(gate), unpruned[gate])
                batches = [Batch.empty({_NO_FIELD: NIL})] if gate in bare else partials[gate].drain()
                query.load(_table(gate), (batch.frame for batch in batches))
            try:
                yield from _outputs(query.rows(self._values(context)), context)
            except FlowError as error:
                raise self._explained(error, unpruned, bare, context) from None

    def streamable_gates(self) -> tuple[str, ...]:
        return self.input_gates() if len(self.input_gates()) == 1 else ()

    def open_stream(
        self, gate: str, schema: Schema, partials: Mapping[str, BufferedInput], context: RunContext
    ) -> InputStream[Batch]:
        from headrace.connectors.duckdb.streamed_query import StreamedQuery

        query = StreamedQuery(self.sql, self._values(context), context)
        merge = partial(self.merge, partials, context)
        return _QueryStream(query, _table(gate), self._pruned, partials[gate], merge, context)

    def _parameters(self, context: Context) -> set[str]:
        """The names after `$` in the query. Raises FlowError if the text is not one query."""
        from headrace.connectors.duckdb.syntax import parameters_in, syntax_tree

        if (tree := syntax_tree(self.sql.text)) is not None:
            return parameters_in(tree)
        with self._query(RunContext.of(context)) as query:
            return query.parameters()

    def _named_columns(self) -> frozenset[str] | None:
        from headrace.connectors.duckdb.column_usage import named_columns

        return named_columns(self.sql.text, tuple(map(_table, self.input_gates())))

    def _fields_read(self, schema: Schema) -> list[str]:
        named = self._named_columns()
        return [name for name in schema if named is None or name.casefold() in named]

    def _pruned(self, batch: Batch) -> Batch:
        """The batch with only what the query may read."""
        names = self._fields_read(batch.schema)
        pruned = batch.unmarked().project({name: name for name in names})
        if names or self._named_columns() is None:
            return pruned
        return pruned.with_frame(frame_of({_NO_FIELD: repeated(None, BOOLEAN, len(batch))}, len(batch)))

    def _explained(self, error: FlowError, unpruned: Schemas, bare: list[str], context: Context) -> FlowError:
        """The error as it would be with no field pruned, since DuckDB suggests similar names from its tables."""
        inputs = {gate: {_NO_FIELD: NIL} for gate in bare} | dict(unpruned)
        if len(inputs) == len(self.input_gates()):
            try:
                self.schemas({gate: inputs[gate] for gate in self.input_gates()}, context)
            except FlowError as unpruned_error:
                error = unpruned_error
        if not bare:
            return error
        hint = f"Neither rows nor fields reached {_table(bare[0])}. Declare the `fields` of its source."
        return FlowError(error.faults[0]._replace(hint=hint))

    def _query(self, context: RunContext) -> "Query":
        from headrace.connectors.duckdb.query import Query

        return Query(self.sql, context)

    def _values(self, context: Context) -> dict[str, pl.Series]:
        return {name: evaluate(formula, context.constants) for name, formula in self.bind.items()}


class _ConnectedSql(Sql):
    gates: tuple[str, ...]

    def input_gates(self) -> tuple[str, ...]:
        return self.gates


class _QueryStream(InputStream[Batch]):
    """Buffers a small input for `merge`. A larger one goes to the running query, if that can read it in one pass."""

    is_ordered = True

    def __init__(
        self,
        query: "StreamedQuery",
        table: str,
        prune: Callable[[Batch], Batch],
        buffered: BufferedInput,
        merge: Callable[[], Iterator[Outputs]],
        context: RunContext,
    ) -> None:
        self._query, self._table, self._prune = query, table, prune
        self._buffered, self._merge, self._context = buffered, merge, context
        self._is_streaming: bool | None = None
        """None until enough rows have come to decide."""

    def prepare(self, batch: Batch) -> Batch:
        pruned = self._prune(batch)
        # Selected rows are copied here, in parallel.
        return pruned.with_frame(pruned.frame)

    def process(self, batch: Batch, prepared: Batch) -> Iterator[Outputs]:
        if self._is_streaming:
            self._query.put(prepared.frame)
            return iter(())
        self._buffered.add(prepared)
        if self._is_streaming is None and sum(self._buffered.heights) > _MOST_ROWS_TO_BUFFER:
            first = (each.frame for each in self._buffered.drain())
            self._is_streaming = self._query.start(self._table, prepared.schema, first)
        return iter(())

    def finish(self) -> Iterator[Outputs]:
        return _outputs(self._query.finish(), self._context) if self._is_streaming else self._merge()

    def close(self) -> None:
        self._query.close()


def _outputs(frames: Iterable[pl.DataFrame], context: Context) -> Iterator[Outputs]:
    for batch in renumbered(frames, context.step):
        if fields := {name: each for name, each in columns(batch.frame).items() if name != _NO_FIELD}:
            yield {"out": batch.with_frame(frame_of(fields, len(batch)))}


def _unpruned_schemas(gates: Iterable[str], partials: Mapping[str, BufferedInput]) -> dict[str, Schema]:
    """The schemas that `reduce` was given."""
    schemas = {gate: partials[_all_fields(gate)].schema for gate in gates}
    return {gate: each for gate, each in schemas.items() if each is not None}


def _all_fields(gate: str) -> str:
    """The key of the partial result that has all the fields of a gate, and no rows."""
    return f"\0fields of {gate}"


def _table(gate: str) -> str:
    return "input" if gate == "in" else gate

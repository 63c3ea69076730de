import polars as pl

from headrace.sdk import (
    Batch,
    Context,
    FieldUsage,
    Outputs,
    RunContext,
    Schemas,
    State,
    keeping_values,
    passing_through,
    refused,
    unite_schemas_in_run,
    united,
)
from headrace.sdk.data import BOOLEAN, LONG, columns, repeated
from headrace.steps.enrichment._keys import evaluate_key
from headrace.steps.enrichment._metro import KeyedMetroStep


class GetMetro(KeyedMetroStep):
    """Take the row parked under each row's key off a metro line, and add its fields, replacing any of the same name."""

    icon = "package-export"

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        evaluate_key(self.key, Batch.empty(inputs["in"]), context)
        return {}

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(None, keeping_values(inputs))

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        keys, good, failed = evaluate_key(self.key, batch, context)
        parked = self.store(context)
        # For each parked row, the first input row that asks for it.
        firsts = keys.is_first_distinct().arg_true()
        askers = parked.entries["key"].replace_strict(keys.gather(firsts), firsts, default=None, return_dtype=LONG)
        taken, askers = parked.entries.filter(askers.is_not_null()), askers.drop_nulls()
        is_found = repeated(False, BOOLEAN, len(keys)).scatter(askers.sort(), True)
        why = "no row is parked under the key " + keys.filter(~is_found)
        errors = {"error": united(failed, refused(good.filter(~is_found), context, "key", why))}
        found, parts, places = good.filter(is_found), [], []
        askers = is_found.cum_sum().gather(askers) - 1
        for rows in parked.take(taken):
            places.append(askers.gather(taken["serial"].search_sorted(rows.marks["serial"])))
            parts.append(found.gather(places[-1]).with_fields(columns(rows.frame)))
        if not (schemas := [*({**batch.schema, **each} for each in parked.schemas), *(part.schema for part in parts)]):
            return errors
        schema = unite_schemas_in_run(schemas)
        if not parts:
            return {"out": found.with_frame(Batch.empty(schema).frame), **errors}
        frame = pl.concat([part.conformed(schema).frame for part in parts])
        return {"out": found.with_frame(frame[pl.concat(places).arg_sort()]), **errors}

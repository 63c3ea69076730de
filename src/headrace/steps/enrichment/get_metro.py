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
from headrace.sdk.data import BOOLEAN, LONG, columns, counting, repeated
from headrace.steps.enrichment._keys import evaluate_key, is_first
from headrace.steps.enrichment._metro import KeyedMetroStep


class GetMetro(KeyedMetroStep):
    """Take the row parked under each row's key off a metro line, and add its fields, replacing any of the same name."""

    icon = "package-export"
    keywords = ("unpark", "claim check", "retrieve")

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        evaluate_key(self.key, Batch.empty(inputs["in"]), context)
        return {}

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(None, keeping_values(inputs))

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        keys, good, failed = evaluate_key(self.key, batch, context)
        parked = self.store(context)
        taken, askers = _asked_for(parked.entries, keys)
        is_found = repeated(False, BOOLEAN, len(keys)).scatter(askers.sort(), True)
        why = "no row is parked under the key " + keys.filter(~is_found)
        errors = {"error": united(failed, refused(good.filter(~is_found), context, "key", why))}
        found, parts = good.filter(is_found), []
        askers = is_found.cum_sum().gather(askers) - 1
        is_in_order, start = askers.is_sorted(), 0
        for rows in parked.take(taken):
            asking = found.slice(start, len(rows)) if is_in_order else found.gather(askers.slice(start, len(rows)))
            parts.append(asking.with_fields(columns(rows.frame)))
            start += len(rows)
        if not (schemas := [*({**batch.schema, **each} for each in parked.schemas), *(part.schema for part in parts)]):
            return errors
        schema = unite_schemas_in_run(schemas)
        if not parts:
            return {"out": found.with_frame(Batch.empty(schema).frame), **errors}
        frame = pl.concat([part.conformed(schema).frame for part in parts])
        return {"out": found.with_frame(frame if is_in_order else frame.rechunk()[askers.arg_sort()]), **errors}


def _asked_for(entries: pl.DataFrame, keys: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """The entries that have one of the keys, and for each the first place of its key among those."""
    # Rows usually come back in the order in which they were parked.
    if (oldest := entries.head(len(keys)))["key"].equals(keys):
        return oldest, counting(len(keys))
    firsts = is_first(keys).arg_true()
    askers = entries["key"].replace_strict(keys.gather(firsts), firsts, default=None, return_dtype=LONG)
    return entries.filter(askers.is_not_null()), askers.drop_nulls()

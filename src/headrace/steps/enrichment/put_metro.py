import polars as pl

from headrace.compute.spill.keyed_store import row_size
from headrace.sdk import Batch, Context, Outputs, RunContext, Schemas, State, refused, united
from headrace.steps.enrichment._keys import evaluate_key, is_first
from headrace.steps.enrichment._metro import KeyedMetroStep


class PutMetro(KeyedMetroStep):
    """Park a copy of each row on a metro line, and pass the row on. A key that is parked already makes an error row."""

    icon = "package-import"
    keywords = ("park", "stash", "claim check")
    serial_rank = -1

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        evaluate_key(self.key, Batch.empty(inputs["in"]), context)
        return super().schemas(inputs, context)

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        keys, good, failed = evaluate_key(self.key, batch, context)
        line, parked = self.line, self.store(context)
        is_new = ~parked.has(keys) & is_first(keys)
        capacity = line.max_rows - len(parked)
        if context.stores.is_durable:
            capacity = min(capacity, int((line.max_size - parked.size) / max(1, row_size(good))))
        is_parked = is_new & (is_new.cum_sum().cast(pl.Int64) <= capacity)
        parked.put(good.filter(is_parked), keys.filter(is_parked))
        for is_refused, why in (
            (~is_new, "a row is parked under the key " + keys.filter(~is_new) + " already"),
            (is_new & ~is_parked, f"the line {line.name} is full; it has `max_rows` and `max_size`"),
        ):
            failed = united(failed, refused(good.filter(is_refused), context, "key", why))
        return {"out": good.filter(is_parked), "error": failed}

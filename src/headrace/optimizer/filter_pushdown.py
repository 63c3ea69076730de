"""Filter pushdown: a source skips the rows that the filter after it would drop, using its files' statistics."""

from headrace.formula.compilation.names import Scope
from headrace.formula.frontend.parser import referenced_fields
from headrace.formula.predicates import necessary_conditions
from headrace.optimizer.logical import ROW_ID_PREFIX, LogicalPlan
from headrace.optimizer.physical import PhysicalPlan
from headrace.plan.graph import Gate
from headrace.sdk.optimizable import Filtering
from headrace.sdk.scans import ScanRequest


def push_down_filters(logical: LogicalPlan, physical: PhysicalPlan) -> None:
    """The filter still tests the rows that the source gives, so a source may skip as few as it likes."""
    for name in (each for each in logical.scannable if each not in logical.record_fields):
        consumer = logical.only_consumer(gate := Gate(name, "out"))
        if name in physical.keeps_batches or consumer is None or not isinstance(consumer.step, Filtering):
            continue
        condition, otherwise = consumer.step.predicate()
        if not logical.is_dead_end(dropped := Gate(consumer.name, otherwise)):
            continue
        # A filter that reads the whole row gets no row ids, by which its dropped rows are merged with the skipped ones.
        if referenced_fields(condition.text) is None:
            continue
        schema = logical.schemas[gate]
        if conditions := necessary_conditions(condition.text, Scope(consumer.context.constants, schema)):
            physical.scans[name] = ScanRequest(list(schema), ROW_ID_PREFIX + name, conditions)
            physical.skipped_to[name] = dropped

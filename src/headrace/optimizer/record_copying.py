"""Record copying: a writer of delimited text copies the unchanged fields from their records, undecoded."""

from headrace.optimizer.logical import LogicalPlan
from headrace.optimizer.physical import PhysicalPlan
from headrace.plan.graph import Gate
from headrace.sdk.scans import RecordCopying


def choose_copying_sinks(logical: LogicalPlan, physical: PhysicalPlan) -> None:
    """A phase's records have one separator, which is that of its first writer that can copy."""
    for name, planned in logical.steps.items():
        step, into = planned.step, Gate(name, "in")
        if not isinstance(step, RecordCopying) or (separator := step.record_separator()) is None:
            continue
        # A file of one column has more of its values quoted than a record has.
        if (
            len(logical.schemas.get(into, ())) < 2
            or logical.is_union(into)
            or not logical.is_dead_end(Gate(name, "out"))
        ):
            continue
        physical.record_separator = physical.record_separator or separator
        if separator == physical.record_separator:
            physical.copying_sinks.add(name)

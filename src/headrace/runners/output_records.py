"""Records the outputs of a commit that one of the flow's own patterns would otherwise take in."""

from pathlib import Path

from headrace.flow.plan import Plan
from headrace.flow.trail import stamp_of
from headrace.store.staging import Staging


def stage_output_records(plan: Plan, staging: Staging) -> None:
    """Call it once the files are finished."""
    records: dict[Path, bytes] = {}
    for name in plan.effects.graph.active(lambda effects: effects.finds_files):
        for writer, change in staging.written():
            stamp = None if change.append else stamp_of(change.staged)
            records.update(filter(None, [plan.steps[name].context.own_outputs.record(writer, change.target, stamp)]))
    for path, content in records.items():
        if not (path.exists() and path.read_bytes() == content):
            staging.stage_own(path, content)

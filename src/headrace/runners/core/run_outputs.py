"""Works out what a commit has written, for the run's summary."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from headrace.commit.staging import Staging
from headrace.plan.plan import Plan, PlannedStep
from headrace.sdk.sink import Sink
from headrace.state.run_summary import RunOutput
from headrace.storage.file_identity import stamp_of


def outputs_of(
    plan: Plan, steps: Iterable[PlannedStep], staging: Staging, accepted: Mapping[str, int]
) -> Iterator[RunOutput]:
    """The files and tables that a prepared commit writes. `accepted` has the rows that each sink has passed on."""
    changes = {change.target: change for _, change in staging.written()}
    files = defaultdict[str, dict[Path, int | None]](dict)
    for step, change in staging.written():
        files[step][change.target] = None
    for (step, path), rows in staging.row_counts.items():
        if path in changes:
            files[step][path] = rows
    copiers = {operation.step for operation in staging.operations}
    for planned in steps:
        name, own = planned.name, files[planned.name]
        is_whole_output = isinstance(planned.step, Sink) and len(own) == 1 and name not in copiers
        for path, reported in own.items():
            stamp = None if changes[path].append else stamp_of(changes[path].staged)
            count = accepted.get(name, 0) if reported is None and is_whole_output else reported
            yield RunOutput(name, plan.secrets.mask(str(path)), count, True, stamp)
        if (target := planned.effects.target) is not None:
            yield RunOutput(name, plan.secrets.mask(target), accepted.get(name, 0))

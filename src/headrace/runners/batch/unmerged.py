"""Keeps `headrace run extract merge` from losing the staged rows if the merge fails.

The extract's commit leaves a marker for each later flow that merges its rows, and that flow removes the marker once it
has succeeded. While there is one, the same command begins with the merge, and the extract is refused.
"""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from headrace.commit.staging import Staging
from headrace.data.errors import RunError, shown
from headrace.plan.called_flow import CalledFlow
from headrace.plan.effects.jobs import merges_in_list, writers_of_new_rows
from headrace.plan.plan import Plan
from headrace.runners.batch.run_locks import RunLocks
from headrace.sdk.step import services_of
from headrace.settings.project import flow_key
from headrace.storage.versioned import entries_bytes, read_entries

_FOLDER = "unmerged"


class UnmergedMarker(NamedTuple):
    """A file that records that one flow has loaded a staging table or file, and another has yet to merge its rows."""

    path: Path
    merge: str
    """The name of the flow that merges the rows."""


class FlowList:
    """The flows of one `headrace run A B` command, and which of them merge rows that an earlier one has staged."""

    def __init__(self, flows: Sequence[CalledFlow], plans: Sequence[Plan]) -> None:
        self._flows, self._plans = flows, plans
        self._markers = {
            extract: {at: _marker(flows[extract].name, flows[at], plans[at]) for at in merges}
            for extract, merges in merges_in_list([plan.effects for plan in plans]).items()
        }
        """The markers, by the index of the extract and then of the merge."""

    @contextmanager
    def locked(self, say: Callable[[str], object], check_stop: Callable[[], object]) -> Iterator[None]:
        """Waits for any other command with the same staging area, whose rows may be being merged right now."""
        extracts = {(self._flows[at].name, _area(self._plans[at])): self._flows[at] for at in self._markers}
        with ExitStack() as stack:
            for name, area in sorted(extracts):
                locks = RunLocks(extracts[name, area].project.state, f"{name} and its merges")
                stack.callback(locks.release)
                locks.acquire([area], say, check_stop)
            yield

    def markers_of(self, flow: CalledFlow) -> list[UnmergedMarker]:
        """The markers that this flow's commit is to write."""
        return list(self._markers.get(self._flows.index(flow), {}).values())

    def unfinished(self) -> Sequence[CalledFlow]:
        """The flows that an earlier attempt left undone: after the last one known to be done, up to the last merge."""
        done, waiting = set[int](), set[int]()
        for extract, markers in self._markers.items():
            if own := {at for at, marker in markers.items() if marker.path.exists()}:
                done |= {extract, *markers}
                waiting |= own
        if not waiting:
            return []
        return self._flows[max(at for at in done if at < min(waiting)) + 1 : max(waiting) + 1]


def stage_markers(markers: Sequence[UnmergedMarker], plan: Plan, run_id: int, staging: Staging) -> None:
    for marker in markers:
        entries = {"merge": marker.merge, "run": run_id, "area": _area(plan)}
        staging.stage_state_file(marker.path, entries_bytes(entries))


def require_merged(flow: CalledFlow, plan: Plan) -> None:
    """Raises RunError if the flow would replace rows that it has staged, and that have yet to be merged."""
    for path in _folder(flow).glob(f"{flow_key(flow.name)}.*.json"):
        if (marker := read_entries(path)) and marker["area"] == _area(plan):
            raise RunError(
                f"run {marker['run']} has staged new rows that {marker['merge']} has yet to merge, and this run would "
                f"replace them\nFirst run that flow, with the parameters that it had then: "
                f"headrace run {shlex.quote(marker['merge'])}\nTo give those rows up, delete {shown(path)}"
            )


def note_merged(flow: CalledFlow, plan: Plan) -> None:
    """Removes the markers that wait for this flow, which has succeeded."""
    for path in _folder(flow).glob(f"*.{_merge_key(flow, plan)}.json") if _folder(flow).exists() else ():
        path.unlink(missing_ok=True)


def has_unmerged_rows(state: Path, flow: str) -> bool:
    """True if a marker names this flow, as the one that has staged rows or the one that is to merge them."""
    markers = (state / _FOLDER).glob("*.json")
    return any(path.name.startswith(flow_key(flow)) or read_entries(path).get("merge") == flow for path in markers)


def _folder(flow: CalledFlow) -> Path:
    return flow.project.state / _FOLDER


def _marker(extract: str, merge: CalledFlow, plan: Plan) -> UnmergedMarker:
    return UnmergedMarker(_folder(merge) / f"{flow_key(extract)}.{_merge_key(merge, plan)}.json", merge.name)


def _merge_key(flow: CalledFlow, plan: Plan) -> str:
    """A digest of the flow's name, its parameter sets, and those of the given parameters that it uses."""
    given = {name: plan.parameters[name] for name, _ in flow.call.parameters if name in plan.parameters}
    return flow_key(ascii([flow.name, list(flow.call.parameter_sets), sorted(given.items())]))


def _area(plan: Plan) -> str:
    """A digest of the tables and files that get the flow's new rows in every run."""
    targets = [
        [
            *sorted(each.effects.tables.used),
            *map(str, each.effects.output_files),
            *(own.durable_id() for own in services_of(each.step)),
        ]
        for each in writers_of_new_rows(plan.effects)
        if each.name not in each.graph.varying
    ]
    return flow_key(ascii(targets))

"""Finds where a queue belongs once steps have moved into or out of a subflow, which splits or joins hops."""

from collections.abc import Callable, Mapping
from pathlib import Path

from headrace.plan.call import Call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flattened_flow import read_subflow
from headrace.plan.flow_file import FlowFile
from headrace.plan.graph import Gate, Hop, hops_into
from headrace.sdk.subflows import FlowInput, FlowOutput


def moved_hops(flow: Path, texts: Mapping[Path, str], renamed: Callable[[str], str]) -> dict[str, str]:
    """The new label of each hop that carries the same rows to the same gate. `texts` are those about to be saved."""
    files = {path: FlowFile(path, text) for path, text in texts.items()}
    after = _last_hops(CalledFlow(files[flow], Call(), lambda path: files.get(path) or read_subflow(path)))
    moved = {}
    for ends, hop in _last_hops(CalledFlow(FlowFile(flow), Call())).items():
        source, target = (gate._replace(step=renamed(gate.step)) for gate in ends)
        if (new := after.get((source, target))) is not None:
            moved[hop.label] = new.label
    return moved


def _last_hops(flow: CalledFlow) -> dict[tuple[Gate, Gate], Hop]:
    """For each two gates that rows go between, past any subflow's `input` and `output` steps, the last hop."""
    outline = flow.flattened()
    into = hops_into(outline.drafts, outline.hops)
    boundary = {
        name
        for name, draft in outline.drafts.items()
        if "/" in name and issubclass(draft.kind or object, FlowInput | FlowOutput)
    }
    found = {}
    for hop in (each for each in outline.hops if each.target.step not in boundary):
        sources = [hop.source]
        for source in sources:
            if source.step in boundary:
                sources += [each.source for each in into[source.step] if each.source not in sources]
            else:
                found[source, hop.target] = hop
    return found

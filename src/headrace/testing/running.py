"""Runs flow tests. Steps with side effects are skipped, and the project's history is not touched."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import polars as pl

from headrace.compute.spill.frames import concatenated
from headrace.data.errors import FlowError, Place, quoted, shown
from headrace.data.types import Schema
from headrace.document.cells import records
from headrace.plan.call import Assignment, Call, SubstituteRows
from headrace.plan.call_checks import check_call
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.runners.batch.runner import RunOptions, run_flow
from headrace.settings.reader import Key
from headrace.state.run_summary import Status
from headrace.testing.comparison import differences
from headrace.testing.file import Case, GivenRows, Suite, read_suite

_MAX_KEPT = 100_000


class CaseResult(NamedTuple):
    """The outcome of one flow test."""

    file: str
    name: str
    outcome: Literal["passed", "failed", "invalid"]
    """`invalid` is a fault in the test or in its flow, which kept it from running."""
    seconds: float = 0
    message: str = ""
    log: str = ""


def run_suite(path: Path, is_chosen: Callable[[str], bool] = lambda name: True) -> Iterator[CaseResult]:
    try:
        suite = read_suite(path)
    except FlowError as error:
        yield CaseResult(shown(path), "", "invalid", message=str(error))
        return
    for name in filter(is_chosen, suite.cases):
        start, log = time.monotonic(), list[str]()
        try:
            problems = _problems(suite, name, log.append)
            result = CaseResult(shown(path), name, "failed" if problems else "passed", message="\n".join(problems))
        except FlowError as error:
            result = CaseResult(shown(path), name, "invalid", message=str(error))
        yield result._replace(seconds=time.monotonic() - start, log="".join(log))


class _GateRows:
    def __init__(self) -> None:
        self.frames: list[pl.DataFrame] = []
        self.count = 0

    def add(self, frame: pl.DataFrame) -> None:
        if self.count < _MAX_KEPT:
            self.frames.append(frame)
        self.count += frame.height


def _problems(suite: Suite, name: str, log: Callable[[str], None]) -> list[str]:
    case = suite.cases[name]
    places = {key[2:]: place for key, place in suite.reader.places.items() if key[:2] == ("tests", name)}
    flow = CalledFlow(FlowFile(suite.flow), _call(case, places))
    plan = flow.plan(may_peek=True)
    if faults := check_call([flow], flow.call):
        raise FlowError(*faults)
    gates = {text: str(plan.label(plan.gate_named(text, places["expect", text]))) for text in case.expect}
    seen = {gate: _GateRows() for gate in gates.values()}
    with TemporaryDirectory(prefix="headrace-test-") as state:
        taps = {gate: each.add for gate, each in seen.items()}
        summary = run_flow(flow, RunOptions(0, show_log=log, taps=taps, state=Path(state)))
    if summary.status == Status.ABORTED:
        raise KeyboardInterrupt
    message = (summary.error_message or "").removesuffix("\nNo output was changed.")
    if (case.fails or "") not in message or (message and not case.fails):
        wanted = f"expected the run to fail with {quoted(case.fails)}, but " if case.fails else ""
        found = f"the run failed:\n{message}" if message else "it finished"
        return [f"{places[('fails',) if case.fails else ()]}: {wanted}{found}"]
    problems = []
    for text, expected in case.expect.items():
        rows = seen[gates[text]]
        # A test may expect a credential that is written in the flow, or the *** that is shown for it.
        lines = differences(expected, plan.secrets.mask_rows(frame := concatenated(rows.frames)), rows.count)
        if lines and (plan.secrets.is_empty or differences(expected, frame, rows.count)):
            problems.append("\n    ".join([f"{places['expect', text]}: gate {gates[text]}", *lines]))
    return problems


def _call(case: Case, places: Mapping[Key, Place]) -> Call:
    parameters, overrides = (
        [Assignment(name, raw.node) for name, raw in each.items()] for each in (case.parameters, case.overrides)
    )
    given = [SubstituteRows(gate, places["given", gate], partial(_frame, rows)) for gate, rows in case.given.items()]
    return Call(parameters, case.parameter_sets, overrides, given=given, skips_actions=True)


def _frame(given: GivenRows, known: Schema | None) -> pl.DataFrame:
    rows = [{name: raw.node for name, raw in row.items()} for row in given.rows]
    return records(rows, {**(known or {}), **given.fields})

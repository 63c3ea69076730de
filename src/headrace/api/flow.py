"""A flow to load or build, check, save and run."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Self, TypeVar, get_args

import polars as pl

from headrace.api.document import EditableDocument
from headrace.api.frames import Rows, frame_from
from headrace.api.inherited import inherited
from headrace.api.launch import Launch, Report, resumed_run
from headrace.api.run import Run, RunFailedError
from headrace.api.values import Value, node_of
from headrace.compute.spill.frames import concatenated
from headrace.data.errors import Fault, FlowError, Place, RunError, class_name, quoted, suggest
from headrace.data.types import Schema
from headrace.document.nodes import Scalar
from headrace.plan.call import Assignment, Call, SubstituteRows
from headrace.runners.batch.runner import RunOptions
from headrace.sdk.context import Level
from headrace.sdk.subflows import FlowOutput
from headrace.settings.loading import FORMAT_VERSION, read_text
from headrace.settings.placement import placement_of
from headrace.settings.project import Project
from headrace.state.run_summary import Status
from headrace.storage.durable import write_atomically
from headrace.storage.schemes import refuse_unknown_scheme

Item = TypeVar("Item")
File = str | os.PathLike[str]

_DEFAULT_CAPTURE = 1000


class Flow:
    """A flow to build or load, check, save and run.

    The methods that change it return it, so that calls can be chained. Only `save` touches its file.
    """

    def __init__(self, path: File = "unnamed.flow.yaml") -> None:
        """A flow with no steps. Its path names it in the history, and says what `./` means in it."""
        self._reset(Path(path), f'{{"headrace": {FORMAT_VERSION}, "steps": {{}}}}', "new.json")

    @classmethod
    def load(cls, path: File) -> Self:
        return cls.from_text(read_text(_local(path)), path)

    @classmethod
    def from_text(cls, text: str, path: File = "unnamed.flow.yaml") -> Self:
        """Makes a flow from text, as if that were the content of the file at `path`."""
        flow = cls.__new__(cls)
        flow._reset(Path(path), text, path)
        return flow

    def __repr__(self) -> str:
        return f"<Flow {self.path}>"

    @property
    def text(self) -> str:
        return self._document.text(self.path)

    @property
    def steps(self) -> list[str]:
        return self._document.names("steps")

    @property
    def hops(self) -> list[str]:
        return self._document.names("hops")

    def describe(self, **keys: Value) -> Self:
        """Sets top-level keys, such as `name`, `description` and `engine`."""
        for key, value in keys.items():
            self._document.put([key], node_of(value, Place(key)))
        return self

    def parameter(self, name: str, /, **declaration: Value) -> Self:
        """Declares a parameter, with any of `type`, `default` and `description`."""
        self._document.put(["parameters", name], node_of(declaration, Place(f"parameter {name}")))
        return self

    def service(self, name: str, type: str, /, **settings: Value) -> Self:
        """Declares a service, replacing any of the same name."""
        self._document.put(["services", name], node_of({"type": type, **settings}, Place(f"service {name}")))
        return self

    def add(self, name: str, type: str, /, **settings: Value) -> Self:
        """Adds a step. Settings are as in a file, so a formula is a string."""
        if name in self.steps:
            raise FlowError(Fault(f"there already is a step {quoted(name)}"))
        self._document.put(["steps", name], node_of({"type": type, **settings}, Place(f"step {name}")))
        return self

    def set(self, step: str, /, **settings: Value) -> Self:
        """Changes a step's settings. None restores a setting's default."""
        self._check_step(step)
        self._document.delete(["steps", step], [name for name, value in settings.items() if value is None])
        for name, value in settings.items():
            if value is not None:
                self._document.put(["steps", step, name], node_of(value, Place(f"step {step}")))
        return self

    def remove(self, step: str) -> Self:
        """Removes a step and its hops."""
        self._check_step(step)
        self._document.delete(["hops"], [hop for hop in self.hops if step in _ends(hop)[::2]])
        for key in ("steps", "layout"):
            self._document.delete([key], [step])
        return self

    def connect(self, *stops: str) -> Self:
        """Adds a hop from each `STEP[.GATE]` to the next. The last one's gate is an input, and the others' outputs."""
        if len(stops) < 2:
            raise FlowError(Fault("a hop needs a source and a target"))
        for at, (source, target) in enumerate(pairwise(stops), 2):
            end = target if at == len(stops) else target.partition(".")[0]
            self._document.append(["hops"], node_of(f"{source} -> {end}", Place("hops")))
        return self

    def disconnect(self, source: str, target: str) -> Self:
        hop = f"{source} -> {target}"
        if not (found := [each for each in self.hops if _ends(each) == _ends(hop)]):
            raise FlowError(Fault(f"there is no hop {quoted(hop)}", hint=suggest(hop, self.hops)))
        self._document.delete(["hops"], found)
        return self

    def save(self, path: File | None = None) -> Self:
        """Writes the flow: as JSON to a `.json`, else as YAML. It takes that path, so `./` then means that folder."""
        path = self.path if path is None else _local(path)
        write_atomically(path, (text := self._document.text(path)).encode())
        self._reset(path, text, path)
        return self

    def check(
        self,
        parameters: Mapping[str, Value] | None = None,
        *,
        inputs: Mapping[str, Rows] | None = None,
        parameter_sets: Sequence[str] = (),
        overrides: Mapping[str, Value] | None = None,
    ) -> Report:
        """Reports every fault that can be found without running the flow. Writes nothing."""
        call = self._call(parameters, inputs, parameter_sets, overrides, None)
        launch = Launch([self.path], call, {self.path: self.text})
        report = launch.check(will_run=False)
        report.fields = launch.fields()
        return report

    def run(
        self,
        parameters: Mapping[str, Value] | None = None,
        *,
        inputs: Mapping[str, Rows] | None = None,
        outputs: Sequence[str] = (),
        parameter_sets: Sequence[str] = (),
        overrides: Mapping[str, Value] | None = None,
        engine: Mapping[str, Value] | None = None,
        timeout: float | timedelta | None = None,
        capture: int | None = _DEFAULT_CAPTURE,
        log_level: Level | None = None,
        log: Callable[[str], object] | None = None,
        cluster: str | None = None,
        node: str | None = None,
        resume: bool = False,
        check: bool = True,
    ) -> Run:
        """Runs the flow. Raises FlowError if it cannot start, and, with `check`, RunFailedError if it does not finish.

        `inputs` has rows for `input` steps, or for any `STEP[.GATE]`, whose step then does not run. `outputs` names
        gates to take all the rows of, beside the `output` steps. `overrides` are by `STEP.SETTING`. `timeout` is in
        seconds. `log` takes the log's text in place of standard error. `cluster`, `node` and `resume` are as
        the command's options.
        """
        capture = inherited.capture if capture == _DEFAULT_CAPTURE else capture
        options = _options(capture, timeout, log_level or inherited.log_level, log or sys.stderr.write)
        options.parent_run = inherited.lineage
        options.placement = placement_of(cluster, node, "") or inherited.placement
        call = self._call(parameters, inputs, parameter_sets, overrides, engine)
        if resume:
            options.resume, call = resumed_run(self.path, call)
        launch = Launch([self.path], call, {self.path: self.text})
        launch.prepare(options.parent_run, options.show_log)
        [plan], requested = launch.plans, _listed(outputs)
        exits = [name for name, each in plan.steps.items() if isinstance(each.step, FlowOutput) and "/" not in name]
        gates = {name: str(plan.label(plan.gate_named(name, Place("outputs")))) for name in (*exits, *requested)}
        taken: dict[str, list[pl.DataFrame]] = {gate: [] for gate in gates.values()}
        options.taps = {gate: frames.append for gate, frames in taken.items()}
        run = launch.run(launch.flows[0], options)
        if run.status == Status.ABORTED:
            raise KeyboardInterrupt
        if run.status == Status.FINISHED_OK:
            return run.with_outputs({name: concatenated(taken[gate]) for name, gate in gates.items()})
        if check:
            raise RunFailedError(run)
        return run

    def _reset(self, path: Path, text: str, written_as: File) -> None:
        self.path = path.absolute()
        self._document = EditableDocument(text, Path(written_as).absolute())

    def _check_step(self, name: str) -> None:
        if name not in self.steps:
            raise FlowError(Fault(f"there is no step {quoted(name)}", hint=suggest(name, self.steps)))

    def _call(
        self,
        parameters: Mapping[str, Value] | None,
        inputs: Mapping[str, Rows] | None,
        sets: Sequence[str],
        overrides: Mapping[str, Value] | None,
        engine: Mapping[str, Value] | None,
    ) -> Call:
        known = Project.around(self.path.parent.resolve()).file.parameter_sets if inherited.parameter_sets else {}
        return Call(
            _assignments("parameters", parameters),
            [*_listed(sets), *(name for name in inherited.parameter_sets if name in known)],
            _assignments("overrides", overrides),
            [*_assignments("engine", engine), *inherited.engine],
            [_substitute_rows(gate, rows) for gate, rows in _by_name("inputs", inputs)],
            secrets=inherited.secrets.values,
        )


def _local(path: File) -> Path:
    refuse_unknown_scheme(os.fspath(path), Place("path"))
    return Path(path).absolute()


def _options(
    capture: int | None, timeout: float | timedelta | None, level: Level, log: Callable[[str], object]
) -> RunOptions:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    is_count = isinstance(capture, int) and capture >= 0
    for name, is_right, wanted in (
        ("capture", capture is None or is_count, "a number of rows, or None for all"),
        ("timeout", isinstance(seconds, int | float | None), "a number of seconds, or a timedelta"),
        ("log_level", level in get_args(Level), f"one of {', '.join(get_args(Level))}"),
        ("log", callable(log), "a function that takes text"),
    ):
        if not is_right:
            raise FlowError(Fault(f"expected {wanted}", Place(name)))
    return RunOptions(capture, seconds, level, log)


def _by_name(argument: str, values: Mapping[str, Item] | None) -> Iterable[tuple[str, Item]]:
    if not isinstance(values, Mapping | None):
        raise FlowError(Fault(f"expected a dict by name, but found a {class_name(values)}", Place(argument)))
    return () if values is None else values.items()


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _ends(hop: str) -> tuple[str, ...]:
    """A hop's source step, source gate, target step and target gate."""
    source, _, target = (part.strip().partition(".") for part in hop.partition("->"))
    return source[0], source[2] or "out", target[0], target[2] or "in"


def _assignments(argument: str, values: Mapping[str, Value] | None) -> list[Assignment]:
    """Converts an argument's values. A string is taken literally, and a path is relative to the working directory."""
    found = []
    for name, value in _by_name(argument, values):
        node = node_of(value, Place(f"{argument}[{quoted(name)}]"))
        is_text = isinstance(value, str | os.PathLike) and isinstance(node, Scalar)
        found.append(Assignment(name, node._replace(style="quoted") if isinstance(node, Scalar) and is_text else node))
    return found


def _substitute_rows(gate: str, rows: Rows) -> SubstituteRows:
    place = Place(f"inputs[{quoted(gate)}]")
    try:
        frame = frame_from(rows)
    except RunError as error:
        raise FlowError(Fault(str(error), place)) from None

    def frame_for(known: Schema | None) -> pl.DataFrame:
        return pl.DataFrame(schema=known) if frame.shape == (0, 0) else frame

    return SubstituteRows(gate, place, frame_for)

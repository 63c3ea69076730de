"""Rewrites the relative paths of a flow or a test file that moves to another folder, to mean the same files."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from headrace.connectors.database.service import Database
from headrace.data.errors import HeadraceError, Place, shown
from headrace.document.nodes import Scalar, entry_of, is_nil
from headrace.formula.frontend.parser import referenced_parameters, uses_row
from headrace.jobs.steps.flows import FlowJobStep
from headrace.plan.called_flow import job_file
from headrace.plan.drafts import declared_step_class
from headrace.plan.plan import OnFailure
from headrace.sdk.always_on import StreamingSource
from headrace.sdk.subflows import SubflowStep
from headrace.server.work.refactoring.changes import Rewrite
from headrace.server.work.refactoring.index import FILE_RELATIVE, MACRO
from headrace.server.work.refactoring.values import KeyPath, Value, in_words
from headrace.settings.parameters import resolve_path
from headrace.settings.types import Mark

_SQLITE = re.compile(r"sqlite[+\w]*:///")
_QUOTED_PATH = re.compile(r"""["'](?:sqlite[+\w]*:///)?\.\.?[/"']""")
_LEADING_PATH = re.compile(r"""\s*["'](?=\.\.?/)""")
_NEEDS_ESCAPES = re.compile(r"""\$\(|["'#\\%?]""")
_TYPE_PATH = "Declare the parameter with `type: path`, or write its value from the project's folder, without ./."


def is_file_relative(text: str) -> bool:
    """True for a path, or an SQLite URL, that starts with `./` or `../`."""
    return bool(FILE_RELATIVE.match(text, _path_start(text)))


def path_between(folder: Path, target: Path) -> str:
    """How a file in `folder` names the target."""
    path = os.path.relpath(target, folder)
    return path if FILE_RELATIVE.match(path) else f"./{path}"


class PathMover:
    """Rewrites the paths of one document. Raises HeadraceError for a path whose meaning it cannot keep."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite, self._document = rewrite, rewrite.document
        self._old, self._new = rewrite.document.path.parent, rewrite.to.parent
        self._moved: set[KeyPath] = set()
        self.parameters: dict[str, Value] = {}
        """The parameters without `type: path` that a path starts with. A `./` in one is the flow's folder."""
        self.from_rows: list[Value] = []
        """The paths whose start comes from rows."""

    def move_flow(self) -> None:
        if self._document.root is None:
            raise HeadraceError(f"{self._document.name} cannot be read, so its paths cannot be kept\nMend it first.")
        for value in filter(self._is_path, self._document.values):
            self._move(value)
        for name, node in self._document.section("services").items():
            is_database = isinstance(kind := entry_of(node, "type"), Scalar) and kind.text == "database"
            if is_database and ((url := entry_of(node, "url")) is None or is_nil(url)):
                self._put(("services", name, "url"), f"sqlite:///./{name}.db")
        for value in self._document.values:
            is_default = value.keys[0] == "parameters" and value.keys[2:3] not in (("type",), ("description",))
            if is_default and (value.keys[1] in self.parameters or self._is_declared_path(value.keys[1])):
                self._put(value.keys, value.text)
        for value in (each for each in self._document.values if each.keys not in self._moved):
            is_relative = is_file_relative(value.text) or (value.formula and _QUOTED_PATH.search(value.formula[1]))
            if is_relative and self.from_rows:
                why = f"may give its relative path to {self.from_rows[0].where}, which takes a path from rows"
                raise self.refusal(value.keys, why, "Write the path from the project's folder, without ./.")
            if is_relative and value.keys[0] in ("steps", "services") and value.owner is None:
                raise self.refusal(value.keys, "has an unknown type, so its paths are not known", "Mend it first.")

    def move_test(self, flow: Path, parameters: Collection[str]) -> None:
        """Moves a test file along with its flow, whose paths start with `parameters`."""
        job = job_file(flow)
        for value in self._document.values:
            if value.keys[0] == "tests" and len(value.keys) > 3 and value.keys[2] in ("parameters", "overrides"):
                name = value.keys[3]
                if name in parameters or "/" in name or (job and job.takes_path(name)):
                    self._put(value.keys, value.text)

    def refusal(self, keys: KeyPath, why: str, hint: str) -> HeadraceError:
        return HeadraceError(f"{self._document.name} cannot move to another folder: {in_words(keys)} {why}\n{hint}")

    def refuse_given(self, name: str, text: str, where: str) -> None:
        """Refuses a value from outside the flow for one of its parameters, if it would mean another file."""
        if name in self.parameters and is_file_relative(text):
            why = f"has a path that starts with the parameter {name}, which is a relative path in {where}"
            raise self.refusal(self.parameters[name].keys, why, _TYPE_PATH)

    def refuse_computed(self, name: str, value: Value, where: str) -> None:
        """Refuses a caller's value for such a parameter that is computed, and so may well start with `./`."""
        if name in self.parameters and (value.formula or MACRO.match(value.text, _path_start(value.text))):
            why = f"has a path that starts with the parameter {name}, which {where} computes"
            raise self.refusal(self.parameters[name].keys, why, "Declare the parameter with `type: path`.")

    def _is_declared_path(self, parameter: str) -> bool:
        kind = entry_of(self._document.section("parameters").get(parameter), "type")
        return isinstance(kind, Scalar) and kind.text == "path"

    def _is_path(self, value: Value) -> bool:
        owner, setting = value.owner or object, value.keys[1 if value.keys[0] == "on_failure" else 2 :]
        is_program = Mark.PART in value.marks and setting[1:] in ((), ("0",))
        if Path in value.types or is_program or (issubclass(owner, Database) and setting == ("url",)):
            return True
        if not issubclass(owner, FlowJobStep | SubflowStep | OnFailure):
            return False
        if len(setting) < 2 or setting[0] not in ("parameters", "set"):
            return setting == ("source",)
        caller = value.keys[: -len(setting)]
        named = (each for each in self._document.references if each.value.is_part)
        jobs = [job_file(each.flow) for each in named if each.value.keys[: len(caller)] == caller]
        if not (jobs and all(jobs)) and is_file_relative(value.text):
            why = f"gives {value.text} to a flow that is not known yet, which may or may not take it for a path"
            raise self.refusal(value.keys, why, "Write the path from the project's folder, without ./.")
        return any(job and job.takes_path(setting[1]) for job in jobs)

    def _move(self, value: Value) -> None:
        if value.formula is None:
            self._put(value.keys, value.text)
            self._note_parameters(
                value, [found[1]] if (found := MACRO.match(value.text, _path_start(value.text))) else []
            )
            return
        keys, text = value.formula
        leading = _LEADING_PATH.match(text)
        if _QUOTED_PATH.search(text, leading.end() if leading else 0):
            hint = 'Start the formula with its only relative path, as in "./out/" + in.name, or write it without ./.'
            raise self.refusal(value.keys, "builds a relative path by a formula", hint)
        if leading:
            self._moved.add(value.keys)
            self._rewrite.put(keys, leading[0] + self._rebased(value.keys, text[leading.end() :]))
            return
        self._note_parameters(value, referenced_parameters(text))
        self.from_rows += [value] if uses_row(text) else []

    def _note_parameters(self, value: Value, names: Collection[str]) -> None:
        self.parameters |= {name: value for name in names if not self._is_declared_path(name)}

    def _put(self, keys: KeyPath, text: str) -> None:
        if not is_file_relative(text):
            return
        self._moved.add(keys)
        old = text[(start := _path_start(text)) :]
        new = self._rebased(keys, old)
        self._rewrite.put(keys, text[:start] + new)
        is_passed_on = keys[0] == "steps" and keys[2:3] in (("parameters",), ("set",))
        is_respelt = not start and _resolved(self._document.path, old) != _resolved(self._rewrite.to, new)
        if is_respelt and (is_passed_on or self._remembers_files()):
            why = f"would know the files in {old} by other names, and so could read them all again"
            raise self.refusal(keys, why, "Write the path from the project's folder, without ./.")

    def _rebased(self, keys: KeyPath, path: str) -> str:
        """Replaces only the start of a path, as the rest may hold links, wildcards or parameters."""
        folder, parts = self._old, path.split("/")
        while parts and (
            parts[0] in (".", "..") or (parts[1:] and parts[0] and self._is_on_the_way(folder / parts[0]))
        ):
            folder = Path(os.path.normpath(folder / parts.pop(0)))
        if _NEEDS_ESCAPES.search(start := path_between(self._new, folder)):
            raise self.refusal(keys, f"would need a path through {start}", "Give that folder a plainer name first.")
        return "/".join([start, *parts])

    def _is_on_the_way(self, folder: Path) -> bool:
        return self._new.is_relative_to(folder)

    def _remembers_files(self) -> bool:
        return any(
            entry_of(node, "only_new") or issubclass(declared_step_class(node) or object, StreamingSource)
            for node in self._document.section("steps").values()
        )


def _path_start(text: str) -> int:
    return found.end() if (found := _SQLITE.match(text)) else 0


def _resolved(file: Path, path: str) -> Path:
    return resolve_path(path, Scalar(Place(shown(file), folder=file.parent), path))

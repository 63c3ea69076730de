"""Projects: folders of flows that share parameters, services and a run history."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from headrace.data.errors import Fault, FlowError, Place, quoted, suggest
from headrace.document.nodes import Entries, Node, Scalar
from headrace.settings import sandbox
from headrace.settings.loading import read_document, read_text
from headrace.settings.reader import SettingsReader
from headrace.settings.sandbox import ACCOUNT_PREFIX, PROJECT_FILE
from headrace.settings.types import Raw, Settings
from headrace.settings.vault import ACCOUNT_KEYS, Vault


class HistorySettings(Settings):
    """The `history` settings of a project: how many runs are kept."""

    keep_runs: int = Field(default=200, ge=1)


class ProjectFile(Settings):
    """The contents of a project's headrace.yaml."""

    headrace: int = 1
    parameters: dict[str, Raw] = Field(default_factory=dict)
    parameter_sets: dict[str, dict[str, Raw]] = Field(default_factory=dict)
    services: dict[str, Raw] = Field(default_factory=dict)
    history: HistorySettings = Field(default_factory=HistorySettings)
    on_failure: Raw | None = Field(default=None, description="A flow to run when a flow without `on_failure` fails.")
    server: Raw | None = Field(default=None, description="For `headrace serve`.")


def project_folder(start: Path) -> Path:
    """The nearest folder at or above this one that holds headrace.yaml, or else this one."""
    return next((folder for folder in (start, *start.parents) if (folder / PROJECT_FILE).is_file()), start)


def state_folder(project: Path) -> Path:
    home = os.environ.get("HEADRACE_HOME")
    return Path(home).absolute() if home else project / ".headrace"


def flow_key(name: str) -> str:
    """The name of a flow's folders in the project's state, given the flow's name in the history."""
    from hashlib import sha256

    return sha256(name.encode()).hexdigest()[:16]


def name_within(project: Path, path: Path) -> str:
    """A file's path relative to a project's folder, as text that can be stored."""
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, project))
    return relative.as_posix().encode(errors="replace").decode()


def output_records_folder(state: Path, flow: str) -> Path:
    """The folder with the records of the outputs that a flow's own patterns must leave out."""
    return state / "outputs" / flow_key(flow)


def _nodes(values: Mapping[str, Raw]) -> Mapping[str, Node]:
    return {name: raw.node for name, raw in values.items()}


class Project(NamedTuple):
    """A project: its folder, the folder that holds its state, and its headrace.yaml."""

    folder: Path
    state: Path
    file: ProjectFile

    @property
    def parameter_names(self) -> set[str]:
        return {name for layer in (self.file.parameters, *self.file.parameter_sets.values()) for name in layer}

    @property
    def vault(self) -> Vault:
        return Vault.in_use(self.state)

    def parameter_layers(self, sets: Sequence[str], faults: list[Fault]) -> list[Mapping[str, Node]]:
        """The project's parameters, then those of each named set. An unknown set is added to `faults`."""
        chosen, known = [_nodes(self.file.parameters)], self.file.parameter_sets
        for name in sets:
            try:
                if name in known:
                    sandbox.apply_author_limits(f"parameter set {name}")
                    chosen.append(_nodes(known[name]))
                elif name.startswith(ACCOUNT_PREFIX) and self.vault.value_of(f"{name}/username"):
                    chosen.append(self._account(name))
                else:
                    hint = suggest(name, known) or "Define it under `parameter_sets` in headrace.yaml."
                    raise FlowError(Fault(f"there is no parameter set {quoted(name)}", hint=hint))
            except FlowError as error:
                faults += [fault._replace(place=Place("--param-set")) for fault in error.faults]
        return chosen

    def _account(self, name: str) -> dict[str, Node]:
        def text(value: str | None) -> Node:
            return Scalar(Place(name), value or "", "quoted")

        return {
            key: Entries(Place(name), {"secret": text(f"{name}/{key}")}, {"secret": Place(name)})
            if is_secret
            else text(self.vault.value_of(f"{name}/{key}"))
            for key, is_secret in ACCOUNT_KEYS.items()
        }

    def name_of(self, path: Path) -> str:
        """A file's name in the history: its path relative to the project's folder."""
        return name_within(self.folder, path)

    @classmethod
    def around(cls, start: Path) -> "Project":
        folder = project_folder(start)
        path = folder / PROJECT_FILE
        file = cls.file_from(read_text(path), path) if path.is_file() else ProjectFile.model_construct()
        return cls(folder, state_folder(folder), file)

    @staticmethod
    def file_from(text: str, path: Path) -> ProjectFile:
        faults: list[Fault] = []
        reader = SettingsReader()
        file = reader.read(ProjectFile, read_document(text, path, faults))
        if file is None or faults or reader.faults:
            raise FlowError(*faults, *reader.faults)
        return file

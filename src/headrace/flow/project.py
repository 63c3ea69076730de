"""The folder that flows share their parameters and their history in."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from headrace.data.errors import Fault, FlowError, Place, quoted, suggest
from headrace.flow.documents import read_document, read_text
from headrace.flow.nodes import Node
from headrace.flow.reader import SettingsReader
from headrace.flow.settings import Raw, Settings

PROJECT_FILE = "headrace.yaml"


class HistorySettings(Settings):
    keep_runs: int = Field(default=200, ge=1)


class ProjectFile(Settings):
    headrace: int = 1
    parameters: dict[str, Raw] = Field(default_factory=dict)
    parameter_sets: dict[str, dict[str, Raw]] = Field(default_factory=dict)
    services: dict[str, Raw] = Field(default_factory=dict)
    history: HistorySettings = Field(default_factory=HistorySettings)


def project_folder(start: Path) -> Path:
    """The nearest folder at or above this one that holds headrace.yaml, or else this one."""
    return next((folder for folder in (start, *start.parents) if (folder / PROJECT_FILE).is_file()), start)


def state_folder(project: Path) -> Path:
    home = os.environ.get("HEADRACE_HOME")
    return Path(home).absolute() if home else project / ".headrace"


class Project(NamedTuple):
    folder: Path
    state: Path
    file: ProjectFile

    @property
    def parameter_names(self) -> set[str]:
        return {name for layer in (self.file.parameters, *self.file.parameter_sets.values()) for name in layer}

    def parameter_layers(self, sets: Sequence[str], faults: list[Fault]) -> list[Mapping[str, Node]]:
        """Its own parameters, then those of each set. A set that it lacks is added to `faults`."""
        chosen, known = [self.file.parameters], self.file.parameter_sets
        for name in sets:
            if name in known:
                chosen.append(known[name])
            else:
                hint = suggest(name, known) or "Define it under `parameter_sets` in headrace.yaml."
                faults.append(Fault(f"there is no parameter set {quoted(name)}", Place("--param-set"), hint))
        return [{name: raw.node for name, raw in layer.items()} for layer in chosen]

    def name_of(self, path: Path) -> str:
        """What the history calls a file."""
        return (
            Path(os.path.relpath(path.parent.resolve() / path.name, self.folder))
            .as_posix()
            .encode(errors="replace")
            .decode()
        )

    @classmethod
    def around(cls, start: Path) -> "Project":
        folder = project_folder(start)
        path = folder / PROJECT_FILE
        if not path.is_file():
            return cls(folder, state_folder(folder), ProjectFile.model_construct())
        faults: list[Fault] = []
        reader = SettingsReader()
        file = reader.read(ProjectFile, read_document(read_text(path), path, faults))
        if file is None or faults or reader.faults:
            raise FlowError(*faults, *reader.faults)
        return cls(folder, state_folder(folder), file)

"""The project's flows, test files and headrace.yaml files, and which flows each of them names."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from headrace.data.errors import Fault, FlowError, here, shown
from headrace.document.nodes import Entries, Node, Scalar, entry_of
from headrace.sdk.subflows import SubflowStep
from headrace.server.work.refactoring.values import Value, members, values_in
from headrace.settings import sandbox
from headrace.settings.loading import MOST_CHARACTERS, read_document
from headrace.settings.project import project_folder
from headrace.settings.sandbox import FLOW_NAME, PROJECT_FILE
from headrace.settings.types import Mark
from headrace.testing.file import SUFFIXES, find_suites

FILE_RELATIVE = re.compile(r"\.\.?(?:/|\Z)")
"""Matches the start of a path that is relative to the file that it is written in."""
MACRO = re.compile(r"(?<!\$)\$\(([^()]*)\)")

_WILDCARD = re.compile(rf"(?:{MACRO.pattern}|[*?])+")


class Reference(NamedTuple):
    """A value that names a flow's file."""

    value: Value
    flow: Path

    @property
    def step(self) -> str | None:
        """The step that includes or runs the flow, if one does."""
        return self.value.keys[1] if self.value.keys[0] == "steps" and self.value.is_part else None

    @property
    def is_subflow(self) -> bool:
        return self.step is not None and issubclass(self.value.owner or object, SubflowStep)


class ProjectDocument:
    """A flow, a test file or a headrace.yaml. It is parsed only if that is needed."""

    def __init__(self, path: Path, text: str, content: bytes = b"") -> None:
        """`content` is the file as it is on disk, unless the text is unsaved."""
        self.path, self.text, self.content, self.name = path, text, content, shown(path)
        self.is_flow, self.is_test = bool(FLOW_NAME.fullmatch(path.name)), path.name.endswith(SUFFIXES)

    @cached_property
    def root(self) -> Entries | None:
        """None if the text cannot be read."""
        with suppress(FlowError):
            node = read_document(self.text, self.path, faults := list[Fault]())
            return node if isinstance(node, Entries) and not faults else None
        return None

    @cached_property
    def values(self) -> list[Value]:
        return list(values_in(self.root)) if self.root else []

    def section(self, key: str) -> dict[str, Node]:
        return members(entry_of(self.root, key))

    def may_hold(self, word: str) -> bool:
        """False if no value holds the word. It does not look for the characters that a file may spell as escapes."""
        return all(part in self.text for part in re.findall(r"[\w.-]+", word, re.ASCII))

    @cached_property
    def may_compute_flow_name(self) -> bool:
        return bool(re.search(r"[)*?]\S{0,200}\.flow\.", self.text))

    def with_default(self, value: Value) -> str:
        """A value's text, in which each `$(NAME)` that has a default in this file is replaced by it."""

        def default(found: re.Match[str]) -> str:
            declared = self.section("parameters").get(found[1])
            node = entry_of(declared, "default") or declared
            return node.text if isinstance(node, Scalar) else found[0]

        return MACRO.sub(default, value.text)

    def folder_of(self, value: Value, text: str) -> Path:
        """The folder that a path starts from. A command's arguments are read in the working directory."""
        is_argument = Mark.PART in value.marks and not value.is_part and value.keys[-1] != "0"
        return self.path.parent if FILE_RELATIVE.match(text) and not is_argument else here()

    @cached_property
    def references(self) -> list[Reference]:
        """Each value that is a flow's path. One that is not in a path setting may reach one as a parameter or a row."""
        texts = ((value, self.with_default(value) if value.is_part else value.text) for value in self.values)
        return [
            Reference(value, _real(self.folder_of(value, text) / text.replace("$$(", "$(")))
            for value, text in texts
            if FLOW_NAME.fullmatch(text) and text.isprintable() and not MACRO.search(text)
        ]

    @cached_property
    def tested_flow(self) -> Path | None:
        if not self.is_test:
            return None
        if entry_of(self.root, "flow") is not None:
            return next((each.flow for each in self.references if each.value.keys == ("flow",)), None)
        beside = (self.path.with_name(f"{stem_of(self.path)}.flow.{suffix}") for suffix in ("yaml", "json"))
        return next(filter(Path.exists, beside), None)

    def uncertain_mentions(self, flow: Path) -> Iterator[Value]:
        """The values that may name a flow in a way that cannot be rewritten: by a pattern, a formula or code."""
        plain = {each.value.keys for each in self.references if not MACRO.search(each.value.text)}
        name = re.compile(rf"(?<![\w.-]){re.escape(flow.name)}")
        for value in (value for value in self.values if value.keys not in plain):
            text = value.formula[1] if value.formula else value.text
            if Path in value.types and FLOW_NAME.fullmatch(text) and not value.formula:
                start = Path() if MACRO.match(text) else self.folder_of(value, text)
                if _fits(os.path.normpath(start / text), str(flow)):
                    yield value
            elif name.search(text):
                yield value


class ProjectIndex:
    """All the documents under the working directory, which is the served project's folder."""

    def __init__(self, flows: Sequence[str]) -> None:
        paths = [here() / name for name in flows]
        projects = {project_folder(folder) / PROJECT_FILE for folder in {here(), *(path.parent for path in paths)}}
        paths += [*find_suites([here()]), *sorted(projects)]
        self.documents = {path: found for path in paths if (found := _read(path))}

    def mentioning(self, word: str) -> list[ProjectDocument]:
        return [each for each in self.documents.values() if each.may_hold(word)]

    def near(self, flow: Path) -> list[ProjectDocument]:
        """The documents that could name or test a flow, as far as that shows without parsing them."""
        return [
            each
            for each in self.documents.values()
            if each.may_hold(flow.name)
            or (each.is_test and stem_of(each.path) == stem_of(flow))
            or each.may_compute_flow_name
        ]

    def project_of(self, flow: Path) -> ProjectDocument | None:
        return self.documents.get(project_folder(flow.parent) / PROJECT_FILE)


def stem_of(path: Path) -> str:
    """The NAME of `NAME.flow.yaml` or `NAME.test.yaml`."""
    return path.name.rsplit(".", 2)[0]


def _real(path: Path) -> Path:
    """A path without `..` and links to folders. A link to a flow stays, as it is a flow of its own name."""
    return Path(os.path.realpath(path.parent), path.name)


def _fits(pattern: str, path: str) -> bool:
    """Whether a path starts and ends as a pattern does, before its first wildcard or parameter and after its last."""
    pieces = _WILDCARD.split(pattern)
    return path.startswith(pieces[0]) and path.endswith(pieces[-1])


def _read(path: Path) -> ProjectDocument | None:
    policy = sandbox.current()
    assert policy is not None, "only the server asks for this"
    if os.path.realpath(path) != str(path) or not path.is_relative_to(here()) or policy.is_reserved(path):
        return None
    with suppress(OSError, UnicodeDecodeError):
        if path.is_file() and path.stat().st_size <= 4 * MOST_CHARACTERS:
            content = path.read_bytes()
            return ProjectDocument(path, content.decode("utf-8-sig").replace("\r\n", "\n"), content)
    return None

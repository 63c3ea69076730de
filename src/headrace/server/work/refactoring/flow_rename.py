"""Works out what renaming or moving a flow's file changes."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from headrace.api.renaming import Rename
from headrace.data.errors import HeadraceError, here, shown
from headrace.server.models import ApiError
from headrace.server.work.refactoring.changes import Changes, Rewrite, documents_of
from headrace.server.work.refactoring.index import FILE_RELATIVE, MACRO, ProjectDocument, ProjectIndex, stem_of
from headrace.server.work.refactoring.moved_paths import PathMover, path_between
from headrace.settings import sandbox
from headrace.settings.project import project_folder
from headrace.settings.sandbox import PROJECT_FILE

_PLAIN_PATH = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)*")


def flow_changes(
    flows: Sequence[str], old: Path, new: Path, drafts: Mapping[Path, str], last_parameters: Mapping[str, object]
) -> Changes:
    """`last_parameters` are those of the flow's last always-on start. Raises HeadraceError if it cannot be renamed."""
    _check_name(old, new)
    index = ProjectIndex(flows)
    if old not in index.documents:
        raise HeadraceError(f"{shown(old)} is not UTF-8 text, or is larger than a flow may be")
    return _FlowRename(index, old, new, last_parameters).changes(drafts)


def _check_name(old: Path, new: Path) -> None:
    if new.suffix != old.suffix:
        raise HeadraceError(f"the new name must end in .flow{old.suffix} too")
    if re.search(r"\$\(|[*?]|^~", shown(new)):
        raise HeadraceError(
            "the new name cannot hold $(, * or ?, or start with ~, as these have another meaning in a path"
        )
    _require_free(new)
    projects = {project_folder(old.parent), project_folder(new.parent)}
    if len(projects) > 1 and any((each / PROJECT_FILE).is_file() for each in projects):
        hint = f"Keep it under the same {PROJECT_FILE}, which has its parameters and services."
        raise HeadraceError(f"{shown(new)} would be in another project\n{hint}")
    for folder in new.parents:
        if folder.is_relative_to(here()) and (folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()):
            raise HeadraceError(f"{shown(folder)} is a folder of packages, in which no flow is listed")


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise ApiError(409, f"{shown(path)} is there already")
    for folder in filter(Path.is_file, path.parents):
        raise HeadraceError(f"{shown(folder)} is a file, and not a folder")


class _FlowRename:
    def __init__(self, index: ProjectIndex, old: Path, new: Path, last_parameters: Mapping[str, object]) -> None:
        self._index, self._old, self._new, self._last_parameters = index, old, new, last_parameters
        self._others = [each for each in index.near(old) if each.path != old]
        self._changes = Changes(renames=[Rename(old, new)])
        self._path_parameters: set[str] = set()

    def changes(self, drafts: Mapping[Path, str]) -> Changes:
        changes = self._changes
        for document in (self._index.documents[self._old], *self._others):
            changes.add(rewrite := self._rewrite(document))
            if document.is_flow and rewrite.replacements and document.path != self._old:
                changes.renames.append(Rename(document.path, document.path))
            self._note_mentions(document)
        for draft in documents_of(drafts):
            if draft.root is not None or draft.path == self._old:
                changes.drafts[draft.name] = self._rewrite(draft).text()
        return changes

    def _destination(self, document: ProjectDocument) -> Path:
        if document.path == self._old:
            return self._new
        is_beside = document.path.parent == self._old.parent and stem_of(document.path) == stem_of(self._old)
        if not (is_beside and document.tested_flow == self._old):
            return document.path
        _require_free(path := self._new.with_name(f"{stem_of(self._new)}.test{document.path.suffix}"))
        return path

    def _rewrite(self, document: ProjectDocument) -> Rewrite:
        rewrite = Rewrite(document, self._destination(document))
        if rewrite.to.parent != document.path.parent:
            if document.is_flow:
                self._move_paths(PathMover(rewrite))
            else:
                PathMover(rewrite).move_test(self._old, self._path_parameters)
        for value in (each.value for each in document.references if each.flow == self._old):
            if MACRO.search(value.text):
                continue
            if FILE_RELATIVE.match(value.text):
                is_from_file = document.folder_of(value, value.text) == document.path.parent
                text = path_between(rewrite.to.parent if is_from_file else here(), self._new)
            else:
                text = str(self._new) if Path(value.text).is_absolute() else shown(self._new)
            rewrite.put(value.keys, text)
            if not value.is_part and not _PLAIN_PATH.fullmatch(shown(self._new)):
                why = (
                    f"{document.name} has the name at {value.where}, where a space or a sign could mean something else"
                )
                self._changes.why_trusted = why
        return rewrite

    def _move_paths(self, mover: PathMover) -> None:
        mover.move_flow()
        self._path_parameters |= mover.parameters.keys()
        for name, given in self._last_parameters.items():
            mover.refuse_given(name, str(given), "its last start")
        callers = [each for each in self._others if self._old in (each.tested_flow, *(r.flow for r in each.references))]
        for document in filter(None, [self._index.project_of(self._old), *callers]):
            if self._destination(document) != document.path:
                continue
            for value in document.values:
                is_given = value.keys[-2:-1] == ("parameters",) and (len(value.keys) > 2 or not document.is_flow)
                if is_given or value.keys[0] == "parameter_sets":
                    mover.refuse_given(value.keys[-1], value.text, document.name)
                    mover.refuse_computed(value.keys[-1], value, document.name)
        for value in mover.from_rows:
            self._changes.note(
                f"If rows give {value.where} a path that starts with ./, it is read from the new folder."
            )
        computed = [*mover.from_rows, *mover.parameters.values()]
        if computed and not sandbox.has_untrusted_author(self._old):
            why = f"{computed[0].where} computes a path, which could mean another file in the new folder"
            self._changes.why_trusted = why

    def _note_mentions(self, document: ProjectDocument) -> None:
        if document.root is None and self._old.name in document.text:
            self._changes.note(f"{document.name} mentions the old name, but cannot be read, so it is not changed.")
        for value in document.uncertain_mentions(self._old):
            self._changes.note(f"{document.name} may compute the old name at {value.where}, which is not changed.")

"""What a rename would change: the files, the unsaved drafts, and the names in the stored state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field

from headrace.api.document import EditableDocument
from headrace.api.renaming import Rename
from headrace.data.errors import Place, shown
from headrace.document.nodes import Entries, Scalar
from headrace.server.project.line_ends import encoded_like
from headrace.server.work.refactoring.index import ProjectDocument
from headrace.server.work.refactoring.values import KeyPath, in_words


class Replacement(BaseModel):
    """One value or key that a rename replaces."""

    where: str = Field(examples=["step load"])
    old: str
    new: str


class FileChange(BaseModel):
    """What a rename does to one file."""

    file: str
    to: str = Field(description="Its name afterwards, which differs if it moves.")
    replacements: list[Replacement]


class RenameEffects(BaseModel):
    """What a rename changes, and what it cannot change."""

    files: list[FileChange]
    notes: list[str] = Field(description="What may still use an old name, and must be checked by hand.")


class Rewrite:
    """The replacements in one document. Its other lines, with their comments, stay as they are."""

    def __init__(self, document: ProjectDocument, to: Path | None = None) -> None:
        self.document, self.to = document, to or document.path
        self._replaced: dict[KeyPath, Replacement] = {}
        self._editable = EditableDocument(document.text, document.path)

    @property
    def replacements(self) -> list[Replacement]:
        return [each for each in self._replaced.values() if each.old != each.new]

    @property
    def changes_anything(self) -> bool:
        return bool(self.replacements) or self.to != self.document.path

    def put(self, keys: KeyPath, text: str) -> None:
        old = self._editable.find(keys)
        old = old if isinstance(old, Scalar) else Scalar(Place(self.document.name), "")
        if text != old.text:
            self._editable.put(keys, old._replace(text=text))
            self._note(keys, old.text, text)

    def rename_keys(self, keys: KeyPath, renamed: Callable[[str], str]) -> None:
        if not isinstance(node := self._editable.find(keys), Entries):
            return
        names = {key: renamed(key) for key in node.values}
        if changed := {old: new for old, new in names.items() if old != new}:
            # A key that has the new name already is about a step that is gone.
            kept = [key for key in names if key in changed or key not in changed.values()]
            values, places = ({names[key]: part[key] for key in kept} for part in (node.values, node.keys))
            self._editable.put(keys, node._replace(values=values, keys=places))  # type: ignore[arg-type]
            for old, new in changed.items():
                self._note((*keys, old), old, new)

    def text(self) -> str:
        return self._editable.text(self.document.path)

    def _note(self, keys: KeyPath, old: str, new: str) -> None:
        self._replaced.setdefault(keys, Replacement(where=in_words(keys), old=old, new=new)).new = new


@dataclass
class Changes:
    """Everything that a rename is to change, which a worker computes and the server applies."""

    effects: RenameEffects = field(default_factory=lambda: RenameEffects(files=[], notes=[]))
    contents: dict[Path, bytes | None] = field(default_factory=dict)
    """Each file's new content, or None to delete it."""
    renames: list[Rename] = field(default_factory=list)
    drafts: dict[str, str] = field(default_factory=dict)
    """The new text of each unsaved draft that the request gave, by its old name. One that is unreadable is left out."""
    why_trusted: str | None = None
    """Why the rename may do more than give things other names, so that it needs `run_code`."""

    def add(self, rewrite: Rewrite) -> None:
        if not rewrite.changes_anything:
            return
        old, replacements = rewrite.document, rewrite.replacements
        self.contents[old.path] = None
        self.contents[rewrite.to] = encoded_like(old.content, rewrite.text()) if replacements else old.content
        self.effects.files.append(FileChange(file=old.name, to=shown(rewrite.to), replacements=replacements))

    def note(self, text: str) -> None:
        if text not in self.effects.notes:
            self.effects.notes.append(text)


def documents_of(texts: Mapping[Path, str]) -> list[ProjectDocument]:
    return [ProjectDocument(path, text) for path, text in texts.items()]

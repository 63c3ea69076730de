"""A commit's files, all ready, in a form that another process can publish or discard."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from headrace.data.errors import RunError, shown
from headrace.store.journal import Change, Journal, Removal


class PreparedFiles(NamedTuple):
    changes: Sequence[Change]
    removals: Sequence[Removal]
    new: Sequence[Path]
    """The targets that must replace nothing."""

    def publish(self, journal: Journal, run_id: int) -> None:
        """For a commit that was cut short before its journal was written. Much may have changed since."""
        for change in (change for change in self.changes if not os.path.lexists(change.staged)):
            raise RunError(f"{shown(change.staged)} is gone, which was to become {shown(change.target)}")
        for target in filter(os.path.lexists, self.new):
            raise RunError(f"{shown(target)} has appeared meanwhile, and would be replaced")
        journal.publish(self.changes, run_id, self.removals)

    def discard(self) -> None:
        for change in self.changes:
            change.staged.unlink(missing_ok=True)

    def as_json(self) -> dict[str, Any]:
        return {
            "changes": [
                [str(each.staged), str(each.target), each.append, each.header.hex(), each.line_end.hex()]
                for each in self.changes
            ],
            "removals": list(map(list, self.removals)),
            "new": list(map(str, self.new)),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        changes = [
            Change(Path(staged), Path(target), append, bytes.fromhex(header), bytes.fromhex(line_end))
            for staged, target, append, header, line_end in stored["changes"]
        ]
        return cls(changes, [Removal(*each) for each in stored["removals"]], list(map(Path, stored["new"])))

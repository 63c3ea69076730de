"""Rows that a step has left out, as a later one sees it."""

from collections.abc import Collection
from typing import NamedTuple


class Gap(NamedTuple):
    step: str
    has_file: bool
    """Whether a whole file is among them, and its reader was not told to pass over such."""
    gates: Collection[str]
    """The input gates that the step's other rows reach."""
    is_seen: bool
    """Whether its error rows come there too."""
    has_begun: bool
    """Whether the step that is asked has dealt with any row."""

    @property
    def file_hint(self) -> str:
        return f"To go on without such a file, give {self.step} `if_unreadable: error`."

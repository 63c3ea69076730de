"""Where a batch's rows came from, so that a message can name a row's file and line."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from headrace.data.frames import repeated
from headrace.data.types import LONG, STRING

_SEVERAL_FILES = "\0"
"""Starts the stored form of an origin with several files. No path has it."""


class FileSpan(NamedTuple):
    """One of several small files whose rows share batches."""

    position: int
    """The position at which its lines start. They end where the next file's start."""
    name: str
    line: int
    """The line of the file that has that position."""


class Origin(NamedTuple):
    """The file or step that a batch's rows came from. A row's position is a line of that file, or a row number."""

    name: str
    is_file: bool = False
    files: tuple[FileSpan, ...] = ()
    """If the rows came from several small files, whose positions follow on from one to the next: those files."""

    @property
    def file_names(self) -> list[str]:
        """The files that the rows came from. There are none if they came from a step."""
        return [each.name for each in self.files] or ([self.name] if self.is_file else [])

    def at(self, position: int) -> str:
        """Names a position for a message, such as `in.csv:12`. Position 0 is a file as a whole."""
        if self.files:
            [file] = self.between(position, position)
            return Origin(file.name, True).at(position - file.position + file.line)
        if self.is_file:
            return f"{self.name}:{position}" if position else self.name
        return f"row {position} of {self.name}"

    def between(self, first: int, last: int) -> tuple[FileSpan, ...]:
        """Those of the `files` that have any of these positions."""
        start, stop = (max(1, bisect_right(self.files, each, key=attrgetter("position"))) for each in (first, last))
        return self.files[start - 1 : stop]

    def by_file(self, values: pl.Series, positions: pl.Series) -> pl.Series:
        """Given one value for each file, the value for each position."""
        if not self.files:
            return values.new_from_index(0, len(positions))
        starts = pl.Series([each.position for each in self.files[1:]], dtype=LONG)
        return values[starts.search_sorted(positions, "right")]

    def names_and_lines(self, positions: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The file and the line at each position."""
        if not self.files:
            return repeated(self.name, STRING, len(positions)), positions
        names = pl.Series([each.name for each in self.files])
        shifts = pl.Series([each.line - each.position for each in self.files], dtype=LONG)
        return self.by_file(names, positions), positions + self.by_file(shifts, positions)

    def as_text(self, masked: Callable[[str], str] = str) -> str:
        """The name, or the files, in the form in which queues and checkpoints store them."""
        if not self.files:
            return masked(self.name)
        return _SEVERAL_FILES + json.dumps([(position, masked(name), line) for position, name, line in self.files])

    @classmethod
    def from_text(cls, text: str, is_file: bool) -> "Origin":
        if not text.startswith(_SEVERAL_FILES):
            return cls(text, is_file)
        files = tuple(FileSpan(*each) for each in json.loads(text[1:]))
        return cls(files[0].name, is_file, files)


def source_names(origins: Iterable[Origin]) -> list[str]:
    """The files and steps that rows came from, each once."""
    return list(dict.fromkeys(name for origin in origins for name in origin.file_names or [origin.name] if name))

"""Opens the many files of a pattern that are like an earlier one, without detecting everything about them again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from headrace.formats.core.document import Document
from headrace.formats.core.table import DetectionReport, Table
from headrace.sdk.comparisons import ComparisonKind

IsCompared = Callable[[str, ComparisonKind], bool]
"""Tells whether a later step sorts or matches by a field, so that the field's type hazards must be found."""


@dataclass
class SmallDocument:
    """A document that is too small to be worth a table and batches of its own, and can be joined with others."""

    lines: range
    """The numbers of the lines or records that hold its rows."""
    found: DetectionReport
    has_own_schema: bool
    """True if the document alone would have just the fields and types of the joined table."""
    held_bytes: int = field(default=0, kw_only=True)
    """How much of the document stays in memory until it is joined."""
    signature: object = field(default=None, kw_only=True)
    """A document keeps its own schema only if it is joined with those that have an equal signature."""


Small = TypeVar("Small", bound=SmallDocument)


class AlikeOpener(ABC, Generic[Small]):
    """Opens documents that have the layout and the fields of one table. They give the rows that they would alone."""

    @abstractmethod
    def open(self, document: Document) -> Table | Small | None:
        """None if the document is not alike, or has anything unusual. It must then be opened in the ordinary way."""

    def open_with_own_schema(self, document: Document) -> Table | Small | None:
        """Like `open`, for a document that must get just the fields and types that it has alone."""
        opened = self.open(document)
        return opened if isinstance(opened, Table) or (opened and opened.has_own_schema) else None

    @abstractmethod
    def joined(self, documents: Sequence[Small]) -> Table | None:
        """One table with the rows of all these. The first keeps its line numbers, and the others' follow on.

        None if they must each be opened in the ordinary way after all. That is never so if all have their own schema
        and one signature.
        """

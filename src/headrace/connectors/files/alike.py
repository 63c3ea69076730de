"""Opens a small file quickly if it has the format of an earlier one, which the reader has opened in full."""

import os
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from headrace.formats.core.alike import AlikeOpener, SmallDocument
from headrace.formats.core.compression import compression_of
from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.reader import TableOpener
from headrace.formats.core.table import DetectionReport, Table
from headrace.formats.inference.hazards import is_compared
from headrace.sdk import RunContext
from headrace.sdk.files import sandbox

_MOST_KINDS = 4


class SmallFile(NamedTuple):
    """A small file that is like an earlier one. It can be joined with others of the same opener."""

    document: Document
    opened: SmallDocument
    opener: AlikeOpener[Any]

    @property
    def found(self) -> DetectionReport:
        return self.opened.found

    def keeps_schema_with(self, other: "SmallFile") -> bool:
        return self.opener is other.opener and self.opened.signature == other.opened.signature


class AlikeFiles:
    """Openers for the last few kinds of file, the most recently used first."""

    def __init__(self, reader: TableOpener, context: RunContext, needs_own_schemas: bool = False) -> None:
        """`needs_own_schemas` is for files of different parcels, each of which must get just its own types."""
        self._reader, self._context, self._needs_own_schemas = reader, context, needs_own_schemas
        self._openers: deque[AlikeOpener[Any]] = deque(maxlen=_MOST_KINDS)
        self._newest: Table | None = None
        """A table that gets its opener only if another file comes."""

    def add(self, table: Table) -> None:
        self._newest = table

    def open(self, document: Document) -> Table | SmallFile | None:
        """None unless the document is like an earlier one."""
        table, self._newest = self._newest, None
        if table and (new := self._reader.alike_opener(table, partial(is_compared, context=self._context))):
            self._openers.appendleft(new)
        for opener in self._openers:
            opened = opener.open_with_own_schema(document) if self._needs_own_schemas else opener.open(document)
            if opened is not None:
                self._openers.remove(opener)
                self._openers.appendleft(opener)
                return opened if isinstance(opened, Table) else SmallFile(document, opened, opener)
        return None

    def small_file(self, path: Path) -> SmallFile | None:
        """None unless it is a plain file that is small and like an earlier one. It reports and logs nothing."""
        if sandbox.why_not_read(path) or not os.path.isfile(path):  # noqa: PTH113 - Path.is_file can raise
            return None
        try:
            if compression_of(document := Document.of(path)):
                return None
            # Reading a copy would not notice if the file changed before the reader has logged its stamp.
            is_in_place = (decoded := self._reader.decoded(document, self._context.scratch)).source == path
            opened = self.open(decoded) if is_in_place else None
        except (OSError, FormatError):
            return None
        return opened if isinstance(opened, SmallFile) else None

"""Tables, which are opened documents, and the rows, rejects and reports that they give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import polars as pl

from headrace.data.error_rows import REJECT_FIELDS
from headrace.data.flat import mask_of
from headrace.data.frames import frame_of
from headrace.data.types import LONG, STRING, Schema
from headrace.sdk.comparisons import ComparisonKind
from headrace.sdk.context import Level
from headrace.settings.engine import Engine

SAMPLE_BYTES = 2**20
FAILURE_FIELDS: Schema = {"row": LONG, "field": STRING, "message": STRING}
"""The schema in which a conversion reports failed rows: the first failure of each, in row order."""

_NO_REJECTS = pl.DataFrame(schema=REJECT_FIELDS)


class WarningNote(str):
    """A log note that is shown as a warning, because the user may have wanted something else."""

    __slots__ = ()


def level_of(note: str) -> Level:
    return "warning" if isinstance(note, WarningNote) else "info"


class SuggestedType(NamedTuple):
    """A type to suggest declaring for a field, with the symbols that the reader's `currency` then needs."""

    type: str
    currency: tuple[str, ...] = ()


class TypeHazard(NamedTuple):
    """Why a field's inferred type would give wrong results as a sort or match key, and what to do about it."""

    why: str
    advice: str
    suggestion: SuggestedType | None = None


@dataclass
class DetectionReport:
    """What a reader detected on opening a document: settings, field formats, log notes and type hazards."""

    settings: dict[str, Any] = field(default_factory=dict)
    """The settings that would state explicitly what was detected."""
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Detected settings for each field, other than its type, such as a date's `format`."""
    notes: list[str] = field(default_factory=list)
    """Messages for the log."""
    ambiguous: dict[str, str] = field(default_factory=dict)
    """Fields left as text only because their values are ambiguous, each with the type that it would have."""
    hazards: dict[tuple[str, ComparisonKind], TypeHazard] = field(default_factory=dict)
    """Fields whose inferred type is unsafe to sort by or to use as a key: see `formats.inference.hazards`."""

    def add(self, note: str, **settings: Any) -> None:
        self.notes.append(note)
        self.settings |= settings

    def warn(self, note: str) -> None:
        self.notes.append(WarningNote(note))


class DecodedRows(NamedTuple):
    """The result of decoding some records: typed rows with their line numbers, and the rejected records."""

    rows: pl.DataFrame
    lines: pl.Series
    rejects: pl.DataFrame
    notes: tuple[str, ...] = ()
    scanned: range | None = None
    """If records were skipped: the numbers of all those that were passed over, decoded or not."""

    @classmethod
    def of(cls, rows: pl.DataFrame, lines: pl.Series) -> Self:
        return cls(rows, lines.alias("line"), _NO_REJECTS)

    def rejecting(self, failures: pl.DataFrame | None, texts: Callable[[pl.Series], pl.Series]) -> Self:
        """Moves the failed rows to the rejects. `texts` gives the original text of the records at some indexes."""
        if failures is None or failures.is_empty():
            return self
        failed = failures["row"]
        more = failures.select(self.lines.gather(failed), "field", "message", text=texts(failed))
        good = ~mask_of(failed, len(self.lines))
        rows = self.rows.filter(good) if self.rows.width else frame_of({}, int(good.sum()))
        return self._replace(rows=rows, lines=self.lines.filter(good)).with_rejects(more)

    def with_rejects(self, more: pl.DataFrame) -> Self:
        if more.is_empty():
            return self
        return self._replace(rejects=pl.concat([self.rejects, more]).sort("line", maintain_order=True))

    def shifted(self, lines: int) -> Self:
        """Adds `lines` to every line number."""
        rejects = self.rejects.with_columns(pl.col("line") + lines) if self.rejects.height else self.rejects
        return self._replace(lines=self.lines + lines, rejects=rejects)


RECORD_COLUMN = "\0record"
"""The name of the column in which a table of delimited text gives each row's record, if a scan asks for that."""


class TextScan(NamedTuple):
    """What a table of delimited text is to give."""

    fields: Collection[str] | None = None
    """The fields to decode. None is all."""
    keeps_spelling: bool = False
    """True if their spellings are to be packed into the rows."""
    separator: str | None = None
    """If set, each row has its record too: all its fields as `write_csv` would write them with this separator."""


class Table(ABC):
    """An opened document with a known schema, read in splits. It is picklable, and its methods mirror `Reading`'s."""

    schema: Schema
    found: DetectionReport

    @abstractmethod
    def splits(self, engine: Engine) -> Iterable[Any]:
        """The units of parallel reading. If a format can only be read in sequence, each holds its records."""

    @abstractmethod
    def read(self, split: Any) -> Any: ...

    def finalise(self, split: Any, piece: Any, cursor: Any) -> tuple[DecodedRows, Any]:
        return piece, None

    def remote_splits(self, engine: Engine) -> Iterable[Any]:
        return self.splits(engine)

    def cursor_update(self, piece: Any) -> Callable[[Any], Any]:
        return lambda cursor: None

    def with_text(self, names: Collection[str]) -> "Table":
        """A table that gives these fields as their original text, if the format is a text format."""
        return self

    def with_spellings(self) -> "Table":
        """A table whose rows are packed with the spellings of their values, if the format is delimited text."""
        return self

    def parts(self, engine: Engine) -> Iterator[DecodedRows]:
        cursor = None
        for split in self.splits(engine):
            part, cursor = self.finalise(split, self.read(split), cursor)
            yield part


class ColumnarTable(Table):
    """A table that can decode some fields alone, and find records by their numbers, which count from 1."""

    height: int

    @abstractmethod
    def scanning(self, fields: Collection[str], conditions: Sequence[pl.Expr]) -> Self:
        """A table that gives at least these fields, and may skip the sound records that fail any of the conditions."""

    @abstractmethod
    def fetch(self, numbers: pl.Series, fields: Collection[str]) -> pl.DataFrame:
        """At least these fields of the records with these sorted numbers. No record is rejected."""


def rejects_of(rejects: Iterable[tuple[int | None, str | None, str, str | None]]) -> pl.DataFrame:
    rows = list(rejects)
    return pl.DataFrame(rows, schema=REJECT_FIELDS, orient="row") if rows else _NO_REJECTS.clone()


def failures_where(failed: pl.Series, field: str | None, messages: pl.Series | str) -> pl.DataFrame | None:
    """Reports the rows where `failed` is true. `messages` is one text for all, or one for each failed row."""
    if not failed.any():
        return None
    rows = failed.fill_null(False).arg_true().cast(LONG).alias("row")
    return rows.to_frame().with_columns(field=pl.lit(field, STRING), message=pl.lit(messages))


def first_failures(failures: Iterable[pl.DataFrame | None]) -> pl.DataFrame | None:
    if not (found := [some for some in failures if some is not None and some.height]):
        return None
    return pl.concat(found).sort("row", maintain_order=True).unique("row", keep="first", maintain_order=True)


def byte_ranges(start: int, stop: int, record_bytes: float, engine: Engine) -> list[tuple[int, int]]:
    """Divides a range of bytes into one or more splits of about one batch each."""
    size = max(1, int(engine.rows_in_batch(record_bytes) * record_bytes))
    return [(at, min(at + size, stop)) for at in range(start, max(start + 1, stop), size)]

"""What a step reads and changes outside its flow. Steps declare these facts, and the planner draws the conclusions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Literal, NamedTuple

from headrace.sdk.tables import TableUsage


class Writes(Enum):
    """Whether a step's writes are idempotent: what it leaves outside the flow if it gets the same rows twice."""

    NOTHING = auto()
    IDEMPOTENT = auto()
    """The same as after one time, as with an upsert."""
    CUMULATIVE = auto()
    """The rows twice, as with an insert."""


class IncompleteCause(StrEnum):
    """The reason why rows are missing from an input. The values are stored in checkpoints and queues."""

    ERROR_ROWS = "error rows"
    UNREADABLE = "unreadable"
    """A whole file or page could not be read."""
    NO_BYTES = "no bytes"
    """A file has no bytes, as when an export has failed."""
    NO_FILES = "no files"
    """A reader was given no file to read."""
    DROPPED = "dropped"
    """A person has dropped them from a queue."""
    DISABLED = "disabled"
    """The rows were meant for a disabled step."""
    INCREMENT = "increment"
    """A source gives only the rows that are new."""


class CompleteInput(NamedTuple):
    """A step's requirement that no rows are missing from an input, because it treats a row's absence as a fact."""

    gate: str
    causes: Collection[IncompleteCause]
    """The causes of missing rows that it does not tolerate."""
    harm: str
    """What it would do with incomplete input, as the words after "So step NAME would"."""
    setting: str
    """The setting by which the user can waive the requirement."""
    output: str | None = None
    """If set, the requirement holds only where a hop leaves by this gate."""


@dataclass(frozen=True)
class Effects:
    """A step's declaration of what it reads and changes outside its flow."""

    writes: Writes = Writes.NOTHING
    replaces: bool = False
    """True if what it writes takes the place of what it wrote for an earlier run or parcel."""
    target: str | None = None
    """What it writes to, other than files, as a run's `outputs` name it: a table, for example."""
    is_restartable: bool | None = None
    """Whether a cluster may start it again before its phase commits. None means: unless it acts or has a service."""
    saves_progress: bool = False
    """True if it gives only what earlier runs have not given."""
    complete_input: CompleteInput | None = None
    errors_lose_input: bool = False
    """True if one of its error rows stands for any number of rows, as that of a failed page does."""
    overflow_gate: str | None = None
    """The gate for the rows beyond a count. Unlike rows that fail a condition, they are no less wanted than others."""
    python_path: Sequence[Path] | None = None
    """Set if it runs users' Python, which may change any service. These are the folders that the code imports from."""

    # Files that it reads or removes
    files: Literal["read", "list", "move", "delete"] | None = None
    """What it does with existing files."""
    path: Path | None = None
    """The files that it reads or removes, as a path or a pattern. None if its rows name them."""
    includes_outputs: bool = False
    """True if that pattern is meant to match what its own flow has written."""
    tolerates_unreadable: bool = False
    """True if the user has said that an unreadable file counts as no more than an error row."""
    reads_standard_input: bool = False
    passed_files: Collection[Path] = ()
    """Files that it hands to another process, or reads on the side. The same phase may not write them."""

    # Files that it writes
    output_files: Mapping[Path, str | None] = field(default_factory=dict)
    """The files that it is known to write, each with the name of its part (a sheet) if other steps may add parts."""
    only_creates: bool = False
    """True if it can neither append to those files nor replace them."""
    replaces_unasked: bool = False
    """True if it replaces files only because that is its default `mode`."""
    can_append: bool = False
    """True if such a step could be switched to `mode: append`."""

    # Databases
    tables: TableUsage = field(default_factory=TableUsage)
    deletes_rows: bool = False
    """True if it deletes from a database the rows that it is given."""

    # Jobs
    jobs: Literal["background", "daemon", "awaited"] | None = None
    """Whether its rows leave while their jobs are still running, or whether it waits for such jobs."""
    job_settings: Literal["fixed", "from rows"] | None = None
    """Set if it starts one job for each row, which a run that is tried again need not repeat."""
    guarded_gates: Mapping[str, str] = field(default_factory=dict)
    """Gates at which, as at `error`, a row fails the run if no hop leaves; each with the reason why a row is there."""

    @property
    def removes_files(self) -> bool:
        return self.files in ("move", "delete")

    @property
    def finds_files(self) -> bool:
        return self.files in ("read", "list")

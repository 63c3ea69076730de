import math
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from headrace.connectors.files.listing import (
    LISTING_FIELDS,
    cannot_look,
    files_of,
    is_being_written,
    require_readable,
    rows_of,
    top_folder,
    why_unlistable,
)
from headrace.connectors.files.transfer import FileTransfer
from headrace.sdk import (
    AlwaysOnAware,
    Context,
    Duration,
    Effects,
    Formula,
    Intake,
    RowPathOrFolder,
    RunContext,
    Schemas,
    Step,
    StreamingSource,
    shown,
)
from headrace.sdk.data import escape_controls
from headrace.sdk.files import FileReadLog, Stamp, is_match, stamp_from
from headrace.steps.files.list_files import ListFiles

_TEMPORARY_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_FILES_AT_ONCE = 200
_LEAST_WAIT = 0.2
_LONGEST_WAIT_WHILE_OPEN = 60
# The pause after a scan is this many times its CPU time, so scanning takes at most a hundredth of a core.
_PAUSE_PER_SCAN = 100


class WatchFiles(StreamingSource, AlwaysOnAware):
    """Give the `path`, `name`, `size` and `modified` of each new or changed file, once it has stopped growing."""

    icon = "eye"
    keywords = ("file watcher", "hot folder", "poll", "monitor folder", "trigger", "new files")
    batch_alternative = "`list_files` with `only_new` gives the files that are new since the last run."

    path: RowPathOrFolder = Field(
        description="A pattern with `*`, `?` or `**`, a folder, or a file.", examples=["./in/*.csv"]
    )
    settle: Duration = Field(default=2, description="How long a file must be unchanged before it counts as complete.")
    poll: Duration = Field(
        default=0.5, ge=0.01, description="How often to look for files. Large folders get longer pauses."
    )

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if isinstance(self.path, Formula):
            context.refuse(context.fault(("path",), "it has no input rows for a formula to see"))
        return {"out": LISTING_FIELDS}

    def effects(self) -> Effects:
        return Effects(files="list", path=self.path if isinstance(self.path, Path) else None)

    def always_on_fault(self, others: Sequence[Step]) -> str | None:
        pattern = Path(str(self.path))
        pattern = pattern / "*" if os.path.isdir(pattern) else pattern  # noqa: PTH112 - Path.is_dir can raise
        for step in others:
            places = [Path(str(step.to).removesuffix("*"), pattern.name)] if isinstance(step, FileTransfer) else []
            for path in (path for path in (*step.effects().output_files, *places) if is_match(path, pattern)):
                return f"this flow writes {shown(path)}, and would take it in again\nWrite it elsewhere."
        return None

    def preview_step(self) -> Step:
        return ListFiles.model_construct(path=self.path, phase=self.phase, if_missing="skip")

    def serve(self, intake: Intake, context: RunContext) -> None:
        watcher = _Watcher(self, intake, context)
        while True:
            spent = time.thread_time()
            watcher.scan()
            next_scan = time.monotonic() + max(self.poll, (time.thread_time() - spent) * _PAUSE_PER_SCAN)
            while intake.is_draining or time.monotonic() < next_scan:
                due = watcher.emit_stable()
                if intake.is_draining and due == math.inf:
                    return
                if intake.wait((due if intake.is_draining else min(due, next_scan)) - time.monotonic()):
                    return


class _Candidate(NamedTuple):
    stamp: Stamp
    folder: object
    due: float
    since: float


class _Watcher:
    """Polls a pattern. The fact that it saves for each emitted file is the file's stamp and the folder's identity."""

    def __init__(self, step: WatchFiles, intake: Intake, context: Context) -> None:
        self._step, self._intake, self._context = step, intake, context
        self._pattern = Path(str(step.path))
        self._candidates: dict[Path, _Candidate] = {}
        self._warned: set[str] = set()
        self._folder: tuple[int, int] | None = None
        self._is_first_scan = True

    def scan(self) -> None:
        folder, found, warnings, paths = top_folder(self._pattern), set(), set(), []
        try:
            status = folder.stat()
            require_readable(folder)
            self._folder = status.st_dev, status.st_ino
            paths = self._context.plan.own_outputs.without(files_of(self._pattern))
        except OSError as error:
            self._folder = None
            warnings.add(cannot_look(folder, error))
        for path in paths:
            found.add(self._intake.key_of(path))
            if why := why_unlistable(path):
                warnings.add(why)
            elif path.suffix.lower() not in _TEMPORARY_SUFFIXES or path.suffix == self._pattern.suffix:
                self._observe(path)
        # A disk that is not mounted looks like an empty folder, and its files must not be new when it is back.
        emitted = [(key, fact) for key, fact in dict(self._intake.facts).items() if len(fact) > 2]
        if gone := [key for key, (*_, folder) in emitted if key not in found and folder == self._folder]:
            self._intake.emit(rows_of([]), dict.fromkeys([*gone, *map(FileReadLog.removed_fact, gone)]))
        for warning in warnings - self._warned:
            self._context.say("warning", escape_controls(warning))
        self._warned, self._is_first_scan = warnings, False

    def emit_stable(self) -> float:
        """Emits the files that have stopped changing. Returns the monotonic time at which to call it again."""
        if self._candidates and not self._intake.has_room():
            return time.monotonic() + self._step.poll
        now = time.monotonic()
        for path in [path for path, each in self._candidates.items() if each.due <= now]:
            self._observe(path)
        ready = sorted(path for path, each in self._candidates.items() if each.due <= now)
        for at in range(0, len(ready), _FILES_AT_ONCE):
            if not self._intake.has_room():
                return time.monotonic() + self._step.poll
            files = [(path, self._candidates[path]) for path in ready[at : at + _FILES_AT_ONCE]]
            facts = {self._intake.key_of(path): (*each.stamp, each.folder) for path, each in files}
            rows = rows_of([(path, each.stamp) for path, each in files])
            self._intake.emit(rows, facts | dict.fromkeys(map(FileReadLog.removed_fact, facts)))
            for path, _ in files:
                del self._candidates[path]
        return min((each.due for each in self._candidates.values()), default=math.inf)

    def _observe(self, path: Path) -> None:
        before = self._candidates.pop(path, None)
        with suppress(OSError):
            stamp = stamp_from(status := path.stat())
            facts, key = self._intake.facts, self._intake.key_of(path)
            if self._folder is None or not stat.S_ISREG(status.st_mode):
                return
            if facts.get(key, ())[:2] == stamp != facts.get(FileReadLog.removed_fact(key)):
                return
            now = time.monotonic()
            if before is None or before.stamp != stamp:
                wait = self._step.settle
                if self._is_first_scan:
                    # The disk's clock is trusted only for the files that were there at the start.
                    wait = min(wait, max(_LEAST_WAIT, wait - (time.time() - status.st_ctime)))
                before = _Candidate(stamp, self._folder, now + wait, now)
            elif before.due <= now < before.since + _LONGEST_WAIT_WHILE_OPEN and is_being_written(path):
                before = before._replace(due=now + self._step.poll)
            self._candidates[path] = before

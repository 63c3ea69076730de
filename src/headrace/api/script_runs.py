"""Runs a Python script as a recorded run, with a log, a timeout and an outcome in the history."""

import ast
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from headrace.api.inherited import inherited
from headrace.api.scripts import ScriptProgram
from headrace.data.errors import HeadraceError, exit_in_words, shown
from headrace.data.secrets import Secrets
from headrace.plan.masked_text import masked_script
from headrace.runners.batch.runner import RunOptions
from headrace.runners.core.lifecycle import RunLifecycle, recorded_run, stub_flow
from headrace.runners.core.run_log import RunLog
from headrace.runners.core.signals import stop_signals
from headrace.sdk.jobs import exception_name
from headrace.state.history import ParentRun
from headrace.state.run_folder import RunFolder
from headrace.state.run_summary import RunSummary, Status, now

_POLL_SECONDS = 0.1


def run_program(program: ScriptProgram, options: RunOptions, secrets: Secrets) -> RunSummary:
    """Runs a script in the main thread, as the parent of the flows it runs. Failure is returned, not raised."""
    lineage, project, text = options.parent_run, program.project, masked_script(program.text, secrets.values)
    with recorded_run(project.state, project, program.name, text, lineage) as (history, started, _):
        folder = history.folder(started.run_id)
        log = RunLog(folder.log, options.log_level, options.show_log, secrets)
        log.say("info", f"run {started.run_id} of {started.flow} started", is_shown=False)
        inherited.lineage = ParentRun(history.state, started.run_id)
        status, message, exception = _outcome(program, folder, options.timeout, log)
        summary = started._replace(parameters=program.parameters.used())
        if status == Status.FINISHED_OK and lineage is not None and lineage.is_reserved:
            # Threads that it started may still be at work, so its end is that of its process.
            history.update(summary)
            folder.success_marker.touch()
            return summary._replace(status=status, end_time=now())
        message = message and secrets.mask(message)
        if status == Status.FINISHED_OK or project.file.on_failure is None:
            log.say("info", f"run {started.run_id} ended: {status}", is_shown=False)
            return history.end(summary, status, message, exception)
        flow = stub_flow(project.folder / "script", program.call)
        lifecycle = RunLifecycle(history, started.run_id, flow, log, options.show_log)
        return lifecycle.end(summary.ended(status, message, exception))


def _outcome(
    program: ScriptProgram, folder: RunFolder, timeout: float | None, log: RunLog
) -> tuple[Status, str | None, str | None]:
    """Runs the script. Returns its status, error message and exception name."""
    failure: BaseException | None = None
    process = os.getpid()
    try:
        with _Interrupter(folder, timeout):
            program.run()
    except BaseException as error:
        failure = None if isinstance(error, SystemExit) and not error.code else error
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    if os.getpid() != process:
        # The script forked, and only the original process may end the run's record.
        code = getattr(failure, "code", None)
        os._exit(code if isinstance(code, int) else int(failure is not None))
    if asked := folder.stop_request():
        return Status(asked[0]), asked[1], None
    if failure is None:
        return Status.FINISHED_OK, None, None
    if isinstance(failure, KeyboardInterrupt):
        return Status.ABORTED, "the run was interrupted", None
    if isinstance(failure, SystemExit):
        message = exit_in_words(failure.code) if isinstance(failure.code, int) else str(failure.code)
        return Status.ERROR, message, "SystemExit"
    return Status.ERROR, _log_failure(failure, log), exception_name(failure)


def _log_failure(error: BaseException, log: RunLog) -> str:
    """Logs the traceback without Headrace's frames. Returns a message that points to the user's last line in it."""
    own = str(Path(__file__).parents[1])
    shown_error = traceback.TracebackException.from_exception(error)
    calls = [call for call in shown_error.stack if not call.filename.startswith((own, "<frozen", ast.__file__))]
    shown_error.stack = traceback.StackSummary.from_list(calls)
    is_own = isinstance(error, HeadraceError)
    log.say("error", "".join(shown_error.format()).rstrip(), is_shown=not is_own)
    user_calls = [call for call in calls if not call.filename.startswith((sys.prefix, sys.base_prefix))] or calls
    where = f"{shown(Path(user_calls[-1].filename))}:{user_calls[-1].lineno}: " if user_calls else ""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{shown(Path(error.filename))}:{error.lineno}: {type(error).__name__}: {error.msg}"
    return where + (str(error) if is_own else f"{type(error).__name__}: {error}")


class _Interrupter:
    """Raises KeyboardInterrupt in the script, once, when the run is asked to stop or times out."""

    def __init__(self, folder: RunFolder, timeout: float | None) -> None:
        self._folder = folder
        self._timeout = timeout
        # No Event: setting one takes a lock, which the code that a signal interrupts may hold.
        self._is_over = False

    def __enter__(self) -> None:
        self._handlers = {number: signal.signal(number, self._interrupt) for number in stop_signals()}
        threading.Thread(target=self._watch, daemon=True).start()

    def __exit__(self, *_error: object) -> None:
        self._is_over = True
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _interrupt(self, number: int, _frame: object) -> None:
        # A second Ctrl+C is deliberate, but the watchdog's signal and `_watch`'s have one cause, so count once.
        if number == signal.SIGINT or not self._is_over:
            self._is_over = True
            raise KeyboardInterrupt

    def _watch(self) -> None:
        deadline = time.monotonic() + (self._timeout or float("inf"))
        while not self._is_over:
            if time.monotonic() >= deadline:
                self._folder.request_stop(Status.TIMEOUT, f"it took longer than its timeout of {self._timeout:g}s")
            if self._folder.stop.exists():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
                return
            time.sleep(_POLL_SECONDS)

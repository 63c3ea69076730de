"""Runs a flow's `on_failure` handler: another flow, started as a job once the first has failed."""

import time
from collections.abc import Callable
from contextlib import suppress

from headrace.data.errors import HeadraceError, Place, shown
from headrace.document.nodes import Node, Scalar
from headrace.jobs.launcher import JobLauncher
from headrace.plan.called_flow import job_file, with_absolute_paths
from headrace.plan.plan import OnFailure
from headrace.sdk.context import Level
from headrace.sdk.jobs import FAILED, RUN_FIELDS, JobOutcome, JobRequest
from headrace.state.run_summary import RunSummary, Status

# The system limits one command-line argument to 128 KB.
_MAX_CHARACTERS = 10_000


def run_on_failure(
    handler: OnFailure,
    failed: RunSummary,
    launcher: JobLauncher,
    say: Callable[[Level, str], None],
    stop_status: Callable[[], str | None],
) -> None:
    """Runs the handler and logs its outcome. It is a daemon, since a timed-out job's watchdog leaves little time."""
    try:
        run_id, line = launcher.start(_order(handler, failed))
        say("debug", f"firing: {line}")
        while not launcher.has_ended(run_id):
            if (status := stop_status()) == Status.TIMEOUT:
                say("info", f"on_failure: run {run_id} goes on alone, as this run's time is up")
                return
            if status is not None:
                launcher.stop(run_id, "it was interrupted")
            time.sleep(0.01)
        outcome = launcher.outcome(run_id) or JobOutcome()
        why = f": {outcome.error_message}" if outcome.error_message else ""
        level: Level = "info" if outcome.status == Status.FINISHED_OK else "error"
        say(level, f"on_failure: run {run_id} of {outcome.job}: {outcome.status}{why}")
    except (HeadraceError, OSError) as error:
        with suppress(OSError):
            say("error", f"on_failure: {shown(handler.flow)} could not be run: {error}")
    finally:
        launcher.close()


def _order(handler: OnFailure, failed: RunSummary) -> JobRequest:
    """The request for the handler's job, with those of the failed run's fields that it has parameters for."""
    fields = failed.as_json() | {"job": failed.flow, "error_exception": failed.error_exception, "error_code": FAILED}
    job = job_file(handler.flow)
    wanted = [name for name in RUN_FIELDS if job and name in job.parameters(RUN_FIELDS) and fields[name] is not None]
    values: dict[str, Node] = {
        name: Scalar(Place("on_failure"), str(fields[name])[:_MAX_CHARACTERS], "quoted", dtype=RUN_FIELDS[name])
        for name in wanted
    }
    values |= with_absolute_paths({name: cell.node for name, cell in handler.parameters.items()}, [handler.flow])
    return JobRequest([handler.flow], values={"-p": values}, timeout=handler.timeout, is_daemon=True)

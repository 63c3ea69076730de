"""Starts the jobs of one run through the command line, and keeps them in its history."""

import os
import re
import shlex
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from headrace.data.errors import RunError, here, reason, shown
from headrace.data.secrets import Secrets
from headrace.document.nodes import Node, Scalar, sole_entry
from headrace.jobs.arguments import ArgumentEncoder
from headrace.jobs.commands import CommandProcess, WatchdogPool
from headrace.jobs.environment import MAX_JOB_DEPTH, child_environment, job_depth
from headrace.jobs.installs import python_of
from headrace.jobs.job_rows import job_row_of
from headrace.jobs.watched_process import WatchedProcess
from headrace.plan.call import Call
from headrace.plan.parameter_sets.checks import checked_environment
from headrace.sdk.jobs import BAD_SETTING, FAILED, Command, JobError, JobLedger, JobOutcome, JobRequest, SettingError
from headrace.settings import sandbox
from headrace.settings.placement import PARENT, ClusterAccess
from headrace.settings.project import Project, project_folder
from headrace.state.history import ParentRun, open_history
from headrace.state.run_folder import RunFolder
from headrace.state.run_records import RunRecords
from headrace.state.run_summary import Status
from headrace.storage.landlock import unrestricted

# A job's error ends with a note on its effects. In the parent's message, that would seem to be about the parent.
_EFFECTS_NOTE = re.compile(r"(?:\n(?:No (?:other )?output was changed|What the .* did cannot be taken back)\.)+\Z")
_PARENT_ENDED = "the run that started it ended"


class JobLauncher:
    """Starts, tracks and stops the jobs and commands of one run, as child processes. It implements `Jobs`."""

    def __init__(
        self,
        state: Path,
        run_id: int,
        project: Project,
        call: Call,
        secrets: Secrets,
        is_debug: bool,
        ledger: JobLedger | None = None,
        cluster: Callable[[], ClusterAccess] | None = None,
    ) -> None:
        self._cluster = cluster
        self._state = state
        self._run_id = run_id
        self._project = project
        self._call = call
        self._secrets = secrets
        self._is_debug = is_debug
        self._ledger = ledger
        self._jobs: dict[int, WatchedProcess] = {}
        self._programs: list[CommandProcess] = []
        self._watchdogs = WatchdogPool()
        self._pythons: dict[Path | None, Path] = {None: Path(sys.executable)}
        self._lock = threading.Lock()
        self._is_closed = False

    def start(self, order: JobRequest) -> tuple[int, str]:
        workdir = _checked_folder(order.workdir)
        for path in order.paths:
            if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file can raise
                raise SettingError(f"there is no file {shown(path)}")
            if path.suffix == ".py" and not order.is_code and sandbox.is_confined():
                raise SettingError(f"{shown(path)} is a script, and running one needs the grant `run_code`")
        if order.install not in self._pythons:
            self._pythons[order.install] = unrestricted(python_of, order.install or Path())
        if any(map(self._secrets.are_in, order.python_args)):
            raise SettingError("a secret there could be seen in the list of processes", "python_args")
        encoder, access = ArgumentEncoder(self._secrets), self._cluster_access(order)
        order = order._replace(cluster=access and access.address)
        command = [str(self._pythons[order.install]), "-P", *order.python_args, *self._arguments(order, encoder)]
        name = self._secrets.mask(order.class_name or ", ".join(map(self._home_project().name_of, order.paths)))
        line = f"cd {shlex.quote(str(workdir))} && {shlex.join(command)}"
        if (earlier := self._earlier_job(order)) is not None:
            return earlier, line
        with (
            self._starting(),
            open_history(self._state) as history,
            history.reserve_job(name, self._run_id, order.group and _digest(order.group)) as run,
        ):
            if order.step:
                RunRecords(history.folder(run.run_id)).write_job_row(job_row_of(order, self._secrets))
            if self._ledger and order.key:
                self._ledger.note_job(order.step, order.key, run.run_id)
            self._jobs = {run_id: each for run_id, each in self._jobs.items() if not each.has_ended()}
            environment = child_environment(ParentRun(self._state, run.run_id), self._secrets.values)
            environment |= encoder.environment
            environment |= checked_environment(self._project, self._call.parameter_sets)
            environment |= access.environment if access else {}
            environment |= sandbox.untrusted_caller_environment() if order.has_untrusted_caller else {}
            try:
                self._jobs[run.run_id] = WatchedProcess(
                    command,
                    RunFolder(self._state, run.run_id),
                    workdir,
                    environment,
                    order.timeout,
                    is_daemon=order.is_daemon,
                    secrets=self._secrets.spellings,
                )
            except (OSError, ValueError) as error:
                why = reason(error) if isinstance(error, OSError) else str(error)
                history.end(run, Status.ERROR, f"it could not be started: {why}", type(error).__name__)
        return run.run_id, line

    def _cluster_access(self, order: JobRequest) -> ClusterAccess | None:
        if order.cluster not in (None, PARENT):
            return ClusterAccess(order.cluster or "")
        if order.cluster is None and order.node is None:
            return None
        if self._cluster is None:
            raise SettingError("this run is on no cluster, so `cluster` must give an address", "cluster")
        access = self._cluster()
        if order.is_daemon and access.ends_with_run:
            raise SettingError("this run's cluster ends with it, so a daemon needs another", "cluster")
        return access

    def _home_project(self) -> Project:
        """The project that this run's history belongs to."""
        return self._project._replace(folder=Path(own.project)) if (own := sandbox.current()) else self._project

    def _earlier_job(self, order: JobRequest) -> int | None:
        """The id of the job that was started for this row before, unless it was aborted with its parent."""
        if self._ledger is None or order.key is None or (run_id := self._ledger.job_of(order.step, order.key)) is None:
            return None
        while not (order.is_daemon or run_id in self._jobs or self.has_ended(run_id)):
            time.sleep(0.02)
        if (outcome := self.outcome(run_id)) is None or outcome.status == Status.ABORTED:
            return None
        return self._ledger.job_of(order.step, order.key)

    def execute(self, command: Command) -> CommandProcess:
        command = command._replace(workdir=_checked_folder(command.workdir))
        with self._starting():
            try:
                program = CommandProcess(command, RunFolder(self._state, self._run_id).scratch, self._watchdogs)
            except (OSError, ValueError) as error:
                why = reason(error) if isinstance(error, OSError) else str(error)
                raise JobError(f"cannot run {command.words[0]}: {why}", "command") from None
            self._programs = [*(each for each in self._programs if not each.has_ended()), program]
        return program

    def has_ended(self, run_id: int) -> bool:
        if (job := self._jobs.get(run_id)) and not job.has_ended():
            return False
        return not RunFolder(self._state, run_id).is_alive()

    def outcome(self, run_id: int) -> JobOutcome | None:
        found = self._outcome_in_history(run_id)
        return found if self._ledger is None else self._ledger.outcome(run_id, found)

    def _outcome_in_history(self, run_id: int) -> JobOutcome | None:
        with open_history(self._state) as history:
            if not 0 < run_id < 2**63 or (run := history.run(run_id)) is None:
                return None
            gates, children = Counter(run.gates), history.children(run_id)
            # A script, or a list of flows, has the counts of the flows that it ran.
            for child in () if run.gates else children:
                gates.update(child.gates)
            if run.status != Status.RUNNING:
                history.recover()
        has_failed = run.status not in (Status.RUNNING, Status.FINISHED_OK)
        code = (BAD_SETTING if run.error_exception == SettingError.__name__ else FAILED) if has_failed else None
        times = run.start_time, run.end_time, run.duration_ms
        message = run.error_message and self._secrets.mask(_EFFECTS_NOTE.sub("", run.error_message))
        failure = code, run.error_exception, message
        folder = RunFolder(self._state, run_id)
        has_delivered = not folder.undelivered_marker.exists()
        files = folder.input_files()
        for child in children:
            files |= RunFolder(self._state, child.run_id).input_files()
        outcome = JobOutcome(run_id, run.flow, *times, str(run.status), *failure, gates, folder.result())
        return outcome._replace(has_delivered=has_delivered, files=files, has_taken_input=folder.input_marker.exists())

    def stop(self, run_id: int, why: str) -> None:
        if not self.has_ended(run_id):
            RunFolder(self._state, run_id).request_stop(Status.ABORTED, why)

    def running(self, group: str) -> list[int]:
        with open_history(self._state) as history:
            return history.running_in_group(_digest(group))

    def is_ancestor(self, run_id: int) -> bool:
        with open_history(self._state) as history:
            return run_id in history.ancestry(self._run_id)

    def close(self) -> list[int]:
        """Ends all child processes but the daemons, and returns the ids of the jobs that were still running."""
        with self._lock:
            self._is_closed = True
        unfinished = {run_id: each for run_id, each in self._jobs.items() if not (each.is_daemon or each.has_ended())}
        for each in (stopping := [*unfinished.values(), *self._programs]):
            each.stop(_PARENT_ENDED)
        for each in stopping:
            each.wait()
        self._watchdogs.close()
        for each in self._jobs.values():
            if not each.has_ended():
                each.release()
        return list(unfinished)

    def _arguments(self, order: JobRequest, encoder: ArgumentEncoder) -> Iterator[str]:
        yield from ("-m", "headrace", "run", *map(str, order.paths), *order.words)
        yield from ("--class", order.class_name) if order.class_name else ()
        yield from ("--timeout", f"{order.timeout:f}".rstrip("0").rstrip(".") + "s") if order.timeout else ()
        yield from [f"--cluster={order.cluster}"] if order.cluster else ()
        yield from [f"--node={order.node}"] if order.node else ()
        yield from ("--log-level", "debug") if self._is_debug else ()
        values = dict(order.values)
        # As in a subflow, the project's parameters have the values that this run was called with.
        folders = [path.parent.resolve() for path in order.paths] or [order.workdir or Path.cwd()]
        is_same_project = all(project_folder(folder) == self._project.folder for folder in folders)
        if is_same_project:
            shared = {name: value for name, value in self._call.parameters if name in self._project.parameter_names}
            resolved = {name: self._with_secret_resolved(value) for name, value in shared.items()}
            values["-p"] = {**resolved, **values.get("-p", {})}
        sets = self._call.parameter_sets if order.parameter_sets is None and is_same_project else order.parameter_sets
        for name in sets or ():
            yield from ("--param-set", name)
        for option, named in values.items():
            for name, value in named.items():
                yield from encoder.assignment(option, name, value)

    def _with_secret_resolved(self, value: Node) -> Node:
        if not isinstance(name := sole_entry(value, "secret"), Scalar):
            return value
        self._secrets.add(text := self._project.vault.value_of(name.text) or "")
        return Scalar(name.place, text, "quoted")

    @contextmanager
    def _starting(self) -> Iterator[None]:
        if job_depth() >= MAX_JOB_DEPTH:
            raise JobError(f"jobs may start each other {MAX_JOB_DEPTH} deep at most, and this one would be deeper")
        with self._lock:
            if self._is_closed:
                raise RunError("the run has ended")
            yield


def _checked_folder(workdir: Path | None) -> Path:
    if workdir is not None and not os.path.isdir(workdir):  # noqa: PTH112 - Path.is_dir can raise
        raise SettingError(f"there is no folder {shown(workdir)}", "workdir")
    return workdir or here()


def _digest(group: str) -> str:
    """Hashes a job group's name, which may be made from a secret."""
    return sha256(group.encode()).hexdigest()

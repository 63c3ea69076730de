"""Recovery of what earlier runs of a flow left unfinished, which every runner does before it reads any input."""

import shlex
from contextlib import closing
from functools import cache
from pathlib import Path

from headrace.commit.recovery import Recovery
from headrace.data.errors import RunError, workdir_override
from headrace.plan.called_flow import CalledFlow
from headrace.plan.plan import Plan
from headrace.sdk.context import Log
from headrace.settings.service import OpenServices
from headrace.state.checkpoints import Checkpoints, UnfinishedRunError
from headrace.state.renames import require_not_renamed
from headrace.state.run_commits import RunCommitLog, RunCommits
from headrace.state.saved_run import SavedRun
from headrace.storage.temporary import TemporaryFiles


class EarlierRuns:
    """A flow's earlier runs that stopped during a commit or between two phases, as a new run finds them."""

    def __init__(self, flow: CalledFlow, plan: Plan, state: Path, temporary: TemporaryFiles, log: Log) -> None:
        self._flow, self._plan, self._state, self._temporary, self._log = flow, plan, state, temporary, log
        self._checkpoints = Checkpoints(state, flow.name)
        self._commits = RunCommits(state, flow.name)

    def recover_all(self) -> dict[str, bool]:
        """Recovers all interrupted commits. Returns whether each took effect, by run key. Raises RunError."""
        require_not_renamed(self._state, self._flow.name, self._flow.file.read_at)
        for note in self._commits.notes(self._flow.file.path):
            raise RunError(
                f"run {note.suffix[1:]} of this flow ended as it committed to a database, before it had moved its "
                "files or saved its progress. So this run could load the same rows again\n"
                "Look whether they are there, and take them out unless loading them twice is harmless. Then: "
                f"headrace settle {shlex.quote(self._flow.name)} --rolled-back"
            )
        self._require_none_under_old_name()
        outcomes = {}
        for commit in self._commits.interrupted():
            outcomes[commit.origin.key] = is_committed = self.recover(commit)
            outcome = "its phase is now committed" if is_committed else "its phase has changed nothing"
            self._log.say("warning", f"run {commit.origin.run_id} stopped while it was committing; {outcome}")
        return outcomes

    def recover(self, commit: RunCommitLog) -> bool:
        """Recovers one interrupted commit, and returns whether it took effect. Raises InDoubtError."""
        plan = cache(lambda: self._plan_of(commit.origin))
        folder = workdir_override.set(Path(commit.origin.workdir))
        try:
            with closing(OpenServices(self._plan.secrets, self._temporary.scratch)) as services:
                recovery = Recovery(plan, self._flow.name, self._state, services, self._temporary, self._log)
                return recovery.resolve(commit, commit.journal)
        finally:
            workdir_override.reset(folder)

    def supersede(self) -> None:
        """Drops failed runs' checkpoints, as `start` takes their input. Raises UnfinishedRunError if it may not."""
        for checkpoint in self._checkpoints.all():
            if checkpoint.must_finish:
                raise UnfinishedRunError(checkpoint, self._flow.name)
            if not checkpoint.is_alive:
                self._checkpoints.remove(checkpoint.origin)

    def require_no_queued_files(self) -> None:
        """Raises RunError if `run` would repeat files that `start` has yet to move, or replace its unmerged rows."""
        graph, jobs = self._plan.effects.graph, self._plan.effects.jobs
        removers = graph.active(lambda effects: effects.removes_files)
        extracts = jobs.extracts_with_readers()
        if not extracts and not removers:
            return
        from headrace.state.queues import LAYOUT, Queues, dead_letter_queue, queues_folder

        if not ((folder := queues_folder(self._state, self._flow.name)) / "queues.db").exists():
            return
        after = set.intersection(*map(graph.downstream, removers)) if removers else set()
        merging = {
            name
            for job in extracts
            for user in jobs.possible_readers(job)
            for name in {user, *graph.upstream(user)} - {job, *graph.upstream(job)}
        }
        failed_extracts = set(map(dead_letter_queue, extracts))
        with closing(Queues(folder)) as queues:
            for name, steps in queues.facts[LAYOUT].get("queues", {}).items():
                is_unmerged = name in failed_extracts or not merging.isdisjoint(steps)
                if queues.queues[name].rows and (is_unmerged or (removers and not after.issuperset(steps))):
                    harm = "replace the rows that are staged for them" if is_unmerged else "take their files again"
                    raise RunError(
                        f"rows that `start` has taken still wait at {name}, and this run could {harm}\n"
                        f"Finish those first: headrace start {shlex.quote(self._flow.name)} --until-idle\n"
                        "Rows that have failed must be retried or dropped, with `headrace queues`."
                    )

    def _require_none_under_old_name(self) -> None:
        """Raises RunError if a flow with the same sources has left a run unfinished, and its file is gone."""
        if not (sources := self._plan.effects.sources_digest):
            return
        owed = [each.origin for each in self._checkpoints.of_all_flows() if each.must_finish and not each.is_alive]
        for run in (*(each.origin for each in self._commits.interrupted_in_any_flow()), *owed):
            is_other = run.sources == sources and run.flow != self._flow.name
            if is_other and not (self._flow.project.folder / run.flow).exists():
                hint = "If this is that flow, give it its old name until the run is finished."
                if run in owed:
                    hint += f"\nTo give the run up: headrace settle {shlex.quote(run.flow)} --abandon {run.run_id}"
                raise RunError(
                    f"run {run.run_id} of {run.flow}, whose file is gone, has taken the same input and is unfinished. "
                    f"This run could repeat or lose its rows\n{hint}"
                )

    def _plan_of(self, run: SavedRun) -> Plan:
        """Plans the flow with that run's parameters, since others could name other tables. Raises FlowError."""
        flow = CalledFlow(self._flow.file, run.call(run.unsaved_values_from(self._flow.call)))
        try:
            return flow.plan(run.identity)
        finally:
            self._plan.secrets.add_all(flow.secrets.values)


def require_progress_is_free(state: Path, flow: str, progress: str) -> None:
    """Raises RunError if a stopped run has read new input by this saved progress, and must still save it.

    The checkpoint of a run that need not finish is dropped, as resuming it would now repeat rows.
    """
    for record in RunCommits(state, flow).records():
        if progress in record.progress:
            raise RunError(
                f"run {record.origin.run_id} has taken the same input, and has not ended its commit\n"
                "Run the flow again, which first completes that commit or rolls it back."
            )
    checkpoints = Checkpoints(state, flow)
    for checkpoint in (each for each in checkpoints.all() if progress in each.progress):
        if checkpoint.must_finish:
            raise UnfinishedRunError(checkpoint, flow)
        checkpoints.remove(checkpoint.origin)

"""What earlier runs of a flow have left undone, which every runner must see to before it takes any input."""

import shlex
from contextlib import closing
from pathlib import Path

from headrace.commit.recovery import Recovery
from headrace.commit.run_commits import RunCommitLog, RunCommits
from headrace.data.errors import RunError
from headrace.flow.context import Log
from headrace.flow.plan import Plan
from headrace.flow.planner import CalledFlow
from headrace.flow.service import OpenServices
from headrace.store.checkpoints import Checkpoints, UnfinishedRunError
from headrace.store.temporary import Temporary


class Settling:
    """Of one flow."""

    def __init__(self, flow: CalledFlow, plan: Plan, state: Path, temporary: Temporary, log: Log) -> None:
        self._flow, self._plan, self._state, self._temporary, self._log = flow, plan, state, temporary, log
        self._commits = RunCommits(state, flow.name)

    def settle_all(self) -> dict[str, bool]:
        """Settles each commit that was cut short, and says by its run's key whether it took effect. Raises RunError."""
        for note in self._commits.notes(self._flow.file.path):
            raise RunError(
                f"run {note.suffix[1:]} of this flow ended as it committed to a database, before it had moved its "
                "files or saved its progress. So this run could load the same rows again\n"
                "Look whether they are there, and take them out unless loading them twice is harmless. Then: "
                f"headrace settle {shlex.quote(self._flow.name)} --rolled-back"
            )
        outcomes = {}
        for log in self._commits.cut_short():
            outcomes[log.origin.key] = is_committed = self.settle(log)
            outcome = "its phase is now complete" if is_committed else "its phase has changed nothing"
            self._log.say("warning", f"run {log.origin.run_id} stopped while it was committing; {outcome}")
        return outcomes

    def settle(self, log: RunCommitLog) -> bool:
        """Whether one commit has taken effect. Raises InDoubtError."""
        with closing(OpenServices(self._plan.secrets, self._temporary.scratch)) as services:
            recovery = Recovery(self._plan, self._flow.name, self._state, services, self._temporary, self._log)
            return recovery.settle(log, log.journal)

    def require_no_unfinished_run(self) -> None:
        """For `start`, which would take the input of such a run again."""
        for checkpoint in Checkpoints(self._state, self._flow.name).all():
            if checkpoint.is_owed:
                raise UnfinishedRunError(checkpoint, self._flow.name)

    def require_no_queued_files(self) -> None:
        """For `run`, which would take again the files that `start` has loaded and not yet moved or deleted."""
        if not (removers := self._plan.effects.graph.active(lambda effects: effects.removes_files)):
            return
        from headrace.store.queues import Queues, queues_folder

        if not ((folder := queues_folder(self._state, self._flow.name)) / "queues.db").exists():
            return
        with closing(Queues(folder)) as queues:
            for name, queue in queues.queues.items():
                if queue.rows and name.rpartition(" -> ")[2].rpartition(".")[0] in removers:
                    raise RunError(
                        f"files that `start` has taken still wait at {name}, and this run would take them again\n"
                        f"Finish those first: headrace start {shlex.quote(self._flow.name)} --until-idle"
                    )

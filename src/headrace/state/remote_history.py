"""A separate history for a run's work on another machine, kept in that run's folder and sharing the main journal."""

import shutil

from headrace.commit.journal import SHARED_JOURNAL_LINK
from headrace.state.history import History, open_history
from headrace.state.run_folder import RunFolder
from headrace.state.run_records import RunRecords
from headrace.state.run_summary import RunSummary, Status

# `flow.run_id` may be in the names of files, so it must differ from that of every other run.
_IDS_PER_RUN = 10**9


def create_remote_history(folder: RunFolder, name: str) -> RunFolder:
    """Creates a run's remote history, with a record under the same id, and returns that record's folder."""
    with open_history(folder.remote_state) as remote:
        (folder.remote_state / SHARED_JOURNAL_LINK).symlink_to(folder.state.absolute())
        remote.set_next_id(folder.run_id)
        with remote.reserve_server_run(name, ""):
            remote.set_next_id(folder.run_id * _IDS_PER_RUN)
        return remote.folder(folder.run_id)


def merge_remote_history(history: History, run: RunSummary) -> RunSummary:
    """Copies a run's outcome and its child runs into the main history, once the remote process has ended."""
    with open_history(history.folder(run.run_id).remote_state) as remote:
        remote.recover()
        ended = remote.run(run.run_id)
        assert ended is not None, "it was recorded first"
        ended = remote.with_details(ended)
        _move_children(remote, run.run_id, history, run.run_id)
    run = run._replace(parameters=ended.parameters, gates=ended.gates, steps=ended.steps, outputs=ended.outputs)
    return history.end(run, ended.status, ended.error_message, ended.error_exception)


def import_ended_children(history: History, run_id: int) -> None:
    """Imports the child runs that had ended on a machine that was lost, since they may have published."""
    with open_history(history.folder(run_id).remote_state) as remote:
        _move_children(remote, run_id, history, run_id)


def _move_children(remote: History, remote_parent_id: int, history: History, parent_id: int) -> None:
    """Moves a run's descendants to the main history. A daemon that is still running stays."""
    for child in (each for each in remote.children(remote_parent_id) if each.status != Status.RUNNING):
        with history.import_run(remote.with_details(child), remote.flow_text(child.run_id), parent_id) as run_id:
            old, new = remote.folder(child.run_id), history.folder(run_id)
            for path in (*old.path.glob("*.rows"), old.log, old.result_file, *RunRecords(old).paths):
                if path.exists():
                    shutil.move(path, new.path / path.name)
        _move_children(remote, child.run_id, history, run_id)

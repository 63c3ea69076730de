"""Saved progress and queues follow a flow's and a step's new name, even across a crash."""

import json
import os

import pytest
from always_on_support import OUT, READ, WATCH, drain, land, lines, rows_in, running, waiting
from support import call_of, step

from headrace import Run
from headrace.api import renaming
from headrace.api.queues import AlwaysOnFlow
from headrace.api.renaming import Rename, apply_renames
from headrace.data.errors import HeadraceError
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.runners.batch.runner import RunOptions, run_flow
from headrace.server.work import control

SHARE = step("calculate", fields={"share": "6 // in.n"})


def new_files(pattern="./in/*.csv"):
    return step("list_files", path=pattern, only_new=True)


def rename(project, old, name=None, **steps):
    """Renames the flow and its steps, which are given as OLD=NEW."""
    new, flow = project.folder / (name or old.name), json.loads(old.read_text())
    flow["steps"] = {steps.get(each, each): settings for each, settings in flow["steps"].items()}
    flow["hops"] = [" -> ".join(steps.get(end, end) for end in hop.split(" -> ")) for hop in flow["hops"]]
    files = {old: None, new: json.dumps(flow).encode()}
    apply_renames(project.folder / ".headrace", project.folder, [Rename(old, new, steps)], files)
    return new


def incremental(project, **more):
    steps = {"new": new_files(), "read": READ, "out": {**OUT, "mode": "append"}, **more}
    return project.flow(steps, "new -> read", "read -> out")


def always_on(project):
    steps = {"watch": WATCH, "read": READ, "share": SHARE, "out": OUT}
    return project.flow(steps, "watch -> read", "read -> share", "share -> out")


def test_progress_and_history_follow_a_flow_and_its_step(project):
    land(project, a=[1])
    project.run(old := incremental(project))
    new = rename(project, old, "loads.flow.json", new="fresh")
    land(project, b=[2])
    project.run(new)
    assert lines(project) == ["1", "2"]
    assert not old.exists()
    assert Run.load(1, project.folder).flow == "loads.flow.json"


def test_two_steps_swap_their_progress_with_their_names(project):
    land(project, a=[1], b=[2])
    path = project.flow({"a": new_files("./in/a*"), "b": new_files("./in/b*"), "out": OUT}, "a -> out", "b -> out")
    path.write_text(path.read_text().replace('"./out.csv"', '"./out.csv", "mode": "replace"'))
    project.run(path)
    counts = project.attempt(rename(project, path, a="b", b="a")).gates
    assert (counts["a.out"], counts["b.out"]) == (0, 0)


def test_a_renamed_step_does_not_inherit_the_progress_of_a_deleted_one(project):
    land(project, a=[1])
    project.run(path := incremental(project))
    path.write_text(path.read_text().replace('"new"', '"other"').replace('"new ->', '"other ->'))
    project.run(rename(project, path, other="new"))
    assert lines(project) == ["1", "1"]


def test_the_outputs_that_a_pattern_leaves_out_are_still_left_out(project):
    land(project, a=[1])
    copy = step("write_csv", path={"formula": '"./in/copy-" .. in.n .. ".csv"'}, mode="replace")
    project.run(path := project.flow({"read": step("read_csv", path="./in/*.csv"), "copy": copy}, "read -> copy"))
    assert project.attempt(rename(project, path, "other.flow.json", copy="save")).gates["read.out"] == 1


def test_queues_statuses_and_watched_files_follow(project):
    land(project, a=[0, 1])
    drain(project, old := always_on(project), stopped=["out"])
    new = rename(project, old, "loads.flow.json", watch="inbox", share="part", out="save")
    flow = AlwaysOnFlow.of(new)
    assert (flow.name, waiting(new)) == ("loads.flow.json", {"part.out -> save.in": 1, "part.error": 1})
    assert flow.statuses() == {"inbox": "running", "read": "running", "part": "running", "save": "stopped"}
    new.write_text(new.read_text().replace("6 // in.n", "in.n"))
    assert flow.change_queues("retry", ["part.error"]) == 1
    flow.change_steps("start", ["save"])
    drain(project, new)
    assert lines(project) == ["1,6", "0,0"]


def test_waiting_error_rows_name_their_step_by_its_new_name(project):
    land(project, a=[0])
    drain(project, path := always_on(project))
    assert rows_in(rename(project, path, share="part"), "part.error")[0]["error_step"] == "part"


def test_a_step_that_was_disabled_with_its_flow_is_enabled_with_it(project):
    land(project, a=[1])
    drain(project, path := always_on(project))
    control.disable_flow(path, was_disabled=False)
    control.enable_flow(path := rename(project, path, "other.flow.json", out="save"), was_disabled=True)
    assert set(AlwaysOnFlow.of(path).statuses().values()) == {"stopped"}


@pytest.mark.parametrize("replacements", range(5))
def test_the_next_run_completes_a_rename_that_a_crash_interrupted(project, monkeypatch, replacements):
    land(project, a=[1])
    drain(project, old := always_on(project), stopped=["out"])
    replace, left = os.replace, [None] * replacements

    def crashing(*paths):
        if not str(paths[1]).endswith("journal.json"):
            left.pop()
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", crashing)
        patch.setattr(renaming, "_finish", lambda *_: [].pop())
        with pytest.raises(IndexError):
            rename(project, old, "loads.flow.json", watch="inbox", out="save")
    project.run(project.flow({"any": step("generate")}, file="any.flow.json"))
    drain(project, new := project.folder / "loads.flow.json")
    assert waiting(new) == {"share.out -> save.in": 1}
    AlwaysOnFlow.of(new).change_steps("start", ["save"])
    drain(project, new)
    assert (lines(project), old.exists()) == (["1,6"], False)


def test_a_run_that_read_the_flow_before_a_rename_is_refused(project):
    land(project, a=[1])
    project.run(path := incremental(project))
    stale = CalledFlow(FlowFile(path), call_of())
    stale.file.read_at -= 1
    rename(project, path, new="fresh")
    assert "were renamed after this run had read it" in run_flow(stale, RunOptions()).error_message
    assert lines(project) == ["1"]


def test_a_running_flow_is_not_renamed(project):
    land(project, a=[1])
    with running(project, path := always_on(project)), pytest.raises(HeadraceError, match="is running"):
        rename(project, path, "other.flow.json")
    assert path.exists()


def test_a_flow_with_a_run_that_stopped_halfway_is_not_renamed(project):
    land(project, a=[0])
    steps = {"new": new_files(), "read": READ, "out": {**OUT, "mode": "append"}, "share": {**SHARE, "phase": 1}}
    project.fail(path := project.flow(steps, "new -> read", "read -> out", "out -> share"))
    with pytest.raises(HeadraceError, match=r"run 1 of main\.flow\.json stopped halfway"):
        rename(project, path, "other.flow.json")

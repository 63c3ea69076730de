"""Workers, schedulers and clients that die in mid-run."""

import re

from cluster_support import Cluster
from database_support import on, write
from job_support import is_alive, pid_in
from support import numbers, step, wait_until

ENGINE = ["batch_rows=100"]
COUNT = 2000


def marked(**steps):
    """The log says `halfway` when half of the source's rows have been counted."""
    marker = {"middle": step("filter", condition=f"in.n == {COUNT // 2}"), "said": step("log", message="halfway")}
    return {"source": numbers(COUNT), **marker, **steps}, "source -> middle", "middle.true -> said"


class Killer:
    """At the first `halfway`, it kills the process that is named, or else the worker that has the seat."""

    def __init__(self, cluster, name=None):
        self._cluster, self._name, self.has_killed = cluster, name, False

    def __call__(self, text):
        self._name = self._name or next(iter(re.findall(r"runs on worker (\w+)", text)), None)
        if "halfway" in text and not self.has_killed:
            self._cluster.kill(self._name)
            self.has_killed = True


def attempt(project, cluster, flow, name=None):
    summary = project.attempt(flow, engine=ENGINE, cluster=cluster.address, on_log=(killer := Killer(cluster, name)))
    assert killer.has_killed
    return summary


def test_dask_makes_again_what_a_killed_worker_had(project, frail):
    steps = {"it": step("sort", by=["n desc"]), "sorted": step("write_csv", path="./sorted.csv")}
    steps |= {"copy": step("write_csv", path="./copy.csv")}
    summary = attempt(project, frail, project.flow(*marked(**steps), "source -> it -> sorted", "source -> copy"), "ant")
    assert (summary.status, summary.gates["sorted.out"], "starts again" in project.log) == ("FINISHED_OK", COUNT, False)
    assert project.text("copy.csv").split() == ["n", *map(str, range(COUNT))]
    assert project.text("sorted.csv").split() == ["n", *map(str, reversed(range(COUNT)))]


def test_a_phase_without_effects_starts_again_when_its_seat_is_lost(project, frail):
    steps = {"it": step("sequence"), "sink": step("write_json", path="./out.json")}
    summary = attempt(project, frail, project.flow(*marked(**steps), "source -> it -> sink"))
    assert (summary.status, summary.gates["it.out"]) == ("FINISHED_OK", COUNT)
    assert re.search(r"WARNING worker \w+ was lost.*; the phase starts again", project.log)
    assert project.rows("sink") == [{"n": n, "sequence": n + 1} for n in range(COUNT)]
    assert (project.text("out.json").count("sequence"), project.files()) == (COUNT, {"out.json"})


def test_random_values_that_were_lost_are_not_mixed_with_new_ones(project, frail):
    steps = {"it": step("calculate", fields={"id": "uuid.v4()"}), "held": step("sort", by=["n"])}
    steps |= {name: step("write_csv", path=f"./{name}.csv") for name in ("early", "late")}
    summary = attempt(
        project, frail, project.flow(*marked(**steps), "source -> it -> early", "it -> held -> late"), "bee"
    )
    assert (summary.error_message, summary.gates["late.out"]) == (None, COUNT)
    assert project.text("early.csv") == project.text("late.csv")


def test_an_effect_is_never_repeated(project, frail):
    code = """def transform(rows, context):
    with open(context.params["notes"], "a") as notes:
        print(*rows["n"], file=notes)
    return rows"""
    steps = {"it": step("python", mode="batch", code=code), "sink": step("write_csv", path="./out.csv")}
    flow = project.flow(*marked(**steps), "source -> it -> sink", parameters={"notes": str(project.folder / "notes")})
    summary = attempt(project, frail, flow)
    assert re.fullmatch(
        r"worker \w+ was lost, .*\nWhat step it has done may stand.\nNo other output was changed.",
        summary.error_message,
    )
    seen = project.text("notes").split()
    assert (seen, project.files()) == (list(map(str, range(len(seen)))), {"notes"})


def test_losing_the_scheduler_fails_the_run_and_changes_nothing(project, tmp_path):
    project.write("out.csv", "old")
    steps = {"sink": step("write_csv", path="./out.csv"), "other": step("write_parquet", path="./new/out.parquet")}
    with Cluster(tmp_path, ["ant"]) as own:
        summary = attempt(project, own.ready(), project.flow(*marked(**steps), "source -> sink -> other"), "scheduler")
    assert summary.error_message == f"lost the scheduler at {own.address}\nNo output was changed."
    assert (project.text("out.csv"), project.files()) == ("old", {"out.csv"})


@on("postgresql")
def test_a_killed_client_leaves_no_transaction_and_no_command_behind(db, cluster):
    steps = {
        "source": numbers(1),
        "load": write(),
        "nap": step("run_command", command=["sh", "-c", "echo $$ > pid; exec sleep 60"]),
    }
    client = db.project.spawn("run", db.flow(steps, "source -> load -> nap"), "--cluster", cluster.address)
    command = pid_in(db.project)
    open_ones = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'"
    assert db.sql(open_ones)
    client.kill()
    wait_until(lambda: not is_alive(command) and not db.sql(open_ones), seconds=30)
    assert db.tables() == []

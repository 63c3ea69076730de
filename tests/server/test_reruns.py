"""Repeating and resuming a run with its own arguments."""

import json

import pytest
from support import numbers, rows, step

from headrace.api.run import Run

PASSWORD = "s3cr3t-Value-9000"


def echo(site, name, **parameters):
    """A flow whose one row has a field for each of its parameters."""
    fields = {key: f"params.{key}" for key in parameters}
    site.flow({"it": step("generate", count=1, fields=fields)}, file=name, parameters=parameters)


def rerun(caller, run_id, **body):
    return caller.ended(caller.post(f"runs/{run_id}/rerun", **body)["run_id"])


def from_shell(site, *words, **options):
    return json.loads(site.command("run", *words, "--json", **options).stdout.splitlines()[-1])["run_id"]


def two_phases(site, name):
    """Phase 0 appends a row to NAME.csv, and phase 1 fails unless NAME.txt is there."""
    steps = {
        "source": step("generate", count=1, fields={"who": "params.who", "id": "flow.run_id"}),
        "first": step("write_csv", path=f"./{name}.csv", mode="append"),
        "later": step("dummy", phase=1),
        "needed": step("read_csv", path=f"./{name}.txt", phase=1),
    }
    site.flow(steps, "source -> first", "source -> later", file=f"{name}.flow.json", parameters={"who": "nobody"})
    return steps


def test_a_run_from_the_command_line_is_repeated_exactly_by_someone_who_may_not_see_its_values(site):
    site.admin.put("parameter-sets/far", values={"place": "Oslo"})
    echo(site, "echo.flow.json", who="?", sizes=[0], place="?", code="?")
    (site.folder / "work").mkdir()
    given = ["-p", "who=Hortense", "-p", "sizes=[1, 2]", "-p", "code=007", "--param-set", "far", "--set", "it.count=2"]
    first = from_shell(site, "echo.flow.json", *given, "--workdir", "work", "--capture", "1")
    seen = site.operator.get(f"runs/{first}/call")
    assert ([each["name"] for each in seen["parameters"]], seen["parameter_sets"]) == (
        ["who", "sizes", "code"],
        ["far"],
    )
    again = rerun(site.operator, first)
    assert "Hortense" not in json.dumps([seen, again, site.operator.get(f"runs/{again['run_id']}/call")])
    expected = [{"who": "Hortense", "sizes": [1, 2], "place": "Oslo", "code": "007"}]
    assert (again["gates"]["it.out"], site.admin.rows(again, "it")) == (2, expected)
    assert site.admin.get(f"runs/{first}/call")["overrides"] == [{"name": "it.count", "value": "2", "is_stored": True}]
    assert "cannot be given" in site.operator.post(f"runs/{first}/rerun", 422, parameters={"who": "me"})
    assert "cannot be given" in site.operator.post(f"runs/{first}/rerun", 422, parameter_sets=["far"])
    assert site.admin.get("audit", action="rerun")[-1]["subject"] == (
        f"run {first} of echo.flow.json as run {again['run_id']}"
    )

    echo(site, "echo.flow.json", who={"type": "long"}, sizes=[0], place="?", code="?")
    assert "Hortense" in site.dev.post(f"runs/{first}/rerun", 422)
    assert "Hortense" not in site.operator.post(f"runs/{first}/rerun", 422)


def test_a_password_is_not_stored_and_must_be_given_again(site):
    site.flow(
        {"it": step("generate", count=1, fields={"n": "strings.length(params.password)"})},
        file="login.flow.json",
        parameters={"password": "?"},
    )
    first = site.admin.run("login.flow.json", parameters={"password": PASSWORD})["run_id"]
    assert PASSWORD.encode() not in (site.state / "runs" / str(first) / "call.json").read_bytes()
    assert site.admin.get(f"runs/{first}/call")["parameters"] == [
        {"name": "password", "value": None, "is_stored": False}
    ]
    for given in ({}, {"password": "***"}):
        assert "Give it again" in site.admin.post(f"runs/{first}/rerun", 422, parameters=given)
    assert site.admin.rows(rerun(site.admin, first, parameters={"password": "12345"}), "it") == [{"n": 5}]


def test_the_limits_of_whoever_chose_the_parameters_still_apply(site, tmp_path):
    (outside := tmp_path / "private.csv").write_text("a\n1\n")
    site.flow({"it": step("read_csv", path="$(file)")}, file="read.flow.json", parameters={"file": "?"})
    site.write("own.csv", "a\n2\n")
    (link := site.folder / "chosen.csv").symlink_to("own.csv")
    first = site.operator.run("read.flow.json", parameters={"file": "chosen.csv"})["run_id"]
    second = rerun(site.admin, first)["run_id"]
    link.unlink()
    link.symlink_to(outside)
    assert f"those of run {second}, which was confined" in site.admin.post(f"runs/{second}/rerun", 422)
    assert "was confined" in site.command("run", "read.flow.json", "--rerun", first, status=2).stderr
    trusted = site.admin.run("read.flow.json", parameters={"file": "chosen.csv"})
    assert trusted["status"] == "FINISHED_OK"
    assert "that it may not use" in site.operator.post(f"runs/{trusted['run_id']}/rerun", 422)


def test_a_run_is_resumed_only_while_that_can_work(site):
    steps = two_phases(site, "late")
    first = site.operator.run("late.flow.json", parameters={"who": "Ada"})["run_id"]

    def resumption(run_id):
        return site.operator.get(f"runs/{run_id}/call")["resumption"]

    assert resumption(first)["after_phase"] == 0
    site.flow(steps, "source -> first", file="late.flow.json", parameters={"who": "nobody"})
    assert resumption(first) is None
    two_phases(site, "late")
    second = rerun(site.admin, first, resume=True)
    assert (second["status"], resumption(second["run_id"])["after_phase"]) == ("ERROR", 0)
    site.write("late.txt", "a\n1\n")
    third = rerun(site.admin, second["run_id"], resume=True)
    assert (third["status"], site.admin.rows(third, "later")) == ("FINISHED_OK", [{"who": "Ada", "id": first}])
    assert site.text("late.csv").split() == ["who,id", f"Ada,{first}"]
    assert resumption(first) is None
    assert "nothing that can be resumed" in site.admin.post(f"runs/{first}/rerun", 409, resume=True)


def test_a_run_that_its_data_refused_is_repeated_but_not_resumed(site):
    steps = {"it": step("read_csv", path="$(file)"), "sum": step("calculate", fields={"b": "in.a"})}
    site.flow(steps, "it -> sum", file="picky.flow.json", parameters={"file": "?"})
    site.write("renamed.csv", "z\n1\n")
    site.command("run", "picky.flow.json", "-p", "file=renamed.csv", status=2)
    first = Run.load(project=site.folder).id
    assert site.admin.get(f"runs/{first}/call")["resumption"] is None
    site.write("renamed.csv", "a\n1\n")
    assert site.admin.rows(rerun(site.operator, first), "sum") == [{"a": 1, "b": 1}]


def test_a_job_names_its_row_and_is_repeated_without_its_parents_secrets(site):
    site.admin.put("secrets/TOKEN", value=PASSWORD)
    echo(site, "child.flow.json", who="?", key="?")
    job = step(
        "run_flow", flow="./child.flow.json", parameters={"who": {"formula": "in.name"}, "key": {"secret": "TOKEN"}}
    )
    site.flow({"people": rows({"name": "Ada", "age": 36}), "job": job}, "people -> job", file="parent.flow.json")
    parent = site.admin.run("parent.flow.json")["run_id"]
    [child] = site.admin.get("runs", parent_id=parent)
    assert child["origin"] == {"step": "job", "where": "row 1 of people", "values": {"name": "Ada"}}
    assert site.operator.get(f"runs/{child['run_id']}")["origin"] == {"step": "job", "where": None, "values": {}}
    assert "parameter key" in site.admin.post(f"runs/{child['run_id']}/rerun", 422)
    again = rerun(site.admin, child["run_id"], parameters={"key": "k"})
    assert (again["parent_id"], site.admin.rows(again, "it")) == (None, [{"who": "Ada", "key": "k"}])


@pytest.mark.slow
def test_each_flow_of_a_list_is_repeated_with_its_own_share_of_the_arguments(project):
    echo(project, "a.flow.json", x="?")
    echo(project, "b.flow.json", y="?")
    project.command("run", "a.flow.json", "b.flow.json", "-p", "x=1", "-p", "y=2")
    again = from_shell(project, "b.flow.json", "--rerun", 2)
    assert Run.load(again, project.folder).rows("it").to_dicts() == [{"y": "2"}]
    assert "b.flow.json has no run 1" in project.command("run", "b.flow.json", "--rerun", 1, status=2).stderr


def test_a_subflow_is_kept_as_it_was_with_its_passwords_masked(site):
    service = {"db": {"type": "database", "url": f"postgresql://me:{PASSWORD}@localhost/x"}}
    site.flow({"out": step("output"), "a": numbers(1)}, "a -> out", file="inner.flow.json", services=service)
    site.flow({"part": step("subflow", flow="./inner.flow.json")}, file="outer.flow.json")
    run_id = from_shell(site, "outer.flow.json", "--set", "part/a.count=3")
    (site.folder / "inner.flow.json").unlink()
    then = site.dev.get(f"runs/{run_id}/flow", subflow="part")
    assert (then["file"], then["document"]["steps"]["a"]["count"]) == ("inner.flow.json", 3)
    assert PASSWORD not in then["text"]
    assert "read_data" in site.viewer.get(f"runs/{run_id}/flow", subflow="part")["document"]["steps"]["a"]["count"]
    assert "no record" in site.dev.get(f"runs/{run_id}/flow", 404, subflow="other")

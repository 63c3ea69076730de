import json

from served_flow import AlwaysOnFlow
from support import numbers, step, wait_until

from headrace.api.queues import AlwaysOnFlow as StoredFlow

CHAIN = {"source": numbers(1), "middle": step("dummy"), "end": step("dummy")}
HOPS = "source -> middle", "middle -> end"
PROJECT = """\
parameters: {HOST: a, OTHER_FILE: other, IDLE: 1}
parameter_sets: {prod: {TABLE: orders}, test: {TABLE: 1}}
services:
  shop: {type: database, url: "sqlite:///./shop.db"}
  other: {type: database, url: "sqlite:///./$(OTHER_FILE).db", password: {secret: OTHER}}
"""


def test_a_restart_keeps_statuses_and_parameters_and_checks_the_edit_first(site):
    flow = AlwaysOnFlow(site, "restarted", CHAIN, *HOPS, parameters={"n": 0})
    assert "is not running" in flow.do("restart", status=409)
    run_id = flow.do("start", parameters={"n": 7})["run"]["run_id"]
    flow.do("stop", "end")
    flow.do("once", "source")
    wait_until(lambda: flow.waiting == {"middle.out -> end.in": 1})

    site.flow(CHAIN | {"middle": step("nonsense")}, *HOPS, file=flow.name, parameters={"n": 0})
    assert "no step type" in flow.do("restart", status=422)
    site.flow(CHAIN, "source -> middle", "source -> end", file=flow.name, parameters={"n": 0})
    assert "leave 1 row at middle.out -> end.in with nowhere to go" in flow.do("restart", status=409)
    assert (flow.state["run"]["run_id"], flow.statuses) == (run_id, ["running", "running", "stopped"])

    site.flow(CHAIN | {"new": step("dummy")}, *HOPS, "source -> new", file=flow.name, parameters={"n": 0})
    flow.do("restart")
    wait_until(lambda: flow.state["run"]["parameters"] == {"n": "7"})
    state = flow.state
    stopped = [name for name, each in state["steps"].items() if each["status"] != "running"]
    assert (state["run"]["run_id"], state["is_outdated"], stopped) == (run_id + 1, False, ["end"])
    flow.do("stop")


def test_a_restart_drains_a_busy_hop_that_the_edit_removes(site):
    steps = {"source": numbers(1) | {"schedule": {"every": "20ms"}}, "slow": step("sleep", duration="50ms")}
    flow = AlwaysOnFlow(site, "busy", steps, "source -> slow")
    run_id = flow.do("start")["run"]["run_id"]
    wait_until(lambda: flow.waiting)
    site.flow(steps | {"new": step("dummy")}, "source -> new", "new -> slow", file=flow.name)
    flow.do("restart")
    gates = site.dev.get(f"runs/{run_id}")["gates"]
    assert (gates["slow.out"], flow.statuses) == (gates["source.out"], ["running"] * 3)
    flow.do("stop")


def test_a_flow_is_outdated_by_exactly_what_it_has_read(own_site):
    site = own_site
    site.write("headrace.yaml", PROJECT)
    site.write("shop.db", "")
    site.write("ask.sql", "select 1 as n")
    part = {"ask": step("read_sql", database="shop", file="./ask.sql"), "out": step("output")}
    site.flow(part, "ask -> out", file="part.flow.json")
    steps = {
        "part": step("subflow", flow="./part.flow.json"),
        "it": step("calculate", fields={"text": "params.HOST .. params.TABLE .. params.key"}),
    }
    flow = AlwaysOnFlow(site.start(), "reads", steps, "part -> it", parameters={"key": {"secret": "KEY"}})
    for name in ("KEY", "OTHER"):
        site.admin.put(f"secrets/{name}", value="first value")
    assert flow.do("start", parameter_sets=["prod"])["parameter_sets"] == ["prod"]

    def changes():
        return {(each["kind"], each["name"]) for each in flow.state["changes"]}

    unrelated = PROJECT.replace("FILE: other", "FILE: x").replace(": 1", ": 2").replace("E).db", "E).sqlite")
    site.write("headrace.yaml", "# A comment\n" + unrelated)
    site.admin.put("secrets/OTHER", value="second value")
    laid_out = json.loads(site.text(flow.name)) | {"layout": {"it": [1, 2]}, "labels": [], "description": "Reads."}
    laid_out["steps"]["it"]["description"] = "Joins texts."
    site.write(flow.name, json.dumps(laid_out, indent=3))
    assert (changes(), site.viewer.get("outdated-flows")) == (set(), [])

    site.admin.put("secrets/KEY", value="second value")
    assert site.viewer.get("outdated-flows") == [{"flow": flow.name, "changes": [{"kind": "secret", "name": "KEY"}]}]
    site.write("headrace.yaml", PROJECT.replace("HOST: a", "HOST: b").replace("orders", "x").replace("shop.db", "x.db"))
    site.write("ask.sql", "select 2 as n")
    site.flow(part | {"more": step("dummy")}, "ask -> more", "more -> out", file="part.flow.json")
    assert changes() == {
        ("secret", "KEY"),
        ("parameter", "HOST"),
        ("parameter", "TABLE"),
        ("service", "shop"),
        ("file", "ask.sql"),
        ("flow", "part.flow.json"),
    }


def test_enabling_a_flow_leaves_the_steps_that_were_disabled_on_their_own(site):
    flow = AlwaysOnFlow(site, "enabled", CHAIN, *HOPS)
    flow.do("disable", "end")
    for verb, statuses in (("disable", ["disabled"] * 3), ("enable", ["stopped", "stopped", "disabled"])):
        for _ in range(2):
            flow.do(verb)
            assert flow.statuses == statuses
    # An earlier version kept no record of why a step was disabled.
    flow.do("disable")
    for record in site.state.glob("queues/*/disabled_with_flow.json"):
        record.unlink()
    assert flow.do("enable")["disabled_steps"] == []


def test_running_a_step_once_ends_and_changes_no_status(site):
    flow = AlwaysOnFlow(site, "single", CHAIN, *HOPS)
    for name, hop in (("source", "source.out -> middle.in"), ("middle", "middle.out -> end.in")):
        assert site.dev.ended(flow.do("once", name)["run"]["run_id"])["status"] == "FINISHED_OK"
        assert flow.waiting == {hop: 1}
    assert set(StoredFlow.of(site.folder / flow.name).statuses().values()) == {"running"}


def test_a_fault_quotes_no_hidden_value_of_the_last_start(site):
    flow = AlwaysOnFlow(site, "quoted", {"a": numbers(1)}, parameters={"least": "0"})
    site.dev.ended(
        site.admin.post(f"always-on/{flow.name}", verb="once", parameters={"least": "private"})["run"]["run_id"]
    )
    site.flow({"a": numbers(1)}, parameters={"least": {"type": "long"}}, file=flow.name)
    assert "private" in site.admin.post(f"always-on/{flow.name}", 422, verb="start")
    assert "private" not in site.operator.post(f"always-on/{flow.name}", 422, verb="start")


def test_a_start_keeps_hidden_values_together_with_the_limits_of_who_chose_them(site, tmp_path):
    it = step("write_csv", path={"formula": 'params.folder .. "/" .. in.n .. params.ending'})
    parameters = {"folder": "out", "ending": "", "password": "none"}
    flow = AlwaysOnFlow(site, "chosen", {"a": numbers(1), "it": it}, "a -> it", parameters=parameters)

    def run_once(user, **given):
        site.dev.ended(user.post(f"always-on/{flow.name}", verb="once", **given)["run"]["run_id"])

    run_once(site.operator, parameters={"folder": str(tmp_path), "password": "hunter2!"})
    last = {"parameters": {"folder": None, "password": None}, "parameter_sets": [], "confined_by": "operator"}
    assert site.operator.get(f"last-start/{flow.name}") == last
    assert site.admin.get(f"last-start/{flow.name}")["parameters"] == {"folder": str(tmp_path), "password": None}
    assert "no parameter" in flow.do("once", kept_parameters=["ending"], status=409)
    changed = {"parameters": {"folder": "elsewhere"}, "kept_parameters": ["password"]}
    assert "Give it anew" in site.operator.post(f"always-on/{flow.name}", 403, verb="once", **changed)
    run_once(site.admin, parameters={"ending": ".kept"}, kept_parameters=["folder"])
    assert (flow.waiting, flow.state["run"]["started_by"]) == ({"it.error": 2}, "admin")
    run_once(site.admin, parameters={"ending": ".own", "folder": str(tmp_path)})
    assert [each.name for each in tmp_path.iterdir()] == ["0.own"]

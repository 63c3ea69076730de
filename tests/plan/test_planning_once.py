"""A run uses the plan that has just been checked, unless that depends on the run."""

import pytest
from always_on_support import code
from support import step, values

from headrace.formula.calculation import Calculation
from headrace.plan.planner import Planner


@pytest.fixture
def calls(monkeypatch):
    """How often a flow has been planned, and how often formulas have been compiled."""
    counts = {"plan": 0, "__init__": 0}

    def count(owner, name):
        original = getattr(owner, name)

        def counting(*arguments, **named):
            counts[name] += 1
            return original(*arguments, **named)

        monkeypatch.setattr(owner, name, counting)

    count(Planner, "plan")
    count(Calculation, "__init__")
    return counts


def flow_with(project, middle):
    project.write("in.csv", "a,b\n1,x\n")
    return project.flow({"read": step("read_csv", path="./in.csv"), "it": middle}, "read -> it")


def test_a_flow_is_planned_once_and_its_formulas_are_compiled_once(project, calls):
    project.run(flow_with(project, step("calculate", fields={"c": "in.a + 1"})))
    assert values(project.rows("it"), "c") == [2]
    assert calls == {"plan": 1, "__init__": 1}


@pytest.mark.parametrize(
    "middle",
    [
        step("calculate", fields={"run": "flow.run_id"}),
        step("calculate", fields={"run": '"#{flow.run_id}" as long'}),
        step("calculate", fields={"run": "`flow`.run_id"}),
        code("return rows.with_columns(run=pl.lit(context.flow['run_id']))"),
    ],
)
def test_each_run_sees_its_own_id(project, middle):
    flow = flow_with(project, middle)
    for run_id in (1, 2):
        project.run(flow)
        assert values(project.rows("it"), "run") == [run_id]

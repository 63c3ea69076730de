from always_on_support import WATCH
from support import numbers, step

PROJECT = """\
parameters: {DB: shop}
parameter_sets:
  prod: {TOKEN: {secret: KEY}, JOB: ./parts/part.flow.yaml}
  spare: {}
services:
  shop: {type: database, url: "sqlite:///./shop.db", password: {secret: KEY}}
on_failure: ./parts/part.flow.yaml
"""


def test_what_uses_a_flow_a_service_a_secret_or_a_set_is_found_with_its_place(site):
    def found(kind, name, **more):
        usages = site.dev.post("usages", kind=kind, name=name, **more)
        return {f"{each['kind']} {each['name']}": each["places"] for each in usages}

    def query(database):
        return step("read_sql", database=database, table="t")

    site.write("headrace.yaml", PROJECT)
    site.flow({"inner": query("own")}, file="parts/part.flow.yaml")
    site.write("parts/part.test.yaml", "headrace: 1\ntests:\n  works: {parameter_sets: [prod]}\n")
    site.flow(
        {"a": step("subflow", flow="./parts/part.flow.yaml"), "b": query("own"), "c": query("shop")},
        file="outer.flow.json",
        services={"own": step("database")},
        schedule={"cron": "0 0 1 1 *", "parameter_sets": "prod"},
    )
    jobs = {
        "listed": step("run_flow", flow=["./other.flow.yaml", "parts/part.flow.yaml"], parameter_sets=["prod"]),
        "by_default": step("run_flow", flow="$(job)"),
        "computed": step("run_flow", flow="../parts/$(name).flow.yaml"),
        "elsewhere": step("run_flow", flow="./part.flow.yaml"),
        "by_parameter": query("$(DB)"),
        "shop": step("log", message={"secret": "KEY"}),
    }
    site.flow(
        jobs, file="jobs/jobs.flow.json", parameters={"job": {"type": "path", "default": "../parts/part.flow.yaml"}}
    )
    site.flow({"q": query("shop")}, file="shadow.flow.json", services={"shop": step("database")})
    site.write("broken.flow.yaml", "steps: [part.flow.yaml\n")
    site.flow({"w": WATCH, "n": numbers(1)}, file="on.flow.json")
    site.operator.post("always-on/on.flow.json", verb="start", parameter_sets=["spare"])
    site.operator.post("always-on/on.flow.json", verb="stop")

    assert found("flow", "parts/part.flow.yaml") == {
        "flow broken.flow.yaml": ["it cannot be read, and mentions the name"],
        "flow jobs/jobs.flow.json": ["parameter job", "step listed", "step by_default", "step computed"],
        "flow outer.flow.json": ["step a"],
        "test parts/part.test.yaml": ["all its tests"],
        "parameter_set prod": ["parameter JOB"],
        "project headrace.yaml": ["on_failure"],
    }
    assert found("flow", "shadow.flow.json") == {}
    assert found("service", "shop") == {
        "flow jobs/jobs.flow.json": ["step by_parameter"],
        "flow outer.flow.json": ["step c"],
    }
    assert found("service", "own", flow="outer.flow.json") == {
        "flow outer.flow.json": ["step b"],
        "flow parts/part.flow.yaml": ["step inner"],
    }
    assert found("secret", "KEY") == {
        "flow jobs/jobs.flow.json": ["step shop"],
        "parameter_set prod": ["parameter TOKEN"],
        "service shop": ["setting password"],
    }
    assert found("parameter_set", "prod") == {
        "flow jobs/jobs.flow.json": ["step listed"],
        "flow outer.flow.json": ["schedule"],
        "test parts/part.test.yaml": ["test works"],
    }
    assert found("parameter_set", "spare") == {"flow on.flow.json": ["its last start"]}
    assert "not a flow's name" in site.dev.post("usages", 422, kind="flow", name="../x.flow.yaml")

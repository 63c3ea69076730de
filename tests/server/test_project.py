"""Parameter sets, services, secrets, drivers and the audit log."""

import json
import os
import sqlite3
from contextlib import closing
from io import BytesIO
from zipfile import ZipFile

import pytest
from server_support import flow_text
from servers import PASSWORD, free_port
from support import rows, step


def test_entries_of_the_projects_file_are_changed_and_its_comments_stay(site):
    before = site.write("headrace.yaml", "# ours\nparameters:\n  REGION: eu  # for now\n").read_text()
    site.dev.put("parameter-sets/prod", values={"REGION": "us", "ZIP": "00501"})
    site.dev.put("services/shop", settings={"type": "database", "url": "sqlite:///./shop.db"})
    assert site.text("headrace.yaml").startswith(before)
    found = site.viewer.get("project")
    assert (found["parameter_sets"]["prod"], list(found["services"])) == ({"REGION": "us", "ZIP": "00501"}, ["shop"])
    assert 'Did you mean "url"' in site.dev.put("services/shop", 422, settings={"type": "database", "urll": "x"})
    site.dev.delete("services/shop")
    site.dev.delete("services/shop", 404)
    site.dev.put("parameter-sets/serviceaccount-dev", 409, values={})
    site.coder.put("parameters", values={"REGION": "asia"})
    assert site.viewer.get("project")["parameters"] == {"REGION": "asia"}


def test_a_projects_file_is_made_unless_that_would_strand_a_flows_queues(own_site):
    site = own_site
    (site.folder / "headrace.yaml").unlink()
    site.command("start", site.flow({"a": rows({"n": 1})}, file="below/a.flow.json"), "--until-idle")
    assert "their queues" in site.start().dev.put("parameter-sets/prod", 409, values={"A": 1})
    site.write("below/headrace.yaml", "headrace: 1\n")
    site.dev.put("parameter-sets/prod", values={"A": 1})
    assert site.text("headrace.yaml") == "headrace: 1\nparameter_sets:\n  prod: {A: 1}\n"


def test_a_secret_is_write_only_encrypted_and_reaches_runs_and_jobs(site, serve):
    other = serve()
    site.dev.put("secrets/API_KEY", value="a telling value")
    steps = {
        "call": step("http_request", url=other.url, headers={"X-Key": "$(key)"}),
        "show": step("log", message="$(key)"),
    }
    site.flow(steps, "call -> show", file="child.flow.json", parameters={"key": {"secret": "API_KEY"}})
    flow = site.flow({"job": step("run_flow", flow="./child.flow.json")})
    assert site.dev.run("main.flow.json")["status"] == "FINISHED_OK"
    site.command("run", flow)
    assert [seen.headers["x-key"] for seen in other.seen] == ["a telling value"] * 2
    assert [(each["name"], each["by"]) for each in site.dev.get("secrets")] == [("API_KEY", "dev")]
    assert [path for path in site.state.rglob("*") if path.is_file() and b"telling" in path.read_bytes()] == []
    assert (site.state / "secrets.key").stat().st_mode & 0o077 == 0
    site.dev.delete("secrets/API_KEY")
    assert "API_KEY is not set" in site.dev.post("runs", 422, flow="child.flow.json")
    assert "environment" in site.dev.put("secrets/PATH", 409, value="x")


def test_a_stored_secret_is_no_environment_variable(site):
    site.dev.put("secrets/PYTHONSTARTUP", value="x")
    site.flow({"it": step("run_command", command=["sh", "-c", "echo ${PYTHONSTARTUP-unset}"])}, file="env.flow.json")
    assert site.dev.rows(site.dev.run("env.flow.json"), "it")[0]["stdout"].strip() == "unset"


def test_the_key_can_be_kept_apart_and_its_loss_is_told(own_site, tmp_path):
    site, environment = own_site, os.environ | {"HEADRACE_KEY_FILE": str(tmp_path / "key")}
    site.start(env=environment).dev.put("secrets/A", value="kept")
    site.stop()
    stored = site.text(".headrace/secrets.json")
    assert "the key of the stored secrets" in site.command("serve", "--port", 0, status=2).stderr
    assert (site.text(".headrace/secrets.json"), (site.state / "secrets.key").exists()) == (stored, False)
    flow = site.flow({"a": rows({"a": {"secret": "A"}}), "b": step("write_csv", path="-")}, "a -> b")
    assert site.command("run", flow, env=environment).stdout == "a\nkept\n"


def test_services_are_tried_out(site, serve, postgresql_server):
    def tried(path="test-service", **settings):
        return site.dev.post(f"drafts/{path}", text=flow_text({}, services={"it": settings}), service="it")

    url = postgresql_server.url("postgres")
    assert tried(type="database", url=url, password=PASSWORD) == {"works": True, "message": None}
    failed = tried(type="database", url=url, password="a wrong one")
    assert (failed["works"], "authentication failed" in failed["message"]) == (False, True)
    assert ("no file" in tried(type="database")["message"], "it.db" in site.files()) == (True, False)
    with closing(sqlite3.connect(site.folder / "it.db")) as db:
        db.execute("CREATE TABLE orders (n)")
    site.write("text.db", "no database at all, but long enough to be looked at" * 9)
    assert "not a database" in tried(type="database", url="sqlite:///./text.db")["message"]
    assert tried("tables", type="database") == [{"schema_name": "main", "name": "orders", "kind": "table"}]
    assert tried(type="oauth2", token_url=serve(lambda _: {"access_token": "t"}).url, client_id="a")["works"]
    assert "cannot send through" in tried(type="smtp", host="127.0.0.1", port=free_port())["message"]
    assert tried(type="bearer", token="t")["works"] is None
    site.dev.put("services/shared", settings={"type": "database", "url": "sqlite:///./it.db"})
    assert site.dev.post("drafts/test-service", service="shared")["works"]


def wheel(name="tiny_dialect", **more):
    files = {
        f"{name}.py": "from sqlalchemy.dialects.sqlite.pysqlite import dialect\nclass Tiny(dialect): driver = 'tiny'",
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\nRequires-Dist: absent\n"
        "Requires-Dist: sqlalchemy>=2\nRequires-Dist: other; extra == 'more'\n",
        f"{name}-1.0.dist-info/entry_points.txt": f"[sqlalchemy.dialects]\nsqlite.tiny = {name}:Tiny\n",
    }
    with ZipFile(packed := BytesIO(), "w") as archive:
        for path, text in (files | more).items():
            archive.writestr(path, text)
    return packed.getvalue()


def test_an_uploaded_driver_is_used_by_flows(site):
    site.write("empty.db", b"")
    services = {"db": {"type": "database", "url": "sqlite+tiny:///./empty.db"}}
    flow = site.flow({"it": step("list_tables", database="db")}, file="driven.flow.json", services=services)
    assert "no dialect" in site.dev.run(flow.name)["error_message"]
    added = site.admin.send(
        "PUT", "drivers/tiny_dialect-1.0-py3-none-any.whl", content=wheel(**{"../../../out.py": ""})
    )
    assert [added] == site.dev.get("drivers") == [{"name": "tiny-dialect", "version": "1.0", "missing": ["absent"]}]
    assert (site.dev.run(flow.name)["status"], list(site.folder.rglob("out.py"))) == (
        "FINISHED_OK",
        [site.state / "drivers/tiny-dialect/out.py"],
    )
    site.command("run", flow)
    site.admin.delete("drivers/tiny-dialect")
    assert "no dialect" in site.dev.run(flow.name)["error_message"]


@pytest.mark.parametrize(
    ("name", "content", "status", "said"),
    [
        ("driver.jar", b"", 422, "not the name of a wheel"),
        ("a-1-cp27-cp27m-win32.whl", b"", 422, "another Python or machine"),
        ("a-1-py3-none-any.whl", b"no zip", 422, "not a wheel"),
        ("a-1-py3-none-any.whl", wheel(), 422, "not a wheel of a"),
        ("polars-1-py3-none-any.whl", wheel("polars"), 409, "is installed with Headrace"),
    ],
    ids=range(5),
)
def test_a_wrong_wheel_is_refused(site, name, content, status, said):
    assert said in site.admin.send("PUT", f"drivers/{name}", status=status, content=content)
    assert list(site.state.glob("drivers/*")) == []


def test_changes_and_attempts_are_audited_without_values(site):
    site.viewer.delete("services/db", 403)
    site.dev.put("secrets/AUDITED", value="a telling value")
    site.dev.save("audited.flow.json", {"a": rows({"n": 1})})
    run = site.operator.run("audited.flow.json")
    site.dev.post("drafts/check", flow="audited.flow.json")
    site.token(grant_type="password", username="a telling slip", password="x")
    site.admin.post("users", name="new", role="dev", password="a telling password")
    entries = site.admin.get("audit", limit=6)[::-1]
    assert [(each["user"], each["action"], each["subject"], each["status"]) for each in entries] == [
        ("viewer", "delete_service", "db", 403),
        ("dev", "set_secret", "AUDITED", 204),
        ("dev", "save_flow", "audited.flow.json", 200),
        ("operator", "start_run", f"audited.flow.json as run {run['run_id']}", 201),
        ("", "sign_in", "", 401),
        ("admin", "add_user", "new as dev with read_data", 201),
    ]
    assert "telling" not in json.dumps(site.admin.get("audit"))

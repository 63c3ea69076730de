import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from server_support import flow_text
from support import numbers, step

FLOW = flow_text({"source": numbers(3), "it": step("dummy")}, "source -> it", services={"db": {"type": "database"}})
# Most requests name things that are there, and so get past the first checks.
KNOWN = {
    "flow": ["main.flow.json"],
    "text": [FLOW],
    "run_id": [1],
    "gate": ["it", "source.out"],
    "step": ["it"],
    "queue": ["source.out -> it.in"],
    "service": ["db"],
    "path": ["./a.csv"],
}
# A request that gets past their checks takes a new process. Other routes have the same checks, and are tried on each.
COSTLY = "test_service|list_tables|download_rows|profile_rows"
# These take away what the others are tried with.
LAST = "save_flow|delete_flow|steer_flow|upload_file|delete_file"


def description(site):
    api = site.admin.get("openapi.json")
    # It names another machine, which a run would try to reach.
    del api["components"]["schemas"]["RunRequest"]["properties"]["cluster"]["examples"]
    for route in ("test-service", "tables"):
        body = api["paths"][f"/api/drafts/{route}"]["post"]["requestBody"]["content"]["application/json"]
        body["example"] = {"flow": "main.flow.json", "service": "db"}
    return api


def configuration(caller, leaver):
    lines = [f"dictionaries.{name}.values = {json.dumps(values)}" for name, values in KNOWN.items()]
    lines += [
        f'parameters."{place}{name}" = {{dictionary = "{name}", probability = 0.8}}'
        for name in KNOWN
        for place in ("", "body.")
    ]
    rest = f"""
        headers.Authorization = "{caller.headers["Authorization"]}"
        generation = {{max-examples = 6, unique-inputs = true}}
        phases.coverage.unexpected-methods = []

        [[operations]]
        include-operation-id-regex = "{COSTLY}"
        phases.coverage.enabled = false

        [[operations]]
        include-operation-id = "sign_out"
        headers.Authorization = "{leaver.headers["Authorization"]}"
    """
    return "\n".join([*lines, rest])


def test_schemathesis_finds_no_500(own_site, tmp_path):
    site = own_site
    site.write("main.flow.json", FLOW)
    site.write("a.csv", "n\n1\n")
    site.write("db.db", "")
    site.start().dev.run("main.flow.json")
    site.dev.post("always-on/main.flow.json", verb="once", steps=["source"])
    (tmp_path / "api.json").write_text(json.dumps(api := description(site)))
    # It takes names from answers, and would strip a user of the grants that it is testing with.
    account = site.admin.post("service-accounts/serviceaccount-admin/renew")
    admin = site.signed_in(account["username"], account["password"])
    (tmp_path / "schemathesis.toml").write_text(configuration(admin, leaver=site.viewer))
    words = [Path(sys.executable).with_name("schemathesis"), "run", "api.json", "--url", site.url, "--seed", "1"]
    words += ["--checks", "not_a_server_error,response_schema_conformance", "--phases", "examples,coverage,fuzzing"]
    tested = 0
    for choice in ("--exclude-operation-id-regex", "--include-operation-id-regex"):
        done = subprocess.run([*words, choice, LAST], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr + site.output
        tested += int(re.search(r"Tested: (\d+)", done.stdout)[1])
    assert tested == sum(map(len, api["paths"].values()))
    with closing(sqlite3.connect(site.state / "server.db")) as db:
        reached = db.execute("SELECT action FROM audit WHERE status < 300 AND user = ?", [account["username"]])
        assert {"start_run", "preview_rows", "steer_flow", "test_service"} <= {action for (action,) in reached}

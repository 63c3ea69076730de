import json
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


def configuration():
    lines = [f"dictionaries.{name}.values = {json.dumps(values)}" for name, values in KNOWN.items()]
    chosen = (
        f'"{place}{name}" = {{dictionary = "{name}", probability = 0.8}}' for name in KNOWN for place in ("", "body.")
    )
    return "\n".join([*lines, "[parameters]", *chosen])


def test_schemathesis_finds_no_500(own_site, tmp_path):
    site = own_site
    site.write("main.flow.json", FLOW)
    site.write("a.csv", "n\n1\n")
    site.write("db.db", "")
    site.start().dev.run("main.flow.json")
    site.dev.post("always-on/main.flow.json", verb="once", steps=["source"])
    (tmp_path / "api.json").write_text(json.dumps(site.admin.get("openapi.json")))
    (tmp_path / "schemathesis.toml").write_text(configuration())
    # It takes names from answers, and would strip a user of the grants that it is testing with.
    account = site.admin.post("service-accounts/serviceaccount-admin/renew")
    admin = site.signed_in(account["username"], account["password"])
    words = [Path(sys.executable).with_name("schemathesis"), "run", "api.json", "--url", site.url, "--seed", "1"]
    words += ["--header", f"Authorization: {admin.headers['Authorization']}", "--max-examples", "20"]
    words += ["--checks", "not_a_server_error,response_schema_conformance", "--phases", "examples,coverage,fuzzing"]
    # These take away what the others are tried with.
    last = "save_flow|delete_flow|steer_flow"
    for choice in (["--exclude-operation-id-regex", f"{last}|sign_out"], ["--include-operation-id-regex", last]):
        done = subprocess.run([*words, *choice], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr + site.output
    with closing(sqlite3.connect(site.state / "server.db")) as db:
        reached = db.execute("SELECT action FROM audit WHERE status < 300 AND user = ?", [account["username"]])
        assert {"start_run", "preview_rows", "steer_flow", "test_service"} <= {action for (action,) in reached}

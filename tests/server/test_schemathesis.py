import json
import subprocess
import sys
from pathlib import Path

from support import numbers, step

# Most of the requests name things that are there, and so get past the first checks.
CONFIG = """
[dictionaries.flows]
values = ["main.flow.json", "new.flow.yaml"]
[dictionaries.runs]
values = [1]
[dictionaries.gates]
values = ["it", "source.out"]
[dictionaries.queues]
values = ["source.out -> it.in"]
[dictionaries.names]
values = ["db"]
[parameters]
flow = {dictionary = "flows", probability = 0.7}
"body.flow" = {dictionary = "flows", probability = 0.7}
run_id = {dictionary = "runs", probability = 0.7}
gate = {dictionary = "gates", probability = 0.7}
queue = {dictionary = "queues", probability = 0.7}
"body.service" = {dictionary = "names", probability = 0.7}
"body.step" = {dictionary = "gates", probability = 0.7}
"""


def test_schemathesis_finds_no_500(own_site, tmp_path):
    site = own_site
    site.flow({"source": numbers(3), "it": step("dummy")}, "source -> it", services={"db": {"type": "database"}})
    site.start().dev.run("main.flow.json")
    (tmp_path / "api.json").write_text(json.dumps(site.admin.get("openapi.json")))
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    # It takes names from answers, and would strip a user of the grants that it is testing with.
    account = site.admin.post("service-accounts/serviceaccount-admin/renew")
    admin = site.signed_in(account["username"], account["password"])
    words = [Path(sys.executable).with_name("schemathesis"), "run", "api.json", "--url", site.url, "--seed", "1"]
    words += ["--header", f"Authorization: {admin.headers['Authorization']}", "--max-examples", "20"]
    words += ["--checks", "not_a_server_error,response_schema_conformance", "--phases", "examples,coverage,fuzzing"]
    # It would end the session that all other routes are tried with.
    done = subprocess.run([*words, "--exclude-path", "/api/auth/logout"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr + site.output
    admin.get("me")

"""Small jobs, and ways to look at their processes."""

import os
from contextlib import suppress
from pathlib import Path

from support import rows, step, wait_until

NAP = """import os, pathlib, time
pathlib.Path(globals().get("mark", "pid")).write_text(str(os.getpid()))
time.sleep(60)
"""


def formula(text):
    return {"formula": text}


def counter(project, file="child.flow.json"):
    """A flow that makes `count` rows, and fails if that is below zero."""
    steps = {"source": step("generate", count="$(count)", fields={"n": "in.index"})}
    steps |= {"check": step("rows", rows=[{"n": "$(count)"}]), "wrong": step("filter", condition="params.fails")}
    parameters = {"count": {"type": "long", "default": 3}, "fails": False}
    steps["stop"] = step("fail", message="told to fail")
    project.flow(steps, "check -> wrong", "wrong.true -> stop", file=file, parameters=parameters)
    return f"./{file}"


def script(project, text, name="job.py", **settings):
    project.write(name, text)
    return step("run_script", script=f"./{name}", **settings)


def gates_of(project, it, *tokens, options=None, **top):
    """The rows at `out`, `error` and, if it has that, `skipped`."""
    gates = ["out", "error", *["skipped"] * (it["type"] in ("run_flow", "run_script", "run_profile"))]
    steps = {"tokens": rows(*(tokens or [{"n": 1}])), "it": it} | {gate: step("dummy") for gate in gates[1:]}
    hops = (f"it.{gate} -> {gate}" for gate in gates[1:])
    project.run(project.flow(steps, "tokens -> it", *hops, **top), **(options or {}))
    return [project.rows(f"it.{gate}") for gate in gates]


def pid_in(project, name="pid"):
    wait_until(lambda: (project.folder / name).exists() and project.text(name))
    return int(project.text(name))


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [int(process.name)] * ((process / "cwd").readlink() == folder)
    return [pid for pid in found if pid != os.getpid()]

"""A project in a scratch folder, driven in this process or through the real command."""

import json
import subprocess
import sys
import textwrap
import time
from itertools import pairwise
from pathlib import Path

from headrace.data.errors import FlowError
from headrace.data.text import json_lines
from headrace.plan.call import Call, assignments
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.runners.batch.runner import RunOptions, run_flow
from headrace.settings.placement import placement_of
from headrace.state.history import open_history
from headrace.state.run_summary import StepUsage

ROOT = Path(__file__).parent.parent
HEADRACE = [sys.executable, "-m", "headrace"]
ENGINES = ({}, {"memory": "0.05KB", "batch_rows": 3, "parallelism": 3})
"""One with room for everything, and one that spills every few rows."""


def step(kind, **settings):
    return {"type": kind, **settings}


def rows(*records, **settings):
    return step("rows", rows=list(records), **settings)


def numbers(count):
    return step("generate", count=count, fields={"n": "in.index"})


def values(records, name):
    return [record[name] for record in records]


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def call_of(p=(), sets=(), overrides=(), engine=()):
    return Call(assignments("-p", p), sets, assignments("--set", overrides), assignments("--engine", engine))


def _links(hop):
    return list(map(" -> ".join, pairwise(hop.split(" -> ")))) if str(hop).count(" -> ") > 1 else [hop]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.state = folder / ".headrace"
        self.log = ""
        self.last = None
        self.children = []

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def text(self, name):
        return (self.folder / name).read_bytes().decode()

    def files(self):
        return {path.name for path in self.folder.iterdir()} - {".headrace", "main.flow.json", "main.flow.yaml"}

    def flow(self, steps, *hops, file="main.flow.json", **top):
        """A hop may be a chain of them."""
        hops = [each for hop in hops for each in _links(hop)]
        return self.write(file, json.dumps({"headrace": 1, **top, "steps": steps, "hops": hops}, indent=1))

    def yaml(self, text, file="main.flow.yaml"):
        """The text starts on line 2, after the format version."""
        return self.write(file, "headrace: 1\n" + textwrap.dedent(text).lstrip("\n"))

    def faults(self, path, **call):
        try:
            CalledFlow(FlowFile(path), call_of(**call)).plan(may_peek=True)
        except FlowError as error:
            return [str(fault) for fault in error.faults]
        return []

    def attempt(self, path, capture=None, cluster=None, node=None, on_log=len, **call):
        flow = CalledFlow(FlowFile(path), call_of(**call))
        flow.plan(may_peek=True)
        shown = []
        options = RunOptions(capture, show_log=lambda text: (shown.append(text), on_log(text)))
        options.placement = placement_of(cluster, node)
        self.last = run_flow(flow, options)
        self.log = "".join(shown)
        return self.last

    def run(self, path, **options):
        summary = self.attempt(path, **options)
        assert summary.status == "FINISHED_OK", summary.error_message
        return summary.gates

    def fail(self, path, **options):
        summary = self.attempt(path, **options)
        assert summary.status == "ERROR"
        return summary.error_message

    def rows(self, gate):
        """What the last run kept at a gate, as `runs rows --json` would give it."""
        with open_history(self.state) as history:
            frames = list(history.rows(self.last, gate if "." in gate else f"{gate}.out"))
        return [json.loads(line) for frame in frames for line in json_lines(frame)]

    def set_steps(self, run_id, steps):
        """Replaces what an ended run's steps used by known figures: each name has its seconds and peak bytes."""
        with open_history(self.state) as history:
            usage = {name: StepUsage(*figures) for name, figures in steps.items()}
            history.update(history.run(run_id)._replace(steps=usage), is_cleared=True)

    def through(self, records, middle, gate="out"):
        self.run(self.flow({"source": rows(*records), "it": middle}, "source -> it"))
        return self.rows(f"it.{gate}")

    def between(self, middle, *gates, **inputs):
        """What leaves a step that has several inputs. It must be the same when all is spilled."""
        steps = {name: rows(*records) if isinstance(records, list) else records for name, records in inputs.items()}
        flow = self.flow(
            {**steps, "it": middle, "bad": step("dummy")},
            *(f"{name} -> it.{name}" for name in inputs),
            *["it.error -> bad"] * ("error" in gates),
        )
        found = []
        for engine in ENGINES:
            self.run(flow, engine=[f"{key}={value}" for key, value in engine.items()])
            found.append([self.rows(f"it.{gate}") for gate in gates or ["out"]])
        assert found[0] == found[1]
        return found[0] if len(gates) > 1 else found[0][0]

    def sorted_out(self, records, middle, *gates):
        return self.between(middle, *gates, **{"in": records})

    def objections(self, records, middle):
        """What checking says of a step that is given these rows."""
        return "\n".join(self.faults(self.flow({"source": rows(*records), "it": middle}, "source -> it")))

    def read(self, content, engine=(), kind="read_csv", name="in.csv", **settings):
        """The rows and the error rows that a reader makes of a file. With no content, of what is there."""
        if content is not None:
            self.write(name, content)
        steps = {"it": step(kind, path=f"./{name}", **settings), "bad": step("dummy")}
        self.run(self.flow(steps, "it.error -> bad"), engine=engine)
        return self.rows("it.out"), self.rows("it.error")

    def refusal(self, content, **settings):
        """Why a reader takes nothing from a file."""
        good, [bad] = self.read(content, **settings)
        assert (good, bad["error_text"]) == ([], None)
        return bad["error_message"]

    def written(self, records, kind, name, types=None, **settings):
        """The error rows that a writer makes of these rows."""
        steps = {"source": rows(*records, fields=types or {}), "it": step(kind, path=f"./{name}", **settings)}
        self.run(self.flow({**steps, "bad": step("dummy")}, "source -> it", "it.error -> bad"))
        return self.rows("it.error")

    def command(self, *words, status=0, **options):
        words = [*HEADRACE, *map(str, words)]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, encoding="utf-8", timeout=120, **options)
        assert status in (None, done.returncode), done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *words, **options):
        return [json.loads(line) for line in self.command(*words, "--json", **options).stdout.splitlines()]

    def spawn(self, *words):
        words = [*HEADRACE, *map(str, words)]
        self.children.append(
            subprocess.Popen(words, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )
        return self.children[-1]

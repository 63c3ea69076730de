"""Kills a flow at random moments, and then counts its rows. The benchmark has the long form."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter, deque
from contextlib import closing

from support import wait_until

STEPS = {
    "watch": {"type": "watch_files", "path": "./inbox/*.csv", "settle": "10ms", "poll": "20ms"},
    "read": {"type": "read_csv", "path": {"formula": "in.path"}},
    "fork": {"type": "fork_enrichment"},
    "twice": {"type": "calculate", "fields": {"twice": "in.id * 2"}},
    "join": {"type": "join_enrichment"},
    "number": {"type": "sequence"},
    "table": {"type": "write_table", "database": "db", "table": "seen"},
    "file": {"type": "write_csv", "path": "./out.csv", "mode": "append"},
    "done": {"type": "move_files", "to": "./done/"},
}
HOPS = [
    "watch -> read",
    "read -> fork",
    "fork.original -> join.original",
    "fork.enrichment -> twice",
    "twice -> join.enrichment",
    "join -> number",
    "number -> table",
    "number -> file",
    "watch -> done",
]
MOST_WAITING = 30
"""Files would otherwise land faster than a flow that keeps being killed can take them."""


def crash(folder, database, select, kills, seed):
    """Under `start`. `select` runs a query in the database. Returns the number of rows, and where the kills fell."""
    flow = {"headrace": 1, "services": {"db": database}, "engine": {"batch_rows": 1500}, "steps": STEPS, "hops": HOPS}
    (folder / "crash.flow.json").write_text(json.dumps(flow))
    (folder / "inbox").mkdir()
    command = [sys.executable, "-m", "headrace", "start", "crash.flow.json"]
    draw, rows, files, cuts = random.Random(seed), 0, 0, Counter()
    waiting = deque(maxlen=3)
    for _ in range(kills):
        waiting.append(min((folder / "inbox").iterdir(), default=None))
        options = {"cwd": folder, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen(command, **options) as process:
            try:
                assert "started" in (said := process.stderr.readline()), said + process.stderr.read()
                if waiting[0] and list(waiting) == [waiting[0]] * 3:
                    # A step that has died twice tries its rows in another process first, which may outlast any kill.
                    wait_until(lambda: not waiting[0].exists() or _retry_rows_set_aside(folder))
                end = time.monotonic() + draw.uniform(0, 0.8)
                while time.monotonic() < end:
                    if len(list((folder / "inbox").iterdir())) < MOST_WAITING:
                        size = draw.choice([1, 50, 4000])
                        (folder / "draft").write_text("id\n" + "".join(f"{n}\n" for n in range(rows, rows + size)))
                        (folder / "draft").rename(folder / f"inbox/{files:05}.csv")
                        rows, files = rows + size, files + 1
                    time.sleep(max(0, min(0.12, end - time.monotonic())))
            finally:
                os.killpg(process.pid, signal.SIGKILL)
        cuts += _cut_short(folder)
    _retry_rows_set_aside(folder)
    subprocess.run([*command, "--until-idle", "--log-level", "warning"], cwd=folder, check=True, timeout=300)

    header, *lines = (folder / "out.csv").read_text().splitlines()
    in_file = sorted(tuple(map(int, line.split(","))) for line in lines)
    assert header == "id,twice,sequence"
    assert [row[:2] for row in in_file] == [(n, 2 * n) for n in range(rows)]
    assert sorted(row[2] for row in in_file) == list(range(1, rows + 1))
    assert sorted(select("SELECT id, twice, sequence FROM seen")) == in_file
    _check_files(folder, files)
    return rows, cuts


def crash_runs(folder, database, select, kills, seed):
    """The same under `run`, with a second phase. Returns the number of rows, and where the kills fell."""
    steps = STEPS | {"watch": {"type": "list_files", "path": "./inbox/*.csv"}, "number": {"type": "dummy"}}
    steps |= {name: steps[name] | {"phase": 1} for name in ("file", "done")}
    flow = {"headrace": 1, "services": {"db": database}, "engine": {"batch_rows": 1500}, "steps": steps, "hops": HOPS}
    (folder / "crash.flow.json").write_text(json.dumps(flow))
    (folder / "inbox").mkdir()
    command = [sys.executable, "-m", "headrace", "run", "crash.flow.json", "--log-level", "warning"]
    draw, rows, files, cuts = random.Random(seed), 0, 0, Counter()
    while cuts["all"] < kills:
        size = draw.choice([1, 50, 4000])
        (folder / f"inbox/{files:05}.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(rows, rows + size)))
        rows, files = rows + size, files + 1
        # Most of a run's time goes to starting Python, so a kill is timed from a later event.
        event, delay = draw.choice([("runs/*/alive", 0.6), ("commits/*/*.json", 0.01), ("checkpoints/*/*.json", 0.05)])
        before = set(folder.glob(f".headrace/{event}"))
        with subprocess.Popen(
            command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            while process.poll() is None and set(folder.glob(f".headrace/{event}")) <= before:
                time.sleep(0.001)
            time.sleep(draw.uniform(0, delay))
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            said = process.stderr.read()
        assert process.returncode in (0, -signal.SIGKILL), said
        if process.returncode:
            is_in_commit = (
                any(folder.glob(".headrace/commits/*/*.json")) or (folder / ".headrace/journal.json").exists()
            )
            is_between = not is_in_commit and any(folder.glob(".headrace/checkpoints/*/*.json"))
            cuts += Counter(all=1, commit=int(is_in_commit), between=int(is_between))
    subprocess.run(command, cwd=folder, check=True, timeout=300)

    header, *lines = (folder / "out.csv").read_text().splitlines()
    assert (header, lines) == ("id,twice", [f"{n},{2 * n}" for n in range(rows)])
    assert sorted(select("SELECT id, twice FROM seen")) == [(n, 2 * n) for n in range(rows)]
    _check_files(folder, files)
    return rows, cuts


def _retry_rows_set_aside(folder):
    """Ten kills in a row during one step's turns make it set its rows aside."""
    command = [sys.executable, "-m", "headrace", "queues", "retry", "crash.flow.json"]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)


def _check_files(folder, files):
    assert (len(list((folder / "done").iterdir())), list((folder / "inbox").iterdir())) == (files, [])
    assert not (left := list(folder.glob("**/.headrace-*"))), left


def _cut_short(folder):
    [queues] = folder.glob(".headrace/queues/*")
    with closing(sqlite3.connect(queues / "queues.db")) as db:
        has_intent = bool(db.execute("SELECT 1 FROM intents").fetchall())
    is_in_turn = any(any(path.read_bytes()) for path in queues.glob("steps/*/strikes"))
    return Counter(turn=int(is_in_turn), commit=int(has_intent))

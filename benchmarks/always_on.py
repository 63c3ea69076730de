"""Measures always-on flows, and prints those tables of docs/performance.md. It needs Linux, and `wrk`."""

import argparse
import filecmp
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from run import HEADRACE, HERE, OUTPUTS, Command, compare, make_input, measure, split

CONNECTIONS = 64
POST = """wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = '{"sensor": "weir-7", "level": 1.25, "count": 12}'
"""
FILE_BY_FILE = """
import os, sys, pathlib, polars as pl
os.chdir(sys.argv[1])
os.mkdir("done")
with open("out.csv", "ab") as out:
    for path in sorted(pathlib.Path("inbox").iterdir()):
        pl.read_csv(path).filter(pl.col("score") >= 0).write_csv(out, include_header=not os.fstat(out.fileno()).st_size)
        os.fsync(out)
        path.rename("done/" + path.name)
"""


def a_file(scratch: Path, rows: int, rounds: int) -> None:
    source, state = make_input(rows, scratch), scratch / "state"
    ran, started = split(source, scratch / "run"), split(source, scratch / "start")

    def prepare() -> None:
        for folder in (state, scratch / "start"):
            shutil.rmtree(folder, ignore_errors=True)

    commands = {"`run`": ran, "`start`": [HEADRACE, "start", *started[2:], "--once", "films", "--until-idle"]}
    compare(f"{rows:,} rows", commands, rounds, prepare)
    if filecmp.cmpfiles(scratch / "run", scratch / "start", OUTPUTS, shallow=False)[0] != list(OUTPUTS):
        sys.exit("the outputs differ")


def small_files(scratch: Path, count: int, rounds: int) -> None:
    """Files of ten rows are read, filtered, appended to one file and moved. One file alone shows the start-up."""
    inbox, text = scratch / "inbox", make_input(10, scratch).read_text()
    steps = {
        "watch": {"type": "watch_files", "path": "./inbox/*.csv", "settle": "1ms"},
        "read": {"type": "read_csv", "path": {"formula": "in.path"}},
        "good": {"type": "filter", "condition": "in.score >= 0"},
        "out": {"type": "write_csv", "path": "./out.csv"},
        "move": {"type": "move_files", "to": "./done/"},
    }
    flow = flow_file(scratch, steps, "watch -> read", "read -> good", "good.true -> out", "watch -> move")

    def seconds(command: Command, files: int) -> float:
        for folder in (scratch / "state", scratch / "done", inbox):
            shutil.rmtree(folder, ignore_errors=True)
        (scratch / "out.csv").unlink(missing_ok=True)
        inbox.mkdir()
        for number in range(files):
            (inbox / f"{number:06}.csv").write_text(text)
        spent = measure(command).seconds
        if (scratch / "out.csv").read_text().count("\n") != 1 + 10 * files or any(inbox.iterdir()):
            sys.exit("not every file was loaded and moved")
        return spent

    commands = {
        "Polars, a file at a time, with no record of what is done": [sys.executable, "-c", FILE_BY_FILE, scratch],
        "`start`": [HEADRACE, "start", flow, "--until-idle"],
    }
    print(f"\n| {count:,} small files | Milliseconds a file |\n|---|--:|")
    for name, command in commands.items():
        each = statistics.median(seconds(command, count + 1) - seconds(command, 1) for _ in range(rounds)) / count
        print(f"| {name} | {1000 * each:.1f} |", flush=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def flow_file(scratch: Path, steps: dict[str, dict[str, object]], *hops: str, **top: object) -> Path:
    hops = hops or tuple(f"{a} -> {b}" for a, b in pairwise(steps))
    (path := scratch / "it.flow.json").write_text(json.dumps({"headrace": 1, **top, "steps": steps, "hops": hops}))
    return path


@contextmanager
def serving(command: Command, port: int) -> Iterator[int]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()


def accepted(scratch: Path, port: int, seconds: int, connections: int = CONNECTIONS) -> int:
    (script := scratch / "post.lua").write_text(POST)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, f"http://127.0.0.1:{port}/"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    refused = re.search(r"Non-2xx or 3xx responses: (\d+)", said)
    return int(re.search(r"(\d+) requests in", said)[1]) - int(refused[1] if refused else 0)


def requests(scratch: Path, seconds: int, rounds: int) -> None:
    port, out = free_port(), scratch / "out.csv"
    listen, sink = {"type": "http_listen", "port": port}, {"type": "write_csv", "path": str(out)}
    flows = {
        "`http_listen`, with the rows left in its queue": {
            "listen": listen,
            "rest": {"type": "dummy", "enabled": False, "queue": {"max_rows": 10**8, "max_size": "9GB"}},
        },
        "`http_listen`, `parse` and `write_csv`": {
            "listen": listen,
            "parse": {"type": "parse", "field": "body", "format": "json"},
            "only": {"type": "select", "drop": ["headers"]},
            "sink": sink,
        },
    }
    rates: dict[str, list[float]] = {name: [] for name in ("Bare uvicorn", *flows)}
    for _ in range(rounds):
        with serving([sys.executable, HERE / "bare_server.py", str(port)], port):
            rates["Bare uvicorn"].append(accepted(scratch, port, seconds) / seconds)
        for name, steps in flows.items():
            shutil.rmtree(scratch / "state", ignore_errors=True)
            out.unlink(missing_ok=True)
            with serving(command := [HEADRACE, "start", flow_file(scratch, steps)], port):
                rates[name].append((count := accepted(scratch, port, seconds)) / seconds)
            if "sink" in steps:
                subprocess.run([*command, "--until-idle", "--log-level", "error"], check=True)
                # Those that were under way when wrk stopped are stored, and not counted.
                if not count <= out.read_bytes().count(b"\n") - 1 <= count + CONNECTIONS:
                    sys.exit("the file does not have the requests that were accepted")
    print(f"\n| {CONNECTIONS} connections | Accepted a second | Against the first |\n|---|--:|--:|")
    for name, own in rates.items():
        ratio = statistics.median(a / b for a, b in zip(own, rates["Bare uvicorn"], strict=True))
        print(f"| {name} | {statistics.median(own):,.0f} | {ratio:.2f} |", flush=True)


def soak(scratch: Path, minutes: int) -> None:
    port, inbox = free_port(), scratch / "inbox"
    inbox.mkdir()
    films = make_input(20_000, scratch)
    steps = {
        "listen": {"type": "http_listen", "port": port},
        "parse": {"type": "parse", "field": "body", "format": "json"},
        "fork": {"type": "fork_enrichment"},
        "when": {"type": "calculate", "fields": {"seen": "time.now"}},
        "join": {"type": "join_enrichment"},
        "merge": {"type": "merge_content", "by": ["sensor"], "max_rows": 500},
        "bins": {"type": "select", "fields": ["sensor", "row_count"]},
        "table": {"type": "write_table", "database": "db", "table": "bins"},
        "watch": {"type": "watch_files", "path": f"{inbox}/*.csv"},
        "read": {"type": "read_csv", "path": {"formula": "in.path"}},
        "totals": {"type": "group", "by": ["year"], "aggregates": {"films": "count()"}},
        "file": {"type": "write_csv", "path": str(scratch / "totals.csv")},
        "delete": {"type": "delete_files"},
    }
    chains = (
        "listen parse fork.original join.original",
        "fork.enrichment when join.enrichment",
        "join merge bins table",
    )
    chains += ("watch read totals file", "watch delete")
    hops = [
        f"{a} -> {b if b.startswith('join.') else b.partition('.')[0]}"
        for chain in map(str.split, chains)
        for a, b in pairwise(chain)
    ]
    flow = flow_file(scratch, steps, *hops, services={"db": {"type": "database"}})
    print("\n| Minute | Requests so far | Files so far | Memory, MB | State on disk, MB |\n|--:|--:|--:|--:|--:|")
    with serving([HEADRACE, "start", flow], port) as pid:
        count = files = 0
        for minute in range(1, minutes + 1):
            memory, disk = 0.0, 0.0
            for _ in range(30):
                shutil.copy(films, inbox / f"{(files := files + 1)}.csv")
                count += accepted(scratch, port, 2, connections=16)
                memory, disk = max(memory, resident(pid)), max(disk, megabytes_in(scratch / "state"))
            print(f"| {minute} | {count:,} | {files} | {memory:.0f} | {disk:.0f} |", flush=True)
        time.sleep(70)
        before = cpu_seconds(pid)
        time.sleep(30)
        disk = megabytes_in(scratch / "state")
        idle = (cpu_seconds(pid) - before) / 30
        print(f"\nIdle afterwards: {idle:.1%} of a core, {resident(pid):.0f} MB, {disk:.0f} MB on disk")


def resident(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 10**6


def cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def megabytes_in(folder: Path) -> float:
    total = 0
    for path in (Path(top, name) for top, _, names in os.walk(folder) for name in names):
        with suppress(OSError):
            total += path.stat().st_size
    return total / 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["file", "files", "requests", "soak"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--minutes", type=int, default=10)
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HEADRACE_HOME"] = str(Path(folder, "state"))
            if part == "file":
                a_file(Path(folder), 1_000_000, options.rounds)
            elif part == "files":
                small_files(Path(folder), 1000, options.rounds)
            elif part == "requests":
                requests(Path(folder), options.seconds, options.rounds)
            else:
                soak(Path(folder), options.minutes)


if __name__ == "__main__":
    main()

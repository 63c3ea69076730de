"""Measures how quickly the API answers while a large run is under way, and prints that table of docs/performance.md."""

import argparse
import asyncio
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

from always_on import free_port, serving
from run import HEADRACE, HERE, make_input

CLIENTS = 50
PASSWORD = "only for the benchmark"
PATHS = (
    "/api/flows",
    "/api/runs?limit=10",
    "/api/runs/1",
    "/api/runs/1/log",
    "/api/runs/1/rows/films?limit=50",
    "/api/me",
)


class Client:
    """As light as can be, since it shares the cores with what it measures."""

    def __init__(self, port: int, token: str = "") -> None:
        self._port, self._token = port, token

    async def __aenter__(self) -> "Client":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()

    async def ask(self, path: str, body: str = "", kind: str = "json") -> bytes:
        self._writer.write(
            f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self._token}\r\n"
            f"Content-Type: application/{kind}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await self._reader.readuntil(b"\r\n\r\n")
        content = await self._reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
        if head[9:10] != b"2":
            sys.exit(f"{path}: {content.decode()}")
        return content


async def a_run(port: int, token: str, source: Path) -> float:
    """Its seconds."""
    order = {"flow": "split.flow.yaml", "parameters": {"source": str(source), "folder": "out"}}
    async with Client(port, token) as client:
        run = json.loads(await client.ask("/api/runs", json.dumps(order)))
        while run["status"] == "RUNNING":
            await asyncio.sleep(0.05)
            run = json.loads(await client.ask(f"/api/runs/{run['run_id']}"))
    if run["status"] != "FINISHED_OK":
        sys.exit(run["error_message"])
    return run["duration_ms"] / 1000


async def during(work: Awaitable[Any], port: int, token: str, pause: float) -> tuple[list[float], float, Any]:
    """The milliseconds of each answer, how many came a second, and what the work gave."""
    times, task, began = list[float](), asyncio.ensure_future(work), time.perf_counter()

    async def keep_asking(dice: random.Random) -> None:
        async with Client(port, token) as client:
            while await asyncio.sleep(dice.uniform(0, 2 * pause), True) and not task.done():
                start = time.perf_counter()
                await client.ask(dice.choice(PATHS))
                times.append((time.perf_counter() - start) * 1000)

    clients = asyncio.gather(*(keep_asking(random.Random(seed)) for seed in range(CLIENTS)))
    result, rate = await task, len(times) / (time.perf_counter() - began)
    await clients
    return times, rate, result


async def measure(port: int, source: Path, rounds: int) -> None:
    async with Client(port) as client:
        form = f"grant_type=password&username=bench&password={PASSWORD}"
        token = json.loads(await client.ask("/api/token", form, "x-www-form-urlencoded"))["access_token"]
    alone = statistics.median([await a_run(port, token, source) for _ in range(3)])
    await during(asyncio.sleep(3), port, token, 0)
    print(f"With no clients, the run takes {alone:.1f} s.\n")
    print(f"| {CLIENTS} clients ask | Answers a second | Idle, ms | In a run, ms | Ratio | Worst round | The run, s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, pause in (("Once a second", 1), ("Four times a second", 0.25), ("Without a pause", 0)):
        found = []
        for _ in range(rounds):
            quiet, _, _ = await during(asyncio.sleep(5), port, token, pause)
            busy, rate, seconds = await during(a_run(port, token, source), port, token, pause)
            idle, loaded = (statistics.quantiles(times, n=20)[-1] for times in (quiet, busy))
            found.append((rate, idle, loaded, loaded / idle, seconds))
        rate, idle, loaded, ratio, seconds = map(statistics.median, zip(*found, strict=True))
        worst = max(each[3] for each in found)
        print(f"| {name} | {rate:,.0f} | {idle:.1f} | {loaded:.1f} | {ratio:.2f} | {worst:.2f} | {seconds:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, port = make_input(options.rows, Path(folder)), free_port()
        shutil.copy(HERE / "split.flow.yaml", folder)
        add = [HEADRACE, "users", "add", "bench", "--role", "admin", "--project", folder]
        subprocess.run(add, input=PASSWORD, text=True, check=True, capture_output=True)
        with serving([HEADRACE, "serve", folder, "--port", str(port), "--no-browser"], port):
            asyncio.run(measure(port, source, options.rounds))


if __name__ == "__main__":
    main()

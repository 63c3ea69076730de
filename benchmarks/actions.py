"""Measures the steps that call servers, manage files and run programs, and prints that table of docs/performance.md.

Each is a whole `headrace run`, beside a Python program that does the same, with the same libraries and as durably.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from run import HEADRACE, measure

BY_HAND = """
import os, shutil, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
count, url, smtp_port = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
names = sorted(os.listdir("in"))
def sync(path):
    os.fsync(descriptor := os.open(path, os.O_RDONLY))
    os.close(descriptor)
def publish(write):
    for name in names:
        write(name, f"out/.{name}")
        sync(f"out/.{name}")
    for name in names:
        os.rename(f"out/.{name}", f"out/{name}")
    sync("out")
"""
HTTP = "import httpx2\nclient = httpx2.Client()\n"
MAIL = """
import smtplib
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
with smtplib.SMTP("127.0.0.1", smtp_port) as server:
    for at in range(count):
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = "mill@example.com", f"n{at}@example.com", f"Order {at}"
        message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="example.com")
        message.set_content("It has been sent.")
        server.send_message(message)
"""
PAGES = """
page = 1
while client.get(f"{url}/pages/{count}", params={"page": page}).raise_for_status().json()["items"]:
    page += 1
"""
COMMAND = "lambda at: subprocess.run(['echo', str(at)], capture_output=True, check=True)"
CHILD = {"headrace": 1, "steps": {"rows": {"type": "generate", "count": 1}}}


class Case(NamedTuple):
    count: int
    """How many rows, files or pages there are."""
    steps: list[Mapping[str, Any]]
    """A chain of steps."""
    by_hand: str


def formula(text: str) -> dict[str, str]:
    return {"formula": text}


ROWS = {"type": "generate", "count": "$(count)"}
FILES = {"type": "list_files", "path": "./in/"}
GET = {"type": "http_request", "url": "$(url)/orders/{id}", "path_params": {"id": "in.index"}}
ECHO = {"type": "run_command", "command": ["echo", formula('"" .. in.index')]}
CASES = {
    "http_request: GET": Case(
        4000,
        [ROWS, GET],
        HTTP + "list(ThreadPoolExecutor(8).map(lambda at: client.get(f'{url}/orders/{at}').text, range(count)))",
    ),
    "http_request: POST": Case(
        4000,
        [ROWS, GET | {"body": {"id": formula("in.index")}}],
        HTTP + "[client.post(f'{url}/orders/{at}', json={'id': at}).text for at in range(count)]",
    ),
    "http_request: pages": Case(
        2000,
        [{"type": "http_request", "url": "$(url)/pages/$(count)", "paging": {"by": "page", "items": "items"}}],
        HTTP + PAGES,
    ),
    "send_mail": Case(
        2000,
        [
            ROWS,
            {
                "type": "send_mail",
                "smtp": "mail",
                "to": formula('"n" .. in.index .. "@example.com"'),
                "subject": formula('"Order " .. in.index'),
                "body": "It has been sent.",
            },
        ],
        MAIL,
    ),
    "list_files": Case(
        20_000, [FILES], "import polars as pl\npl.DataFrame([os.stat(f'in/{n}')[6:9] for n in names], orient='row')"
    ),
    "copy_files": Case(
        5000,
        [FILES, {"type": "copy_files", "to": "./out/"}],
        "publish(lambda name, to: shutil.copy2(f'in/{name}', to))",
    ),
    "move_files": Case(
        5000,
        [FILES, {"type": "move_files", "to": "./out/"}],
        "[shutil.move(f'in/{name}', 'out') for name in names]\nsync('out'), sync('in')",
    ),
    "delete_files": Case(
        5000, [FILES, {"type": "delete_files"}], "[os.unlink(f'in/{name}') for name in names]\nsync('in')"
    ),
    "read_file": Case(
        5000,
        [{"type": "read_file", "path": "./in/*"}],
        "import polars as pl\npl.Series([open(f'in/{name}').read() for name in names])",
    ),
    "write_file": Case(
        5000,
        [
            ROWS | {"fields": {"index": "in.index", "content": '"Order " .. in.index'}},
            {"type": "write_file", "path": formula('"./out/" .. in.index .. ".txt"')},
        ],
        "publish(lambda name, to: open(to, 'w').write(f'Order {name}'))",
    ),
    "run_command": Case(1000, [ROWS, ECHO], f"list(map({COMMAND}, range(count)))"),
    "run_command: 4 at once": Case(
        1000, [ROWS, ECHO | {"executors": 4}], f"list(ThreadPoolExecutor(4).map({COMMAND}, range(count)))"
    ),
    "loop": Case(
        10,
        [{"type": "loop", "flow": "./child.flow.json", "while": "loop.count < params.count"}],
        f"[subprocess.run([{str(HEADRACE)!r}, 'run', 'child.flow.json'], check=True) for _ in range(count)]",
    ),
    "sleep": Case(
        2000, [ROWS, {"type": "sleep", "duration": "1ms"}], "import time\n[time.sleep(0.001) for _ in range(count)]"
    ),
    "barrier": Case(
        10_000_000,
        [ROWS, {"type": "barrier", "condition": "in.index >= 0"}],
        "import polars as pl\n(pl.int_range(count, eager=True) >= 0).sum()",
    ),
}


class Servers:
    """An HTTP and an SMTP server on loopback, which do as little as they can, and count what they get."""

    def __init__(self) -> None:
        self.received = Counter[str]()
        loop = asyncio.new_event_loop()
        servers = (
            loop.run_until_complete(asyncio.start_server(each, "127.0.0.1")) for each in (self._http, self._smtp)
        )
        self.http_port, self.smtp_port = (server.sockets[0].getsockname()[1] for server in servers)
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _http(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
            await reader.readexactly(int(length[1]) if length else 0)
            last, page = map(int, found.groups()) if (found := re.search(rb"(\d+)\?page=(\d+)", line)) else (1, 1)
            items = (b'{"id":%d,"shop":"Mill"}' % (50 * page + at) for at in range(50 if page <= last else 0))
            body = b'{"items":[%b]}' % b",".join(items) if found else b'{"state":"paid"}'
            self.received["requests"] += 1
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        writer.close()

    async def _smtp(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b"220 ready\r\n")
        while command := (await reader.readline())[:4].upper():
            if command == b"DATA":
                writer.write(b"354 go on\r\n")
                await reader.readuntil(b"\r\n.\r\n")
                self.received["messages"] += 1
            writer.write(b"221 bye\r\n" if command == b"QUIT" else b"250 ok\r\n")
        writer.close()


def flow_of(case: Case, count: int, servers: Servers) -> str:
    steps = {f"step{at}": step for at, step in enumerate(case.steps)}
    flow = {
        "headrace": 1,
        "parameters": {"count": {"type": "long", "default": count}, "url": f"http://127.0.0.1:{servers.http_port}"},
        "services": {
            "mail": {"type": "smtp", "host": "127.0.0.1", "port": servers.smtp_port, "from": "mill@example.com"}
        },
        "steps": steps,
        "hops": [" -> ".join(pair) for pair in pairwise(steps)],
    }
    return json.dumps(flow)


def prepare(title: str, count: int) -> None:
    for folder in map(Path, ("in", "out")):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    for at in range(count if "_file" in title else 0):
        Path(f"in/{at}.txt").write_text(f"Order {at}\n" * 20)
    os.sync()


def timings(title: str, count: int, servers: Servers, rounds: int) -> list[float]:
    """The median seconds by hand and by a flow. Both must leave the same files, and send as much."""
    case, url = CASES[title], f"http://127.0.0.1:{servers.http_port}"
    Path("case.flow.json").write_text(flow_of(case, count, servers))
    by_hand = [sys.executable, "-c", BY_HAND + case.by_hand, str(count), url, str(servers.smtp_port)]
    measured, effects = [], []
    for command in (by_hand, [HEADRACE, "run", "case.flow.json"]) * rounds:
        prepare(title, count)
        servers.received.clear()
        measured.append(measure(command).seconds)
        effects.append((sorted(Path().glob("*/*.txt")), servers.received.copy()))
    if any(each != effects[0] for each in effects):
        sys.exit(f"{title}: the effects differ")
    return [statistics.median(measured[at::2]) for at in (0, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="A regex for the cases to measure.")
    parser.add_argument("--scale", type=float, default=1, help="A factor for the counts.")
    parser.add_argument("--rounds", type=int, default=3)
    options, servers = parser.parse_args(), Servers()
    print("\n| Step | Count | By hand, seconds | Headrace, seconds | Ratio | Ratio, less start-up |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"HEADRACE_HOME": str(Path(folder, "state")), "no_proxy": "127.0.0.1"}
        Path("child.flow.json").write_text(json.dumps(CHILD))
        for title in filter(re.compile(options.only).search, CASES):
            count = round(CASES[title].count * options.scale)
            (hand, own), (one_by_hand, one) = (timings(title, each, servers, options.rounds) for each in (count, 1))
            cells = f"{hand:.2f} | {own:.2f} | {own / hand:.1f} | {(own - one) / (hand - one_by_hand):.1f}"
            print(f"| {title} | {count:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

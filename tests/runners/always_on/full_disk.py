"""Fills the disk under a flow that listens. It is run by a test, in a folder that is a small disk."""

import json
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from always_on_support import post
from servers import free_port
from support import wait_until

port, numbers, accepted = free_port(), count(), []
steps = {
    "listen": {"type": "http_listen", "port": port},
    "only": {"type": "select", "fields": ["body"]},
    "sink": {"type": "write_csv", "path": "./out.csv"},
}
Path("a.flow.json").write_text(json.dumps({"headrace": 1, "steps": steps, "hops": ["listen -> only", "only -> sink"]}))


def send():
    with suppress(ConnectionRefusedError):
        if (status := post(port, body := f"{next(numbers)}{'.' * 2000}")) == 202:
            accepted.append(body)
        return status


def written():
    return Path("out.csv").read_text().split()[1:] if Path("out.csv").exists() else []


with subprocess.Popen([*sys.argv[1:], "start", "a.flow.json"]) as process:
    try:
        wait_until(lambda: send() == 202)
        for _ in range(3):
            assert {send() for _ in range(60)} == {202}
            # At once, so that rows are on their way when no byte is left.
            with suppress(OSError), Path("filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(2**20))
            wait_until(lambda: send() == 503)
            assert 202 not in {send() for _ in range(300)}
            Path("filler").unlink()
            wait_until(lambda: send() == 202)
        wait_until(lambda: len(written()) >= len(accepted))
        assert process.poll() is None
    finally:
        process.terminate()
assert written() == accepted
print("all there, once")

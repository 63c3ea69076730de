"""Measures what a job costs, and prints that table of docs/performance.md."""

import argparse
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

from run import EXAMPLE, HEADRACE, Command, compare

import headrace


def parent(scratch: Path, jobs: int, executors: int) -> Command:
    steps = {
        "tokens": {"type": "generate", "count": jobs},
        "jobs": {"type": "run_flow", "flow": str(EXAMPLE), "executors": executors},
    }
    path = scratch / f"{jobs}-on-{executors}.flow.json"
    path.write_text(json.dumps({"headrace": 1, "steps": steps, "hops": ["tokens -> jobs"]}))
    return [HEADRACE, "run", path]


def by_hand(jobs: int, executors: int) -> Command:
    return ["sh", "-c", f"seq {jobs} | xargs -P {executors} -I @@ {shlex.join(map(str, [HEADRACE, 'run', EXAMPLE]))}"]


def check_all_finished(jobs: int) -> None:
    statuses = [child.status for child in headrace.Run.load().children]
    if statuses != ["FINISHED_OK"] * jobs:
        sys.exit(f"of {jobs} jobs, {statuses.count('FINISHED_OK')} finished")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HEADRACE_HOME"] = str(Path(folder, "state"))
        for jobs, executors, times in ((40, 1, rounds), (200, 4, 1)):
            commands = {"By hand": by_hand(jobs, executors), "As jobs": parent(Path(folder), jobs, executors)}
            compare(f"{jobs} runs, {executors} at once", commands, times)
            check_all_finished(jobs)


if __name__ == "__main__":
    main()

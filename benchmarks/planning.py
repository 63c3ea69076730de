"""Measures what each step and each field adds to a flow with few rows, and prints that table of docs/performance.md."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from itertools import cycle, islice, pairwise
from pathlib import Path

from films import films
from run import HEADRACE, Command, measure

ROWS, STEPS, COPIES = 100, 200, 125
STEP_PAIRS = [
    (
        {"type": "filter", "condition": 'in.score >= 0 && in.title != "N"'},
        '.filter((c("score") >= 0) & (c("title") != "N"))',
    ),
    (
        {"type": "calculate", "fields": {"votes": "if in.score > N then in.votes + 1 else in.year * 2"}},
        '.with_columns(votes=pl.when(c("score") > N).then(c("votes") + 1).otherwise(c("year") * 2))',
    ),
    (
        {"type": "calculate", "fields": {"studio": 'strings.trim(in.title) .. "N"'}},
        '.with_columns(studio=c("title").str.strip_chars() + "N")',
    ),
]
"""Steps, each with the same in Polars. `N` stands for the step's number, so that no two are the same."""


def commands(scratch: Path, step_count: int, copies: int) -> dict[str, Command]:
    """A flow of this many steps, on a file with this many copies of the films' fields."""
    name, frame = f"{step_count}-{copies}", films(0, ROWS)
    source, result = scratch / f"{name}.csv", scratch / "result.csv"
    frame.hstack([each.alias(f"{each.name}{copy}") for copy in range(1, copies) for each in frame]).write_csv(source)
    pairs = list(enumerate(islice(cycle(STEP_PAIRS), step_count)))
    steps = {"read": {"type": "read_csv", "path": str(source)}}
    steps |= {f"step{at}": json.loads(json.dumps(step).replace("N", str(at))) for at, (step, _) in pairs}
    steps["write"] = {"type": "write_csv", "path": str(result)}
    hops = [f"{a}{'.true' if steps[a]['type'] == 'filter' else ''} -> {b}" for a, b in pairwise(steps)]
    (flow := scratch / f"{name}.flow.json").write_text(json.dumps({"headrace": 1, "steps": steps, "hops": hops}))
    calls = "".join(f"rows = rows{call.replace('N', str(at))}\n" for at, (_, call) in pairs)
    start = f"import polars as pl\nc, rows = pl.col, pl.scan_csv({str(source)!r}, try_parse_dates=True)\n"
    return {
        "Polars": [sys.executable, "-c", f"{start}{calls}rows.sink_csv({str(result)!r})"],
        "`check`": [HEADRACE, "check", flow],
        "`run`": [HEADRACE, "run", flow],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["HEADRACE_HOME"] = str(scratch / "state")
        least, long, wide = commands(scratch, 1, 1), commands(scratch, 1 + STEPS, 1), commands(scratch, 1, 1 + COPIES)
        print("| Milliseconds for each further | Step | Field |\n|---|--:|--:|")
        for name in least:
            seconds = [[measure(each[name]).seconds for each in (least, long, wide)] for _ in range(rounds)]
            base, with_steps, with_fields = map(statistics.median, zip(*seconds, strict=True))
            step, field = (with_steps - base) / STEPS, (with_fields - base) / (COPIES * films(0, 0).width)
            print(f"| {name} | {1000 * step:.2f} | {1000 * field:.2f} |", flush=True)


if __name__ == "__main__":
    main()

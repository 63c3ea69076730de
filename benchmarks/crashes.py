"""Kills a flow that keeps running again and again, and checks that no row is lost or repeated."""

import argparse
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from crashing import crash
from servers import PASSWORD, Postgresql


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="postgresql")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.database == "postgresql":
            with Postgresql() as server:
                service = {"type": "database", "url": server.url("postgres"), "password": PASSWORD}
                rows, cuts = crash(folder, service, server.execute, options.kills, options.seed)
        else:
            with closing(sqlite3.connect(folder / "db.db")) as db:
                rows, cuts = crash(folder, {"type": "database"}, db.execute, options.kills, options.seed)
    print(
        f"{options.kills} kills, {cuts['turn']} in a step's turn and {cuts['commit']} in a commit to the table or the "
        f"files: each of {rows:,} rows is in the file once, and in {options.database} once"
    )


if __name__ == "__main__":
    main()

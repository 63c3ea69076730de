"""Measures loading and reading tables, and prints those tables of docs/performance.md."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from run import HEADRACE, HERE, Command, compare, make_input

sys.path.append(str(HERE.parent / "tests"))
from servers import Mariadb, Postgresql

COLUMNS = "id bigint, year bigint, score bigint, title text, votes bigint, gross float8, released date, studio text"
SAME_ROWS = "import sys, polars as pl; sys.exit(not pl.read_parquet(sys.argv[1]).equals(pl.read_parquet(sys.argv[2])))"


def flow(name: str, url: str, *parameters: str) -> Command:
    return [HEADRACE, "run", HERE / f"{name}.flow.yaml", *(f"-p{each}" for each in (f"url={url}", *parameters))]


def peer(name: str, url: str, path: Path) -> Command:
    return [sys.executable, HERE / "database_peers.py", name, url, path]


def emptying(server: Postgresql, rule: str = "") -> Callable[[], None]:
    return lambda: server.execute("DROP TABLE IF EXISTS films", f"CREATE TABLE films ({COLUMNS}{rule})", "CHECKPOINT")


def expect(server: Postgresql, rows: int) -> None:
    if (found := server.execute("SELECT count(*) FROM films")) != [(rows,)]:
        sys.exit(f"the table has {found} rows, and not {rows}")


def in_and_out(server: Postgresql, url: str, rows: int, scratch: Path, rounds: int) -> None:
    source, results = make_input(rows, scratch), [scratch / f"{name}.parquet" for name in ("adbc", "headrace")]
    loads = {"Bare `COPY`": peer("copy", url, source), "Headrace": flow("load", url, f"source={source}")}
    compare(f"{rows:,} rows in", loads, rounds, emptying(server))
    expect(server, rows)
    server.execute("VACUUM ANALYZE films", "CHECKPOINT")
    reads = {"ADBC": peer("adbc", url, results[0]), "Headrace": flow("unload", url, f"result={results[1]}")}
    compare(f"{rows:,} rows out", reads, rounds)
    if subprocess.run([sys.executable, "-c", SAME_ROWS, *results]).returncode:
        sys.exit("ADBC and Headrace read different rows")


def with_refusals(server: Postgresql, url: str, rows: int, scratch: Path, rounds: int) -> None:
    load = flow("load", url, f"source={scratch / f'{rows}.csv'}")
    rules = iter([", CHECK (id % 100000 <> -1)", ", CHECK (id % 100000 <> 77777)"] * rounds)
    commands = {"None refused": load, "One refused in 100,000": load}
    compare(f"{rows:,} rows in", commands, rounds, lambda: emptying(server, next(rules))())
    expect(server, rows - len(range(77_777, rows, 100_000)))


def elsewhere(name: str, url: str, rows: int, scratch: Path) -> None:
    commands = {
        "In": flow("load", url, f"source={scratch / f'{rows}.csv'}"),
        "Upsert of the same": [*flow("load", url, f"source={scratch / f'{rows}.csv'}"), "--set", "load.mode=upsert"],
        "Out": flow("unload", url, f"result={scratch / 'other.parquet'}"),
    }
    commands["In"] = [*commands["In"], "--set", "load.keys=id"]
    compare(f"{name}, {rows:,} rows with a key", commands, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--quick", action="store_true", help="only PostgreSQL, at the one size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Postgresql(is_odd=False) as server:
        scratch, url = Path(folder), server.own_url().replace("+psycopg", "")
        os.environ["HEADRACE_HOME"] = str(scratch / "state")
        in_and_out(server, url, options.rows, scratch, options.rounds)
        with_refusals(server, url, options.rows, scratch, options.rounds)
        if options.quick:
            return
        in_and_out(server, url, 10 * options.rows, scratch, 1)
        server.execute("DROP TABLE films")
        elsewhere("PostgreSQL", url, options.rows, scratch)
        elsewhere("SQLite", f"sqlite:///{scratch}/films.db", options.rows, scratch)
        with Mariadb(is_odd=False) as other:
            other.execute("CREATE DATABASE bench")
            elsewhere("MariaDB", f"{other.own_url()}/bench", options.rows, scratch)


if __name__ == "__main__":
    main()

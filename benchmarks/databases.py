"""Measures loading, changing and reading tables beside hand-written programs, for docs/performance.md."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import database_peers as peers
from run import HEADRACE, HERE, Command, compare, make_input

sys.path.append(str(HERE.parent / "tests"))
from servers import Mariadb, Postgresql

DATABASES = {"postgresql": peers.Postgresql, "mariadb": peers.Mariadb, "sqlite": peers.Sqlite}
COLUMNS = (
    "id bigint PRIMARY KEY, year bigint, score bigint, title text, votes bigint, gross float8, released date, "
    "studio text"
)
TOTALS = "SELECT count(*), sum(id), sum(votes), count(studio), sum(length(title)) FROM films"
SAME_ROWS = (
    "import sys, polars as pl; a, b = (pl.read_parquet(each).sort('id') for each in sys.argv[1:]); "
    "sys.exit(not a.equals(b))"
)
MOST_REFUSED = 20_000


class Write(NamedTuple):
    """A job that writes the films' CSV to a table, which first has the result of `before`, or else no rows."""

    mode: str
    before: str | None = None


WRITES = {
    "in": Write("insert"),
    "upsert-new": Write("upsert"),
    "upsert-same": Write("upsert", "votes"),
    "upsert-few": Write("upsert", "CASE WHEN id % 100 = 0 THEN -1 ELSE votes END"),
    "upsert-all": Write("upsert", "-1"),
    "update": Write("update", "-1"),
    "delete": Write("delete", "votes"),
}
JOBS = (*WRITES, "out", "bind", "refused", "rarely-refused")


@contextmanager
def started(name: str, scratch: Path) -> Iterator[str]:
    """Starts a database with its default settings, and gives its URL."""
    if name == "sqlite":
        yield f"sqlite:///{scratch}/films.db"
    elif name == "postgresql":
        with Postgresql(is_odd=False) as server:
            yield server.own_url().replace("+psycopg", "")
    else:
        with Mariadb(is_odd=False) as server:
            server.execute("CREATE DATABASE bench")
            yield f"{server.own_url().replace('+pymysql', '')}/bench"


class Bench:
    """Runs jobs on one database. Its table `original` has the films, from which `films` is filled before each run."""

    def __init__(self, name: str, url: str, source: Path, rows: int, rounds: int) -> None:
        self.name, self.url, self.source, self.rows, self.rounds = name, url, source, rows, rounds
        self.reset()
        subprocess.run(self.peer("insert", source), check=True)
        self.totals = self.sql(TOTALS)
        self.sql("ALTER TABLE films RENAME TO original")

    def sql(self, *statements: str) -> list[tuple[object, ...]]:
        with closing(DATABASES[self.name].connect(self.url)) as connection:
            if self.name == "postgresql":
                connection.autocommit = True
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            found = list(cursor.fetchall()) if cursor.description else []
            connection.commit()
            return found

    def reset(self, votes: str | None = None, rule: str = "") -> None:
        self.sql("DROP TABLE IF EXISTS films", f"CREATE TABLE films ({COLUMNS}{rule})")
        if votes:
            selected = ", ".join(votes if name == "votes" else name for name in peers.NAMES)
            self.sql(f"INSERT INTO films SELECT {selected} FROM original")
        if self.name == "postgresql":
            self.sql(*(["VACUUM ANALYZE films"] if votes else []), "CHECKPOINT")

    def flow(self, name: str, parameter: str, *options: str) -> Command:
        return [HEADRACE, "run", HERE / f"{name}.flow.yaml", f"-purl={self.url}", f"-p{parameter}", *options]

    def peer(self, job: str, path: Path) -> Command:
        return [sys.executable, HERE / "database_peers.py", job, self.url, path]

    def run(self, job: str) -> None:
        title = f"{self.name}, {job}, {min(self.rows, MOST_REFUSED) if job == 'refused' else self.rows:,} rows"
        if job in WRITES:
            self.write(title, *WRITES[job])
        elif job in ("out", "bind"):
            self.read(title, job)
        elif job == "refused":
            self.refused(title)
        else:
            self.rarely_refused(title)

    def write(self, title: str, mode: str, before: str | None) -> None:
        flow = self.flow("load", f"source={self.source}", "--set", f"load.mode={mode}")
        compare(
            title, {"By hand": self.peer(mode, self.source), "Headrace": flow}, self.rounds, lambda: self.reset(before)
        )
        if self.sql(TOTALS) != ([(0, None, None, 0, None)] if mode == "delete" else self.totals):
            sys.exit("Headrace left the wrong rows")

    def read(self, title: str, job: str) -> None:
        self.reset("votes")
        results = [self.source.with_name(f"{name}.parquet") for name in ("peer", "headrace")]
        flow = self.flow("unload" if job == "out" else "query", f"result={results[1]}")
        compare(title, {"By hand": self.peer(job, results[0]), "Headrace": flow}, self.rounds)
        if subprocess.run([sys.executable, "-c", SAME_ROWS, *results]).returncode:
            sys.exit("the peer and Headrace read different rows")

    def refused(self, title: str) -> None:
        """Loads rows that are all in the table already."""
        self.reset("votes")
        source = make_input(min(self.rows, MOST_REFUSED), self.source.parent)
        commands = {"By hand": self.peer("refused", source), "Headrace": self.flow("load", f"source={source}")}
        compare(title, commands, self.rounds)
        if self.sql(TOTALS) != self.totals:
            sys.exit("Headrace changed the table")

    def rarely_refused(self, title: str) -> None:
        load = self.flow("load", f"source={self.source}")
        rules = iter([", CHECK (id % 100000 <> -1)", ", CHECK (id % 100000 <> 77777)"] * self.rounds)
        commands = {"None refused": load, "One refused in 100,000": load}
        compare(title, commands, self.rounds, lambda: self.reset(rule=next(rules)))
        if self.sql(TOTALS)[0][0] != self.rows - len(range(77_777, self.rows, 100_000)):
            sys.exit("Headrace left the wrong rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["HEADRACE_HOME"] = str(scratch / "state")
        source = make_input(options.rows, scratch)
        for name in options.databases:
            with started(name, scratch) as url:
                bench = Bench(name, url, source, options.rows, options.rounds)
                for job in options.jobs:
                    bench.run(job)


if __name__ == "__main__":
    main()

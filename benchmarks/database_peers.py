"""The database benchmark's work by hand: python database_peers.py JOB URL FILE.

Each takes the fastest way that was found for its database, and checks nothing that the database does not.
"""

import subprocess
import sys
from contextlib import closing, suppress
from urllib.parse import urlsplit

NAMES = ("id", "year", "score", "title", "votes", "gross", "released", "studio")
CHANGED = NAMES[1:]


def listed(pattern: str, names: tuple[str, ...] = CHANGED) -> str:
    return ", ".join(pattern.format(name) for name in names)


DIFFERS = f"({listed('films.{}')}) IS DISTINCT FROM ({listed('s.{}')})"


class Postgresql:
    """The file's bytes go to COPY unread, and ADBC reads."""

    upsert = (
        f"MERGE INTO films USING s ON films.id = s.id WHEN MATCHED AND {DIFFERS} "
        f"THEN UPDATE SET {listed('{0} = s.{0}')} WHEN NOT MATCHED THEN INSERT VALUES ({listed('s.{}', NAMES)})"
    )
    update = f"UPDATE films SET {listed('{0} = s.{0}')} FROM s WHERE films.id = s.id AND {DIFFERS}"
    delete = "DELETE FROM films USING s WHERE films.id = s.id"

    @staticmethod
    def write(url: str, source: str, change: str | None) -> None:
        import psycopg

        with psycopg.connect(url) as connection, open(source, "rb") as file:  # noqa: PTH123
            if change:
                connection.execute("CREATE TEMPORARY TABLE s (LIKE films)")
            with connection.cursor().copy(f"COPY {'s' if change else 'films'} FROM STDIN (FORMAT csv, HEADER)") as copy:
                while block := file.read(2**20):
                    copy.write(block)
            if change:
                connection.execute(f"ANALYZE s (id); {change}")

    @staticmethod
    def connect(url: str):
        import psycopg

        return psycopg.connect(url)

    @staticmethod
    def read(url: str, query: str):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetch_polars()


class Mariadb:
    """The file's bytes go to LOAD DATA LOCAL unread, and MariaDB's own client reads."""

    upsert = f"INSERT INTO films SELECT * FROM s ON DUPLICATE KEY UPDATE {listed('{0} = s.{0}')}"
    update = f"UPDATE films JOIN s USING (id) SET {listed('films.{0} = s.{0}')}"
    delete = "DELETE films FROM films JOIN s USING (id)"

    @staticmethod
    def write(url: str, source: str, change: str | None) -> None:
        with Mariadb.connect(url) as connection, connection.cursor() as cursor:
            if change:
                # An update is faster with a key in both tables. The others are faster with no key and no transaction.
                like = "LIKE films" if change == Mariadb.update else "ENGINE = Aria SELECT * FROM films LIMIT 0"
                cursor.execute(f"CREATE TEMPORARY TABLE s {like}")
            cursor.execute(
                f"LOAD DATA LOCAL INFILE %s INTO TABLE {'s' if change else 'films'} FIELDS TERMINATED BY ',' "
                f"OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES ({listed('{}', NAMES[:-1])}, @studio) "
                "SET studio = NULLIF(@studio, '')",
                [source],
            )
            if change:
                cursor.execute(change)
            connection.commit()

    @staticmethod
    def connect(url: str):
        import pymysql

        at = urlsplit(url)
        return pymysql.connect(
            host=at.hostname, port=at.port, user=at.username, database=at.path[1:], local_infile=True
        )

    @staticmethod
    def read(url: str, query: str):
        at = urlsplit(url)
        where = [f"-h{at.hostname}", f"-P{at.port}", f"-u{at.username}", at.path[1:]]
        options = ["--no-defaults", "--default-character-set=utf8mb4", "--batch", "--raw", "--quick"]
        text = subprocess.run(["mariadb", *options, *where, "-e", query], stdout=subprocess.PIPE, check=True).stdout
        import polars as pl

        types = {"released": pl.Date}
        return pl.read_csv(text, separator="\t", quote_char=None, null_values="NULL", schema_overrides=types)


class Sqlite:
    """Polars reads the file, and ADBC writes and reads."""

    upsert = (
        f"INSERT INTO films SELECT * FROM s WHERE true ON CONFLICT (id) DO UPDATE SET {listed('{0} = excluded.{0}')} "
        f"WHERE ({listed('{}')}) IS NOT ({listed('excluded.{}')})"
    )
    update = Postgresql.update.replace("IS DISTINCT FROM", "IS NOT")
    delete = "DELETE FROM films WHERE id IN (SELECT id FROM s)"

    @staticmethod
    def write(url: str, source: str, change: str | None) -> None:
        import polars as pl
        from adbc_driver_sqlite import dbapi

        with dbapi.connect(url.removeprefix("sqlite:///")) as connection, connection.cursor() as cursor:
            if change:
                cursor.adbc_ingest("s", pl.read_csv(source), temporary=True)
                cursor.execute(change)
            else:
                cursor.adbc_ingest("films", pl.read_csv(source), mode="append")
            connection.commit()

    @staticmethod
    def connect(url: str):
        import sqlite3

        return sqlite3.connect(url.removeprefix("sqlite:///"))

    @staticmethod
    def read(url: str, query: str):
        import polars as pl
        from adbc_driver_sqlite import dbapi

        with dbapi.connect(url.removeprefix("sqlite:///")) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetch_polars().with_columns(pl.col("released").str.to_date("%Y-%m-%d"))


def one_by_one(database: type, url: str, source: str) -> None:
    """Inserts each row alone, as is needed to learn why each is refused. Only PostgreSQL needs a savepoint for that."""
    import csv

    slots = ", ".join(["?" if database is Sqlite else "%s"] * len(NAMES))
    with closing(database.connect(url)) as connection, open(source, encoding="utf-8") as file:  # noqa: PTH123
        cursor, rows = connection.cursor(), csv.reader(file)
        next(rows)
        cursor.execute("SAVEPOINT s")
        for row in rows:
            with suppress(connection.IntegrityError):
                cursor.execute(f"INSERT INTO films VALUES ({slots})", row)
                sys.exit("a row was not refused")
            if database is Postgresql:
                cursor.execute("ROLLBACK TO s")


def main(job: str, url: str, path: str) -> None:
    database = {"postgresql": Postgresql, "mysql": Mariadb, "sqlite": Sqlite}[url.partition(":")[0]]
    if job == "refused":
        one_by_one(database, url, path)
    elif job in ("out", "bind"):
        query = "SELECT * FROM films WHERE year >= 0" if job == "bind" else "SELECT * FROM films ORDER BY id"
        database.read(url, query).write_parquet(path)
    else:
        database.write(url, path, None if job == "insert" else getattr(database, job))


if __name__ == "__main__":
    main(*sys.argv[1:])

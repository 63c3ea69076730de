"""The database benchmark's work by hand: python database_peers.py copy|adbc URL FILE."""

import sys


def copy(url: str, source: str) -> None:
    """The file's bytes go to the server unread."""
    import psycopg

    with (
        psycopg.connect(url) as connection,
        connection.cursor().copy("COPY films FROM STDIN (FORMAT csv, HEADER)") as target,
        open(source, "rb") as file,  # noqa: PTH123
    ):
        while block := file.read(2**20):
            target.write(block)


def adbc(url: str, result: str) -> None:
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM films")
        cursor.fetch_polars().write_parquet(result)


if __name__ == "__main__":
    {"copy": copy, "adbc": adbc}[sys.argv[1]](*sys.argv[2:])

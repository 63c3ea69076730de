"""Reads a SQLite result through a function that its query calls with each row.

Python's driver hands values to a function twice as fast as it fetches them, and they are the very same values.
"""

import os
import re
import sqlite3
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any

from headrace.connectors.database.results import Row

# A subquery may convert the values of a compound query's later parts to the types of its first.
_COMPOUND = re.compile("COMPOUND|MERGE|UNION|EXCEPT|INTERSECT|CONSTANT ROWS|VALUES")
_FUNCTION_FAILED = "user-defined function raised exception"


def column_names(driver: sqlite3.Connection, sql: str, arguments: Row = ()) -> list[str] | None:
    """The names of a query's columns, or None if `flat_rows` cannot read it, as when it has a LIMIT of its own."""
    with suppress(sqlite3.Error):
        # As a subquery, it is also refused if it leaves a comment open, which would hide the LIMIT.
        plan = driver.execute(f"EXPLAIN QUERY PLAN SELECT * FROM ({sql}\nLIMIT -1)", arguments).fetchall()
        if not any(_COMPOUND.search(step[-1]) for step in plan):
            with closing(driver.execute(f"{sql}\nLIMIT 0", arguments)) as cursor:
                return [each[0] for each in cursor.description]
    return None


def flat_rows(
    driver: sqlite3.Connection, width: int, rows_wanted: Callable[[], int], sql: str, arguments: Row = ()
) -> Generator[list[Any], None, None]:
    """Yields lists with the values of consecutive rows, row after row. `rows_wanted` says how many the next has."""
    full, flat, wanted = deque[list[Any]](), list[Any](), rows_wanted() * width

    def take(*values: Any) -> bool:
        nonlocal flat, wanted
        flat += values
        if len(flat) < wanted:
            return False
        full.append(flat)
        flat, wanted = [], rows_wanted() * width
        return True

    # A function cannot be replaced while a query runs.
    name, names = f"headrace_{os.urandom(6).hex()}", [f"c{at}" for at in range(width)]
    driver.create_function(name, -1, take)
    most = driver.getlimit(sqlite3.SQLITE_LIMIT_FUNCTION_ARG)
    calls = " ".join(f"WHEN {name}({', '.join(names[at : at + most])}) THEN 1" for at in range(0, width, most))
    # OFFSET keeps SQLite from merging the two queries, which would call the function before the rows are sorted.
    rows = f"WITH {name} ({', '.join(names)}) AS ({sql}\nLIMIT -1 OFFSET 0)"
    try:
        with closing(driver.execute(f"{rows} SELECT 1 FROM {name} WHERE CASE {calls} END", arguments)) as cursor:
            for _ in cursor:
                yield full.popleft()
        if flat:
            yield flat
    except sqlite3.OperationalError as error:
        if str(error) == _FUNCTION_FAILED:
            # Only a fetch says which text is not UTF-8.
            deque(driver.execute(sql, arguments), maxlen=0)
        raise
    finally:
        full.clear()
        flat = []

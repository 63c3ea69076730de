"""Overlaps the conversion of rows with the database's work on them."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Converted = TypeVar("Converted")


def converted_ahead(
    frame: pl.DataFrame, rows: int, convert: Callable[[pl.DataFrame], Converted]
) -> Generator[Converted, None, None]:
    """Yields each slice of so many rows, converted. A thread converts the next while the caller sends this one."""
    ready = convert(frame.head(rows))
    with ThreadPoolExecutor(1) as thread:
        for start in range(rows, frame.height, rows):
            coming = thread.submit(convert, frame.slice(start, rows))
            yield ready
            ready = coming.result()
    yield ready

"""Overlaps the conversion of rows with the database's work on them."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Converted = TypeVar("Converted")
Item = TypeVar("Item")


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


def consume_behind(items: Iterable[Item], consume: Callable[[Item], object]) -> None:
    """Consumes the items in order. A thread consumes each while the caller's fetches the next."""
    with ThreadPoolExecutor(1) as thread:
        last = None
        for item in items:
            if last is not None:
                last.result()
            last = thread.submit(consume, item)
        if last is not None:
            last.result()

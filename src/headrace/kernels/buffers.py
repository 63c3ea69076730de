"""The buffers that a kernel is called with, and their exchange with Polars through the Arrow C interface."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import nanoarrow
import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]


def allocate(count: int, dtype: type[np.generic]) -> Array:
    """An uninitialised buffer. All of a kernel's buffers come from here, so that a test can put guard pages by them."""
    return np.empty(count, dtype)


def words(values: Sequence[int] | Sequence[Sequence[int]]) -> Array:
    """A buffer of these signed 64-bit numbers."""
    given = np.array(values, np.int64)
    array = allocate(given.size, np.int64).reshape(given.shape)
    array[...] = given
    return array


def with_slack(data: bytes, size: int, slack: int) -> Array:
    """A buffer that starts with `size` bytes of the data, and has `slack` more. It is a copy only if it has to be."""
    if len(data) >= size + slack:
        return np.frombuffer(data, np.uint8, size + slack)
    array = allocate(size + slack, np.uint8)
    array[:size], array[size:] = np.frombuffer(data, np.uint8, size), 0
    return array


class Buffers:
    """A kernel's only argument: the address and the size of each of its buffers, which are kept alive meanwhile."""

    def __init__(self, reserved: int) -> None:
        """The first `reserved` places are for the buffers that the kernel knows by number."""
        self._table = [0] * (2 * reserved)
        self._owners: list[object] = []

    def __setitem__(self, index: int, array: Array) -> None:
        self._table[2 * index : 2 * index + 2] = array.__array_interface__["data"][0], array.nbytes
        self._owners.append(array)

    def append(self, array: Array) -> int:
        """Adds a buffer, and returns its number."""
        self[index := len(self._table) // 2] = array
        return index

    def call(self, kernel: Callable[[int, int], int]) -> int:
        table = words(self._table)
        return kernel(table.__array_interface__["data"][0], table.nbytes)


class ArrowColumn(NamedTuple):
    """The memory of a column of 64-bit numbers or of texts."""

    validity: Array
    """A bit for each row, which is 0 for nil. It is empty if no row is nil."""
    values: Array
    """The numbers, or a view of 16 bytes for each text: its length, and the text itself or where it lies."""
    texts: Sequence[Array] = ()
    """The buffers in which the texts of more than 12 bytes lie."""
    offset: int = 0
    """How many rows of `validity` and `values` come before the first."""


def exported(values: pl.Series) -> ArrowColumn:
    array = nanoarrow.c_array_stream(values.rechunk()).get_next()
    validity, own, *others = (np.frombuffer(each, np.uint8) for each in array.view().buffers)
    # The last buffer of texts holds the sizes of the others.
    return ArrowColumn(validity if array.null_count else validity[:0], own, others[:-1], array.offset)


def imported(column: ArrowColumn, arrow_type: object, height: int) -> pl.Series:
    """A series that shares the column's memory. Nothing is checked, so its texts must be valid UTF-8."""
    buffers = [column.validity if len(column.validity) else None, column.values, *column.texts]
    if column.texts:
        buffers.append(np.array([each.nbytes for each in column.texts], np.int64))
    return pl.Series("value", nanoarrow.c_array_from_buffers(arrow_type, height, buffers, validation_level="none"))


def imported_texts(data: Array, offsets: Array) -> pl.Series:
    """The texts that lie in `data` between each offset and the next."""
    buffers = [None, offsets, data]
    array = nanoarrow.c_array_from_buffers(nanoarrow.large_string(), len(offsets) - 1, buffers, validation_level="none")
    return pl.Series("value", array)

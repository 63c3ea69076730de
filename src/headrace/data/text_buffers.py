"""The text that a column holds beyond its values: that of rows that it no longer has, and that under its nils."""

import polars as pl

from headrace.data.frames import repeated
from headrace.data.types import BINARY, STRING, keep_where

# Validity and views come before the buffers of text, and the list of their sizes after.
_TEXT_BUFFERS = slice(2, -1)


def buffer_bytes(texts: pl.Series) -> int:
    """The size of the buffers in which the texts lie, including those of rows that the column no longer has."""
    import nanoarrow

    chunks = nanoarrow.c_array_stream(texts)
    return sum(each.size_bytes for chunk in chunks for each in list(chunk.view().buffers)[_TEXT_BUFFERS])


def copied(texts: pl.Series) -> pl.Series:
    """The texts in buffers of their own, which hold nothing else."""
    return without_hidden_text(texts) + _empty_like(texts)


def without_hidden_text(values: pl.Series) -> pl.Series:
    """The same values, without the text that a nil still refers to after a condition has replaced that text by nil."""
    if values.dtype not in (STRING, BINARY) or not values.has_nulls():
        return values
    is_given = values.is_not_null()
    return keep_where(values.zip_with(is_given, _empty_like(values)), is_given)


def _empty_like(texts: pl.Series) -> pl.Series:
    return repeated("", STRING, 1).cast(texts.dtype)

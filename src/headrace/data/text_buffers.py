"""Measures the memory that a column of texts keeps alive, which Polars does not report."""

import polars as pl

# Validity and views come before the buffers of text, and the list of their sizes after.
_TEXT_BUFFERS = slice(2, -1)


def buffer_bytes(texts: pl.Series) -> int:
    """The size of the buffers in which the texts lie, including those of rows that the column no longer has."""
    import nanoarrow

    chunks = nanoarrow.c_array_stream(texts)
    return sum(each.size_bytes for chunk in chunks for each in list(chunk.view().buffers)[_TEXT_BUFFERS])

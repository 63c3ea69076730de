"""Builds the rows that leave a step by its gate `error`."""

from collections.abc import Mapping
from functools import cache

import polars as pl

from headrace.data.batch import Batch, Origin
from headrace.data.frames import frame_of, repeated
from headrace.data.origin import FileSpan
from headrace.data.secrets import Secrets
from headrace.data.types import LONG, STRING, Schema

ERROR_FIELDS: Schema = {"error_step": STRING, "error_field": STRING, "error_message": STRING}
READER_ERROR_FIELDS: Schema = {**ERROR_FIELDS, "error_file": STRING, "error_line": LONG, "error_text": STRING}
REJECT_FIELDS: Schema = {"line": LONG, "field": STRING, "message": STRING, "text": STRING}
"""The schema in which a format reports the records that it could not read."""

_NO_TEXTS = pl.Series(dtype=STRING)


def error_rows(batch: Batch, step: str, fields: pl.Series, messages: pl.Series) -> Batch:
    """The batch's rows with the error fields added: the step, and each row's failing field and message."""
    added = (repeated(step, STRING, len(batch)) if len(batch) else _NO_TEXTS, fields, messages)
    return batch.with_fields(dict(zip(ERROR_FIELDS, added, strict=True)))


def with_errors_masked(outputs: Mapping[str, Batch], secrets: Secrets) -> Mapping[str, Batch]:
    """A step's outputs, with secrets masked in the fields that Headrace adds to each error row.

    Every runner passes a step's outputs through this. The row's own fields, and a reader's `error_text`, stay as they
    are, so that the row can be repaired and loaded again.
    """
    if secrets.is_empty or not (errors := outputs.get("error")):
        return outputs
    schema = errors.schema
    is_from_reader = READER_ERROR_FIELDS.keys() <= schema.keys()
    names = ("error_field", "error_message", "error_file") if is_from_reader else ("error_field", "error_message")
    masked = {name: secrets.mask_values(errors.frame[name]) for name in names if schema.get(name) == STRING}
    return {**outputs, "error": errors.with_fields(masked)}


@cache
def _no_reader_errors() -> Batch:
    return Batch.empty(READER_ERROR_FIELDS)


def reader_error_rows(
    rejects: pl.DataFrame, step: str, file: str, origin: Origin, files: tuple[FileSpan, ...] = ()
) -> Batch:
    """Converts a format's rejects to a reader's error rows. A reject with no line is about the whole file.

    `file` is the full path. If the lines are those of several files, `files` has their full paths.
    """
    count = rejects.height
    if not count:
        return _no_reader_errors()
    steps, places = repeated(step, STRING, count), Origin(file, True, files).names_and_lines(rejects["line"])
    values = (steps, rejects["field"], rejects["message"], *places, rejects["text"])
    frame = frame_of(dict(zip(READER_ERROR_FIELDS, values, strict=True)), count)
    return Batch.at(frame, rejects["line"].fill_null(0), origin)

"""Reading a rejected record again after a person has corrected its text, in an always-on flow.

The record's file is opened again, so that the text is read with the dialect, the columns and the types of the file's
other records.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.connectors.files.listing import printable
from headrace.connectors.files.opening import FileOpener, document_of
from headrace.connectors.files.reading import PARCEL, FileReading, failing_run, stamp_around
from headrace.formats.core.document import FormatError
from headrace.formats.core.table import Table
from headrace.sdk import RECORD_SOURCE, Batch, RunContext, RunError, quoted, shown
from headrace.sdk.data import columns

if TYPE_CHECKING:
    from headrace.connectors.files.reader import FileReader

_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")


def corrected_reading(step: "FileReader", error: Batch, context: RunContext) -> FileReading:
    """A reading of the text in one error row. Raises RunError if it cannot be read as a part of its file."""
    name, line, text = (error.column(field)[0] for field in ("error_file", "error_line", "error_text"))
    source = error.marks[RECORD_SOURCE].struct
    if escape := _ESCAPED_BYTE.search(text):
        raise RunError(f"{escape[0]} stands for a byte that is not UTF-8; replace it with the character that is meant")
    path, stamp = stamp_around(Path(name))
    if stamp != (source["size"][0], source["modified"][0]):
        raise RunError(
            f"{shown(Path(name))} has changed or is gone, so its columns are not known; "
            "put the corrected record into a new file, and drop this row"
        )
    fields = {each: values for each, values in columns(source["fields"].struct.unnest()).items() if each != PARCEL}
    for missing in (each for each in step.keep if each not in fields):
        raise RunError(f"its file was read before `keep` had the field {quoted(missing)}")
    kept = {each: fields.pop(each) for each in step.keep}
    others = {each: values.dtype for each, values in fields.items() if each not in (step.file_field, step.line_field)}
    with failing_run(name):
        table = step.table_of_records(_opened_again(step, path, name, context), text, line)
    opener = FileOpener(step, context)
    opener.add_records(table, name, kept, {} if step.declared_schema() else others)
    return step.reading(opener.opened({each: values.dtype for each, values in kept.items()}), context)


def _opened_again(step: "FileReader", path: Path, name: str, context: RunContext) -> Table:
    for document in step.documents(document_of(path, context), context):
        if printable(document.name) == name:
            return step.table(step.decoded(document, context.scratch), context.scratch)
    raise FormatError("the step no longer reads it")

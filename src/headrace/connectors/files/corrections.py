"""Reading a rejected record again after a person has corrected its text, in an always-on flow.

The record's file is opened again, so that the text is read with the dialect, the columns and the types of the file's
other records.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.connectors.files.opening import FileOpener
from headrace.connectors.files.reading import FileReading, failing_run, stamp_around
from headrace.formats.core.disk_list import DiskList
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
    fields = columns(source["fields"].struct.unnest())
    for missing in (each for each in step.keep if each not in fields):
        raise RunError(f"its file was read before `keep` had the field {quoted(missing)}")
    kept = {each: fields.pop(each) for each in step.keep}
    others = {each: values.dtype for each, values in fields.items() if each not in (step.file_field, step.line_field)}
    opener = FileOpener(step, context)
    with failing_run(name):
        opener.add_again(path, name, kept, {} if step.declared_schema() else others)
    opened = opener.opened({each: values.dtype for each, values in kept.items()})
    (tables := DiskList[Table](context.scratch, in_memory=1)).add(opened.tables[0].with_records(text, line))
    return step.reading(replace(opened, tables=tables), context)

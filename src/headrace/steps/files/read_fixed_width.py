from headrace.formats.fixed_width.reader import FixedWidthReader
from headrace.steps.files._reader import FileReader


class ReadFixedWidth(FixedWidthReader, FileReader):
    """Read text in which each field has its place on the line."""

    icon = "file-type-txt"
    shown_first = ("fields",)

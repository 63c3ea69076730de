from headrace.connectors.files.reader import FileReader
from headrace.formats.fixed_width.reader import FixedWidthReader


class ReadFixedWidth(FixedWidthReader, FileReader):
    """Read text in which each field has its place on the line."""

    icon = "file-type-txt"
    keywords = ("fixed length", "positional", "flat file", "mainframe", "fwf")
    shown_first = ("fields",)

from headrace.connectors.files.writer import FileWriter
from headrace.formats.fixed_width.writer import FixedWidthWriter


class WriteFixedWidth(FixedWidthWriter, FileWriter):
    """Write rows as lines on which each field has its width, and pass them on."""

    icon = "file-type-txt"
    keywords = ("output file", "fixed length", "positional", "flat file", "mainframe", "fwf")

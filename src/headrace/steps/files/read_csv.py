from headrace.connectors.files.delimited import DelimitedFileReader
from headrace.formats.csv.reader import CsvReader


class ReadCsv(CsvReader, DelimitedFileReader):
    """Read delimited text. A record that cannot be read leaves by `error`, with its line and its text."""

    icon = "file-type-csv"
    keywords = ("import", "csv", "tsv", "delimited", "text file", "input file", "open", "extract")
    shown_first = ("fields",)

from headrace.formats.parquet.reader import ParquetReader
from headrace.steps.files._reader import FileReader


class ReadParquet(ParquetReader, FileReader):
    """Read Parquet."""

    icon = "file-database"
    shown_first = ("fields",)

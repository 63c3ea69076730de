from headrace.formats.parquet.writer import ParquetWriter
from headrace.steps.files._writer import FileWriter


class WriteParquet(ParquetWriter, FileWriter):
    """Write rows as Parquet, and pass them on."""

    icon = "file-database"

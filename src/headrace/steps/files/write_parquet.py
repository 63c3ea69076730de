from headrace.connectors.files.writer import FileWriter
from headrace.formats.parquet.writer import ParquetWriter


class WriteParquet(ParquetWriter, FileWriter):
    """Write rows as Parquet, and pass them on."""

    icon = "file-database"
    keywords = ("output file", "parquet", "columnar", "export", "save")

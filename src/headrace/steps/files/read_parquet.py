from headrace.connectors.files.columnar import ColumnarFileReader
from headrace.formats.parquet.reader import ParquetReader


class ReadParquet(ParquetReader, ColumnarFileReader):
    """Read Parquet."""

    icon = "file-database"
    keywords = ("parquet", "columnar", "import")
    shown_first = ("fields",)

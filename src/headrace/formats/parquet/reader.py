"""Opens a Parquet file."""

from pathlib import Path
from typing import Any

from headrace.formats.core.alike import AlikeOpener, IsCompared
from headrace.formats.core.document import Document, reporting_damage
from headrace.formats.core.reader import Reader
from headrace.formats.core.table import Table
from headrace.formats.parquet.table import ParquetTable


class ParquetReader(Reader):
    """Reads Parquet files, adding fields from Hive-style partition folders."""

    def is_cheap_to_open(self, document: Document) -> bool:
        return True

    def table(self, document: Document, scratch: Path | None) -> Table:
        with reporting_damage("Parquet file"):
            return ParquetTable(document, self.fields)

    def alike_opener(self, model: Table, is_compared: IsCompared) -> AlikeOpener[Any] | None:
        from headrace.formats.parquet.alike import AlikeParquetOpener

        assert isinstance(model, ParquetTable), "this reader has opened it"
        return (
            AlikeParquetOpener(model)
            if model.is_read_directly and model.document.size <= AlikeParquetOpener.MOST_BYTES
            else None
        )

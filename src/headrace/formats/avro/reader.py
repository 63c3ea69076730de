"""The settings for reading Avro. What decodes it is imported only once a file is opened."""

from pathlib import Path
from typing import Any

from headrace.formats.core.alike import AlikeOpener, IsCompared
from headrace.formats.core.document import Document
from headrace.formats.core.reader import Reader
from headrace.formats.core.table import Table


class AvroReader(Reader):
    """Reads Avro container files."""

    def table(self, document: Document, scratch: Path | None) -> Table:
        from headrace.formats.avro.table import AvroTable

        return AvroTable(document, self.fields)

    def alike_opener(self, model: Table, is_compared: IsCompared) -> AlikeOpener[Any] | None:
        from headrace.formats.avro.alike import AvroOpener
        from headrace.formats.avro.table import AvroTable

        return AvroOpener(model) if isinstance(model, AvroTable) else None

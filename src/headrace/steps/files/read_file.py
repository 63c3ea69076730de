from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import Field

from headrace.compute.spill.frames import chunks_by_size
from headrace.connectors.files.reader import FileReader
from headrace.formats.core.alike import AlikeOpener, IsCompared, SmallDocument
from headrace.formats.core.compression import as_utf8
from headrace.formats.core.document import MOST_VALUE_BYTES, NOT_UTF8, Document, FormatError
from headrace.formats.core.table import SAMPLE_BYTES, DecodedRows, DetectionReport, Table, rejects_of
from headrace.sdk import Charset, Engine, RunContext, Schema
from headrace.sdk.data import BINARY, STRING, counting


class ReadFile(FileReader):
    """Read each file whole, as one row with the field `content`."""

    icon = "file-text"
    keywords = ("whole file", "fetch file", "get file", "binary", "blob", "text file")
    shown_first = ("binary",)

    binary: bool = Field(
        default=False, description="Give the file's bytes as they are, compressed or not, instead of its text."
    )
    charset: Charset = Field(default="utf-8", description="How the text is encoded.", examples=["cp1252", "utf-16"])

    def documents(self, file: Document, context: RunContext) -> list[Document]:
        return [file] if self.binary and self.member is None else super().documents(file, context)

    def decoded(self, document: Document, scratch: Path | None) -> Document:
        return document if self.binary else as_utf8(document, self.charset, scratch)

    def is_cheap_to_open(self, document: Document) -> bool:
        return False

    def declared_schema(self) -> Schema:
        return {"content": BINARY if self.binary else STRING}

    def table(self, document: Document, scratch: Path | None) -> Table:
        if document.size > MOST_VALUE_BYTES:
            raise FormatError(f"it is larger than {MOST_VALUE_BYTES // 2**30} GB, which is the limit for one value")
        document.read(0, 0)
        return _WholeFiles([document], self.declared_schema())

    def alike_opener(self, model: Table, is_compared: IsCompared) -> "_SmallFileOpener":
        return _SmallFileOpener(model.schema)


class _WholeFiles(Table):
    """A table with one row for each document. If there are several, all are known to be valid."""

    def __init__(self, documents: Sequence[Document], schema: Schema) -> None:
        self.schema, self.found = schema, DetectionReport()
        self._documents = documents

    def splits(self, engine: Engine) -> list[list[int]]:
        least = engine.batch_bytes // engine.batch_rows + 1
        sizes = (max(least, document.size) for document in self._documents)
        return list(chunks_by_size(enumerate(sizes), engine.batch_bytes))

    def read(self, split: list[int]) -> DecodedRows:
        contents = [_content_of(self._documents[at], self.schema) for at in split]
        if None in contents:
            rejects = rejects_of([(None, None, f"{NOT_UTF8}, or `binary`", None)])
            return DecodedRows.of(pl.DataFrame(schema=dict(self.schema)), counting(0)).with_rejects(rejects)
        return DecodedRows.of(pl.DataFrame({"content": contents}), counting(len(split), split[0] + 1))


@dataclass
class _SmallFile(SmallDocument):
    document: Document


class _SmallFileOpener(AlikeOpener[_SmallFile]):
    """Lets small files share their batches. It reads each once to see that it can be read, and keeps nothing."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def open(self, document: Document) -> _SmallFile | None:
        if not 0 < document.size <= SAMPLE_BYTES or _content_of(document, self._schema) is None:
            return None
        return _SmallFile(range(1, 2), DetectionReport(), True, document)

    def joined(self, documents: Sequence[_SmallFile]) -> Table:
        return _WholeFiles([each.document for each in documents], self._schema)


def _content_of(document: Document, schema: Schema) -> str | bytes | None:
    """None if text is wanted, and the bytes are not UTF-8."""
    data = document.read(0, document.size)
    try:
        return data if schema["content"] == BINARY else data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None

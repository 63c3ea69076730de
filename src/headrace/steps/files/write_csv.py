from codecs import BOM_UTF8
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from headrace.data.batch import Batch
from headrace.data.errors import RunError, shown
from headrace.flow.context import Context
from headrace.flow.settings import Sign
from headrace.flow.step import Files, Outputs, Schemas, Sink, StagedFile, Transaction
from headrace.formats.csv import writer
from headrace.formats.csv.dialect import FormatError
from headrace.formats.csv.layout import Options, find_layout
from headrace.formats.csv.window import Snapshot

_LINE_ENDS = {"lf": "\n", "crlf": "\r\n"}


class WriteCsv(Sink[list[bytes]]):
    """Write rows as UTF-8 delimited text, and pass them on. The file changes only if the phase succeeds."""

    path: Path = Field(description="The file. Missing folders are made.", examples=["./out/valid.csv"])
    mode: Literal["replace", "append"] = Field(
        default="replace", description="To be appended to, a file must have the same columns in the same order."
    )
    header: bool = Field(default=True, description="Start the file with the fields' names.")
    separator: Sign = Field(default=",", description="The sign between values.", examples=[";", "tab"])
    line_end: Literal["lf", "crlf"] = Field(default="lf", description="What ends each record.")
    byte_order_mark: bool = Field(default=False, description="Start with the mark by which Excel knows UTF-8.")

    @field_validator("separator")
    @classmethod
    def _is_not_the_quote(cls, separator: str) -> str:
        if separator == '"':
            raise ValueError("the quote cannot be the separator")
        return separator

    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        if not inputs["in"]:
            context.refuse(context.fault((), "the rows that reach it have no fields to write"))
        return super().schemas(inputs, context)

    def encode(self, batch: Batch, context: Context) -> list[bytes]:
        return writer.encode(batch.frame, self.separator, _LINE_ENDS[self.line_end])

    def begin(self, files: Files, context: Context) -> Transaction[list[bytes]]:
        return _Writing(self, files)


class _Writing(Transaction[list[bytes]]):
    def __init__(self, step: WriteCsv, files: Files) -> None:
        self._step = step
        self._names: list[str] | None = None
        self._file: StagedFile = files.stage(step.path, append=step.mode == "append")

    def stage(self, batch: Batch, encoded: list[bytes]) -> Outputs:
        names = batch.frame.columns
        if self._names is None:
            self._start(names)
        elif names != self._names:
            raise RunError(f"the fields changed from {', '.join(self._names)} to {', '.join(names)}")
        for part in encoded:
            self._file.write(part)
        return {"out": batch}

    def _start(self, names: list[str]) -> None:
        step, line_end = self._step, _LINE_ENDS[self._step.line_end]
        self._names = names
        if step.mode == "append" and step.path.is_file():
            self._require_same_columns(names)
        header = writer.header(names, step.separator, line_end) if step.header else b""
        self._file.start(header=BOM_UTF8 * step.byte_order_mark + header, line_end=line_end.encode())

    def _require_same_columns(self, names: list[str]) -> None:
        step = self._step
        try:
            layout = find_layout(Snapshot.of(step.path), Options(step.separator, skip_rows=0, header=step.header))
        except FormatError as error:
            raise RunError(f"cannot append to {shown(step.path)}: {error.message}") from None
        if layout.dialect.eol == b"\r":
            raise RunError(f"cannot append to {shown(step.path)}: its lines end in a bare carriage return")
        if layout.headers and list(layout.headers) != (names if step.header else [""] * len(names)):
            has = ", ".join(layout.headers) if step.header else len(layout.headers)
            raise RunError(
                f"cannot append to {shown(step.path)}: its columns are {has}, and the fields are {', '.join(names)}\n"
                "Make them match with a `select` step."
            )

from codecs import BOM_UTF8
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from headrace.data.batch import Batch
from headrace.data.errors import RunError, quoted, shown
from headrace.flow.context import Context
from headrace.flow.settings import FilePath, Sign
from headrace.flow.step import Files, Outputs, Schemas, Sink, Transaction
from headrace.formats.csv import writer
from headrace.formats.csv.dialect import FormatError
from headrace.formats.csv.layout import Options, find_layout
from headrace.formats.csv.window import Snapshot

_LINE_ENDS = {"lf": "\n", "crlf": "\r\n"}


class WriteCsv(Sink[list[bytes]]):
    """Write rows as UTF-8 delimited text, and pass them on. The file changes only if the phase succeeds."""

    path: FilePath = Field(description="The file. Missing folders are made.", examples=["./out/valid.csv"])
    mode: Literal["replace", "append"] = Field(
        default="replace", description="To be appended to, a file must have the same columns in the same order."
    )
    header: bool = Field(default=True, description="Start the file with the fields' names.")
    separator: Sign = Field(default=",", description="The sign between values.", examples=[";", "tab"])
    line_end: Literal["lf", "crlf"] = Field(
        default="lf", description="What ends each record. A file that is appended to keeps its own."
    )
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
        return _Writing(self, files, context)


class _Writing(Transaction[list[bytes]]):
    def __init__(self, step: WriteCsv, files: Files, context: Context) -> None:
        self._step = step
        self._context = context
        self._line_end = _LINE_ENDS[step.line_end]
        self._names: list[str] | None = None
        self._file = files.stage(step.path, append=step.mode == "append")

    def stage(self, batch: Batch, encoded: list[bytes]) -> Outputs:
        step, names = self._step, batch.frame.columns
        if self._names is None:
            self._start(names)
        elif names != self._names:
            raise RunError(f"the fields changed from {', '.join(self._names)} to {', '.join(names)}")
        if self._line_end != _LINE_ENDS[step.line_end]:
            encoded = writer.encode(batch.frame, step.separator, self._line_end)
        for part in encoded:
            self._file.write(part)
        return {"out": batch}

    def prepare(self) -> None:
        if self._names is None:
            self._context.say(
                "warning", f"neither rows nor fields reached it, so {quoted(shown(self._step.path))} is left as it is"
            )

    def _start(self, names: list[str]) -> None:
        step = self._step
        self._names = names
        is_continued = step.mode == "append" and step.path.is_file() and step.path.stat().st_size > 0
        is_blank = is_continued and not self._follow_file(names)
        header = writer.header(names, step.separator, self._line_end) if step.header else b""
        self._file.start(header=BOM_UTF8 * step.byte_order_mark + header, line_end=self._line_end.encode())
        if is_blank:
            self._file.write(header)

    def _follow_file(self, names: list[str]) -> bool:
        """Takes up the file's line end, requires its columns to be these, and says whether it has any."""
        step, file = self._step, Snapshot.of(self._step.path, may_grow=True)
        try:
            layout = find_layout(file, Options(step.separator, skip_rows=0, header=step.header))
        except FormatError as error:
            raise RunError(f"cannot append to {shown(step.path)}: {error.message}") from None
        if layout.headers and list(layout.headers) != (names if step.header else [""] * len(names)):
            has = ", ".join(layout.headers) if step.header else len(layout.headers)
            raise RunError(
                f"cannot append to {shown(step.path)}: its columns are {has}, and the fields are {', '.join(names)}\n"
                "Make them match with a `select` step."
            )
        first_line = file.read(0, file.line_start(1, layout.dialect.eol))
        ends = (end for end in ("\r\n", "\n", "\r") if first_line.endswith(end.encode()))
        self._line_end = next(ends, self._line_end)
        return bool(layout.headers)

"""The types that steps and other models declare their settings with."""

import re
from copy import copy
from enum import Enum, auto
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

import polars as pl
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, core_schema

from headrace.data import units
from headrace.data.credentials import url_credentials
from headrace.data.errors import Fault, Place, quoted
from headrace.data.types import type_named
from headrace.document.nodes import Node, Scalar
from headrace.formula.frontend.syntax import FormulaError, Span
from headrace.settings.form_marks import Suggested

STANDARD_STREAM = Path("-")

_EXCERPT_WIDTH = 100


class Mark(Enum):
    """A tag that tells Headrace what a setting is for, as in `script: Annotated[Path, Mark.CODE]`."""

    CODE = auto()
    """The setting makes its step run code or a command. Through the server, that needs the grant `run_code`."""
    PART = auto()
    """The setting names flows, scripts or SQL files that are downloaded with the flow."""
    GATES = auto()
    """The setting's keys, or its items, are the names of output gates."""
    CONDITIONS = auto()
    """The setting's formulas are conditions, which do not see each other's results."""
    WRITTEN = auto()
    """The setting names files that its step writes, so the editor's file picker also takes a new name."""


class Settings(BaseModel):
    """The base of every group of settings: a frozen pydantic model that rejects unknown keys.

    Each field is a setting. Its type says how its text is read, and its description is its help:

        timeout: Duration = Field(default=30, description="How long to wait for a response.")
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    shorthand: ClassVar[str | None] = None
    """The setting that is meant when a single value stands in place of the mapping."""

    @classmethod
    def by_name(cls) -> dict[str, FieldInfo]:
        """The fields by the names that users type. A name that Python or pydantic reserves is the field's alias."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def marked(cls, mark: Mark) -> list[str]:
        return [name for name, field in cls.by_name().items() if mark in field.metadata]


class Opaque:
    """The base of setting types that the settings reader builds, and that pydantic passes through unchanged."""

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> CoreSchema:
        return core_schema.is_instance_schema(cls)


class Formula(Opaque):
    """The type of a setting that holds a formula, which is computed for each row.

    A setting declared as `Formula` is always one. As `str | Formula`, it is text unless written `{formula: ...}`.
    """

    def __init__(self, text: str, place: Place | None = None, setting: str = "", is_block: bool = False) -> None:
        self.text = text
        self.place = place
        self.setting = setting
        self.is_address = False
        """True if the formula gives a path or a URL, into which nil must not be joined."""
        self._is_block = is_block
        self._within: tuple[Formula, int] | None = None

    def as_address(self) -> "Formula":
        """The same formula, for a setting that is a path or a URL."""
        address = copy(self)
        address.is_address = True
        return address

    def part(self, span: Span) -> "Formula":
        """A formula inside this one, whose faults are shown in the whole."""
        part = Formula(self.text[span.start : span.end], self.place, self.setting)
        part._within = self, span.start
        return part

    def fault(self, error: FormulaError, step: str | None = None) -> Fault:
        """Converts an error to a fault at its line of the file, with the offending text underlined."""
        if self._within is not None:
            whole, offset = self._within
            span = error.span and Span(error.span.start + offset, error.span.end + offset)
            return whole.fault(FormulaError(error.message, span, error.hint), step)
        place, excerpt = self.place, None
        if error.span is not None:
            start = min(error.span.start, len(self.text.rstrip()))
            if self._is_block and place is not None and place.line is not None:
                place = place._replace(line=place.line + 1 + self.text.count("\n", 0, start))
            first = max(self.text.rfind("\n", 0, start) + 1, start - _EXCERPT_WIDTH // 2)
            line = _starred(self.text)[first : start + _EXCERPT_WIDTH].partition("\n")[0].replace("\t", " ")
            width = max(1, min(error.span.end - start, len(line) - (start - first)))
            excerpt = f"    {line}\n    {' ' * (start - first)}{'^' * width}"
        return Fault(error.message, place, error.hint, step, self.setting or None, excerpt)


def _starred(text: str) -> str:
    """Stars out each character of a URL's credentials. The length is kept, so that underlining stays aligned."""
    for _, start, end in url_credentials(text):
        text = text[:start] + "*" * (end - start) + text[end:]
    return text


class Code(Opaque):
    """The type of a setting that holds SQL or Python. Its text is kept as written: no `$(NAME)` is replaced."""

    def __init__(self, node: Scalar) -> None:
        self.text = node.text
        self._node = node

    def place(self, line: int) -> Place:
        """Where a line of the code, counted from 1, is in the flow's file."""
        place = self._node.place
        return place._replace(line=place.line + line) if self._node.style == "block" and place.line else place


class Raw(Opaque):
    """The type of a setting that is kept as its document node, with nothing resolved."""

    def __init__(self, node: Node) -> None:
        self.node = node


class Cell(Raw):
    """The type of a setting that takes any single value, with parameters, secrets and formulas resolved."""


TemplatePart: TypeAlias = "Cell | Formula | list[TemplatePart] | dict[str, TemplatePart]"


class Template(Opaque):
    """The type of a setting of any shape, in which any part may be a `{formula: ...}` computed for each row."""

    def __init__(self, whole: TemplatePart) -> None:
        self.whole = whole


class ErrorLimit(NamedTuple):
    """How many error rows are tolerated: a count, or a percentage of the rows."""

    amount: float
    is_percentage: bool

    @classmethod
    def parse(cls, text: object) -> Self:
        found = re.fullmatch(r"([0-9]{1,15})|([0-9]{1,3}(?:\.[0-9]+)?) ?%", str(text))
        if not found or float(found[2] or 0) > 100:
            raise ValueError(f"{quoted(str(text))} is not a count such as 100, or a percentage such as 0.5%")
        return cls(float(found[1] or found[2]), found[2] is not None)

    def is_exceeded(self, errors: int, rows: int) -> bool:
        return errors * 100 > self.amount * rows if self.is_percentage else errors > self.amount

    def __str__(self) -> str:
        return f"{self.amount:g}%" if self.is_percentage else f"{self.amount:,.0f}"


def _separator(text: str) -> str:
    char = {"tab": "\t", "\\t": "\t"}.get(text, text)
    if len(char) != 1 or not char.isascii() or char.isalnum() or char in "\r\n":
        raise ValueError(f"{quoted(text)} is not one ASCII sign, such as ; or |, or the word `tab`")
    return char


def _charset(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"there is no charset {quoted(name)}\nCommon ones are utf-8, cp1252 and utf-16.") from None
    return name


def _file(path: str | Path | Formula) -> Path | Formula:
    if isinstance(path, str) and path.endswith("/"):
        raise ValueError("this names a folder, and a file is needed")
    return _file_or_folder(path)


def _file_or_folder(path: str | Path | Formula) -> Path | Formula:
    if isinstance(path, Formula):
        return path.as_address()
    return Path(f"{path}*" if path.endswith("/") else path) if isinstance(path, str) else path


RowPath = Annotated[Path | Formula, PlainValidator(_file)]
"""The type of a setting that is a file's path. A formula that uses `in.` is left to be computed for each row."""
RowPathOrFolder = Annotated[Path | Formula, PlainValidator(_file_or_folder)]
"""The type of a setting that is a `RowPath` or a folder. A path that ends in a slash becomes `FOLDER/*`."""
FieldType = Annotated[pl.DataType, PlainValidator(type_named)]
"""The type of a setting that names a field's type, such as `long` or `decimal(12,2)`. It holds a Polars type."""
Size = Annotated[int, BeforeValidator(units.size)]
Duration = Annotated[float, BeforeValidator(units.seconds)]
MaxErrors = Annotated[ErrorLimit, PlainValidator(ErrorLimit.parse)]
Separator = Annotated[str, BeforeValidator(_separator), Suggested(",", ";", "tab", "|")]
Quote = Annotated[str, BeforeValidator(lambda text: "" if text in ("none", "") else _separator(text))]
Charset = Annotated[str, BeforeValidator(_charset), Suggested("utf-8", "cp1252", "latin-1", "utf-16")]

"""The tree that a formula is parsed into."""

from typing import NamedTuple

import polars as pl


class Span(NamedTuple):
    """A stretch of a formula's text, in characters."""

    start: int
    end: int

    def to(self, other: "Span") -> "Span":
        return Span(self.start, other.end)


class FormulaError(Exception):
    """A fault in a formula that is found before any row is seen."""

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message, span, hint)
        self.message = message
        self.span = span
        self.hint = hint


class Literal(NamedTuple):
    span: Span
    value: object
    dtype: pl.DataType


class Name(NamedTuple):
    span: Span
    text: str


class Reference(NamedTuple):
    """`in.year`, `params.x`."""

    span: Span
    names: tuple[Name, ...]


class Unary(NamedTuple):
    span: Span
    operator: str
    operand: "Node"


class Link(NamedTuple):
    operator: Name
    operand: "Node"


class Chain(NamedTuple):
    """Operators of one precedence, applied left to right. It is flat so that a long sum is not a deep tree."""

    span: Span
    first: "Node"
    links: tuple[Link, ...]


class Cast(NamedTuple):
    span: Span
    operand: "Node"
    dtype: pl.DataType | None
    """None is a `decimal` with no digits given."""


class If(NamedTuple):
    """A whole `if`, `else if`, `else` ladder."""

    span: Span
    branches: tuple[tuple["Node", "Node"], ...]
    otherwise: "Node"


Node = Literal | Reference | Unary | Chain | Cast | If

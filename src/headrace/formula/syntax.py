"""The tree that a formula is parsed into."""

from typing import NamedTuple

import polars as pl

USE_PYTHON = "For that, use a `python` step."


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


class UnfinishedError(FormulaError):
    """The formula ends too soon: more text might mend it."""


class Name(NamedTuple):
    span: Span
    text: str


class Type(NamedTuple):
    name: str
    """Without its details: `decimal` for `decimal(12,2)`."""
    dtype: pl.DataType | None = None
    """None where the name leaves it open, as `list`, `any` and a bare `decimal` do."""


class Literal(NamedTuple):
    span: Span
    value: object
    dtype: pl.DataType


class Moment(NamedTuple):
    """A datetime literal: what the clock shows, and its offset if one is written. Both are in microseconds."""

    span: Span
    wall: int
    offset: int | None
    zone: str


class Reference(NamedTuple):
    """`x`, `in.year`, `strings.trim`."""

    span: Span
    names: tuple[Name, ...]


class Unary(NamedTuple):
    """`-`, `!`, `~`, `typeof` or `throw`."""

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
    type: Type


class Is(NamedTuple):
    span: Span
    operand: "Node"
    type: Type


class If(NamedTuple):
    """A whole `if`, `else if`, `else` ladder."""

    span: Span
    branches: tuple[tuple["Node", "Node"], ...]
    otherwise: "Node"


class Item(NamedTuple):
    """One of the things between the commas of a list, a dict, an access or a call."""

    value: "Node"
    key: "Node | Name | None" = None
    """A dict's key, or an argument's name."""
    is_splat: bool = False


class ListOf(NamedTuple):
    span: Span
    items: tuple[Item, ...]


class DictOf(NamedTuple):
    span: Span
    items: tuple[Item, ...]


class Access(NamedTuple):
    span: Span
    container: "Node"
    keys: tuple[Item, ...]


class Call(NamedTuple):
    span: Span
    function: "Node"
    arguments: tuple[Item, ...]
    is_partial: bool = False
    """`f(p=1)`, which gives a function of the other parameters."""


class Binding(NamedTuple):
    """A variable of `let` or `for`, or a parameter with its default."""

    name: Name
    type: Type | None
    value: "Node | None"


class Lambda(NamedTuple):
    span: Span
    parameters: tuple[Binding, ...]
    returns: Type | None
    body: "Node"


class Let(NamedTuple):
    span: Span
    bindings: tuple[Binding, ...]
    body: "Node"


class Generator(NamedTuple):
    """`x <- xs`."""

    name: Name
    type: Type | None
    source: "Node"


class For(NamedTuple):
    span: Span
    clauses: tuple["Generator | Binding | Node", ...]
    result: "Node"


class Try(NamedTuple):
    span: Span
    body: "Node"
    names: tuple[Name, ...]
    """For the error, and for its trace."""
    otherwise: "Node"


class Rest(NamedTuple):
    """`@...tail`."""

    name: Name | None


class ListShape(NamedTuple):
    before: tuple["Pattern", ...]
    rest: Rest | None
    after: tuple["Pattern", ...]


class DictShape(NamedTuple):
    members: tuple[tuple[str, "Pattern"], ...]
    rest: Rest | None


class Pattern(NamedTuple):
    test: "Type | ListShape | DictShape | Node | None"
    """None matches anything."""
    capture: Name | None = None


class Line(NamedTuple):
    pattern: Pattern
    guard: "Node | None"
    result: "Node"


class Match(NamedTuple):
    span: Span
    subject: "Node"
    lines: tuple[Line, ...]
    otherwise: "Node | None"


Node = (
    Literal | Moment | Reference | Unary | Chain | Cast | Is | If | ListOf | DictOf | Access | Call | Lambda | Let
    | For | Try | Match
)  # fmt: skip

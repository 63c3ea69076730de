"""Name resolution: what each name in a formula refers to."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from headrace.data.errors import nearest, quoted, suggest
from headrace.data.frames import repeated
from headrace.data.types import NIL, Schema
from headrace.formula import library
from headrace.formula.frontend.hints import NAME_HINTS
from headrace.formula.frontend.syntax import USE_PYTHON, FormulaError, Name, Reference, Span
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import Term, UnscaledForms, Value, constant_of
from headrace.formula.operations import dicts

Constants = Mapping[str, Mapping[str, pl.Series]]
"""The values that are the same for every row, by namespace (`params`, `flow`) and name, as one-row series."""

CLOCK = ""
"""The key in `Constants` of the namespace that overrides `flow` as the source of `time.now`. No formula can name it."""
NOUNS = {"in": "field", "params": "parameter", "results": "earlier result"}
_UNSUPPORTED_HINTS = {
    "fun": f"A formula has no open-ended loops. {USE_PYTHON}",
    "debug": "To see values, use a `log` step.",
    "data.index_deep_by": "Use data.group_by, and data.map with data.index_by inside it.",
    "data.group_deep_by": "Use data.group_by, and data.map with data.group_by inside it.",
    "core.eval": f"Text is never run as a formula. {USE_PYTHON}",
}


DIGITS_OF = "\0digits of "
"""Before the name of a decimal field whose bound fits in a long, this names an input with its unscaled integers."""


class Scope(NamedTuple):
    """The constants, fields and results that a formula may refer to."""

    constants: Constants
    fields: Schema | None = None
    """The input row's schema, or None where there is no row."""
    has_results: bool = False
    is_open: bool = False
    """True if the fields are not known yet. Any field or result then exists as nil, which every operator accepts."""
    addresses: Collection[str] = ()
    """The formulas that give a path or a URL. In those, joining nil into text is an error."""


class LazyNamespace(Mapping[str, pl.Series]):
    """A namespace of constants that are computed on demand. Its names may have dots, as in `gates.source.out`."""

    def __init__(self, find: Callable[[str], pl.Series | None], names: Iterable[str] = ()) -> None:
        """`find` looks a name up. `names` are used only for suggestions."""
        self._find = find
        self._names = list(names)

    @classmethod
    def open(cls) -> "LazyNamespace":
        """A namespace whose names are not known yet: any name is taken to exist, as nil."""
        return cls(lambda _name: repeated(None, NIL, 1))

    def __getitem__(self, name: str) -> pl.Series:
        if (value := self._find(name)) is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class UnknownNameError(FormulaError):
    """A formula uses an undefined name. Compiling continues after this error, to find any others."""


class LazyVariable:
    """A variable that is compiled on first use, in the block and under the guard of its definition."""

    def __init__(self, program: Program, define: Callable[[], Term]) -> None:
        self._program = program
        self._position = program.position
        self._define = define
        self._is_begun = False
        self._term: Term | None = None

    def term(self, name: Name) -> Term:
        if self._term is None:
            if self._is_begun:
                raise FormulaError(f"{name.text} is defined by itself", name.span)
            self._is_begun = True
            with self._program.at(self._position):
                self._term = self._define()
        return self._term


Variables = Mapping[str, Term | LazyVariable]


class NameResolver:
    """Resolves a formula's names to variables, fields, constants, earlier results and library members."""

    def __init__(self, program: Program, scope: Scope, bounds: Mapping[str, int]) -> None:
        self.results: dict[str, Term] = {}
        self._program = program
        self._scope = scope
        self._bounds = bounds
        self.namespaces: dict[str, Mapping[str, object]] = {
            name: each for name, each in scope.constants.items() if name
        }
        if scope.fields is not None:
            self.namespaces["in"] = scope.fields
        if scope.has_results:
            self.namespaces.setdefault("results", self.results)

    def resolve(self, node: Reference, variables: Variables) -> Term:
        first, *rest = node.names
        if not rest and first.text in variables:
            found = variables[first.text]
            return found.term(first) if isinstance(found, LazyVariable) else found
        if not rest and first.text == "in" and self._scope.fields is not None:
            return self._row(self._scope.fields)
        if first.text not in self.namespaces and first.text not in library.NAMES:
            raise self._unknown(first, rest, variables)
        if not rest:
            known = self.namespaces[first.text] if first.text in self.namespaces else library.load(first.text).members
            raise FormulaError(f"expected a name after `{first.text}.`", hint=suggest("", known))
        if isinstance(self.namespaces.get(first.text), LazyNamespace):
            rest = [Name(Span(rest[0].span.start, rest[-1].span.end), ".".join(name.text for name in rest))]
        if len(rest) > 1:
            raise FormulaError(f"expected one name after `{first.text}.`", hint=_dot_hint(node.names[:2], rest[1]))
        return (
            self._member(first.text, rest[0])
            if first.text in self.namespaces
            else self._in_library(first.text, rest[0])
        )

    def _row(self, fields: Schema) -> Value:
        if self._scope.is_open:
            return self._field("")
        return dicts.record(self._program, {name: self._field(name) for name in fields})

    def _field(self, name: str) -> Value:
        dtype = (self._scope.fields or {}).get(name, pl.Null())
        value = Value(self._program.field(name), dtype, bound := self._bounds.get(name))
        if not dtype.is_decimal() or bound is None or bound >= 2**63:
            return value
        digits = UnscaledForms(
            value.expr, value.expr.reinterpret(dtype=pl.Int128), self._program.field(DIGITS_OF + name)
        )
        return value._replace(digits=digits)

    def _member(self, space: str, name: Name) -> Term:
        known = self.namespaces[space]
        if name.text in known and space != "in":
            return (
                self.results[name.text]
                if known is self.results
                else constant_of(self._scope.constants[space][name.text])
            )
        if name.text in known or (self._scope.is_open and space in ("in", "results")):
            return self._field(name.text)
        hint = suggest(name.text, known)
        noun = space.removesuffix("s") if isinstance(known, LazyNamespace) else NOUNS.get(space, "value")
        if space == "params" and not nearest(name.text, known):
            hint = f"Declare it under `parameters`, or pass -p {name.text}=VALUE."
        raise UnknownNameError(f"there is no {noun} {quoted(name.text)}", name.span, hint)

    def _in_library(self, space: str, name: Name) -> Term:
        members = library.load(space).members
        if name.text in members:
            return members[name.text].term(self._program)
        whole = f"{space}.{name.text}"
        hint = _UNSUPPORTED_HINTS.get(whole) or _library_hint(name.text) or suggest(name.text, members)
        raise UnknownNameError(f"there is no function {quoted(whole)}", name.span, hint)

    def _unknown(self, name: Name, rest: list[Name], variables: Variables) -> FormulaError:
        text = name.text
        if text == "in":
            return UnknownNameError("there is no row here, so `in.` cannot be used", name.span)
        if text == "results":
            return UnknownNameError("`results.` can be used only among a step's `fields`", name.span)
        if text in variables:
            return FormulaError(f"{text} is a variable, so no name can follow it", hint=_dot_hint((name,), rest[0]))
        if rest:
            hint = suggest(text, [*self.namespaces, *library.NAMES])
        elif owners := [space for space, known in self.namespaces.items() if text in known]:
            hint = f"Did you mean {owners[0]}.{text}?"
        elif text.lower() in NAME_HINTS:
            hint = NAME_HINTS[text.lower()]
        elif near := nearest(text, variables):
            hint = f"Did you mean {near}?"
        else:
            hint = _library_hint(text) or f"""Text needs quotes of its own. In YAML, that is '"{text}"'."""
        return UnknownNameError(f"there is no name {quoted(text)}", name.span, _UNSUPPORTED_HINTS.get(text, hint))


def _dot_hint(path: tuple[Name, ...], key: Name) -> str:
    whole = ".".join(name.text for name in path)
    return f"For a dict's key, write {whole}[:{key.text}]. A function comes first, as in strings.trim({whole})."


def _library_hint(name: str) -> str | None:
    found = [whole for whole in library.members() if whole.partition(".")[2].lower() == name.lower()]
    return f"Did you mean {' or '.join(found)}?" if found else None

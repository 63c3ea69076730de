"""Code completion for formulas: suggestions at the cursor, help on the enclosing call, and the faults so far."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import polars as pl

from headrace.data.types import type_name
from headrace.formula import library
from headrace.formula.calculation import Calculation
from headrace.formula.compilation.names import NOUNS, LazyNamespace, Scope
from headrace.formula.frontend.brackets import Bracket, open_brackets, tokens_before, tokens_so_far
from headrace.formula.frontend.lexer import NAME, Token
from headrace.formula.frontend.parser import CONSTANTS
from headrace.formula.frontend.syntax import FormulaError, Span
from headrace.formula.frontend.token_stream import TYPE_NAMES
from headrace.formula.ir.values import member_types
from headrace.formula.library.declaration import LibraryMember

_MAX_TYPED = 500
_TYPED = re.compile(rf"(?:(?<![\w?])(?P<space>{NAME})\.|(?<![\w?`])(?P<colon>:))?(?P<word>{NAME}|`[^`]*)?\Z")
_REST = re.compile(r"[\w?]*")
_REST_IN_BACKTICKS = re.compile(r"[^`\n]*`|")
_STARTING_KEYWORDS = ("if", "let", "match", "for", "try", "throw", "typeof", "not", *CONSTANTS)
_INFIX_KEYWORDS = ("as", "is", "default", "then", "else", "catch", "and", "or")
_SPACE_HELP = {"in": "The input row's fields.", "params": "The parameters.", "results": "This step's earlier results."}

Namespaces = Mapping[str, Mapping[str, pl.DataType]]


class Suggestion(NamedTuple):
    """One entry in the list of completions."""

    text: str
    """The text that replaces `Completion.span`."""
    kind: str
    """field, parameter, result, value, function, call, names, variable, argument, key, type or keyword."""
    detail: str = ""
    """The type of a value, or the signature of a function."""
    help: str = ""


class Problem(NamedTuple):
    """An error or a warning, with its place in the formula."""

    span: Span
    message: str
    hint: str | None
    severity: Literal["error", "warning"]


class OpenCall(NamedTuple):
    """Signature help for the library call that encloses the cursor."""

    signature: str
    help: str
    parameter: str | None
    """The parameter that the cursor is at."""


class Completion(NamedTuple):
    """Everything that an editor shows for one cursor position in a formula."""

    span: Span
    """The word at the cursor."""
    suggestions: list[Suggestion]
    """The suggestions that start with what is typed, and then those that contain it."""
    call: OpenCall | None
    problems: list[Problem]
    type: str | None
    """The formula's type, if it has no error."""


def complete(source: str, cursor: int, scope: Scope, earlier: Mapping[str, str] | None = None) -> Completion:
    """Completes and checks a formula. Offsets count code points. `earlier` holds the step's earlier formulas."""
    formulas = dict(earlier or {})
    own = "_" * (1 + max(map(len, formulas), default=0))
    calculation = Calculation({**formulas, own: source}, scope)
    # A namespace with no members is not offered, unless it is one that a run fills in.
    constants = {space: known for space, known in scope.constants.items() if known or isinstance(known, LazyNamespace)}
    spaces = {space: {name: one.dtype for name, one in known.items()} for space, known in constants.items()}
    if scope.fields:
        spaces["in"] = dict(scope.fields)
    if scope.has_results and formulas:
        spaces["results"] = {name: calculation.types[name] for name in formulas}
    errors = calculation.faults.get(own, [])
    problems = [_problem(error, "error", source) for error in errors]
    problems += [_problem(warning, "warning", source) for name, warning in calculation.warnings if name == own]
    span, suggestions, call = suggest_at(source, cursor, spaces)
    return Completion(span, suggestions, call, problems, None if errors else type_name(calculation.types[own]))


def suggest_at(source: str, cursor: int, spaces: Namespaces) -> tuple[Span, list[Suggestion], OpenCall | None]:
    """The word at the cursor, the suggestions and the enclosing call, found without compiling."""
    cursor = max(0, min(cursor, len(source)))
    if (before := _typed(source, cursor)) is None:
        return Span(cursor, cursor), [], _call(open_brackets(tokens_so_far(source[:cursor])))[0]
    typed, tokens = before
    word, brackets = typed["word"] or "", open_brackets(tokens)
    rest = (_REST_IN_BACKTICKS if word.startswith("`") else _REST).match(source, cursor)
    call, arguments = _call(brackets)
    if typed["space"]:
        found = list(_members(typed["space"], spaces))
    elif typed["colon"]:
        found = list(_keys(brackets[-1], spaces))
    else:
        found = list(_words(tokens, brackets, arguments, spaces))
    sought = word.lstrip("`").casefold()
    places = ((each.text.lstrip("`").casefold().find(sought), each) for each in found)
    ranked = sorted((pair for pair in places if pair[0] >= 0), key=lambda pair: pair[0] > 0)
    return Span(cursor - len(word), rest.end() if rest else cursor), [each for _, each in ranked], call


def _typed(source: str, cursor: int) -> tuple[re.Match[str], list[Token]] | None:
    """The word before the cursor, and the tokens before that. A backtick may open the word or close another."""
    for start in (max(0, cursor - _MAX_TYPED), source.rfind("`", 0, cursor) + 1):
        typed = _TYPED.search(source, start, cursor)
        assert typed is not None
        if (tokens := tokens_before(source[: typed.start()], ":x" if typed["colon"] else "x")) is not None:
            return typed, tokens
    return None


def _members(space: str, spaces: Namespaces) -> Iterator[Suggestion]:
    if space in spaces:
        kind = NOUNS.get(space, "value").rpartition(" ")[2]
        yield from (Suggestion(_quoted_name(name), kind, type_name(dtype)) for name, dtype in spaces[space].items())
    elif space in library.NAMES:
        for name, member in sorted(library.load(space).members.items()):
            yield Suggestion(name, "function" if member.is_function else "value", member.signature, member.text)


def _keys(bracket: Bracket, spaces: Namespaces) -> Iterator[Suggestion]:
    if bracket.opener == "[" and len(bracket.subject) == 2 and not bracket.commas:
        space, name = bracket.subject
        for key, dtype in (member_types(spaces.get(space, {}).get(name, pl.Null())) or {}).items():
            yield Suggestion(_quoted_name(key), "key", type_name(dtype))


def _words(
    tokens: list[Token], brackets: list[Bracket], arguments: list[str], spaces: Namespaces
) -> Iterator[Suggestion]:
    kind, last = (tokens[-1].kind, tokens[-1].text) if tokens else ("sign", "")
    if kind == "word" and last in ("as", "is"):
        yield from (Suggestion(name, "type") for name in TYPE_NAMES)
        return
    if kind == "sign" and last in ("(", ","):
        yield from (Suggestion(f"{name}: ", "argument") for name in arguments)
    names = (name for bracket in reversed(brackets) for name in (*bracket.parameters, *bracket.variables))
    yield from (Suggestion(_quoted_name(name), "variable") for name in dict.fromkeys(names))
    yield from (Suggestion(f"{space}.", "names", help=_SPACE_HELP.get(space, "This run's values.")) for space in spaces)
    for space in spaces:
        yield from (each._replace(text=f"{space}.{each.text}") for each in _members(space, spaces))
    yield from (Suggestion(f"{name}.", "names", help=library.load(name).summary) for name in library.NAMES)
    yield from (Suggestion(word, "keyword") for word in (*_STARTING_KEYWORDS, *_INFIX_KEYWORDS))
    for name in library.NAMES:
        yield from (each._replace(text=f"{name}.{each.text}") for each in _members(name, spaces))


def _call(brackets: list[Bracket]) -> tuple[OpenCall | None, list[str]]:
    """The innermost call of a library's function, and the arguments that can still be named right here."""
    for bracket in reversed(brackets):
        member, group = _member_called(bracket), len(bracket.subject) - 2
        if member is not None and group < len(member.parameter_lists):
            names = [parameter.name for parameter in member.parameter_lists[group]]
            here = bracket.named[-1:] or names[bracket.commas : bracket.commas + 1]
            left = [name for name in names[bracket.commas - len(bracket.named) :] if name not in bracket.named]
            call = OpenCall(member.signature, member.text, next(iter(here), None))
            return call, left if bracket is brackets[-1] else []
    return None, []


def _member_called(bracket: Bracket) -> LibraryMember | None:
    if bracket.opener != "(" or len(bracket.subject) < 2 or bracket.subject[0] not in library.NAMES:
        return None
    return library.load(bracket.subject[0]).members.get(bracket.subject[1])


def _quoted_name(name: str) -> str:
    return name if re.fullmatch(NAME, name) else f"`{name}`"


def _problem(error: FormulaError, severity: Literal["error", "warning"], source: str) -> Problem:
    start, end = error.span or (0, len(source))
    return Problem(Span(min(start, len(source)), min(end, len(source))), error.message, error.hint, severity)

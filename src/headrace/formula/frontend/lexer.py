"""The lexer, which splits a formula's text into tokens."""

import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from headrace.data.errors import quoted
from headrace.formula.frontend.hints import TOKEN_HINTS
from headrace.formula.frontend.literals import BYTES, DATETIME_LITERAL, NUMBER
from headrace.formula.frontend.syntax import USE_PYTHON, FormulaError, IncompleteFormulaError, Span

MAX_CHARACTERS = 100_000
MAX_TOKENS = 10_000

NAME = r"[^\W\d][\w?]*"
_TOKEN = re.compile(
    rf"""
      (?P<space>\s+)
    | (?P<comment>\#[^\n]*|/\*)
    | (?P<datetime>{DATETIME_LITERAL})
    | (?P<bare_date>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?![0-9.]))
    | (?P<bytes>(?:{BYTES})(?!\w))
    | (?P<number>(?:{NUMBER})(?!\w))
    | (?P<word>{NAME})
    | (?P<name>`[^`]+`)
    | (?P<symbol>(?<![\w?`]):(?:`[^`]+`|[\w?+/-]+(?:\.[\w?+/-]+)*))
    | (?P<verbatim>'(?:[^']|'')*+')
    | (?P<document>~~~\r?\n(?:.*?\r?\n)??~~~)
    | (?P<sign>===|!==|->>?|>>>?|<<|\*\*|//|\.\.\.?|<=|>=|==|!=|&&|\|\||:(?!:)|~(?!~~)|[-+*/%<>!(){{}}\[\].,;"=&|^@])
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_STRING = re.compile(
    r'(?P<text>(?:[^"\\#]|#(?!\{))++)|(?P<escape>\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.))|(?P<sign>"|#\{)', re.DOTALL
)
_ESCAPES = {"\\": "\\", '"': '"', "#": "#", "t": "\t", "n": "\n", "r": "\r"}
_COMMENT_DELIMITER = re.compile(r"/\*|\*/")
_UNCLOSED = {"'": "text", "`": "name", "~": "text"}


class Token(NamedTuple):
    """One token of a formula. An operator or a punctuation mark has the kind `sign`."""

    kind: str
    """`sign`, `word`, `name` (in backticks), `text` (unescaped), `number`, `bytes`, `datetime`, `comment` or `end`."""
    text: str
    span: Span


@lru_cache(maxsize=1024)
def tokens(source: str) -> list[Token]:
    """A formula's tokens without its comments, followed by an `end` token. The list is cached: do not change it."""
    end = len(source.rstrip())
    return [*(token for token in scan(source) if token.kind != "comment"), Token("end", "", Span(end, end + 1))]


def scan(source: str) -> Iterator[Token]:
    """Yields every token. A double-quoted string comes as its quotes, its text and the tokens of each `#{...}`."""
    if len(source) > MAX_CHARACTERS:
        raise FormulaError(f"a formula may have {MAX_CHARACTERS:,} characters at most")
    unclosed: list[Token] = []
    at = count = 0
    while at < len(source):
        in_string = bool(unclosed) and unclosed[-1].text == '"'
        match = (_IN_STRING if in_string else _TOKEN).match(source, at)
        if match is None:
            if in_string:
                break
            raise _unexpected_character(source, at)
        at = _comment_end(source, at) if match.lastgroup == "comment" and match[0] == "/*" else match.end()
        if match.lastgroup == "space":
            continue
        token = _token(str(match.lastgroup), match[0], Span(match.start(), at))
        count += 1
        if count > MAX_TOKENS:
            raise FormulaError(f"a formula may have {MAX_TOKENS:,} words, values and signs at most")
        if token.kind == "sign":
            if unclosed and token.text == ('"' if in_string else "}"):
                unclosed.pop()
            elif token.text in ('"', "#{", "{"):
                unclosed.append(token)
        yield token
    if quotes := [token for token in unclosed if token.text == '"']:
        raise IncompleteFormulaError("this text has no closing quote", Span(quotes[0].span.start, len(source)))


def _comment_end(source: str, start: int) -> int:
    """The offset after the block comment that opens at `start`. Comments nest."""
    depth = 0
    for delimiter in _COMMENT_DELIMITER.finditer(source, start):
        depth += 1 if delimiter[0] == "/*" else -1
        if not depth:
            return delimiter.end()
    raise IncompleteFormulaError("this comment is not closed", Span(start, len(source)))


def _token(kind: str, text: str, span: Span) -> Token:
    match kind:
        case "bare_date":
            hint = f'Write {text}T for a datetime, or "{text}" for text. In YAML, quote the whole formula or use `|`.'
            raise FormulaError(f"{text} would be a subtraction, not a date", span, hint)
        case "name":
            return Token(kind, text[1:-1], span)
        case "symbol":
            return Token("text", text[1:].strip("`"), span)
        case "verbatim":
            return Token("text", text[1:-1].replace("''", "'"), span)
        case "document":
            return Token("text", re.sub(r"\A\r?\n|\r?\n\Z", "", text[3:-3]), span)
        case "escape":
            return Token("text", _unescaped(text, span), span)
    return Token(kind, text, span)


def _unescaped(escape: str, span: Span) -> str:
    if escape[1:] in _ESCAPES:
        return _ESCAPES[escape[1:]]
    if len(escape) > 2 and (code := int(escape[2:], 16)) <= sys.maxunicode:
        return chr(code)
    hint = "Write \\\\ for a backslash, or put the text in single quotes."
    raise FormulaError(f"{escape} is not an escape", span, hint)


def _unexpected_character(source: str, at: int) -> FormulaError:
    char = source[at]
    if char in _UNCLOSED:
        return IncompleteFormulaError(f"this {_UNCLOSED[char]} is not closed", Span(at, len(source)))
    if macro := re.compile(r"\$\((\w+)\)").match(source, at):
        return FormulaError("a formula has no $(NAME) substitution", Span(*macro.span()), f"Write params.{macro[1]}.")
    if char == ":":
        hint = "Cast with `as`. For modules, use a `python` step."
        return FormulaError("a formula has no modules, so no ::", Span(at, at + 2), hint)
    if char == "$":
        return FormulaError("a formula has no global names", Span(at, at + 1), USE_PYTHON)
    if char.isdigit() and (word := re.compile(r"[\w.]+").match(source, at)):
        return FormulaError(f"{word[0]} is not a number", Span(*word.span()))
    return FormulaError(f"{quoted(char)} has no meaning here", Span(at, at + 1), TOKEN_HINTS.get(char))

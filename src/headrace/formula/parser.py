"""Tokens as a tree, by precedence climbing.

    formula  = unary (OPERATOR unary)*             see _LEVELS
    unary    = ("-" | "!" | "not") unary | operand ("as" TYPE)*
    operand  = literal | NAME ("." NAME)* | "(" formula ")"
             | "if" formula ["then"] formula ["else"] formula

The language lets two formulas stand side by side with nothing between them, so it is not LALR.
"""

from functools import lru_cache

import polars as pl

from headrace.data.errors import quoted
from headrace.data.types import BOOLEAN, DOUBLE, NIL, STRING, type_named
from headrace.formula import literals
from headrace.formula.lexer import Token, tokens
from headrace.formula.syntax import Cast, Chain, FormulaError, If, Link, Literal, Name, Node, Reference, Span, Unary

MOST_DEPTH = 100

_LEVELS = [["||"], ["&&"], ["==", "!="], ["<", "<=", ">", ">="], [".."], ["+", "-"], ["*", "/", "//", "%"], ["**"]]
_LEVEL = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_WORDS_FOR_SIGNS = {"and": "&&", "or": "||", "not": "!"}
_CONSTANTS: dict[str, tuple[object, pl.DataType]] = {
    "nil": (None, NIL),
    "true": (True, BOOLEAN),
    "false": (False, BOOLEAN),
    "NaN": (float("nan"), DOUBLE),
    "Infinity": (float("inf"), DOUBLE),
}
_HINTS = {"=": "Compare with ==.", "&": "Write && for and.", "|": "Write || for or."}


@lru_cache(maxsize=1024)
def parse(source: str) -> Node:
    parser = _Parser(tokens(source))
    node = parser.formula()
    if parser.next.kind != "end":
        raise parser.unexpected("an operator or the end")
    return node


def parameters_named(source: str) -> set[str]:
    """Each NAME in `params.NAME`. A formula that cannot be read names none."""
    try:
        words = [token.text for token in tokens(source)]
    except FormulaError:
        return set()
    return {words[at + 2] for at in range(len(words) - 2) if words[at : at + 2] == ["params", "."]}


class _Parser:
    def __init__(self, found: list[Token]) -> None:
        self._tokens = found
        self._at = 0
        self._depth = 0

    @property
    def next(self) -> Token:
        return self._tokens[self._at]

    def unexpected(self, wanted: str) -> FormulaError:
        token = self.next
        found = "the formula ends" if token.kind == "end" else f"found {quoted(token.text[:40])}"
        return FormulaError(f"expected {wanted}, but {found}", token.span, _HINTS.get(self._sign()))

    def formula(self, least: int = 0) -> Node:
        self._descend()
        node = self._unary()
        while (level := _LEVEL.get(self._sign(), -1)) >= least:
            links = []
            while _LEVEL.get(self._sign()) == level:
                operator = Name(self.next.span, self._sign())
                self._take()
                links.append(Link(operator, self.formula(level + 1)))
            _refuse_ambiguity(links)
            node = Chain(node.span.to(links[-1].operand.span), node, tuple(links))
        self._depth -= 1
        return node

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise FormulaError(f"a formula may be nested {MOST_DEPTH} deep at most", self.next.span)

    def _sign(self) -> str:
        """The next token, if it is a sign or a word."""
        return _WORDS_FOR_SIGNS.get(self.next.text, self.next.text) if self.next.kind in ("sign", "word") else ""

    def _take(self) -> Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _skip(self, sign: str) -> bool:
        found = self._sign() == sign
        self._at += found
        return found

    def _expect(self, sign: str) -> Token:
        if self._sign() != sign:
            raise self.unexpected(quoted(sign))
        return self._take()

    def _unary(self) -> Node:
        sign = self._sign()
        depth = self._depth
        if sign in ("-", "+") and self._tokens[self._at + 1].kind == "number":
            start, digits = self._take(), self._take()
            node: Node = literals.number(digits.text, start.span.to(digits.span), negative=sign == "-")
        elif sign in ("-", "!"):
            self._descend()
            start, operand = self._take(), self._unary()
            node = Unary(start.span.to(operand.span), sign, operand)
        else:
            node = self._operand()
        while self._skip("as"):
            self._descend()
            dtype, span = self._type()
            node = Cast(node.span.to(span), node, dtype)
        self._depth = depth
        return node

    def _type(self) -> tuple[pl.DataType | None, Span]:
        if self.next.kind != "word":
            raise self.unexpected("a type")
        _, name, span = self._take()
        if name == "decimal":
            if self._sign() != "(":
                return None, span
            while self.next.kind != "end" and not name.endswith(")"):
                name, span = name + self.next.text, span.to(self._take().span)
        try:
            return type_named(name), span
        except ValueError as error:
            message, _, hint = str(error).partition("\n")
            raise FormulaError(message, span, hint or None) from None

    def _operand(self) -> Node:
        (kind, text, span), sign = self.next, self._sign()
        if sign == "(":
            self._take()
            inner = self.formula()
            return inner._replace(span=span.to(self._expect(")").span))
        if sign == '"':
            return self._string()
        if sign == "if":
            return self._if()
        if sign in _CONSTANTS:
            return Literal(self._take().span, *_CONSTANTS[sign])
        if kind == "number":
            return literals.number(text, self._take().span, negative=False)
        if kind == "datetime":
            return literals.moment(text, self._take().span)
        if kind == "text":
            return _text([self._take()], span)
        if kind in ("word", "name") and sign not in ("then", "else", "as", *_LEVEL):
            return self._reference()
        raise self.unexpected("a value")

    def _reference(self) -> Reference:
        names: list[Name] = []
        while not names or self._skip("."):
            if self.next.kind not in ("word", "name"):
                raise self.unexpected("a name")
            token = self._take()
            names.append(Name(token.span, token.text))
        span = names[0].span.to(names[-1].span)
        if self._sign() == "(" and self.next.span.start == span.end:
            raise FormulaError(f"there is no function {quoted('.'.join(name.text for name in names))}", span)
        return Reference(span, tuple(names))

    def _string(self) -> Node:
        """Text with `#{...}` in it is its pieces joined by `..`."""
        start = self._take().span
        parts: list[Node] = []
        while True:
            pieces = []
            while self.next.kind == "text":
                pieces.append(self._take())
            parts.append(_text(pieces, start))
            if not self._skip("#{"):
                break
            parts.append(self.formula())
            self._expect("}")
        span = start.to(self._expect('"').span)
        if len(parts) == 1:
            return parts[0]._replace(span=span)
        return Chain(span, parts[0], tuple(Link(Name(part.span, ".."), part) for part in parts[1:]))

    def _if(self) -> If:
        start = self.next.span
        branches = []
        while self._skip("if"):
            condition = self.formula()
            self._skip("then")
            branches.append((condition, self.formula()))
            if not self._skip("else") and self.next.kind == "end":
                raise self.unexpected('"else"')
        otherwise = self.formula()
        return If(start.to(otherwise.span), tuple(branches), otherwise)


def _text(pieces: list[Token], span: Span) -> Literal:
    try:
        # Two \u escapes may be the halves of one character.
        text = "".join(piece.text for piece in pieces).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise FormulaError("this text holds half of a character", pieces[0].span.to(pieces[-1].span)) from None
    return Literal(span, text, STRING)


def _refuse_ambiguity(links: list[Link]) -> None:
    """tweakflow gives `*`, `/`, `//` and `%` a precedence each, so such a formula would change its value here."""
    operators = [link.operator for link in links]
    for operator in operators:
        if operator.text in ("//", "%") and len(operators) > 1:
            message = f"{operator.text} beside another of * / // % is ambiguous"
            raise FormulaError(message, operator.span, "Say which goes first with parentheses.")

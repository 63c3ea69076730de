"""The precedence-climbing parser. The forms that start with a keyword are in `keyword_forms`.

The language lets two formulas stand side by side, as in `{:a [1]}` and `if x (y) z`, so it is not LALR. Where that can
happen, spaces decide: see `TokenStream.starts_value`.
"""

from functools import lru_cache

import polars as pl

from headrace.data.types import BOOLEAN, DOUBLE, NIL, STRING
from headrace.formula.frontend import literals
from headrace.formula.frontend import syntax as tree
from headrace.formula.frontend.keyword_forms import FORMS, BaseParser
from headrace.formula.frontend.lexer import Token, tokens
from headrace.formula.frontend.syntax import (
    USE_PYTHON,
    Binding,
    ChainLink,
    FormulaError,
    Item,
    Literal,
    Name,
    Node,
    Span,
)

CONSTANTS: dict[str, tuple[object, pl.DataType]] = {
    "nil": (None, NIL),
    "true": (True, BOOLEAN),
    "false": (False, BOOLEAN),
    "NaN": (float("nan"), DOUBLE),
    "Infinity": (float("inf"), DOUBLE),
}

_LOOSEST_FIRST = "||, &&, |, ^, &, == !=, === !==, is, < <= > >=, >>>, >>, <<, .., + -, * / // %, **, default"
_LEVEL = {sign: level for level, signs in enumerate(_LOOSEST_FIRST.split(", ")) for sign in signs.split()}
_PREFIXES = {**dict.fromkeys("-!~", _LEVEL["default"]), "typeof": _LEVEL["is"], "throw": 0}
_MODULE_WORDS = ("import", "export", "module", "global", "library", "alias", "via")


@lru_cache(maxsize=1024)
def parse(source: str) -> Node:
    parser = Parser(tokens(source))
    node = parser.formula()
    if parser.next.kind != "end":
        raise parser.unexpected("an operator or the end")
    return node


def referenced_parameters(source: str) -> set[str]:
    """The names used as `params.NAME`. A formula that cannot be tokenised has none."""
    words = [token.text for token in _tokens_if_valid(source)]
    return {words[at + 2] for at in range(len(words) - 2) if words[at : at + 2] == ["params", "."]}


@lru_cache(maxsize=1024)
def referenced_fields(source: str) -> frozenset[str] | None:
    """The names used as `in.NAME`, or None if the formula may use the whole row."""
    if not (found := _tokens_if_valid(source)):
        return None
    rests = [found[at + 1 : at + 3] for at, token in enumerate(found) if token.text == "in" and token.kind != "text"]
    return frozenset(rest[1].text for rest in rests) if all(rest[0][:2] == ("sign", ".") for rest in rests) else None


def uses_clock(source: str) -> bool:
    return "time" in referenced_namespaces(source) and any(token.text == "now" for token in tokens(source))


def uses_row(source: str) -> bool:
    return "in" in referenced_namespaces(source)


@lru_cache(maxsize=1024)
def referenced_namespaces(source: str) -> frozenset[str]:
    """The words that could name a namespace, such as `in` and `run`: all that do not follow a dot."""
    found = _tokens_if_valid(source)
    after_dot = {at + 1 for at, token in enumerate(found) if token[:2] == ("sign", ".")}
    return frozenset(
        token.text for at, token in enumerate(found) if token.kind in ("word", "name") and at not in after_dot
    )


def _tokens_if_valid(source: str) -> list[Token]:
    try:
        return tokens(source)
    except FormulaError:
        return []


class Parser(BaseParser):
    """Parses a formula's tokens into a syntax tree."""

    _is_followed = False

    def formula(self, is_followed: bool | None = None) -> Node:
        outer = self._is_followed
        self._is_followed = outer if is_followed is None else is_followed
        try:
            return self._operators(0)
        finally:
            self._is_followed = outer

    def parameters(self) -> tuple[Binding, ...]:
        def parameter() -> Binding:
            return Binding(*self.typed_name(), self.formula(False) if self.skip("=") else None)

        self.expect("(")
        return self.comma_separated(parameter, ")")

    def _next_operator(self) -> str:
        """The next token's text, or the empty string if that token starts a formula of its own."""
        if (self._is_followed and self.starts_value()) or (self.sign(), self.sign(1)) == ("default", "->"):
            return ""
        return self.sign()

    def _operators(self, least: int) -> Node:
        with self.deeper():
            node = self._unary()
            while (level := _LEVEL.get(self._next_operator(), -1)) >= least:
                if self.skip("is"):
                    self.descend()
                    wanted = self.type()
                    node = tree.Is(self.since(node.span), node, wanted)
                    continue
                links = []
                while _LEVEL.get(operator := self._next_operator()) == level:
                    links.append(ChainLink(Name(self.take().span, operator), self._operators(level + 1)))
                _refuse_ambiguity(links)
                node = tree.OperatorChain(self.since(node.span), node, tuple(links))
            return node

    def _unary(self) -> Node:
        sign, start = self.sign(), self.next.span
        if sign in ("-", "+") and self.peek(1).kind == "number":
            self.take()
            node: Node = literals.number(self.take().text, self.since(start), negative=sign == "-")
        elif sign in _PREFIXES:
            self.take()
            operand = self._operators(_PREFIXES[sign])
            return tree.Unary(self.since(start), sign, operand)
        elif sign in FORMS:
            return FORMS[sign](self)
        elif sign == "(" and (parameters := self.attempt(self.parameters, before="->")) is not None:
            return self._lambda(start, parameters)
        else:
            node = self._operand()
        while (sign := self._next_operator()) in ("(", "[", "as"):
            self.descend()
            self.take()
            if sign == "(":
                node = self._call(node)
            elif sign == "[":
                if self.sign() == "]":
                    raise self.unexpected("an index or a key")
                keys = self.comma_separated(self._item, "]")
                node = tree.Access(self.since(start), node, keys)
            else:
                wanted = self.type()
                node = tree.Cast(self.since(start), node, wanted)
        return node

    def _operand(self) -> Node:
        (kind, text, span), sign = self.next, self.sign()
        if sign in CONSTANTS:
            return Literal(self.take().span, *CONSTANTS[sign])
        if self.is_name():
            return self._reference()
        if sign not in ("(", "[", "{", '"') and kind not in ("number", "bytes", "datetime", "text"):
            raise self.unexpected("a value")
        token = self.take()
        match sign or kind:
            case "(":
                inner = self.formula(False)
                return inner._replace(span=span.to(self.expect(")").span))
            case "[":
                items = self.comma_separated(self._item, "]")
                return tree.ListOf(self.since(span), items)
            case "{":
                items = self.comma_separated(self._member, "}")
                return tree.DictOf(self.since(span), items)
            case '"':
                return self._string(span)
            case "number":
                return literals.number(text, span, negative=False)
            case "bytes":
                return literals.binary(text, span)
            case "datetime":
                return literals.moment(text, span)
        return _text([token], span)

    def _reference(self) -> tree.Reference:
        if self.sign() in _MODULE_WORDS and (self.starts_value(1) or self.sign(1) in ("*", ";")):
            raise FormulaError(f"a formula has no `{self.sign()}`, and no modules", self.next.span, USE_PYTHON)
        names = [self.name()]
        while self.skip("."):
            names.append(self.name())
        return tree.Reference(self.since(names[0].span), tuple(names))

    def _lambda(self, start: Span, parameters: tuple[Binding, ...]) -> tree.Lambda:
        self.expect("->")
        returns = self.type() if (length := self.type_length()) and self.starts_value(length) else None
        body = self.formula()
        return tree.Lambda(self.since(start), parameters, returns, body)

    def _call(self, function: Node) -> tree.CallExpression:
        is_partial = self.is_name() and self.sign(1) == "="

        def argument() -> Item:
            if not is_partial and not (self.is_name() and self.sign(1) == ":"):
                return self._item()
            name = self.name()
            self.expect("=" if is_partial else ":")
            return Item(self.formula(False), name)

        arguments = self.comma_separated(argument, ")")
        return tree.CallExpression(self.since(function.span), function, arguments, is_partial)

    def _item(self) -> Item:
        is_splat = self.skip("...")
        return Item(self.formula(False), None, is_splat)

    def _member(self) -> Item:
        if self.sign() == "...":
            return self._item()
        key = self.formula(True)
        if self.sign() == ":":
            raise FormulaError("a dict has no colon after a key", self.next.span, 'Write {:a 1, "b c" 2}.')
        return Item(self.formula(False), key)

    def _string(self, start: Span) -> Node:
        """Parses a double-quoted string. One with `#{...}` in it becomes its pieces joined by `..`."""
        parts: list[Node] = []
        while True:
            pieces = []
            while self.next.kind == "text":
                pieces.append(self.take())
            parts.append(_text(pieces, start))
            if not self.skip("#{"):
                break
            parts.append(self.formula(False))
            self.expect("}")
        span = start.to(self.expect('"').span)
        if len(parts) == 1:
            return parts[0]._replace(span=span)
        return tree.OperatorChain(span, parts[0], tuple(ChainLink(Name(part.span, ".."), part) for part in parts[1:]))


def _text(pieces: list[Token], span: Span) -> Literal:
    try:
        # Two \u escapes may be the halves of one character.
        text = "".join(piece.text for piece in pieces).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise FormulaError("this text holds half of a character", pieces[0].span.to(pieces[-1].span)) from None
    return Literal(span, text, STRING)


def _refuse_ambiguity(links: list[ChainLink]) -> None:
    """Rejects `//` or `%` in a chain with other operators, to which tweakflow gives different precedences."""
    operators = [link.operator for link in links]
    for operator in operators:
        if operator.text in ("//", "%") and len(operators) > 1:
            message = f"{operator.text} beside another of * / // % is ambiguous"
            raise FormulaError(message, operator.span, "Say which goes first with parentheses.")

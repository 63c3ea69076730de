"""A formula's tree as a program."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import polars as pl

from headrace.data.errors import nearest, quoted, suggest
from headrace.data.types import STRING, Schema
from headrace.formula import arithmetic, casts, exact
from headrace.formula.comparison import compare
from headrace.formula.parser import MOST_DEPTH, parse
from headrace.formula.program import Program, Value, boolean, nil
from headrace.formula.syntax import Cast, Chain, FormulaError, If, Literal, Name, Node, Reference, Unary

Constants = Mapping[str, Mapping[str, pl.Series]]
"""What is the same for every row, such as `params` and `flow`: each name's value as a series of one."""

# Polars walks an expression by recursion, so a larger part goes into a working column.
_MOST_NODES = 40
_NOUNS = {"in": "field", "params": "parameter", "results": "earlier result"}


class Scope(NamedTuple):
    """What a formula's names may refer to."""

    constants: Constants
    fields: Schema | None = None
    """None where there is no row."""
    has_results: bool = False
    is_open: bool = False
    """The fields are not known yet: any field or result is taken to exist, as nil, which every operator accepts."""


class Compiler:
    """Compiles a step's formulas, one after the other, into one program."""

    def __init__(self, scope: Scope, bounds: Mapping[str, int] | None = None) -> None:
        self.program = Program()
        self._scope = scope
        self._bounds = bounds or {}
        self._results: dict[str, Value] = {}
        self._nodes = 0
        self._depth = 0

    def add(self, name: str, source: str, as_condition: bool = False) -> None:
        """Raises FormulaError. The result is then nil, so that the formulas after it can still be checked."""
        self.program.begin(name)
        value = nil()
        try:
            value = self._compile(parse(source))
        finally:
            if as_condition:
                value = boolean(casts.truth(self.program, value))
            self._results[name] = self.program.end(value)

    def _compile(self, node: Node) -> Value:
        before = self._nodes
        self._nodes += 1
        self._depth += 1
        try:
            # The parser's limit bounds its own recursion, but one pair of parentheses can hold several levels.
            if self._depth > 2 * MOST_DEPTH:
                raise FormulaError(f"a formula may be nested {MOST_DEPTH} deep at most")
            return self._kept_if_large(self._by_kind(node), before)
        except FormulaError as error:
            error.span = error.span or node.span
            raise
        finally:
            self._depth -= 1

    def _kept_if_large(self, value: Value, before: int) -> Value:
        if self._nodes - before <= _MOST_NODES:
            return value
        self._nodes = before + 1
        return self.program.keep(value)

    def _by_kind(self, node: Node) -> Value:
        match node:
            case Literal():
                return casts.constant(node.value, node.dtype)
            case Reference():
                return self._reference(node)
            case Unary(operator="!"):
                return boolean(~self._truth(node.operand))
            case Unary():
                return arithmetic.negate(self.program, self._compile(node.operand))
            case Cast():
                return casts.cast(self.program, self._compile(node.operand), node.dtype)
            case If():
                return self._if(node)
            case Chain():
                operator = node.links[0].operator.text
                operands = [node.first, *(link.operand for link in node.links)]
                if operator in ("&&", "||"):
                    return self._logic(operator, operands)
                return self._joined(operands) if operator == ".." else self._chain(node)

    def _truth(self, node: Node) -> pl.Expr:
        return casts.truth(self.program, self._compile(node))

    def _chain(self, node: Chain) -> Value:
        before = self._nodes
        value = self._compile(node.first)
        for operator, operand in node.links:
            apply = compare if operator.text[0] in "<>=!" else arithmetic.calculate
            right = self._compile(operand)
            try:
                value = self._kept_if_large(apply(self.program, value, operator.text, right), before)
            except FormulaError as error:
                error.span = node.first.span.to(operand.span)
                raise
        return value

    def _joined(self, operands: Sequence[Node]) -> Value:
        parts = [self._compile(Cast(operand.span, operand, STRING)) for operand in operands]
        return Value(pl.concat_str(part.expr.fill_null("nil") for part in parts), STRING)

    def _logic(self, operator: str, operands: Sequence[Node]) -> Value:
        before = self._nodes
        holds = self._truth(operands[0])
        for operand in operands[1:]:
            with self.program.only_where(holds if operator == "&&" else ~holds):
                right = self._truth(operand)
            holds = self._kept_if_large(boolean(holds & right if operator == "&&" else holds | right), before).expr
        return boolean(holds)

    def _if(self, node: If) -> Value:
        program = self.program
        left: pl.Expr | None = None
        takers: list[pl.Expr] = []
        values: list[Value] = []
        for condition, branch in node.branches:
            with nullcontext() if left is None else program.only_where(left):
                holds = program.column(self._truth(condition))
            takers.append(holds if left is None else left & holds)
            with program.only_where(takers[-1]):
                values.append(self._compile(branch))
            left = ~holds if left is None else program.column(left & ~holds)
        assert left is not None
        takers.append(left)
        with program.only_where(left):
            values.append(self._compile(node.otherwise))

        values, dtype = casts.to_one_type(values)
        for index, taken in enumerate(takers):
            with program.only_where(taken):
                values[index] = casts.widened(program, values[index], dtype)
        result = values[-1].expr
        for index in reversed(range(len(node.branches))):
            result = pl.when(takers[index]).then(values[index].expr).otherwise(result)
            if index and index % _MOST_NODES == 0:
                result = program.column(result)
        is_exact = dtype.is_integer() or dtype.is_decimal()
        return Value(result, dtype, max(map(exact.bound, values)) if is_exact else None)

    def _reference(self, node: Reference) -> Value:
        scope = self._scope
        spaces: dict[str, Mapping[str, object]] = dict(scope.constants)
        if scope.fields is not None:
            spaces["in"] = scope.fields
        if scope.has_results:
            spaces["results"] = self._results
        space, *rest = node.names
        if space.text not in spaces:
            raise _unknown_space(space, spaces, is_alone=not rest)
        if len(rest) != 1:
            raise FormulaError(f"expected one name after `{space.text}.`", hint="Put an odd name in `backticks`.")
        name, known = rest[0].text, spaces[space.text]
        if name not in known:
            if scope.is_open and space.text in ("in", "results"):
                return nil()
            hint = suggest(name, known)
            if space.text == "params" and not nearest(name, known):
                hint = f"Declare it under `parameters`, or pass -p {name}=VALUE."
            raise FormulaError(f"there is no {_NOUNS.get(space.text, 'value')} {quoted(name)}", rest[0].span, hint)
        if space.text == "results":
            return self._results[name]
        if scope.fields is not None and space.text == "in":
            return Value(self.program.field(name), scope.fields[name], self._bounds.get(name))
        value = scope.constants[space.text][name]
        if value.dtype.is_nested():
            return Value(pl.lit(value).first(), value.dtype)
        return casts.constant(value[0], value.dtype)


def _unknown_space(name: Name, spaces: Mapping[str, Mapping[str, object]], is_alone: bool) -> FormulaError:
    if name.text == "in":
        return FormulaError("there is no row here, so `in.` cannot be used", name.span)
    if name.text == "results":
        return FormulaError("`results.` can be used only among a step's `fields`", name.span)
    hint = suggest(name.text, spaces)
    if is_alone:
        hint = f"""Text needs quotes of its own. In YAML, that is '"{name.text}"'."""
        if name.text.lower() in ("null", "none"):
            hint = "Did you mean nil?"
        for space, known in spaces.items():
            if name.text in known:
                hint = f"Did you mean {space}.{name.text}?"
    return FormulaError(f"there is no name {quoted(name.text)}", name.span, hint)

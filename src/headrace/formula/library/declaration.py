"""Declares library functions. One declaration gives a function's type checks, help, examples and completion.

    @LIBRARY.function('split(string x, string s=" ") -> list')
    def split(program: Program, x: Value, s: Value) -> Value:
        '''What it does.

        > strings.split("a b")
        ["a","b"]
        '''

Each argument is cast to the type in the signature, and handed over in the form that its annotation asks for:

- `Value`, `Function`, or `Term` to get a list literal item by item;
- `Digits`, for any number or text as exact digits;
- a Python type such as `str`, for a static argument, whose value is needed at compile time: see `specialisation`.

A nil list or dict gives nil without a call. So does a nil static argument, unless its annotation allows None. With two
lists of parameters, the function returns a function, and a nil in the first list is an error.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar, get_args

from headrace.data.types import DATETIME, DOUBLE, LONG, STRING, type_named
from headrace.formula.frontend.lexer import tokens
from headrace.formula.frontend.parser import Parser
from headrace.formula.frontend.syntax import Binding, FormulaError, Literal, Type
from headrace.formula.frontend.token_stream import TYPE_NAMES
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import NUMBERS, Function, Parameter, Term, Value, constant, is_nil, nil
from headrace.formula.library.specialisation import specialised
from headrace.formula.operations import casts, coercion, functions
from headrace.formula.operations.digits import Digits

_Implementation = TypeVar("_Implementation", bound=Callable[..., Term])

_COLLECTIONS = ("list", "dict", "collection")
_SCALARS = ("boolean", "long", "double", "string", "datetime", "binary")


class Example(NamedTuple):
    """An example from a function's help: a formula and its result."""

    formula: str
    result: str
    """The result as `headrace eval` prints it, or `error: ` and part of the message."""


class _Slot(NamedTuple):
    parameter: Parameter
    annotation: Any

    @property
    def is_static(self) -> bool:
        return self.annotation not in (Value, Term, Function, Digits)

    @property
    def is_collection(self) -> bool:
        declared = self.parameter.type
        return not self.is_static and declared is not None and declared.name in _COLLECTIONS


@dataclass
class LibraryMember:
    """A function or a constant of a library, with its signature, its help and its implementation."""

    name: str
    signature: str
    help: str
    implementation: Callable[..., Term]
    slow: str | None = None
    """Help that says in which cases the function falls back to Python, or None if it never does."""
    warning: tuple[str, str] | None = None

    @property
    def is_function(self) -> bool:
        return "(" in self.signature

    @property
    def returns(self) -> str:
        return self.signature.rpartition("-> ")[2]

    @property
    def text(self) -> str:
        return " ".join(self.help.partition("\n> ")[0].split())

    @property
    def examples(self) -> list[Example]:
        return [Example(*found) for found in re.findall(r"^> (.*)\n(.*)", self.help, re.MULTILINE)]

    @cached_property
    def parameter_lists(self) -> list[tuple[Parameter, ...]]:
        parser = Parser(tokens(self.signature[len(self.name) :]), (*TYPE_NAMES, "number", "collection"))
        annotations = iter(self._annotations)
        found = []
        while parser.sign() == "(":
            found.append(tuple(_parameter(binding, next(annotations)) for binding in parser.parameters()))
        return found

    def term(self, program: Program) -> Term:
        if not self.is_function:
            return self.implementation(program)
        first, *more = self.parameter_lists

        def make(_: Program, bound: Sequence[Term]) -> Function:
            return Function(f"{self.name}(...)", more[0], lambda inside, rest: self._invoke(inside, [*bound, *rest]))

        return Function(self.name, first, make if more else self._invoke, False, self.warning, self.signature)

    @cached_property
    def _annotations(self) -> list[Any]:
        return [each.annotation for each in inspect.signature(self.implementation).parameters.values()][1:]

    @cached_property
    def _slots(self) -> list[_Slot]:
        return list(map(_Slot, chain.from_iterable(self.parameter_lists), self._annotations))

    def _invoke(self, program: Program, arguments: Sequence[Term]) -> Term:
        declared = type_named(self.returns) if self.returns in _SCALARS else None
        if any(slot.is_collection and is_nil(argument) for slot, argument in zip(self._slots, arguments, strict=True)):
            _check_uncalled(program, arguments)
            return nil() if declared is None else nil(declared)
        are_static = [slot.is_static for slot in self._slots]
        if not any(are_static):
            return self.implementation(program, *self._all_converted(program, arguments))
        values = [program.store(coercion.as_value(program, argument)) for argument in arguments]
        return specialised(program, values, are_static, self._with_static_arguments, declared)

    def _with_static_arguments(self, program: Program, values: Sequence[Value], is_sample: bool) -> Value:
        """Compiles the call. In a sample, compiled only for its type, a static argument that varies by row is nil."""
        slots, given = self._slots, self._all_converted(program, values)
        nils = (at for at, argument in enumerate(given) if argument is None)
        missing = [at for at in nils if type(None) not in get_args(slots[at].annotation)]
        if not missing:
            return coercion.as_value(program, self.implementation(program, *given))
        for at in missing:
            default = slots[at].parameter.default
            given[at] = default.constant() if isinstance(default, Value) else slots[at].annotation()
        with program.nested_block():
            dtype = coercion.as_value(program, self.implementation(program, *given)).dtype
        if len(self.parameter_lists) > 1 and not is_sample:
            program.check(nil().expr.is_null(), f"{slots[missing[0]].parameter.name} cannot be nil", code="NIL_ERROR")
        return nil(dtype)

    def _all_converted(self, program: Program, arguments: Sequence[Term]) -> list[Any]:
        return [self._converted(program, slot, argument) for slot, argument in zip(self._slots, arguments, strict=True)]

    def _converted(self, program: Program, slot: _Slot, argument: Term) -> Any:
        if slot.annotation is Function and not isinstance(argument, Function):
            raise FormulaError(f"{self.name} needs a function as {slot.parameter.name}", hint="Such as (x) -> x > 0.")
        if slot.annotation in (Term, Function):
            return argument
        value = program.store(coercion.as_value(program, argument))
        if slot.annotation is Digits:
            if value.kind not in NUMBERS:
                value = casts.cast(program, value, STRING if value.kind in ("string", "json") else LONG)
            return Digits(program, value)
        return value.constant() if slot.is_static else value


class Library:
    """A named set of functions and constants that formulas can use, such as `strings`."""

    def __init__(self, name: str, summary: str = "", parts: Sequence["Library"] = ()) -> None:
        """`parts` are libraries whose members this one takes over: a large library has one for each module."""
        self.name = name
        self.summary = " ".join(summary.split())
        self.members: dict[str, LibraryMember] = {key: member for part in parts for key, member in part.members.items()}

    def function(
        self, signature: str, help: str | None = None, slow: str | None = None, warning: tuple[str, str] | None = None
    ) -> Callable[[_Implementation], _Implementation]:
        """Declares a function, or a constant if the signature has no parentheses. `help` defaults to the docstring."""

        def declare(implementation: _Implementation) -> _Implementation:
            name = re.split(r"[( ]", signature)[0]
            text = inspect.cleandoc(help or implementation.__doc__ or "")
            prefix = f"{self.name}."
            self.members[name] = LibraryMember(prefix + name, prefix + signature, text, implementation, slow, warning)
            return implementation

        return declare

    def number(self, name: str, value: int | float, text: str) -> None:
        made = constant(value, LONG if isinstance(value, int) else DOUBLE)
        self.function(f"{name} -> {made.kind}", f"{text}\n\n> {self.name}.{name}\n{value}")(lambda _: made)


def _parameter(binding: Binding, annotation: Any) -> Parameter:
    name, declared, default = binding
    if declared is not None and declared.name == "datetime":
        declared = Type("moment", DATETIME)
    value = constant(default.value, default.dtype) if isinstance(default, Literal) else None
    return Parameter(name.text, None if annotation is Digits else declared, value)


def _check_uncalled(program: Program, arguments: Sequence[Term]) -> None:
    """Compiles callbacks that will never be called, to report the unknown names in them."""
    for argument in arguments:
        if isinstance(argument, Function):
            with program.nested_block():
                functions.call(program, argument, [])

"""How a function is declared. Its type checks, its help, its examples and its completion all come from this.

    @LIBRARY.function('split(string x, string s=" ") -> list')
    def split(program: Program, x: Value, s: Value) -> Value:
        '''What it does.

        > strings.split("a b")
        ["a","b"]
        '''

Each argument is cast to the type in the signature, and handed over in the form that its annotation asks for:

- `Value`, `Function`, or `Term` to get a written list as it is written;
- `Digits`, for any number or text as exact digits;
- a Python type such as `str`, for a setting that is needed while compiling: see `settings`.

A nil list or dict gives nil without a call. So does a nil setting, unless its annotation allows None. With two lists
of parameters, the function gives a function, and a nil among the first is an error.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar, get_args

from headrace.data.types import DATETIME, DOUBLE, LONG, STRING, type_named
from headrace.formula import branches, casts, functions
from headrace.formula.cursor import TYPE_NAMES
from headrace.formula.lexer import tokens
from headrace.formula.library.settings import with_settings
from headrace.formula.parser import Parser
from headrace.formula.program import Program
from headrace.formula.rounding import Digits, digits_of
from headrace.formula.syntax import Binding, FormulaError, Literal, Type
from headrace.formula.values import NUMBERS, Function, Parameter, Term, Value, constant, is_nil, nil

_Implementation = TypeVar("_Implementation", bound=Callable[..., Term])

_COLLECTIONS = ("list", "dict", "collection")
_SCALARS = ("boolean", "long", "double", "string", "datetime", "binary")


class Example(NamedTuple):
    formula: str
    result: str
    """As `headrace eval` prints it, or `error: ` and part of the message."""


class _Slot(NamedTuple):
    parameter: Parameter
    form: Any

    @property
    def is_setting(self) -> bool:
        return self.form not in (Value, Term, Function, Digits)

    @property
    def is_collection(self) -> bool:
        declared = self.parameter.type
        return not self.is_setting and declared is not None and declared.name in _COLLECTIONS


@dataclass
class Member:
    """A function or a value of a library."""

    name: str
    signature: str
    help: str
    implementation: Callable[..., Term]
    slow: str | None = None
    """When Python runs for each distinct value, if ever."""
    doubt: tuple[str, str] | None = None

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
        forms = iter(self._forms)
        found = []
        while parser.sign() == "(":
            found.append(tuple(_parameter(binding, next(forms)) for binding in parser.parameters()))
        return found

    def term(self, program: Program) -> Term:
        if not self.is_function:
            return self.implementation(program)
        first, *more = self.parameter_lists

        def make(_: Program, settings: Sequence[Term]) -> Function:
            return Function(f"{self.name}(...)", more[0], lambda inside, rest: self._invoke(inside, [*settings, *rest]))

        return Function(self.name, first, make if more else self._invoke, False, self.doubt, self.signature)

    @cached_property
    def _forms(self) -> list[Any]:
        return [each.annotation for each in inspect.signature(self.implementation).parameters.values()][1:]

    @cached_property
    def _slots(self) -> list[_Slot]:
        return list(map(_Slot, chain.from_iterable(self.parameter_lists), self._forms))

    def _invoke(self, program: Program, arguments: Sequence[Term]) -> Term:
        declared = type_named(self.returns) if self.returns in _SCALARS else None
        if any(slot.is_collection and is_nil(argument) for slot, argument in zip(self._slots, arguments, strict=True)):
            _look_through(program, arguments)
            return nil() if declared is None else nil(declared)
        are_settings = [slot.is_setting for slot in self._slots]
        if not any(are_settings):
            return self.implementation(program, *self._all_formed(program, arguments))
        values = [program.keep(branches.as_value(program, argument)) for argument in arguments]
        return with_settings(program, values, are_settings, self._with_fixed_settings, declared)

    def _with_fixed_settings(self, program: Program, values: Sequence[Value], is_sample: bool) -> Value:
        """In a sample, which is compiled only for its type, a setting that varies by row is nil."""
        slots, given = self._slots, self._all_formed(program, values)
        missing = [at for at, slot in enumerate(slots) if given[at] is None and type(None) not in get_args(slot.form)]
        if not missing:
            return branches.as_value(program, self.implementation(program, *given))
        for at in missing:
            default = slots[at].parameter.default
            given[at] = default.constant() if isinstance(default, Value) else slots[at].form()
        with program.inside():
            dtype = branches.as_value(program, self.implementation(program, *given)).dtype
        if len(self.parameter_lists) > 1 and not is_sample:
            program.check(nil().expr.is_null(), f"{slots[missing[0]].parameter.name} cannot be nil", code="NIL_ERROR")
        return nil(dtype)

    def _all_formed(self, program: Program, arguments: Sequence[Term]) -> list[Any]:
        return [self._formed(program, slot, argument) for slot, argument in zip(self._slots, arguments, strict=True)]

    def _formed(self, program: Program, slot: _Slot, argument: Term) -> Any:
        if slot.form is Function and not isinstance(argument, Function):
            raise FormulaError(f"{self.name} needs a function as {slot.parameter.name}", hint="Such as (x) -> x > 0.")
        if slot.form in (Term, Function):
            return argument
        value = program.keep(branches.as_value(program, argument))
        if slot.form is Digits:
            if value.kind not in NUMBERS:
                value = casts.cast(program, value, STRING if value.kind in ("string", "json") else LONG)
            return digits_of(program, value)
        return value.constant() if slot.is_setting else value


class Library:
    def __init__(self, name: str, summary: str = "", parts: Sequence["Library"] = ()) -> None:
        """A large library is declared in parts, one to a module."""
        self.name = name
        self.summary = " ".join(summary.split())
        self.members: dict[str, Member] = {key: member for part in parts for key, member in part.members.items()}

    def function(
        self, signature: str, help: str | None = None, slow: str | None = None, doubt: tuple[str, str] | None = None
    ) -> Callable[[_Implementation], _Implementation]:
        """The help is the docstring unless given. A signature with no parentheses declares a value."""

        def declare(implementation: _Implementation) -> _Implementation:
            name = re.split(r"[( ]", signature)[0]
            text = inspect.cleandoc(help or implementation.__doc__ or "")
            self.members[name] = Member(
                f"{self.name}.{name}", f"{self.name}.{signature}", text, implementation, slow, doubt
            )
            return implementation

        return declare

    def number(self, name: str, value: int | float, text: str) -> None:
        made = constant(value, LONG if isinstance(value, int) else DOUBLE)
        self.function(f"{name} -> {made.kind}", f"{text}\n\n> {self.name}.{name}\n{value}")(lambda _: made)


def _parameter(binding: Binding, form: Any) -> Parameter:
    name, declared, default = binding
    if declared is not None and declared.name == "datetime":
        declared = Type("moment", DATETIME)
    value = constant(default.value, default.dtype) if isinstance(default, Literal) else None
    return Parameter(name.text, None if form is Digits else declared, value)


def _look_through(program: Program, arguments: Sequence[Term]) -> None:
    """Finds the unknown names in functions that will not be called."""
    for argument in arguments:
        if isinstance(argument, Function):
            with program.inside():
                functions.call(program, argument, [])

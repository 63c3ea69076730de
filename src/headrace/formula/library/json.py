"""The `json` library: parsing, querying and writing JSON."""

import json
import re
from decimal import Decimal

import polars as pl

from headrace.data.errors import quoted
from headrace.data.types import BOOLEAN, DOUBLE, LONG, STRING
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import JSON, ListLiteral, Term, Value, constant, is_nil, long, nil, string
from headrace.formula.library.declaration import Library
from headrace.formula.operations import coercion, containers, dicts, json_values, lists

LIBRARY = Library("json", "Reading and writing JSON. See [JSON](formulas.md#json) for what can be done with it.")

_STEP = re.compile(
    r"""\.(?P<word>[^.\[\]\s*]+)|\[(?P<index>[0-9]{1,18})\]|\['(?P<single>[^']*)'\]|\["(?P<double>[^"]*)"\]|\[\*\]"""
)
_MAX_TYPED = 2_000
_TYPES: dict[type, pl.DataType] = {bool: BOOLEAN, int: LONG, float: DOUBLE, str: STRING}


@LIBRARY.function("parse(string x, like=nil) -> any")
def parse(program: Program, x: Value, like: Value) -> Term:
    """The value that a JSON text holds. With `like`, it has the types of that example, and only its keys.

    > json.parse('{"id": 7, "tags": ["a", "b"]}')[:tags, 1]
    "b"
    > json.parse('{"price": 1.5, "note": "x"}', like: {:price 0.00d, :count 0})
    {"price":"1.50","count":null}
    """
    document = json_values.parsed(program, x)
    if is_nil(like):
        return _typed_if_constant(program, document)
    return program.memoised(document, repr(like.dtype), lambda stored: coercion.widened(program, stored, like.dtype))


@LIBRARY.function("path(x, string path) -> any")
def at_path(program: Program, x: Value, path: str) -> Term:
    """What a JSON text has at a path, or nil. A path is `$` and then steps: `.key`, `['any key']`, `[0]`, or `[*]`
    for every item. Any value but text is taken as it is.

    > json.path('{"items": [{"id": 4}, {"id": 9}]}', "$.items[*].id")
    [4,9]
    """
    steps = list(_STEP.finditer(rest := path.removeprefix("$")))
    if "".join(step[0] for step in steps) != rest or len(steps) > json_values.MAX_JSON_DEPTH:
        raise FormulaError(f"{quoted(path[:200])} is not a path", hint="Write one like $.items[0].id.")

    def follow(value: Value, left: list[re.Match[str]]) -> Value:
        if not left:
            return value
        step, *rest = left
        if step.lastgroup is None:
            items = json_values.unpacked(program, value, "list")
            return coercion.widened(program, lists.mapped(program, items, lambda item, _: follow(item, rest)), JSON)
        key = long(int(step["index"])) if step.lastgroup == "index" else string(step[step.lastgroup])
        return follow(coercion.as_value(program, containers.access(program, value, key)), rest)

    document = json_values.parsed(program, x) if x.dtype == STRING else coercion.widened(program, x, JSON)
    return _typed_if_constant(program, follow(document, steps))


@LIBRARY.function("write(x) -> string")
def write(program: Program, x: Term) -> Value:
    """The value as JSON text. Decimals are numbers with all their digits. Dates, bytes, NaN and infinities are strings.

    > json.write({:total 1.50d, :tags [], :note nil})
    "{\\"total\\":1.50,\\"tags\\":[],\\"note\\":null}"
    """
    if isinstance(x, ListLiteral):
        items = [write(program, item).expr for item in x.items]
        return string(pl.format("[" + ",".join(["{}"] * len(items)) + "]", *items) if items else "[]")
    return string(json_values.serialised(program, coercion.as_value(program, x)))


def _typed_if_constant(program: Program, document: Value) -> Value:
    """Converts a constant JSON document to typed values, if they represent it exactly."""
    text = string(json_values.source(document)).constant()
    if text is None or len(re.findall("[,:]", text)) > _MAX_TYPED:
        return document
    try:
        with program.catching():
            typed = coercion.as_value(program, _term(program, json.loads(text)))
        return typed if _exactly(write(program, typed).constant()) == _exactly(text) else document
    except (FormulaError, ValueError):
        return document


def _exactly(text: str) -> object:
    return json.loads(text, parse_float=lambda digits: ("fraction", Decimal(digits)))


def _term(program: Program, found: object) -> Term:
    if isinstance(found, list):
        return ListLiteral(tuple(_term(program, item) for item in found))
    if isinstance(found, dict):
        members = {key: coercion.as_value(program, _term(program, item)) for key, item in found.items()}
        return dicts.record(program, members)
    if isinstance(found, int) and abs(found) >= 2**63:
        raise ValueError(found)
    return nil() if found is None else constant(found, _TYPES[type(found)])

"""The `bin` library: functions on bytes."""

from functools import reduce

import polars as pl

from headrace.data.types import BINARY
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import ListLiteral, Term, Value, item_type, kind_of, long, string
from headrace.formula.library import arguments
from headrace.formula.library.declaration import Library
from headrace.formula.operations import casts, lists
from headrace.formula.operations.coercion import as_value

# Each addition copies all the bytes before it.
_MAX_ADDED = 20

LIBRARY = Library(
    "bin", "Bytes. Text given for them is taken as UTF-8. In files and logs, bytes are written as Base64."
)

_VARIANTS = ("basic", "url", "mime")


@LIBRARY.function("size(binary x) -> long")
def size(program: Program, x: Value) -> Value:
    """How many bytes it has.

    > bin.size(0b00FF)
    2
    """
    return long(x.expr.bin.size())._replace(bound=2**32)


@LIBRARY.function("slice(binary x, long start=0, long end=nil) -> binary")
def sliced(program: Program, x: Value, start: Value, end: Value) -> Value:
    """The bytes from `start` up to, but not including, `end`. A nil `end` takes all the rest. A nil or negative start
    is an error.

    > bin.to_hex(bin.slice(0b0A0B0C, 1))
    "0b0c"
    """
    return x.with_expr(x.expr.bin.slice(*arguments.slice_bounds(program, x, start, end)))


@LIBRARY.function("concat(list xs) -> binary")
def concat(program: Program, xs: Term) -> Value:
    """The items' bytes, one after the other. It is nil if any item is.

    > bin.to_hex(bin.concat([0b01, 0b0203]))
    "010203"
    """
    if isinstance(xs, ListLiteral) and len(xs.items) <= _MAX_ADDED and {item.kind for item in xs.items} == {"binary"}:
        first, *others = (as_value(program, item) for item in xs.items)
        return reduce(lambda a, b: program.store(a.with_expr(a.expr + b.expr)), others, first)
    xs = program.store(as_value(program, xs))
    if (kind := kind_of(item_type(xs.dtype))) not in ("binary", "void"):
        raise FormulaError(f"bin.concat needs a list of binary values, not of {kind}s")
    digits = lists.mapped(program, xs, lambda item, _: to_hex(program, casts.cast(program, item, BINARY)))
    return Value(digits.expr.list.join("", ignore_nulls=False).str.decode("hex"), BINARY)


@LIBRARY.function("to_hex(binary x) -> string")
def to_hex(program: Program, x: Value) -> Value:
    """Two hexadecimal digits for each byte.

    > bin.to_hex("Hi")
    "4869"
    """
    return string(x.expr.bin.encode("hex"))


@LIBRARY.function("from_hex(string x) -> binary")
def from_hex(program: Program, x: Value) -> Value:
    """The bytes that pairs of hexadecimal digits stand for.

    > strings.from_bytes(bin.from_hex("4869"))
    "Hi"
    """
    return _decoded(program, x, x.expr.str.decode("hex", strict=False), "pairs of hexadecimal digits")


@LIBRARY.function('base64_encode(binary x, string variant="basic") -> string')
def base64_encode(program: Program, x: Value, variant: str) -> Value:
    """The bytes as Base64 text. The variant `url` has `-` and `_` for `+` and `/`, and `mime` has lines of 76
    characters.

    > bin.base64_encode("mill")
    "bWlsbA=="
    """
    text = x.expr.bin.encode("base64")
    if arguments.one_of(variant, _VARIANTS, "variant") == "url":
        return string(text.str.replace_many({"+": "-", "/": "_"}))
    return string(text.str.extract_all(".{1,76}").list.join("\r\n") if variant == "mime" else text)


@LIBRARY.function('base64_decode(string x, string variant="basic") -> binary')
def base64_decode(program: Program, x: Value, variant: str) -> Value:
    """The bytes of a Base64 text, which may lack its `=` at the end. The variant `mime` skips any other character.

    > strings.from_bytes(bin.base64_decode("bWlsbA"))
    "mill"
    """
    text = x.expr
    if arguments.one_of(variant, _VARIANTS, "variant") == "url":
        text = text.str.replace_many({"-": "+", "_": "/", "+": "-", "/": "_"})
    text = program.column(text.str.replace_all("[^A-Za-z0-9+/=]", "") if variant == "mime" else text)
    padded = text.str.pad_end((text.str.len_chars() + 3) // 4 * 4, "=")
    return _decoded(program, x, padded.str.decode("base64", strict=False), "Base64")


def _decoded(program: Program, text: Value, data: pl.Expr, what: str) -> Value:
    data = program.column(data)
    program.check(data.is_null() & text.expr.is_not_null(), text, f" is not {what}")
    return Value(data, BINARY)

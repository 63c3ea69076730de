"""Splits text into characters and code points."""

import polars as pl

from headrace.data.flat import grouped
from headrace.data.types import BINARY, LONG, STRING, keep_where
from headrace.formula.ir.program import Program
from headrace.formula.ir.tables import WorkingTable
from headrace.formula.ir.values import Value, long

_BEYOND_16_BITS = r"[^\x00-\uffff]"


def characters(text: Value) -> Value:
    return Value(text.expr.str.split(""), pl.List(STRING))


def code_points(program: Program, text: Value) -> Value:
    return _code_units(program, text, 32, text.expr.str.len_chars())


def utf16_units(program: Program, text: Value) -> Value:
    return _code_units(program, text, 16, text.expr.str.len_chars() + text.expr.str.count_matches(_BEYOND_16_BITS))


def _code_units(program: Program, text: Value, bits: int, counts: pl.Expr) -> Value:
    """Each text's numbers in UTF-16 or UTF-32, of which it has `counts`."""
    expr, counts = program.column(text.expr), program.column(counts.cast(LONG))
    taken = program.column(program.active_rows([expr]))

    def encode(table: WorkingTable) -> pl.Series:
        import numpy as np

        is_taken = table.evaluate(taken)
        table.reserve((sizes := keep_where(table.evaluate(counts), is_taken)).sum())
        joined = table.evaluate(expr).filter(is_taken).str.join("").item()
        return grouped(pl.Series(np.frombuffer(joined.encode(f"utf-{bits}-le"), f"<u{bits // 8}"), dtype=LONG), sizes)

    return Value(program.compute(encode, [expr, counts, taken]), pl.List(LONG))


def code_point(program: Program, character: Value) -> Value:
    """A character's code point, from its UTF-8 bytes: the first holds 7, 5, 4 or 3 bits, and each other 6."""
    data = program.column(character.expr.cast(BINARY))
    size = program.column(data.bin.size().cast(LONG))
    first, *others = (data.bin.get(at, null_on_oob=True).cast(LONG) for at in range(4))
    point = first & size.replace_strict({1: 0x7F, 2: 0x1F, 3: 0x0F, 4: 0x07}, default=None, return_dtype=LONG)
    for byte in others:
        point = program.column(point)
        point = (point * 64 + (byte & 0x3F)).fill_null(point)
    return program.store(long(point))

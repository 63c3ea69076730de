"""`~ & | ^ << >> >>>`, on the 64 bits of longs."""

import operator as operators

import polars as pl

from headrace.data.types import LONG
from headrace.formula.casts import cast
from headrace.formula.program import Program
from headrace.formula.values import Value, long

OPERATORS = ("&", "|", "^", "<<", ">>", ">>>")

_PLAIN = {"&": operators.and_, "|": operators.or_, "^": operators.xor}


def calculate(program: Program, a: Value, operator: str, b: Value) -> Value:
    x, y = (cast(program, value, LONG).expr for value in (a, b))
    if operator in _PLAIN:
        return long(_PLAIN[operator](x, y))
    # Polars has no shifts. As in tweakflow, only the last six bits of the count matter.
    factor = pl.lit(2, dtype=pl.UInt64).pow((y & 63).cast(pl.UInt32))
    if operator == ">>":
        return long(x.cast(pl.Int128) // factor.cast(pl.Int128))
    bits = x.reinterpret(signed=False)
    return long((bits * factor if operator == "<<" else bits // factor).reinterpret(signed=True))


def invert(program: Program, a: Value) -> Value:
    return calculate(program, a, "^", long(-1))

"""Java's hash codes and its seeded generator, so that a seed gives what it gives in tweakflow."""

from collections.abc import Iterator

import polars as pl

from headrace.data.flat import items_of, parents_of, sums_of
from headrace.data.types import BINARY, DOUBLE, LONG, NIL, STRING
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import (
    NUMBERS,
    TEMPORALS,
    Function,
    ListLiteral,
    Term,
    Value,
    long,
    member_types,
    string,
)
from headrace.formula.library.characters import utf16_units
from headrace.formula.operations import coercion, dicts, json_values, lists, temporal

_FACTOR, _STEP, _MASK = 0x5DEECE66D, 11, 2**48 - 1
_NAN_BITS = 0x7FF8 << 48


def hash_code(program: Program, term: Term) -> pl.Expr:
    """A term's 32-bit hash code, which is never nil."""
    if isinstance(term, Function) or (isinstance(term, Value) and term.dtype == NIL):
        return long(0).expr
    if isinstance(term, ListLiteral):
        codes = coercion.as_value(program, ListLiteral(tuple(long(hash_code(program, item)) for item in term.items)))
        return _polynomial(program, coercion.widened(program, codes, pl.List(LONG)), 1)
    value = program.store(term)
    if value.kind in NUMBERS:
        double = program.column(value.expr.cast(DOUBLE))
        bits = pl.when(double.is_nan()).then(_NAN_BITS).when(double != 0).then(double.reinterpret(dtype=LONG))
        code = _xor_halves(program, bits)
    elif value.kind in TEMPORALS:
        code = _xor_halves(program, temporal.instants(value))
    elif value.kind == "json":
        code = hash_code(program, json_values.plain_text(program, value))
    elif value.dtype == STRING:
        code = _polynomial(program, utf16_units(program, value), 0)
    elif value.dtype == BINARY:
        pairs = Value(value.expr.bin.encode("hex").str.extract_all(".."), pl.List(STRING))
        octets = lists.mapped(program, pairs, lambda pair, _: long((pair.expr.str.to_integer(base=16) ^ 128) - 128))
        code = _polynomial(program, octets, 1)
    elif value.kind == "list":
        code = _polynomial(program, lists.mapped(program, value, lambda item, _: long(hash_code(program, item))), 1)
    elif value.kind == "dict":
        code = _signed(_sum_of_entries(program, value))
    else:
        code = value.expr.cast(LONG)
    return program.column(code.fill_null(0))


def _sum_of_entries(program: Program, mapping: Value) -> pl.Expr:
    def code(key: Value, member: Value) -> Value:
        return long(hash_code(program, key) ^ hash_code(program, member))

    if member_types(mapping.dtype) is None:
        return dicts.for_each_entry(program, dicts.entries(mapping), code).expr.list.sum()
    codes = (code(string(key), member).expr for key, member in dicts.members(program, mapping).items())
    return pl.when(mapping.expr.is_not_null()).then(pl.sum_horizontal(long(0).expr, *codes))


def _polynomial(program: Program, codes: Value, start: int) -> pl.Expr:
    """`h = 31 * h + code` over each list, in 32 bits."""

    def compute(column: pl.Series) -> pl.Series:
        import numpy as np

        sizes = column.list.len().cast(LONG)
        counts, parents = sizes.fill_null(0).to_numpy(), parents_of(sizes).to_numpy()
        powers = np.cumprod(np.r_[1, np.full(counts.max(initial=0), 31)].astype(np.uint32), dtype=np.uint32)
        exponents = counts.cumsum()[parents] - 1 - np.arange(len(parents))
        terms = items_of(column).to_numpy().astype(np.uint32) * powers[exponents]
        return sums_of(pl.Series(terms), sizes) + pl.Series(powers[counts] * np.uint32(start))

    return _signed(program.call(compute, codes.expr))


def _xor_halves(program: Program, bits: pl.Expr) -> pl.Expr:
    bits = program.column(bits)
    return _signed(bits ^ (bits // 2**32))


def _signed(number: pl.Expr) -> pl.Expr:
    return ((number & (2**32 - 1)) ^ 2**31) - 2**31


def random_doubles(program: Program, seed: Term, at: Value) -> Value:
    """The double at this place in the seed's sequence."""

    def compute(seeds: pl.Series, places: pl.Series) -> pl.Series:
        import numpy as np

        # After n steps the state is state * FACTOR**n + STEP * (1 + FACTOR + ... + FACTOR**(n-1)).
        steps = 2 * places.to_numpy() + 1
        powers = np.cumprod(np.r_[1, np.full(steps.max(initial=0) + 1, _FACTOR)].astype(np.uint64))
        sums = np.cumsum(powers) - powers
        first = seeds.to_numpy().astype(np.uint64) ^ np.uint64(_FACTOR)
        high, low = ((first * powers[n] + np.uint64(_STEP) * sums[n]) & np.uint64(_MASK) for n in (steps, steps + 1))
        return pl.Series((((high >> np.uint64(22)) << np.uint64(27)) + (low >> np.uint64(21))) / 2**53, dtype=DOUBLE)

    return Value(program.call(compute, hash_code(program, seed), at.expr), DOUBLE)


class JavaRandom:
    """The pseudo-random generator of `java.util.Random`."""

    def __init__(self, seed: int) -> None:
        self._numbers = self._sequence(seed ^ _FACTOR)

    def below(self, bound: int) -> int:
        if bound & (bound - 1) == 0:
            return bound * next(self._numbers) >> 31
        return next(number for number in self._numbers if number - number % bound + bound <= 2**31) % bound

    @staticmethod
    def _sequence(state: int) -> Iterator[int]:
        while True:
            state = (state * _FACTOR + _STEP) & _MASK
            yield state >> 17

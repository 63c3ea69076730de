"""Random formulas over random rows, against a row-by-row interpreter in plain Python."""

import math
import operator
from decimal import Decimal
from fractions import Fraction

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from headrace.formula.calculation import Calculation
from headrace.formula.compiler import Scope

SCHEMA = {"a": pl.Int64(), "b": pl.Int64(), "x": pl.Float64(), "d": pl.Decimal(38, 2)}
PLAIN = {"+": operator.add, "-": operator.sub, "*": operator.mul}
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

longs = st.integers(-9, 9) | st.sampled_from([2**63 - 1, -(2**63), 2**62, 2**31, -(2**32), 49])
doubles = st.sampled_from([0.0, 0.1, -2.5, 49.0, 1e300, math.inf, math.nan])
cents = st.integers(-999, 999) | st.sampled_from([10**38 - 1, -(10**38) + 1, 10**19])
rows = st.tuples(*(st.none() | kind for kind in (longs, longs, doubles, cents.map(lambda n: Decimal(f"{n}e-2")))))


@st.composite
def formulas(draw, kind, depth=3):
    def sub(kind):
        return draw(formulas(kind, depth - 1))

    def pick(*choices):
        return draw(st.sampled_from(choices))

    if kind == "boolean":
        if depth > 0 and draw(st.booleans()):
            return (pick("&&", "||"), sub(pick("boolean", "long")), sub(pick("boolean", "double")))
        return (pick("==", "!=", *ORDERS), sub("long"), sub(pick("long", "double", "decimal")))
    if depth <= 0 or draw(st.integers(0, 4)) == 0:
        return {"double": "x", "decimal": "d"}.get(kind) or pick("a", "b", draw(longs))
    if draw(st.integers(0, 4)) == 0:
        return ("if", sub("boolean"), sub(kind), sub(kind))
    if kind == "long":
        return (pick(*PLAIN, "//", "%"), sub("long"), sub("long"))
    if kind == "decimal":
        return (pick(*PLAIN, "%"), sub("decimal"), sub("long"))
    return pick((pick(*PLAIN, "/", "%"), sub("double"), sub(pick("long", "double"))), ("/", sub("long"), sub("long")))


def spell(tree):
    if not isinstance(tree, tuple):
        return f"in.{tree}" if isinstance(tree, str) else f"({tree})"
    parts = [spell(part) for part in tree[1:]]
    return "(if {} then {} else {})".format(*parts) if tree[0] == "if" else f"({parts[0]} {tree[0]} {parts[1]})"


def truth(value):
    return bool(value) and value == value


def fitted(value):
    fits = -(2**63) <= value < 2**63 if isinstance(value, int) else abs(value) * 100 < 10**38
    if not fits:
        raise OverflowError
    return value


def on_doubles(sign, a, b):
    if sign == "%":
        return math.nan if b == 0 or math.isinf(a) else math.fmod(a, b)
    if sign == "/" and b == 0:
        return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)
    return a / b if sign == "/" else PLAIN[sign](a, b)


def interpret(tree, row):
    if not isinstance(tree, tuple):
        value = row[tree] if isinstance(tree, str) else tree
        return Fraction(value) if isinstance(value, Decimal) else value
    sign, first, *rest = tree
    a = interpret(first, row)
    if sign == "if":
        return interpret(rest[0] if truth(a) else rest[1], row)
    if sign in ("&&", "||"):
        return truth(a) if truth(a) == (sign == "||") else truth(interpret(rest[0], row))
    b = interpret(rest[0], row)
    if a is None or b is None:
        both = a is None and b is None
        return {"==": both, "!=": not both, "<=": both, ">=": both, "<": False, ">": False}.get(sign)
    if float in (type(a), type(b)) or sign == "/":
        a, b = float(a), float(b)
    if sign in ("==", "!=", *ORDERS):
        return (a == b) == (sign == "==") if sign not in ORDERS else ORDERS[sign](a, b)
    if isinstance(a, float):
        return on_doubles(sign, a, b)
    if sign in PLAIN:
        return fitted(PLAIN[sign](a, b))
    quotient = math.trunc(Fraction(a) / b)
    return fitted(quotient) if sign == "//" else a - quotient * b


def comparable(value):
    return "NaN" if value != value else Fraction(value) if isinstance(value, Decimal) else value


@given(
    st.sampled_from(["long", "double", "decimal", "boolean"]).flatmap(formulas), st.lists(rows, min_size=1, max_size=6)
)
def test_each_row_gets_the_interpreters_value_or_fails_with_it(tree, table):
    expected = []
    for row in table:
        try:
            expected.append(comparable(interpret(tree, dict(zip(SCHEMA, row, strict=True)))))
        except ArithmeticError:
            expected.append("error")
    calculation = Calculation({"it": spell(tree)}, Scope({}, SCHEMA))
    assert calculation.faults == {}
    computed = calculation.run(pl.DataFrame(table, schema=SCHEMA, orient="row"))
    failed = [False] * len(table) if computed.failed is None else computed.failed
    found = ["error" if bad else comparable(value) for value, bad in zip(computed.values["it"], failed, strict=True)]
    assert found == expected, spell(tree)
    assert len(computed.messages) == expected.count("error")

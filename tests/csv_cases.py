"""Random delimited files, in every dialect, with values that are right, nearly right and wrong."""

import random
import struct
from typing import NamedTuple

import polars as pl

from headrace.data.types import BINARY, BOOLEAN, DATE, DATETIME, DOUBLE, LOCAL_DATETIME, LONG, NIL, STRING
from headrace.formats.core.text_fields import Conversion
from headrace.formats.csv.dialect import Dialect
from headrace.formats.inference.numbers import PLAIN, UNKNOWN, NumberFormat

NOISE = [
    *(
        b'"',
        b'""',
        b"'",
        b",",
        b";",
        b"\t",
        b"|",
        b"\n",
        b"\r",
        b"\r\n",
        b" ",
        b" " * 40,
        b"\\",
        b'\\"',
        b"\\,",
        b"\\\\",
    ),
    *(b"\0", b"x^", b"-", b"+", b".", b":", b"e", b"E", b"0", b"9", b"T", b"Z", b"NA", b"\\N", b"null", b"a" * 70),
    *(text.encode() for text in "é€😀\ufeff\ud7ff\U0010ffff"),
    *(b"\xff", b"\x80", b"\xc3", b"\xc0\x80", b"\xe2\x82", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"),
    *(b"\xf0\x8f\xbf\xbf", b"\xf0\x9f\x98", b"\xf5\x80\x80\x80", b"\xc3\xa9\xa9", b"\xf0\x9f\x98\x80\x80"),
]
WORDS = ["a", "Wag the Dog", "é", "€ 5", "😀", ",", ";", "\t", '"', "'", " ", "\n", "\r\n", "\\", "NA", "x" * 30, "7"]
DECIMALS = [pl.Decimal(10, 2), pl.Decimal(3, 3), pl.Decimal(18, 0), pl.Decimal(38, 6), pl.Decimal(38, 20)]


class Case(NamedTuple):
    content: bytes
    dialect: Dialect
    conversions: list[Conversion]


def digits(chance, most):
    return "".join(chance.choices(chance.choice(["0123456789", "0123456789", "09"]), k=chance.randint(1, most)))


def a_long(chance):
    edge = chance.choice([0, 10**8, 10**16, 10**18, 2**63, 2**64, 10**19]) + chance.randint(-2, 2)
    return chance.choice(["", "", "-"]) + chance.choice(
        [str(abs(edge)), str(int(digits(chance, 20))), digits(chance, 3)]
    )


def a_double(chance):
    exact = chance.random() * 10.0 ** chance.choice([chance.randint(-8, 18), chance.randint(-320, 308)])
    near_a_power = struct.unpack("d", struct.pack("q", (chance.randint(1000, 1075) << 52) + chance.randint(-2, 2)))[0]
    return chance.choice(["", "", "-"]) + chance.choice(
        [
            f"{int(digits(chance, 6))}.{digits(chance, 4)}",
            f"{int(digits(chance, 17))}.{digits(chance, 17)}",
            f"0.{'0' * chance.randint(0, 24)}{digits(chance, 18)}",
            str(int(digits(chance, 18))),
            repr(exact),
            repr(near_a_power),
            f"{exact:.{chance.randint(14, 19)}g}",
            f"{exact:.{chance.randint(0, 17)}e}",
            f"{digits(chance, 2)}{chance.choice(['e', 'E', 'e+', 'e-', '.5e'])}{digits(chance, 3)}",
            chance.choice(["NaN", "inf", ".5", "5.", "0", "0.0", "1e999", "9007199254740993"]),
        ]
    )


def a_date(chance):
    year = chance.choice([0, 1, 999, 1900, 1969, 2000, 2023, 2024, 2100, 9999, chance.randint(1, 9999)])
    month, day = chance.choice([2, chance.randint(0, 13)]), chance.choice([28, 29, 30, 31, chance.randint(0, 32)])
    return f"{year:04}-{month:02}-{day:02}"


def a_datetime(chance, zones):
    clock = f"{chance.randint(0, 24):02}:{chance.randint(0, 60):02}"
    seconds = chance.choice(["", f":{chance.randint(0, 60):02}", f":07.{digits(chance, 8)}"])
    return a_date(chance) + chance.choice("T ") + clock + seconds + chance.choice(zones)


def a_value(chance, conversion):
    dtype = conversion.dtype
    if chance.random() < 0.1:
        return chance.choice([None, None, "", "NA", "\\N", "null"])
    if conversion.pattern == "%s":
        return digits(chance, 12)
    if conversion.pattern is not None and chance.random() < 0.8:
        return ".".join(reversed(a_date(chance).split("-")))
    if dtype == LONG:
        return a_long(chance)
    if dtype == DOUBLE or isinstance(dtype, pl.Decimal):
        short = f"{chance.randint(-2, 200)}.{digits(chance, 3)}"
        number = a_double(chance) if dtype == DOUBLE or chance.random() < 0.3 else short
        return number.replace(".", conversion.number_format.decimal or ".")
    if dtype == DATE:
        return a_date(chance)
    if isinstance(dtype, pl.Datetime):
        zones = ["Z", "Z", "+00:00", "+00", "-00:00", "+0000", "+02:00", "-09:30", "+14", "+25:00", "+01:60"]
        return a_datetime(chance, zones if dtype.time_zone else [""])
    if dtype == BOOLEAN:
        return chance.choice(["true", "false", "TRUE", "False", "t", "yes", "1"])
    if dtype == BINARY:
        return chance.choice(["YQ==", "YWJj", "?"])
    return None if dtype == NIL else "".join(chance.choices(WORDS[: chance.choice([2, 5, 99])], k=chance.randint(1, 4)))


def a_conversion(chance):
    dtype = chance.choice(
        [STRING, STRING, STRING, LONG, LONG, DOUBLE, DOUBLE, DOUBLE, DATE, DATETIME, LOCAL_DATETIME, BOOLEAN, NIL, None]
    )
    if dtype is None:
        return chance.choice(
            [
                *(
                    Conversion(each, number_format=chance.choice([PLAIN, PLAIN, NumberFormat(",")]))
                    for each in DECIMALS
                ),
                Conversion(BINARY),
                Conversion(DATE, "%d.%m.%Y", takes_iso=True),
                Conversion(DATETIME, "%s"),
            ]
        )
    formats = [PLAIN] * 5 + [NumberFormat(","), NumberFormat(",", "."), NumberFormat(".", ","), UNKNOWN]
    number_format = chance.choice(formats) if dtype.is_numeric() else PLAIN
    return Conversion(dtype, is_inferred=chance.random() < 0.5, number_format=number_format)


def written(chance, value, dialect, quoting, padding):
    separator, quote, _, escape = dialect
    text = (value or "").encode()
    needs_quotes = not text or text != text.strip() or any(sign and sign in text for sign in (*dialect, b"\r", b"\n"))
    if escape:
        text = text.replace(escape, escape * 2) if chance.random() < 0.9 else text
    if value is not None and escape and chance.random() < 0.3:
        text = text.replace(separator, escape + separator)
    elif value is not None and quote and (needs_quotes or chance.random() < quoting):
        text = quote + text.replace(quote, escape + quote if escape and chance.random() < 0.8 else quote * 2) + quote
    return b" " * (chance.random() < padding) + text + b" " * (chance.random() < padding)


def a_case(chance: random.Random) -> Case:
    separator = chance.choice([b","] * 6 + [b";", b";", b"\t", b"|", b" ", b":", b"-", b"^"])
    line_end = chance.choice([b"\n", b"\n", b"\n", b"\r\n", b"\r\n", b"\r"])
    quote, escape = chance.choice([b'"'] * 5 + [b"'", b""]), chance.choice([b"", b"", b"\\"])
    dialect = Dialect(separator, quote, line_end[-1:], escape)
    conversions = [a_conversion(chance) for _ in range(chance.choice([1, 2, 2, 3, 3, 5]))]
    quoting, padding, ragged = (chance.choice([0, 0, 0.05, most]) for most in (1, 0.5, 0.3))
    lines = []
    for _ in range(chance.choice([1, 5, 30, 300])):
        cells = [written(chance, a_value(chance, each), dialect, quoting, padding) for each in conversions]
        if chance.random() < ragged:
            cells = chance.choice([cells[:-1], [*cells, b""], [*cells, b"1"], [], [b""] * len(cells)])
        lines.append(separator.join(cells))
    content = line_end.join(lines) + chance.choice([line_end, b""])
    return Case(damaged(chance, content, chance.choice([0, 0, 1, len(lines) // 4, len(lines)])), dialect, conversions)


def damaged(chance, content, count):
    content = bytearray(content)
    for _ in range(count):
        at = chance.randint(0, len(content))
        content[at : at + chance.randint(0, 2)] = chance.choice([*NOISE, chance.randbytes(1), b""])
    return bytes(content)

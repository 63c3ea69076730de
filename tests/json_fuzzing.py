"""Holds the JSON kernels to the exact parser, on random and damaged records, with each buffer against a guard page.

python tests/json_fuzzing.py [--cases 20000] [--seed 0]
"""

import argparse
import json
import random
from contextlib import contextmanager
from unittest.mock import patch

import csv_cases
from csv_fuzzing import guard_pages

from headrace.data.text import json_lines
from headrace.formats.core import lines
from headrace.formats.core import records as records_module
from headrace.formats.core.document import Document, FormatError
from headrace.formats.json import columns, items, tokens
from headrace.formats.json.kernels import LIBRARY
from headrace.formats.json.reader import JsonReader
from headrace.settings.engine import Engine

KEYS = ["a", "b", "c"] * 3 + ["A", " a", "B", "é", "\\u00e9", "\\u0061", "*", "^a$", "7", "8", "", 'q\\"', "\\u0000"]
KEYS += ["eight ch", "a key of more than sixteen bytes", "a key of more than sixteen bytez"]
LONGS = ["0", "7", "-12", "12345678", "-12345678", "999999999999999", "-99999999999999"]
LARGE = ["9007199254740993", "-999999999999999", "9223372036854775807", "-9223372036854775808", "9223372036854775808"]
DOUBLES = ["1.5", "1.50", "1e3", "1E-7", "-0.0", "-0", "0e+5", "0.30000000000000004", "0.10000000000000001", "NaN"]
DOUBLES += ["Infinity", "-Infinity", '"NaN"', '"-Infinity"', '"\\u004eaN"']
INEXACT = ["0.1234567890123456789", "1e400", "1e-320", "1.0e+1234", "123456789012345678901234567890"]
PIECES = ["x", "7", "NaN", "é", "😀", " ", "twelve bytes", "],{:", "\x7f", "2024-01-31", "\\ud83d\\ude00", "\\u20AC"]
PIECES += ["\\n", "\\\\", '\\"', "\\/", "\\b", "\\u0000", "\\u001F", "\\u0022", "\\u00e9", "!#"]
INVALID = ["01", "-", "1.", ".5", "1e", "1e+", "+1", "-NaN", "nul", "True", '"\\ud800"', '"\\udc00\\ud800"', '"\\x"']
INVALID += ['"\\u12"', '"\t"', "[,1]", "[1,]", '{"a":1,}', '{"a"}', "[}", '{"a":1{"b":2}', "1 2", "\f1", ""]
COLUMNS = ["a", "a", "b", "A", "a.b", "a.B", "a.a", "b.a.c", "a.7", "é", 0]
TYPES = ["string", "string", "long", "double", "boolean", "decimal(9,2)", "date", "list", "dict"]


def a_maker(chance, depth):
    """A function that makes values that are mostly alike."""

    def blank():
        return chance.choice(["", "", "", " ", " \t"])

    def joined(parts):
        return blank() + ",".join(blank() + part + blank() for part in parts)

    form = chance.choice(["plain", "plain", "plain", "list", "dict", "dict", "map", "mixed"]) if depth else "dict"
    if form == "plain" or depth > 3:
        usual = chance.choice(
            [
                *(lambda some=some: chance.choice(some) for some in (LONGS, LONGS + LARGE, LONGS + DOUBLES, INEXACT)),
                lambda: chance.choice(["true", "false"]),
                lambda: csv_cases.a_double(chance),
                lambda: '"' + "".join(chance.choices(PIECES, k=chance.choice([0, 1, 1, 2, 9]))) + '"',
                lambda: '"' + "x" * chance.randrange(40) + '"',
                lambda: '"2024-01-31"',
            ]
        )
    elif form == "mixed":
        makers = [a_maker(chance, depth + 1) for _ in range(2)]
        usual = lambda: chance.choice(makers)()  # noqa: E731
    elif form == "list":
        item = a_maker(chance, depth + 1)
        usual = lambda: f"[{joined(item() for _ in range(chance.choice([0, 1, 2, 3, 30 // depth**3])))}]"  # noqa: E731
    else:
        if form == "map":
            members = dict.fromkeys(["7", "8", "1 long key of a map", "2\\n"], a_maker(chance, depth + 1))
        else:
            members = {key: a_maker(chance, depth + 1) for key in chance.sample(KEYS, chance.randint(1, 5))}

        def usual():
            pairs = [pair for pair in members.items() if chance.random() < 0.8]
            if chance.random() < 0.04:
                pairs.append((chance.choice([*KEYS, *members]), a_maker(chance, depth + 2)))
            chance.shuffle(pairs)
            return "{" + joined(f'"{key}"{blank()}:{blank()}{make()}' for key, make in pairs) + "}"

    def value():
        odds = chance.random()
        if odds < 0.005:
            return chance.choice(INVALID)
        if odds < 0.015:
            return a_maker(chance, depth + 2)()
        return "null" if odds < 0.08 else usual()

    return value


def damaged(chance, text):
    at = chance.randint(0, len(text))
    return text[:at] + chance.choice(["", *'"\\,:[]{}0e.\0']) + text[at + chance.choice([0, 1, 1, 1000]) :]


def some_fields(chance, names=COLUMNS, types=TYPES):
    count = chance.choice([0, 0, 0, 1, 1, 2, 3])
    return {f"f{at}": {"type": chance.choice(types), "column": chance.choice(names)} for at in range(count)} or None


@contextmanager
def kernels(are_used):
    least = 1 if are_used else 2**40
    with (
        patch.object(columns, "LEAST_COMPILED_BYTES", least),
        patch.object(columns, "FIRST_LOOK", 1),
        patch.object(tokens, "LEAST_COMPILED_BYTES", least),
        patch.object(items, "LEAST_SLICED_BY_POLARS", least),
    ):
        yield


def outcome(reader, content, sample=2**20):
    """The schema, rows, lines and rejects that a reader gives, or its error."""
    with (
        patch.object(lines, "SAMPLE_BYTES", sample),
        patch.object(records_module, "SAMPLE_BYTES", sample),
        patch.object(items, "SAMPLE_BYTES", sample),
    ):
        try:
            table = reader.table(Document.of(content), None)
            parts = list(table.parts(Engine()))
        except FormatError as error:
            return error.message, error.line
    assert all(dict(part.rows.schema) == table.schema for part in parts)
    rows = [row for part in parts if len(part.lines) for row in zip(part.lines, json_lines(part.rows), strict=True)]
    return list(table.schema.items()), rows, [row for part in parts for row in part.rejects.rows()], table.found.notes


def a_case(chance):
    make = a_maker(chance, 0)
    records = [make() for _ in range(chance.choice([3, 10, 40]))]
    settings = {"fields": some_fields(chance), "infer": chance.choice(["sample", "all"])}
    layout = chance.choice(["lines", "lines", "lines", "array", "objects", "within"])
    odds = 0.1 if layout == "lines" else 0.005
    records = [damaged(chance, text) if chance.random() < odds else text for text in records]
    array = "[" + chance.choice([",", ",\n ", " ,"]).join(records) + chance.choice(["]", "\n]\n", ",]"])
    if layout == "within":
        return JsonReader(**settings, record="b"), f'{{"a":{json.dumps([array, [1] * 40])},"b":{array},"c":[{{}}]}}'
    return JsonReader(**settings, lines=layout == "lines"), array if layout == "array" else "\n".join(records)


def check(seed):
    chance = random.Random(seed)
    reader, text = a_case(chance)
    content = text.encode().replace("é".encode(), b"\xe9", chance.random() < 0.05)
    sample = chance.choice([2**20, 2**20, 1 + len(content) // 3])
    with kernels(are_used=False):
        expected = outcome(reader, content, sample)
    with kernels(are_used=True), guard_pages(is_at_end=seed % 4 != 0):
        found = outcome(reader, content, sample)
    assert found == expected


def main(check):
    parser = argparse.ArgumentParser(description="Compares kernels with the exact parser.")
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    LIBRARY.load()
    for seed in range(asked.seed, asked.seed + asked.cases):
        try:
            check(seed)
        except BaseException as error:
            error.add_note(f"with the seed {seed}")
            raise
    print(f"{asked.cases} files gave the same results")


if __name__ == "__main__":
    main(check)

"""The Avro kernel gives what fastavro gives, and proves no block that fastavro refuses."""

import io
import random
from itertools import count

import fastavro
import pytest
from csv_fuzzing import guard_pages
from polars.testing import assert_frame_equal

from headrace.data.flat import counting
from headrace.data.text import json_lines
from headrace.formats.avro.compiled_reading import UnprovenError
from headrace.formats.avro.container import UnpackedBlock
from headrace.formats.avro.decoding import RecordDecoder
from headrace.formats.avro.kernels import LIBRARY
from headrace.formats.core.typed_fields import TypedFields

TEXTS = ["", "a", "é😀", "twelve bytes", "thirteen byte", "long " * 30]
UUIDS = ["00000000-0000-0000-0000-00000000000a"] * 9 + ["00000000-0000-0000-0000-00000000000A", "none"]
NUMBERS = [0, 1, -1, 63, 64, 1000, -70_000, 86_400_000, 2**31 - 1, -(2**31)]
LOGICAL = {
    "int": [None, None, "date", "time-millis"],
    "long": [None, "time-micros", "timestamp-millis", "timestamp-micros", "timestamp-nanos", "local-timestamp-millis"],
}


def encoded(kind, value):
    fastavro.schemaless_writer(file := io.BytesIO(), kind, value)
    return file.getvalue()


def a_leaf(chance, name):
    """A schema with no other inside it, and a function that encodes some value of it."""

    def any_of(kind, values):
        return lambda: encoded(kind, chance.choice(values))

    kind = chance.choice(["int", "long", "long", "string", "uuid", "bytes", "real", "boolean", "enum", "decimal"])
    if kind in LOGICAL:
        numbers = NUMBERS + [2**63 - 1, -(2**63)] * (kind == "long")
        return {"type": kind, "logicalType": chance.choice(LOGICAL[kind])}, any_of("long", numbers)
    if kind in ("string", "uuid"):
        return {"type": "string", "logicalType": kind}, any_of("string", UUIDS if kind == "uuid" else TEXTS)
    if kind == "real":
        kind = chance.choice(["float", "double"])
        return kind, any_of(kind, [0.1, -0.0, 1e30, float("nan"), float("-inf")])
    if kind == "boolean":
        return kind, any_of(kind, [True, False])
    if kind == "enum":
        return {"type": "enum", "name": name, "symbols": ["A", "B", "C"]}, any_of("int", [0, 1, 2])
    size, is_fixed = chance.choice([12, 16, 20]), chance.random() < 0.5
    schema = {"type": "fixed", "name": name, "size": size} if is_fixed else {"type": "bytes"}
    if kind == "bytes":
        schema["logicalType"] = chance.choice([None, None, "uuid", "duration"])
        values = [chance.randbytes(size), bytes(size)]
    else:
        schema |= {"logicalType": "decimal", "precision": chance.choice([25, 38, 45]), "scale": chance.randint(0, 5)}
        values = [number.to_bytes(size, signed=True) for number in (*NUMBERS, 10**25 - 1, 1 - 10**25)]
        values += [] if is_fixed else [b"", b"\x80", b"\x00\x80"]
    return schema, (lambda: chance.choice(values)) if is_fixed else any_of("bytes", values)


def a_type(chance, names, depth, kind=None):
    name = f"T{next(names)}"
    kind = kind or chance.choice(
        ["leaf", "optional", "optional", "record", "array", "map", "union"] if depth else ["leaf"]
    )
    if kind == "leaf":
        return a_leaf(chance, name)
    if kind == "record":
        parts = [a_type(chance, names, depth - 1) for _ in range(chance.choice([0, 1, 2, 3, 4, 4]))]
        parts += [("null", bytes)] * (chance.random() < 0.1) + [a_leaf(chance, f"{name}x")] * (depth > 2)
        fields = [{"name": f"f_x0020_{at}", "type": schema} for at, (schema, _) in enumerate(parts)]
        return {"type": "record", "name": name, "fields": fields}, lambda: b"".join(value() for _, value in parts)
    if kind in ("optional", "union"):
        kinds = chance.sample(["leaf", "leaf", "record", "array", "map"], 1 if kind == "optional" else 2)
        parts = [a_type(chance, names, depth - 1, each if depth > 1 else "leaf") for each in kinds]
        parts.insert(chance.randint(0, 1), ("null", bytes))
        return [
            schema for schema, _ in parts
        ], lambda: encoded("int", at := chance.randrange(len(parts))) + parts[at][1]()
    inner, value = a_type(chance, names, depth - 1)
    if "'record'" in repr(inner)[:20]:
        # An array's items must take some bytes.
        inner, plain = ["null", inner], value
        value = lambda: b"\x02" + plain()  # noqa: E731

    def run():
        size = chance.randint(1, 3)
        items = b"".join(encoded("string", chance.choice(TEXTS)) * (kind == "map") + value() for _ in range(size))
        return chance.choice([encoded("long", size) + items, encoded("long", -size) + encoded("bytes", items)])

    schema = {"type": kind, "items" if kind == "array" else "values": inner}
    return schema, lambda: b"".join(run() for _ in range(chance.choice([0, 1, 1, 2]))) + b"\0"


def a_case(chance):
    schema, value = a_type(chance, count(), 3, "record" if chance.random() < 0.9 else "optional")
    heights = [chance.randint(0, 6) for _ in range(chance.randint(1, 2))]
    return RecordDecoder(schema), [UnpackedBlock(b"".join(value() for _ in range(each)), each) for each in heights]


def assert_alike(decoder, blocks):
    fields = TypedFields(None, list(decoder.members), [member.dtype for member in decoder.members.values()])
    numbers = counting(sum(block.records for block in blocks), 1)
    found = fields.part(decoder.compiled_columns(LIBRARY.load(), blocks, fields.columns), numbers)
    expected = fields.part(decoder.exact_columns(blocks, fields.columns), numbers)
    assert found.rows.schema == expected.rows.schema
    assert json_lines(found.rows).to_list() == json_lines(expected.rows).to_list()
    assert_frame_equal(found.rejects, expected.rejects)


@pytest.mark.parametrize("seed", range(0, 200, 50))
def test_the_kernel_reads_what_fastavro_reads(seed):
    for each in range(seed, seed + 50):
        with guard_pages(is_at_end=each % 2):
            assert_alike(*a_case(random.Random(each)))


@pytest.mark.parametrize("seed", range(0, 200, 100))
def test_damaged_blocks_are_left_to_fastavro_or_read_alike(seed):
    unproven = 0
    for each in range(seed, seed + 100):
        decoder, blocks = a_case(chance := random.Random(each))
        data, at = blocks[0].data, chance.randint(0, len(blocks[0].data))
        noise = chance.choice([b"", b"\x01", b"\x04", b"\xff" * 9 + b"\x01", b"\xfe" * 11, chance.randbytes(1)])
        blocks[0] = blocks[0]._replace(data=data[:at] + noise + data[at + chance.randint(0, 1) :])
        try:
            with guard_pages(is_at_end=each % 2):
                assert_alike(decoder, blocks)
        except UnprovenError:
            unproven += 1
    assert 20 < unproven < 95

import io
import struct
import zlib
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import fastavro
import polars as pl
import pytest
from support import rows, step, values

from headrace.data.nested import series_of
from headrace.formats.avro import container
from headrace.formats.avro.reader import AvroReader
from headrace.formats.avro.writer import AvroWriter
from headrace.formats.core.document import Document
from headrace.formats.core.writer import WriteTarget
from headrace.settings.engine import Engine


def avro(types, records, **options):
    schema = {
        "type": "record",
        "name": "Node",
        "fields": [{"name": name, "type": kind} for name, kind in types.items()],
    }
    fastavro.writer(content := io.BytesIO(), schema, records, **options)
    return content.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
def test_every_codec_of_the_standard_is_read(project, codec):
    content = avro({"n": "int"}, [{"n": n} for n in range(25_000)], codec=codec, sync_interval=1000)
    good, bad = project.read(content, kind="read_avro", line_field="at")
    assert (values(good, "n"), good[-1]["at"], bad) == (list(range(25_000)), 25_000, [])


def test_every_kind_of_type_is_read(project):
    fields = {
        "kind": ({"type": "enum", "name": "Kind", "symbols": ["A"]}, "A", "A"),
        "again": ({"type": "map", "values": "Kind"}, {"k": "A"}, {"k": "A"}),
        "either": ({"type": "array", "items": ["null", "int", "string"]}, [1, "x", None], ["1", "x", None]),
        "day": ({"type": "int", "logicalType": "date"}, date(2024, 1, 31), "2024-01-31"),
        "time": ({"type": "int", "logicalType": "time-millis"}, time(9, 5), "09:05:00"),
        "at": (
            {"type": "long", "logicalType": "timestamp-millis"},
            datetime(2024, 1, 31, tzinfo=UTC),
            "2024-01-31T00:00:00Z",
        ),
        "fine": ({"type": "long", "logicalType": "timestamp-nanos"}, 1000, "1970-01-01T00:00:00.000001Z"),
        "sum": ({"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}, Decimal("1.50"), "1.50"),
        "id": ({"type": "string", "logicalType": "uuid"}, UUID(int=1), str(UUID(int=1))),
    }
    content = avro({name: each[0] for name, each in fields.items()}, [{name: each[1] for name, each in fields.items()}])
    assert project.read(content, kind="read_avro") == ([{name: each[2] for name, each in fields.items()}], [])


def test_a_record_inside_itself_becomes_json(project):
    content = avro({"next": ["null", "Node"]}, [{"next": {"next": None}}])
    assert project.read(content, kind="read_avro")[0] == [{"next": '{"next":null}'}]


def test_a_file_that_is_cut_short_gives_no_rows(project):
    content = avro({"n": "int"}, [{"n": n} for n in range(5000)], sync_interval=100)
    assert "incomplete Avro file" in project.refusal(content[:-20], kind="read_avro")


def test_a_block_that_unpacks_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr(container, "MOST_BLOCK_BYTES", 2**20)
    content = avro({"s": "string"}, [{"s": "x" * 2**21}], codec="deflate", codec_compression_level=zlib.Z_BEST_SPEED)
    project.write("in.avro", content)
    assert "a block of more than 1 MB" in project.fail(project.flow({"it": step("read_avro", path="./in.avro")}))


@pytest.mark.parametrize(("size", "heights"), [(10, [20]), (2**20, [8, 8, 4])])
def test_batches_are_sized_by_what_their_blocks_unpack_to(size, heights):
    content = avro({"s": "string"}, [{"s": "x" * size}] * 20, codec="zstandard", sync_interval=1)
    parts = AvroReader().table(Document.of(content), None).parts(Engine())
    assert [part.rows.height for part in parts] == heights


def test_a_file_is_appended_to_only_with_its_own_schema(project):
    for n in (1, 2):
        project.written([{"a b": n}], "write_avro", "out.avro", mode="append")
    assert list(fastavro.reader(io.BytesIO(Path("out.avro").read_bytes()))) == [{"a_x0020_b": 1}, {"a_x0020_b": 2}]
    flow = project.flow({"a": rows({"a b": "x"}), "b": step("write_avro", path="./out.avro", mode="append")}, "a -> b")
    assert "cannot append to out.avro: its schema" in project.fail(flow)


def test_types_with_one_name_in_two_namespaces_are_kept_apart(project):
    def record(name, **types):
        return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in types.items()]}

    types = {"a": record("x.T", p="int", z="int"), "b": record("y.T", p="int"), "c": record("x.U", t="T")}
    row = {"a": {"p": 1, "z": 2}, "b": {"p": 3}, "c": {"t": {"p": 4, "z": 99}}}
    assert project.read(avro(types, [row]), kind="read_avro") == ([row], [])


def test_an_array_that_could_be_endless_is_refused_and_none_is_written(project):
    content = avro({"a": {"type": "array", "items": "null"}}, [{"a": []}])
    assert "items that take no bytes" in project.refusal(content, kind="read_avro")
    project.written([{"a": []}], "write_avro", "out.avro")
    assert project.read(None, kind="read_avro", name="out.avro") == ([{"a": []}], [])


def with_schema(types, stored_as, records):
    """Records of plain types, under a header that says more of them than fastavro would write."""
    content = avro(stored_as, records)
    header = container.read_header(Document.of(content))
    fields = [{"name": name, **field} for name, field in types.items()]
    return (
        header._replace(schema={"type": "record", "name": "Node", "fields": fields}).encoded() + content[header.size :]
    )


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def test_defaults_of_the_wrong_type_and_invalid_logical_types_are_ignored(project):
    fixed = {"type": "fixed", "name": "Two", "size": 2}
    types = {
        "name": {"type": "string", "default": None},
        "scale": {"type": logical("bytes", "decimal", precision=2, scale=3)},
        "no_precision": {"type": logical("bytes", "decimal")},
        "too_short": {"type": fixed | {"logicalType": "decimal", "precision": 9}},
        "text": {"type": logical("string", "decimal", precision=0)},
        "day": {"type": logical("long", "date")},
    }
    stored_as = dict(zip(types, ["string", "bytes", "bytes", fixed, "string", "long"], strict=True))
    content = with_schema(types, stored_as, [dict(zip(types, ["a", b"hi", b"hi", b"hi", "1.5", 7], strict=True))])
    [row], _ = project.read(content, kind="read_avro")
    assert list(row.values()) == ["a", "aGk=", "aGk=", "aGk=", "1.5", 7]


@pytest.mark.parametrize(
    ("kind", "good", "bad", "read", "why"),
    [
        (logical("int", "date"), 1, 2**31 - 1, "1970-01-02", "years 1 to 9999"),
        (logical("long", "timestamp-micros"), 0, 2**63 - 1, "1970-01-01T00:00:00Z", "years 1 to 9999"),
        (logical("long", "local-timestamp-millis"), 0, -(2**62), "1970-01-01T00:00:00", "years 1 to 9999"),
        ({"type": "array", "items": logical("int", "date")}, [1], [1, -(10**6)], ["1970-01-02"], "years 1 to 9999"),
        (["string", logical("int", "date")], 1, 10**7, "1970-01-02", "years 1 to 9999"),
        (logical("bytes", "decimal", precision=2, scale=1), b"\x9d", b"\x65", "-9.9", "more than the 2 digits"),
    ],
)
def test_a_value_that_its_logical_type_cannot_hold_is_an_error_row(project, kind, good, bad, read, why):
    content = avro({"n": "int", "v": kind}, [{"n": 1, "v": bad}, {"n": 2, "v": good}])
    found, [error] = project.read(content, kind="read_avro")
    assert (found, error["error_line"], error["error_field"]) == ([{"n": 2, "v": read}], 1, "v")
    assert why in error["error_message"]
    assert project.read(None, kind="read_avro", fields={"n": "long"}) == ([{"n": 1}, {"n": 2}], [])


@pytest.mark.parametrize(
    ("kind", "stored", "text"),
    [
        ({"type": "int", "logicalType": "time-millis"}, 86_400_000, "24:00:00"),
        ({"type": "long", "logicalType": "time-micros"}, 61_500_000, "00:01:01.500"),
        ({"type": "string", "logicalType": "uuid"}, "none", "none"),
        ({"type": "fixed", "size": 16, "logicalType": "uuid"}, UUID(int=1).bytes, str(UUID(int=1))),
        ({"type": "fixed", "size": 12, "logicalType": "duration"}, struct.pack("<3I", 1, 15, 500), "P1M15DT0.5S"),
        ({"type": "bytes", "logicalType": "big-decimal"}, b"\x04\x04\xd2\x04", "12.34"),
    ],
)
def test_logical_types_with_no_type_of_their_own_are_exact_text(project, kind, stored, text):
    kind = kind | {"name": "Value"}
    content = with_schema({"v": {"type": kind}}, {"v": kind | {"logicalType": "plain"}}, [{"v": stored}])
    assert project.read(content, kind="read_avro") == ([{"v": text}], [])


def test_a_named_type_may_be_used_inside_an_object(project):
    kind = {"type": "enum", "name": "Kind", "symbols": ["A", "B"]}
    types = {"a": {"type": kind}, "b": {"type": {"type": "Kind"}}}
    content = with_schema(types, {"a": kind, "b": "Kind"}, [{"a": "A", "b": "B"}])
    assert project.read(content, kind="read_avro") == ([{"a": "A", "b": "B"}], [])


def test_a_schema_that_lacks_a_type_is_not_called_damage(project):
    content = with_schema({"v": {"type": "Elsewhere"}}, {"v": "int"}, [{"v": 1}])
    assert "uses a type that it does not define" in project.refusal(content, kind="read_avro")


def written(frame):
    writer, target = AvroWriter(), WriteTarget()
    writer.fill(writer.output(target, dict(frame.schema)), frame.iter_slices(7000))
    return io.BytesIO(b"".join(target.parts))


@pytest.mark.parametrize("more", [{}, {"nil": None}, {"inner": {"nil": None}}, {"inner": {"a": [], "nil": None}}])
def test_another_program_reads_every_decimal_as_it_was(more):
    numbers = [sign * (2**bits - less) for bits in range(126) for sign in (1, -1) for less in (0, 1)]
    records = [{"n": Decimal(number), "list": [Decimal(number), None], **more} for number in numbers]
    assert list(fastavro.reader(written(pl.DataFrame(records)))) == records


def test_another_program_reads_maps_and_members_that_take_no_bytes():
    nothing = pl.Struct({"nil": pl.Null})
    types = {
        "maps": pl.Map(pl.String, pl.Map(pl.String, pl.Binary)),
        "keys": pl.List(pl.Map(pl.String, pl.Null)),
        "empty": pl.Map(pl.String, nothing),
    }
    records = [
        {"maps": {"": {"\x02": b"\x02\x02", "b": None}, "c": None}, "keys": [{"a": None}, None, {}], "empty": None},
        {"maps": {}, "keys": None, "empty": {"a": {"nil": None}, "b": None}},
    ]
    frame = pl.DataFrame({name: series_of([each[name] for each in records], types[name]) for name in types})
    assert list(fastavro.reader(written(frame))) == records
    assert list(fastavro.reader(written(pl.DataFrame({"nil": [None, None]})))) == [{"nil": None}] * 2


def test_blocks_are_written_in_order():
    content = written(pl.DataFrame({"n": range(65_000)}))
    found = [[record["n"] for record in block] for block in fastavro.block_reader(content)]
    assert found == [list(range(at, min(at + 10_000, 65_000))) for at in range(0, 65_000, 10_000)]


@pytest.mark.parametrize("value", ["x" * 400_000, [{"s": "x" * 200_000}] * 2, [True] * 400_000], ids=type)
def test_a_block_ends_at_a_megabyte_wherever_in_its_rows_that_lies(value):
    content = written(pl.DataFrame({"v": [value]}).gather([0] * 7))
    assert [block.num_records for block in fastavro.block_reader(content)] == [3, 3, 1]

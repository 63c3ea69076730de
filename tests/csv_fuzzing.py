"""Holds the CSV kernels to the exact parser and to Polars' writer, on random files.

    python tests/csv_fuzzing.py [--minutes 30] [--cases N] [--seed 0] [--bounds-checks]

Without bounds checks, it runs the machine code that users run, and each buffer lies against a page that cannot be
touched. If the process dies, its last line of output names the seeds that it was trying.
"""

import argparse
import ctypes
import itertools
import mmap
import os
import random
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from csv_cases import a_case, damaged
from polars.testing import assert_frame_equal

from headrace.data.batch import Batch, Origin
from headrace.data.frames import frame_of
from headrace.data.spellings import unpack_spellings
from headrace.data.types import NIL
from headrace.data.undecoded import RecordField, UndecodedBatch
from headrace.formats.core.document import Document
from headrace.formats.core.table import RECORD_COLUMN, DetectionReport, TextScan
from headrace.formats.core.text_fields import Conversion
from headrace.formats.csv import blocks, compiled_reading, compiled_writing, encoding
from headrace.formats.csv.decoding import SPARE, BlockDecoder
from headrace.formats.csv.dialect import Dialect, RecordSpec
from headrace.formats.csv.kernels import LIBRARY
from headrace.formats.csv.layout import Layout
from headrace.formats.csv.stored_records import decode_records
from headrace.formats.csv.table import CsvTable
from headrace.kernels import buffers

DAMAGED_PIECES = 20

_libc = ctypes.CDLL(None)


def guarded(count, dtype, is_at_end):
    """An array that ends where a page that cannot be touched starts, or else starts where one ends."""
    size, page = count * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    memory[:] = 0xA5
    for offset in (0, page + inner):
        assert _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    start = page + inner - size if is_at_end else page
    return memory[start : start + size].view(dtype)


@contextmanager
def guard_pages(is_at_end):
    def allocate(count, dtype):
        return guarded(count, dtype, is_at_end)

    def copied(array):
        copy = allocate(len(array), array.dtype)
        copy[:] = array
        return copy

    def exported(values):
        validity, own, texts, offset = buffers.exported(values)
        return buffers.ArrowColumn(copied(validity), copied(own), [*map(copied, texts)], offset)

    with_slack = buffers.with_slack
    with (
        patch.object(buffers, "allocate", allocate),
        patch.object(buffers, "with_slack", lambda *given: copied(with_slack(*given))),
        patch.object(compiled_writing, "exported", exported),
    ):
        yield


def a_table(chance):
    content, dialect, conversions = a_case(chance)
    width = len(conversions)
    indexes = list(range(width))
    if chance.random() < 0.3:
        indexes = chance.choice([chance.sample, chance.choices])(indexes, k=chance.randint(1, width))
    columns = {f"f{at}": index for at, index in enumerate(indexes)}
    by_name = {name: conversions[index] for name, index in columns.items()}
    if has_spare := chance.random() < 0.1:
        columns[SPARE], by_name[SPARE], width = width, Conversion(NIL), width + 1
    keep_blank, pads = width == 1 or chance.random() < 0.2, chance.random() < 0.2
    shape = RecordSpec(dialect, width, tuple(sorted(set(columns.values()))), keep_blank, has_spare, pads)
    layout = Layout(dialect, ("",) * width, 0, 1)
    return CsvTable(Document.of(content), layout, shape, columns, by_name, 1, 0, DetectionReport())


def read(table, block_bytes, is_compiled):
    parts, cursor, size = [], None, table.file.size
    with patch.object(blocks, "LEAST_COMPILED_BYTES", 1 if is_compiled else 10**12):
        for at in range(0, max(1, size), block_bytes):
            split = at, min(size, at + block_bytes)
            part, cursor = table.finalise(split, table.read(split), cursor)
            parts.append(part)
    rows = pl.concat([part.rows.with_columns(part.lines) for part in parts])
    return rows, pl.concat([part.rejects for part in parts]), cursor


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_exact=True)
    # Text tells -0.0 from 0.0.
    doubles = pl.selectors.float().cast(pl.String)
    assert_frame_equal(found.select(doubles), expected.select(doubles))


def check_reading(chance, table, scan):
    expected = read(table.scanning(scan), 10**9, is_compiled=False)
    block_bytes = chance.choice([10**9, 10**9, chance.randint(1, 9) + table.file.size // chance.randint(2, 8)])
    with patch.object(compiled_reading, "ROWS_FOR_A_MISS", chance.choice([0, 0, 4, 128])):
        rows, rejects, cursor = read(table.scanning(scan), block_bytes, is_compiled=True)
    assert_same(rows, expected[0])
    assert_frame_equal(rejects, expected[1])
    assert cursor == expected[2]
    return rows


def check_writing(chance, whole, records, separator):
    """Copying fields from two columns of records, in any order, gives what writing the decoded fields gives."""
    height, names = len(whole), list(whole.schema)
    other = pl.Series([chance.choice([None, *[chance.randrange(height)] * 3]) for _ in range(height)], dtype=pl.UInt32)
    joined = frame_of(
        {f"other {name}": values.alias("value")[other] for name, values in whole.frame.to_dict().items()}, height
    )
    spellings = {f"other {name}": values[other] for name, values in whole.spellings.items()}
    whole = whole.with_fields(joined.to_dict()).with_spellings(spellings)
    places = {name: RecordField("own", at, len(names)) for at, name in enumerate(names)}
    places |= {f"other {name}": field._replace(column="other") for name, field in places.items()}
    picked = chance.choice([list(places), chance.choices(list(places), k=chance.randint(2, 6))])
    written = whole.project({f"c{at}": name for at, name in enumerate(picked)})
    copied = {f"c{at}": places[name] for at, name in enumerate(picked) if chance.random() < 0.8}
    pruned = written.with_fields({"own": records, "other": records[other]})
    if chance.random() < 0.6:
        rows = pl.Series(chance.choices(range(height), k=chance.randint(1, 2 * height)), dtype=pl.UInt32)
        written, pruned = written.gather(rows), pruned.gather(rows)
    start, line_end = chance.choice([0, chance.randrange(len(written))]), chance.choice(["\n", "\r\n"])
    with (
        patch.object(encoding, "LEAST_COMPILED_ROWS", 1),
        patch.object(compiled_writing, "_FIRST_CHUNK_BYTES", chance.choice([16, 200, 2**16])),
    ):
        found = encoding.encode(
            UndecodedBatch(pruned, copied, written.frame.clear(), None).slice(start), separator, line_end
        )
    with patch.object(encoding, "LEAST_COMPILED_ROWS", 10**9):
        assert b"".join(found) == b"".join(encoding.encode(written.slice(start), separator, line_end))


def check_damaged(chance, table, scan):
    """A piece of the file, cut anywhere and damaged further, is split alike. This is quick, as nothing is converted."""
    start = chance.randint(0, table.file.size)
    piece = table.file.read(start, start + chance.choice([3, 20, 70, 300, 5000]))
    file = Document.of(damaged(chance, piece, chance.choice([0, 1, 3, len(piece) // 8])))
    decoding = BlockDecoder(table.shape, table.columns, table.conversions, scan).decoding
    with patch.object(blocks, "LEAST_COMPILED_BYTES", 10**12):
        expected = blocks.read_records(file, 0, file.size, table.shape)
    with patch.object(blocks, "LEAST_COMPILED_BYTES", 1), patch.object(compiled_reading, "ROWS_FOR_A_MISS", 0):
        found = blocks.read_records(file, 0, file.size, table.shape, decoding)
    assert (found.rejects.rows(), *found[3:]) == (expected.rejects.rows(), *expected[3:])
    texts = {row["line"]: row for row in expected.values.iter_rows(named=True)}
    for part in found.parts:
        for row in part.select("line", pl.selectors.string()).iter_rows(named=True):
            assert all(row[name] == text for name, text in texts.pop(row["line"]).items() if name in row)
    assert not texts


def check(seed, has_guard_pages=True):
    chance = random.Random(seed)
    table, separator = a_table(chance), chance.choice(",,,,;\t|")
    with ExitStack() as stack:
        if has_guard_pages:
            stack.enter_context(guard_pages(is_at_end=seed % 4 != 0))
        some = [name for name in table.schema if chance.random() < 0.5]
        check_reading(chance, table, TextScan(some, chance.random() < 0.5, chance.choice([separator, None])))
        for _ in range(DAMAGED_PIECES):
            check_damaged(chance, table, TextScan(chance.choice([some, None]), True, separator))
        rows = check_reading(chance, table, TextScan(None, True, separator)).drop("line")
        if rows.height:
            records, rows = rows.get_column(RECORD_COLUMN), rows.drop(RECORD_COLUMN)
            assert_same(
                unpack_spellings(decode_records(records, table.schema, table.schema, separator))[0],
                unpack_spellings(rows)[0],
            )
            check_writing(chance, Batch.numbered(rows, Origin("")).unpack_spellings(), records, separator)


def use_bounds_checks():
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    import numba

    from headrace.kernels.compiler import kernels_of

    LIBRARY.loaded = {each.__name__: numba.njit(each, error_model="numpy") for each in kernels_of(LIBRARY.package)}
    # The checks must notice a block that has no room after it for a vector.
    with patch.object(buffers, "with_slack", lambda data, *_: np.frombuffer(data, np.uint8)), pytest.raises(IndexError):
        blocks.read_records(Document.of(b"a\n" * 5000), 0, 10_000, RecordSpec(Dialect(), 1, (0,)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bounds-checks", action="store_true")
    asked = parser.parse_args()
    if asked.bounds_checks:
        use_bounds_checks()
    LIBRARY.load()
    end, count = time.monotonic() + 60 * asked.minutes, 0
    for seed in itertools.islice(itertools.count(asked.seed), asked.cases):
        if time.monotonic() > end:
            break
        if count % 100 == 0:
            print(f"trying seeds from {seed}", flush=True)
        try:
            check(seed, has_guard_pages=not asked.bounds_checks)
        except BaseException as error:
            error.add_note(f"with the seed {seed}")
            raise
        count += 1
    print(f"{count} files gave the same results")


if __name__ == "__main__":
    main()

"""Infers field types from all of a delimited file, reading its blocks in parallel."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import polars as pl

from headrace.data.types import LONG
from headrace.formats.core.document import Document
from headrace.formats.core.text_fields import Conversion
from headrace.formats.csv.blocks import guess_start, read_records
from headrace.formats.csv.decoding import by_field
from headrace.formats.csv.dialect import Decoding, RecordSpec
from headrace.formats.csv.extras import columns_to_find_headers
from headrace.formats.inference.inferred_format import InferredFormat, deviating_fields
from headrace.formats.inference.schema import SchemaInference

BLOCK_BYTES = 8 * 2**20
_COLUMNS_OF_A_BLOCK = 500
_MOST_TIMES_LARGER = 4
_MOST_THREADS = 4


class InferenceBlock(NamedTuple):
    """What type inference takes from one block of a delimited file."""

    start: int
    stop: int
    end: int
    texts: list[dict[str, pl.Series]]
    """The text of the fields whose values may not match the formats inferred so far."""
    is_spare_empty: bool


def infer_from_blocks(
    file: Document, start: int, shape: RecordSpec, columns: Mapping[str, int], inference: SchemaInference
) -> Iterator[InferenceBlock]:
    """Feeds each block from `start` on to the inference, and yields it."""
    unproven = set[int]()
    # Each column of a block has a fixed cost.
    block_bytes = BLOCK_BYTES * min(_MOST_TIMES_LARGER, 1 + shape.width // _COLUMNS_OF_A_BLOCK)

    def read(first: int, stop: int, formats: Mapping[str, InferredFormat]) -> InferenceBlock:
        longs = {at for name, at in columns.items() if name in formats and formats[name].types[:1] == (LONG,)}
        longs -= {at for name, at in columns.items() if name not in formats or formats[name].types[:1] != (LONG,)}
        conversions = dict.fromkeys(longs, Conversion(LONG))
        decoding = Decoding(conversions, unproven | columns_to_find_headers(shape, conversions))
        records = read_records(file, first, stop, shape, decoding)
        unproven.update(decoding.as_text)
        texts = [found for part in records.parts if (found := deviating_fields(by_field(part, columns), formats))]
        return InferenceBlock(first, stop, records.end, texts, records.is_spare_empty(shape))

    def guess(at: int, formats: Mapping[str, InferredFormat]) -> InferenceBlock:
        stop = guess_start(file, min(at + block_bytes, file.size), shape)
        return read(at if at == start else guess_start(file, at, shape), stop, formats)

    threads = min(_MOST_THREADS, (os.cpu_count() or 1) + 1)
    starts, offset = deque(range(start, file.size, block_bytes)), start
    ahead: deque[Future[InferenceBlock]] = deque()
    formats = inference.inferred_formats()
    with ThreadPoolExecutor(threads) as pool:
        while starts or ahead:
            while starts and len(ahead) < threads:
                ahead.append(pool.submit(guess, starts.popleft(), formats))
            if (seen := ahead.popleft().result()).start != offset:
                seen = read(offset, seen.stop, formats)
            for texts in seen.texts:
                inference.observe(texts)
                formats = inference.inferred_formats()
            offset = seen.end
            yield seen

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import polars as pl
from pydantic import Field

from headrace.compute.key_index import CodedKeys
from headrace.compute.keys import key_frames, keys_of
from headrace.compute.remote_keys import remote_first_rows, result_mask
from headrace.compute.rows import Keep, batch_masks, first_rows
from headrace.compute.seen_keys import SeenKeys
from headrace.compute.spill.frames import SpillableFrames
from headrace.sdk import (
    Batch,
    BufferedInput,
    Comparing,
    Comparison,
    Context,
    DistributedMerge,
    FieldName,
    FieldUsage,
    InputStream,
    Outputs,
    OutputTask,
    RemotePartitions,
    RunContext,
    Schema,
    Schemas,
    ShuffleContext,
    StreamingMerge,
    WholeInputStep,
    as_keys,
    passing_through,
)

_KEY_BYTES = 8


class Distinct(WholeInputStep, Comparing, DistributedMerge, StreamingMerge):
    """Keep one row for each value of some fields, and send the others to `duplicates`."""

    icon = "fingerprint"
    keywords = ("dedupe", "deduplicate", "dedup", "remove duplicates", "unique", "drop duplicates", "duplicates")
    outputs = ("out", "duplicates")
    can_fail = False

    by: list[FieldName] | None = Field(
        default=None, min_length=1, description="The fields to compare. All, unless set.", examples=["[customer, day]"]
    )
    keep: Keep = Field(default="first", description="Which row of a set of duplicates to keep.")

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(reads=self.by)

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return as_keys(self.by)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        context.known_fields(inputs["in"], self.by or (), "by")
        return super().schemas(inputs, context)

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        rows = partials["in"]
        if rows.schema is None:
            return
        names = context.known_fields(rows.schema, self.by or rows.schema, "by")
        are_first = batch_masks(rows.heights, first_rows(context.pool, key_frames(rows.values(names)), self.keep))
        for is_first, batch in zip(are_first, rows.drain(), strict=True):
            yield _split_batch(batch, is_first)

    def streamable_gates(self) -> tuple[str, ...]:
        return self.inputs if self.keep == "first" else ()

    def open_stream(
        self, gate: str, schema: Schema, partials: Mapping[str, BufferedInput], context: RunContext
    ) -> InputStream[CodedKeys] | None:
        return _FirstRows(self.by or list(schema), context) if schema else None

    def merge_distributed(
        self, partials: Mapping[str, RemotePartitions], shuffle: ShuffleContext, context: RunContext
    ) -> list[OutputTask]:
        rows = partials["in"]
        names = context.known_fields(rows.schema, self.by or rows.schema, "by")

        def outputs(batch: Batch, found: pl.DataFrame, first: int) -> Outputs:
            return _split_batch(batch, result_mask(found, first, len(batch)))

        found = remote_first_rows(shuffle, rows, names, self.keep, context.pool)
        return [partial(outputs, *each) for each in zip(rows.batches, found, rows.offsets, strict=True)]


class _FirstRows(InputStream[CodedKeys]):
    """Passes rows on as they come, and holds only the keys. If those outgrow memory, later rows wait for `finish`."""

    is_ordered = True

    def __init__(self, names: Sequence[str], context: RunContext) -> None:
        self._names, self._pool = names, context.pool
        self._seen: SeenKeys | None = SeenKeys()
        self._reserved = 0
        self._earlier_keys = SpillableFrames(context.pool)
        self._waiting = BufferedInput(context.pool)

    def prepare(self, batch: Batch) -> CodedKeys:
        return CodedKeys.of(keys_of([*map(batch.column, self._names)], len(batch)))

    def process(self, batch: Batch, prepared: CodedKeys) -> Iterator[Outputs]:
        if (seen := self._seen) is None:
            self._waiting.add(batch)
            return
        is_first = np.zeros(len(batch), bool)
        is_first[seen.add(prepared)] = True
        if seen.size <= 2 * self._pool.chunk_bytes and self._pool.try_reserve(seen.size - self._reserved):
            self._reserved = seen.size
        else:
            self.close()
            size = self._pool.limits.rows_in_batch(seen.size / max(1, seen.count) + _KEY_BYTES)
            for keys in (keys for part in seen.frames() for keys in part.iter_slices(size)):
                self._earlier_keys.add(keys)
        yield _split_batch(batch, pl.Series(is_first))

    def finish(self) -> Iterator[Outputs]:
        earlier, rows = self._earlier_keys, self._waiting
        if rows.schema is None:
            return
        firsts = first_rows(self._pool, chain(earlier.drain(), key_frames(rows.values(self._names))))
        masks = islice(batch_masks([*earlier.heights, *rows.heights], firsts), len(earlier.heights), None)
        for is_first, batch in zip(masks, rows.drain(), strict=True):
            yield _split_batch(batch, is_first)

    def close(self) -> None:
        self._pool.release(self._reserved)
        self._seen, self._reserved = None, 0


def _split_batch(batch: Batch, is_first: pl.Series) -> Outputs:
    return {"out": batch.filter(is_first), "duplicates": batch.filter(~is_first)}

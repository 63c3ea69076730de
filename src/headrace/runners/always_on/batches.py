"""Helpers that join, split and label batches on their way into and out of the queues."""

from collections.abc import Iterator, Sequence

import polars as pl

from headrace.data.batch import Batch
from headrace.data.error_rows import ERROR_FIELDS
from headrace.data.frames import repeated
from headrace.state.queues import MAX_ITEM_ROWS


def coalesced(batches: Iterator[Batch], size: int) -> Iterator[Batch]:
    """Joins neighbouring batches that have the same origin and schema, up to about `size` bytes."""
    held, total = list[Batch](), 0.0
    for batch in batches:
        if held and (total > size or not _can_join(held[0], batch)):
            yield concatenated(held)
            held, total = [], 0
        held.append(batch)
        total += batch.frame.estimated_size()
    if held:
        yield concatenated(held)


def concatenated(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    frame = pl.concat([batch.frame for batch in batches], rechunk=True)
    return Batch(frame, pl.concat([batch.marks for batch in batches], how="diagonal", rechunk=True), batches[0].origin)


def _can_join(first: Batch, other: Batch) -> bool:
    is_alike = first.frame.columns == other.frame.columns and first.frame.dtypes == other.frame.dtypes
    return is_alike and first.origin == other.origin and first.marks.columns == other.marks.columns


def split_into_items(batch: Batch, size: int) -> list[Batch]:
    rows = int(len(batch) * 2 * size / max(1, batch.frame.estimated_size()))
    return list(batch.slices(max(1, min(MAX_ITEM_ROWS, rows))))


def parcels_in(batch: Batch) -> list[int]:
    return batch.marks["parcel"].unique(maintain_order=True).to_list()


def input_of(batch: Batch) -> Batch:
    """The input rows that these error rows were made from, each once."""
    batch = batch.filter(batch.marks["serial"].is_first_distinct())
    marks = batch.marks.select("parcel", "position", "serial")
    if "input" in batch.marks.columns:
        return Batch(batch.marks["input"].struct.unnest(), marks, batch.origin).unpack_spellings()
    rows = batch.project({name: name for name in batch.schema if name not in ERROR_FIELDS})
    return Batch(rows.frame, marks, batch.origin).with_spellings(rows.spellings)


def with_input(errors: Batch, rows: Sequence[Batch]) -> Batch:
    """Adds each error row's input row to its metadata, for `input_of`."""
    for given in coalesced((Batch(each.frame, each.marks, errors.origin) for each in rows), 2**62):
        serials = given.marks["serial"]
        if len(errors) and given.frame.width and errors.marks["serial"].is_in(serials.implode()).all():
            places = errors.marks["serial"].replace_strict(serials, range(len(serials)))
            return Batch(
                errors.frame, errors.marks.with_columns(input=given.pack_spellings()[places].to_struct()), errors.origin
            )
    return errors


def with_parcels(batch: Batch, parcels: Sequence[int], may_be_older: bool = False, kept: Sequence[str] = ()) -> Batch:
    """Labels rows as part of the current parcels. With `may_be_older`, rows of any other parcel join the last one."""
    last = repeated(parcels[-1], pl.UInt32(), len(batch)).alias("parcel")
    own = last if len(parcels) == 1 else batch.marks["parcel"]
    if may_be_older and len(parcels) > 1:
        own = own.zip_with(own.is_in(pl.Series(parcels, dtype=own.dtype).implode()), last)
    marks = pl.DataFrame([own, *(batch.marks[name] for name in ("position", *kept))])
    return Batch(batch.frame, marks, batch.origin).with_spellings(batch.spellings)

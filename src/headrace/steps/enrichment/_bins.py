"""Assigns the rows that `merge_content` holds to bins, and merges each bin into one row."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import polars as pl

from headrace.compute.keys import comparable
from headrace.compute.spill.frames import chunks_by_size
from headrace.sdk import Batch, Context, Outputs, refused, unite_schemas_in_run
from headrace.sdk.data import (
    BINARY,
    LONG,
    NIL,
    STRING,
    columns,
    counting,
    frame_of,
    grouped,
    item_positions,
    items_of,
    keep_where,
    parents_of,
    repeated,
    starts_of,
    sums_of,
    type_name,
)

_SERIAL = pl.col("serial")


def as_bins(entries: pl.DataFrame, size: int, least: int = 1) -> pl.DataFrame:
    """The store's entries that are in bins of at least `least` rows, each with its `bin` and its `place` in it.

    A bin has up to `size` rows, and is known by the serial number of its last.
    """
    if has_one_key := entries.height and (entries["key"] == entries["key"][0]).all():
        counts, rows = pl.Series([entries.height]), counting(entries.height)
    else:
        by_key = entries.select("key").with_row_index("rows").group_by("key").agg("rows")["rows"]
        by_key = by_key.filter(by_key.list.len() >= least)
        counts, rows = by_key.list.len().cast(LONG), items_of(by_key)
    keys, numbers = item_positions((counts + size - 1) // size)
    sizes = (counts.gather(keys) - numbers * size).clip(None, size)
    lasts = entries["serial"].gather(rows.gather(sizes.cum_sum() - 1))
    bins = keep_where(lasts, sizes >= least).gather(parents_of(sizes))
    found = bins if has_one_key else repeated(None, LONG, entries.height).scatter(rows, bins)
    return entries.with_columns(bin=found, place=_SERIAL).drop_nulls("bin")


def as_fragments(entries: pl.DataFrame) -> pl.DataFrame:
    """Like `as_bins`, for complete sets of fragments. One whose index has come before belongs to the next set."""
    whole, index, count = ("key", "round"), pl.col("index"), pl.col("count")
    entries = entries.with_columns(round=pl.int_range(pl.len()).over("key", "index"), place=index)
    entries = entries.filter(pl.int_range(pl.len()).over(whole) < count.first().over(whole))
    is_whole = (pl.len() == count.max()) & (count.min() == count.max()) & (index.max() - index.min() + 1 == pl.len())
    return entries.with_columns(bin=_SERIAL.max().over(whole)).filter(is_whole.over(whole))


def in_parts(bins: pl.DataFrame, size: int) -> Iterator[pl.DataFrame]:
    """Divides bins into parts of about `size` bytes, in which all rows have one schema. Its hash starts their keys."""
    key = pl.col("key").str
    bins = bins.select("serial", "bin", "place", "chunk", "size", schema=key.head(key.find(" ")))
    if bins.height and bins["size"].sum() <= size and (bins["schema"] == bins["schema"][0]).all():
        yield bins
        return
    thousand = (pl.col("bin").rle_id() + 1) // 1000
    parts = bins.sort("bin").with_columns(thousand=thousand).partition_by("schema", "thousand")
    for _, alike in groupby(parts, lambda part: part["schema"][0]):
        yield from map(pl.concat, chunks_by_size(((part, int(part["size"].sum())) for part in alike), size))


class BinMerger(NamedTuple):
    """Merges the rows of each bin into one row, as the settings of `merge_content` say."""

    how: str
    field: str
    separator: str | None
    by: Sequence[str]
    fragment_fields: Collection[str] | None
    """The fields that only served to reassemble fragments, and are dropped. None if the rows are no fragments."""
    context: Context

    def merged(self, batches: Sequence[Batch], bins: pl.DataFrame) -> Outputs:
        """One row for each bin. The batches hold the rows of the entries in `bins`, in order of serial number."""
        schema, last = unite_schemas_in_run([batch.schema for batch in batches]), batches[-1]
        frame = pl.concat([batch.conformed(schema).frame for batch in batches])
        marks = pl.concat([batch.marks.select("parcel", "position") for batch in batches])
        order = bins.select("serial", "bin", "place") if bins.height else _NO_ORDER
        order = order.sort("serial").with_row_index("row").sort("place").sort("bin", maintain_order=True)
        sizes, rows = order["bin"].rle().struct.field("len").cast(LONG), Batch(frame, marks, last.origin)
        marks = marks[order["row"].filter(order["bin"] == order["serial"])]
        if not order["row"].is_sorted():
            rows = rows.with_frame(frame.rechunk()).gather(order["row"])
        incoming = {
            name: values for name, values in columns(rows.frame).items() if name not in (self.fragment_fields or ())
        }
        fields, clashes = self._merged_fields(incoming, sizes, len(rows))
        if self.fragment_fields is None and self.context.is_new_field(
            fields, "row_count", (), "Rename that field first."
        ):
            fields["row_count"] = sizes
        is_good = clashes.is_null()
        why = "the rows differ in it; to keep all their values, set `merge: rows`"
        names = clashes.clear() if is_good.all() else clashes.gather(parents_of(sizes))
        failed = refused(rows.gather(names.is_not_null().arg_true()), self.context, names.drop_nulls(), why)
        return {"out": Batch(frame_of(fields, len(sizes)), marks, last.origin).filter(is_good), "error": failed}

    def _merged_fields(
        self, incoming: dict[str, pl.Series], sizes: pl.Series, height: int
    ) -> tuple[dict[str, pl.Series], pl.Series]:
        """The merged fields, and for each bin the name of a field whose values conflict, if there is one."""
        fields, clashes = {}, repeated(None, STRING, len(sizes))
        if self.how == "rows":
            fields = {name: incoming[name].gather(starts_of(sizes)) for name in self.by if name in incoming}
            self.context.is_new_field(fields, "rows", ("by",))
            return fields | {"rows": grouped(frame_of(incoming, height).to_struct(), sizes)}, clashes
        if self.how == "content":
            self.context.has_field(incoming, self.field, ("field",))
        for name, values in incoming.items():
            if self.how == "content" and name == self.field:
                fields[name] = self._joined(values, sizes)
                continue
            value, agrees = _one_value(values, sizes)
            fields[name] = keep_where(value, agrees)
            if self.how == "fields":
                clashes = clashes.fill_null(keep_where(clashes.fill_null(name), ~agrees))
        return fields, clashes

    def _joined(self, values: pl.Series, sizes: pl.Series) -> pl.Series:
        if values.dtype == BINARY:
            parts = grouped(values.bin.encode("hex"), sizes)
            return parts.list.join((self.separator or "").encode().hex()).str.decode("hex")
        if values.dtype not in (STRING, NIL):
            message = f"it is a {type_name(values.dtype)}, and a string or binary is needed"
            self.context.refuse(self.context.fault(("field",), message))
            return values
        default = "\n" if self.fragment_fields is None else ""
        return grouped(values.cast(STRING), sizes).list.join(default if self.separator is None else self.separator)


_NO_ORDER = pl.DataFrame(schema={"serial": LONG, "bin": LONG, "place": LONG})


def _one_value(values: pl.Series, sizes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each bin's first value that is not nil, and whether it has no other."""
    if values.has_nulls():
        sizes, values = sums_of(values.is_not_null(), sizes), values.drop_nulls()
    firsts, keys = keep_where(starts_of(sizes), sizes > 0), comparable(values)
    lasts = firsts + sizes - 1
    agrees = keys.gather(firsts).eq_missing(keys.gather(lasts))
    if (agrees & (sizes > 2)).any():
        runs = keys.rle_id()
        agrees = runs.gather(firsts).eq_missing(runs.gather(lasts))
    return values.gather(firsts), agrees

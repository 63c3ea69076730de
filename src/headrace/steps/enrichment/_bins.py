"""Assigns the rows that `merge_content` holds to bins, and merges each bin into one row."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from headrace.compute.keys import comparable
from headrace.sdk import Batch, Context, Outputs, refused, unite_schemas_in_run
from headrace.sdk.data import (
    BINARY,
    LONG,
    NIL,
    STRING,
    columns,
    frame_of,
    grouped,
    keep_where,
    repeated,
    starts_of,
    type_name,
)

_SERIAL = pl.col("serial")


def as_bins(entries: pl.DataFrame, size: int) -> pl.DataFrame:
    """Adds to a store's entries their `bin` (its last row's serial number), their `place` in it, and `is_whole`."""
    entries = entries.with_columns(round=pl.int_range(pl.len()).over("key") // size, place=_SERIAL)
    return entries.with_columns(bin=_SERIAL.max().over("key", "round"), is_whole=pl.len().over("key", "round") == size)


def as_fragments(entries: pl.DataFrame) -> pl.DataFrame:
    """Like `as_bins`, for fragments. A fragment whose index has come before belongs to the next bin with that id."""
    whole, index, count = ("key", "round"), pl.col("index"), pl.col("count")
    entries = entries.with_columns(round=pl.int_range(pl.len()).over("key", "index"), place=index)
    entries = entries.filter(pl.int_range(pl.len()).over(whole) < count.first().over(whole))
    is_whole = (pl.len() == count.max()) & (count.min() == count.max()) & (index.max() - index.min() + 1 == pl.len())
    return entries.with_columns(bin=_SERIAL.max().over(whole), is_whole=is_whole.over(whole))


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
        rows = Batch(frame, pl.concat([batch.marks.select("parcel", "position") for batch in batches]), last.origin)
        order = bins.sort("serial").with_row_index("row").sort("bin", "place") if bins.height else _NO_ORDER
        bin_ids, sizes = order["bin"].rle_id().cast(LONG), order["bin"].rle().struct.field("len").cast(LONG)
        marks = rows.marks[order.filter(pl.col("bin") == _SERIAL)["row"]]
        rows = rows.gather(order["row"])
        incoming = {
            name: values for name, values in columns(rows.frame).items() if name not in (self.fragment_fields or ())
        }
        fields, clashes = self._merged_fields(incoming, bin_ids, sizes)
        if self.fragment_fields is None and self.context.is_new_field(
            fields, "row_count", (), "Rename that field first."
        ):
            fields["row_count"] = sizes
        is_good = clashes.is_null()
        why = "the rows differ in it; to keep all their values, set `merge: rows`"
        failed = refused(rows.filter(~is_good.gather(bin_ids)), self.context, clashes.gather(bin_ids).drop_nulls(), why)
        return {"out": Batch(frame_of(fields, len(sizes)), marks, last.origin).filter(is_good), "error": failed}

    def _merged_fields(
        self, incoming: dict[str, pl.Series], bin_ids: pl.Series, sizes: pl.Series
    ) -> tuple[dict[str, pl.Series], pl.Series]:
        """The merged fields, and for each bin the name of a field whose values conflict, if there is one."""
        fields, clashes = {}, repeated(None, STRING, len(sizes))
        if self.how == "rows":
            fields = {name: incoming[name].gather(starts_of(sizes)) for name in self.by if name in incoming}
            self.context.is_new_field(fields, "rows", ("by",))
            return fields | {"rows": grouped(frame_of(incoming, len(bin_ids)).to_struct(), sizes)}, clashes
        if self.how == "content":
            self.context.has_field(incoming, self.field, ("field",))
        for name, values in incoming.items():
            if self.how == "content" and name == self.field:
                fields[name] = self._joined(values, sizes)
                continue
            value, agrees = _one_value(values, bin_ids)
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


_NO_ORDER = pl.DataFrame(schema={"row": LONG, "bin": LONG, "serial": LONG})


def _one_value(values: pl.Series, bin_ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each bin's first value that is not nil, and whether it has no other."""
    frame = pl.DataFrame({"owner": bin_ids, "value": comparable(values)}).with_row_index("row")
    value = pl.col("value")
    found = frame.group_by("owner", maintain_order=True).agg(
        row=pl.col("row").filter(value.is_not_null()).first(), agrees=value.drop_nulls().n_unique() <= 1
    )
    return values.gather(found["row"]), found["agrees"]

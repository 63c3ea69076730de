"""Finds values that differ only in case, white space or Unicode form."""

import polars as pl

from headrace.compute.spill.frames import SpillableFrames
from headrace.compute.spill.partitions import hash_partitions
from headrace.profiler.figures.counts import EXAMPLES, MOST_IN_PYTHON, ValueSummary, by_slices, repeated_hashes
from headrace.profiler.figures.joined_text import JoinedText

_LOWER_CASE = bytes(range(256)).lower()
_ASCII_SPACES = b" \t\n\v\f\r"
# Normalising is slow. It never changes text that has only these Latin, Greek, Cyrillic and East Asian characters.
_MAY_CHANGE = (
    r"[^\x00-\u02ff\u0388-\u0482\u1e00-\u1eff\u2010-\u2125\u3041-\u3096\u30a0-\u30ff\u4e00-\u9fff\uac00-\ud7a3]"
    r"|[\s--\x00-\x7f]"
)


def spellings(counts: SpillableFrames) -> ValueSummary:
    """The values that have several spellings. It keeps the spellings of the two most frequent."""
    found, leading = ValueSummary(), list[pl.DataFrame]()
    if counts.height <= MOST_IN_PYTHON:
        values = pl.concat(frame["value"] for frame in counts)
        if spelling_keys(values).n_unique() == len(values):
            return found
    hashes = repeated_hashes(counts.pool, by_slices(counts, lambda frame: spelling_keys(frame["value"]).hash()))
    if hashes is not None and hashes.is_empty():
        return found

    def suspects(frame: pl.DataFrame) -> pl.DataFrame:
        keyed = frame.with_columns(key=spelling_keys(frame["value"]))
        return keyed.filter(pl.col("key") != "")

    keyed = by_slices(counts, suspects)
    if hashes is not None:
        keyed = (frame.filter(frame["key"].hash().is_in(hashes.implode())) for frame in keyed)
    for [part] in hash_partitions([SpillableFrames.of(counts.pool, keyed)], ["key"]):
        frame = part.collect()
        shared = frame.lazy().group_by("key").agg(all=pl.col("count").sum(), ways=pl.len()).filter(pl.col("ways") > 1)
        if (keys := shared.collect(engine="streaming")).height:
            found.count += int(keys["all"].sum())
            found.distinct += keys.height
            both = pl.concat([*leading, frame.join(keys.top_k(2, by=["all", "key"], reverse=[False, True]), on="key")])
            ordered = both.sort("all", "key", "count", "value", descending=[True, False, True, False])
            leading = [ordered.filter(pl.col("key").rle_id() < 2, pl.int_range(pl.len()).over("key") <= EXAMPLES)]
    found.kept = leading[0].select("value", "count") if leading else None
    return found


def spelling_keys(values: pl.Series) -> pl.Series:
    """The values in lower case and Unicode's composed form (NFC), without white space."""
    text = JoinedText(values)
    if not text.is_ascii:
        lower = values.str.to_lowercase()
        if len(rows := lower.str.contains(_MAY_CHANGE).arg_true()):
            lower = lower.scatter(rows, lower[rows].str.normalize("NFC").str.replace_all(r"[\s--\x00-\x7f]", ""))
        text = JoinedText(lower)
    return text.translated(_LOWER_CASE, unused="A", deleted=_ASCII_SPACES)

"""Makes a join's output rows from the pairs that a hash join finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from headrace.sdk import Batch, Outputs, RunError, Schema
from headrace.sdk.data import LONG, STRING, frame_of, repeated, with_fields
from headrace.steps.rows._keyed import key_frame


@dataclass(frozen=True)
class BoundJoin:
    """A join's settings, worked out for the schemas of its inputs."""

    how: str
    single_match: bool
    keys: Mapping[str, Sequence[str]]
    """The key fields at each input gate."""
    key_types: Sequence[pl.DataType]
    shared_keys: Sequence[str]
    added: Mapping[str, str]
    """The right fields that are added to the output, each with its name there."""
    schema: Schema
    spelled: Sequence[str]
    """Those of the added right fields whose spellings go with them."""

    @property
    def is_one_enough(self) -> bool:
        return self.how in ("semi", "anti")

    def left_keys(self, batch: Batch) -> pl.DataFrame:
        return key_frame(batch, self.keys["left"], self.key_types)

    def right_keys(self, batch: Batch) -> pl.DataFrame:
        return key_frame(batch, self.keys["right"], self.key_types)

    def right_rows(self, batch: Batch) -> pl.DataFrame:
        """A right batch's keys, with the fields that are added."""
        spellings, nil = batch.spellings, repeated(None, STRING, len(batch) if self.spelled else 0)
        spelled = {f"spelling{at}": spellings.get(name, nil) for at, name in enumerate(self.spelled)}
        return with_fields(key_frame(batch, self.keys["right"], self.key_types, list(self.added)), spelled)

    def check_single_match(self, batch: Batch, rows: pl.Series, before: int) -> int:
        """Fails the run if a left row repeats against `single_match`. Takes and returns the last paired row."""
        if not (self.single_match and len(rows)):
            return before
        if len(repeats := rows.filter(rows == rows.cast(LONG).shift(1, fill_value=before))):
            raise RunError(f"{batch.where(repeats[0])} matches several right rows, and `single_match` is set")
        return int(rows[-1])

    def paired(self, batch: Batch, first: int, pairs: pl.DataFrame) -> Outputs:
        """The outputs for some pairs of a left batch, which starts at row `first` of its input."""
        is_matched = pairs["match"].is_not_null()
        is_out = ~is_matched if self.how == "anti" else is_matched | (self.how in ("left", "full"))
        others = pairs.select("row", "match").filter(~is_out)
        left_out = in_join_order(batch.gather(others["row"]), others["row"] + first, others["match"])
        pairs = pairs if is_out.all() else pairs.filter(is_out)
        out = in_join_order(self.joined(batch, pairs["row"], pairs), pairs["row"] + first, pairs["match"])
        return {"out": out, "unmatched": left_out}

    def joined(self, batch: Batch, rows: pl.Series, rights: pl.DataFrame) -> Batch:
        """Some rows of a left batch, in rising order, each with the fields of a right row."""
        is_same = len(rows) == len(batch) and (rows[1:] != rows[:-1]).all()
        added = {name: rights.get_column(f"field{at}") for at, name in enumerate(self.added.values())}
        spellings = {self.added[name]: rights.get_column(f"spelling{at}") for at, name in enumerate(self.spelled)}
        return (
            (batch if is_same else batch.gather(rows))
            .with_fields(added)
            .with_spellings(spellings)
            .conformed(self.schema)
        )

    def unmatched_right(self, batch: Batch) -> Outputs:
        if self.how not in ("right", "full"):
            return {"unmatched_right": batch}
        names = {name: name for name in self.shared_keys} | {new: name for name, new in self.added.items()}
        rows = batch.project(names).conformed(self.schema)
        return {"out": rows, "unmatched_right": batch.cleared()}


def in_join_order(batch: Batch, rows: pl.Series, matches: pl.Series | None = None) -> Batch:
    """Marks rows with their left and right numbers, so that a union orders them alike wherever batches were cut."""
    marks = {name: batch.marks[name] for name in ("parcel", "position")} | {"row": rows}
    marks["match"] = repeated(None, rows.dtype, len(rows)) if matches is None else matches
    return Batch(batch.rows, frame_of(marks, len(rows)), batch.origin).with_spellings(batch.spellings)

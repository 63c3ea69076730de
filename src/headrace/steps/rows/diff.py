from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import polars as pl
from pydantic import Field

from headrace.compute.hash_join import HashJoin
from headrace.compute.keys import comparable, key_frames
from headrace.compute.rows import batch_masks, first_rows, frame_per_batch, numbered
from headrace.compute.spill.frames import SpillableFrames
from headrace.sdk import (
    Batch,
    BufferedInput,
    Comparing,
    Comparison,
    CompleteInput,
    Context,
    Effects,
    FieldOf,
    FieldUsage,
    IncompleteCause,
    Outputs,
    RunContext,
    Schema,
    Schemas,
    WholeInputStep,
    as_keys,
    passing_through,
    quoted,
    refused,
)
from headrace.sdk.data import (
    BOOLEAN,
    ERROR_FIELDS,
    NIL,
    STRING,
    columns,
    common_type,
    frame_of,
    repeated,
    texts,
    widen,
    with_fields,
)
from headrace.steps.rows._keyed import common_types, ensure_schema, key_frame
from headrace.steps.rows.validate import names_where

_SharedField = Annotated[str, FieldOf("old", "new")]


class Diff(WholeInputStep, Comparing):
    """Compare two versions of a table, row by row, by key.

    A changed row is the new one, with `changed_fields`, a list, and `old`, a dict of the compared fields as they were.
    A row whose key came before on the same side is an error row.
    """

    icon = "git-compare"
    keywords = ("compare", "changes", "cdc", "delta", "reconcile", "except", "minus")
    inputs = ("old", "new")
    outputs = ("added", "changed", "removed", "same")

    keys: list[_SharedField] = Field(
        min_length=1, description="The fields that identify a row. Nil equals nil.", examples=["[id]"]
    )
    fields: list[_SharedField] | None = Field(
        default=None, description="The fields to compare. All the others, unless set."
    )
    ignore: list[_SharedField] = Field(
        default_factory=list, description="Fields not to compare.", examples=["[loaded_at]"]
    )
    prefix: str = Field(default="", description="Put before the names of the added fields, `changed_fields` and `old`.")
    allow_errors: bool = Field(
        default=False, description="Go on though `new` is incomplete, so that the missing rows count as `removed`."
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(reads=None)

    def effects(self) -> Effects:
        need = CompleteInput(
            "new", tuple(IncompleteCause), "take what is missing for removed", "allow_errors", output="removed"
        )
        return Effects(complete_input=None if self.allow_errors else need)

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return as_keys(self.keys)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        old, new = inputs["old"], inputs["new"]
        self._key_types(inputs, context)
        before = pl.Struct({name: old[name] for name in self._compared(inputs, context)})
        added = {f"{self.prefix}changed_fields": pl.List(STRING), f"{self.prefix}old": before}
        for name in added:
            context.is_new_field(new, name, ("prefix",), "Set `prefix`.")
        return {"added": new, "changed": {**new, **added}, "removed": old, "same": new, "error": _error_fields(inputs)}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        old, new = partials["old"], partials["new"]
        known = old.schema or new.schema or self.keys
        inputs = {gate: ensure_schema(partials[gate], known) for gate in self.inputs}
        errors, compared = self.schemas(inputs, context)["error"], self._compared(inputs, context)
        types, olds = self._key_types(inputs, context), SpillableFrames(context.pool)
        mixed = [name for name in types if inputs["old"][name] != inputs["new"][name]]
        frames = numbered((_diff_keys(batch, types, mixed, list(compared)) for batch in old), "match")
        for batch, is_first, frame in zip(old, self._are_first(old, context), frames, strict=True):
            olds.add(frame.filter(is_first))
            yield {"error": self._duplicate_errors("old", batch.filter(~is_first), errors, context)}
        join = HashJoin(olds, does_nil_match=True)
        pairs = join.pairs(_diff_keys(batch, types, mixed) for batch in new)
        are_first, matches = self._are_first(new, context), frame_per_batch(new.heights, pairs)
        for batch, is_first, before in zip(new, are_first, matches, strict=True):
            outputs = self._classified(batch.filter(is_first), before.filter(is_first), compared)
            yield {**outputs, "error": self._duplicate_errors("new", batch.filter(~is_first), errors, context)}
        for is_removed, batch in zip(batch_masks(old.heights, join.unmatched), old.drain(), strict=True):
            yield {"removed": batch.filter(is_removed)}

    def _classified(self, batch: Batch, before: pl.DataFrame, compared: Schema) -> Outputs:
        now, was = columns(batch.frame), {name: before[f"field{at}"] for at, name in enumerate(compared)}
        is_known = before["match"].is_not_null()
        differs = {name: _differs(was[name], now[name], dtype) & is_known for name, dtype in compared.items()}
        is_changed = pl.select(pl.any_horizontal(repeated(False, BOOLEAN, len(batch)), *differs.values())).to_series()
        count = int(is_changed.sum())
        names = names_where({name: mask.filter(is_changed) for name, mask in differs.items()}, count)
        old = frame_of({name: values.filter(is_changed) for name, values in was.items()}, count).to_struct("value")
        added = {f"{self.prefix}changed_fields": names, f"{self.prefix}old": old}
        changed = batch.filter(is_changed).with_fields(added)
        return {"added": batch.filter(~is_known), "changed": changed, "same": batch.filter(is_known & ~is_changed)}

    def _are_first(self, rows: BufferedInput, context: RunContext) -> Iterator[pl.Series]:
        return batch_masks(rows.heights, first_rows(context.pool, key_frames(rows.values(self.keys))))

    def _duplicate_errors(self, gate: str, batch: Batch, schema: Schema, context: Context) -> Batch:
        as_text = {name: texts(values) for name, values in columns(batch.frame).items() if schema[name] == STRING}
        message = f"an earlier row on {gate} has the same key"
        return refused(batch.with_fields(as_text), context, ", ".join(self.keys), message).conformed(schema)

    def _key_types(self, inputs: Schemas, context: Context) -> Schema:
        return common_types([(("keys", at), name, name) for at, name in enumerate(self.keys)], inputs, context)

    def _compared(self, inputs: Schemas, context: Context) -> Schema:
        either = {**inputs["new"], **inputs["old"]}
        skipped = {*self.keys, *context.known_fields(either, self.ignore, "ignore")}
        if self.fields is not None:
            pairs = [(("fields", at), name, name) for at, name in enumerate(self.fields) if name not in skipped]
            return common_types(pairs, inputs, context)
        for name in either:
            if name not in skipped and not all(name in schema for schema in inputs.values()):
                message = f"only {'old' if name in inputs['old'] else 'new'} has the field {quoted(name)}"
                context.refuse(context.fault((), message, "Name it in `ignore`, or set `fields`."))
                skipped.add(name)
        return common_types([((), name, name) for name in either if name not in skipped], inputs, context)


def _error_fields(inputs: Schemas) -> Schema:
    """The fields of both sides, for error rows. A field that is not compared, and has no common type, is text."""
    old, new = inputs["old"], inputs["new"]
    fields = {name: common_type(old.get(name, NIL), new.get(name, NIL)) or STRING for name in {**new, **old}}
    return {**fields, **ERROR_FIELDS}


def _diff_keys(batch: Batch, types: Schema, mixed: Sequence[str], others: Sequence[str] = ()) -> pl.DataFrame:
    """A key frame with one more key for each of the `mixed` ones, whose types differ between the sides.

    A value that the common type cannot hold, such as 2**53 + 1 as a double, becomes nil. The added key keeps it from
    matching a real nil.
    """
    are_nil = {f"key_is_nil{at}": batch.frame.get_column(name).is_null() for at, name in enumerate(mixed)}
    return with_fields(key_frame(batch, list(types), list(types.values()), others), are_nil)


def _differs(was: pl.Series, now: pl.Series, dtype: pl.DataType) -> pl.Series:
    return comparable(widen(was, dtype)).ne_missing(comparable(widen(now, dtype))) | (was.is_null() != now.is_null())

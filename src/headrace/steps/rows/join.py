from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import Field, model_validator

from headrace.compute.hash_join import BATCHES_AT_ONCE, BuildSide, HashJoin
from headrace.compute.remote_join import colocate, left_slices
from headrace.compute.remote_keys import result_mask
from headrace.compute.rows import batch_masks, numbered, split_by_batch
from headrace.compute.spill.frames import SpillableFrames, concatenated
from headrace.sdk import (
    Batch,
    BufferedInput,
    Comparing,
    Comparison,
    Context,
    Copied,
    Derived,
    DistributedMerge,
    FieldOf,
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
)
from headrace.sdk.data import has_spellings
from headrace.steps.rows._join_rows import BoundJoin
from headrace.steps.rows._join_streams import LeftStream, RightStream
from headrace.steps.rows._keyed import common_types, ensure_schema, keys_as

_LeftField = Annotated[str, FieldOf("left")]
_RightField = Annotated[str, FieldOf("right")]
_SharedField = Annotated[str, FieldOf("left", "right")]


class Join(WholeInputStep, Comparing, DistributedMerge, StreamingMerge):
    """Give each left row with the fields of each right row that has the same keys.

    Rows come in left order, then in right order. The left rows that it leaves out go to `unmatched`, and the right
    ones that match nothing and are left out, to `unmatched_right`.
    """

    icon = "arrows-join"
    keywords = (
        "vlookup", "merge", "xlookup", "left join", "inner join", "outer join", "match", "combine", "index match",
        "cross join", "anti join", "enrich", "intersect",
    )  # fmt: skip
    inputs = ("left", "right")
    outputs = ("out", "unmatched", "unmatched_right")
    can_fail = False

    keys: list[_SharedField] | dict[_LeftField, _RightField] = Field(
        default_factory=list,
        description="The fields to match on both sides, or each left field with its right field. Nil matches nothing. "
        "A key with the same name on both sides comes out once.",
        examples=["[shop, day]", "{customer: id}"],
    )
    how: Literal["inner", "left", "right", "full", "semi", "anti", "cross"] = Field(
        default="inner",
        description="`inner` gives only the rows that match. `left`, `right` and `full` also give that side's rows "
        "with no match. `semi` and `anti` give the left rows with and without a match, as they are. `cross` takes no "
        "keys, and gives every pair.",
    )
    single_match: bool = Field(
        default=False,
        description="Fail the run if a left row matches several right ones, and so would come out more than once.",
    )
    suffix: str = Field(default="_right", min_length=1, description="Added to a right field's name if it clashes.")

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if bool(self.keys) == (self.how == "cross"):
            raise ValueError("a cross join takes no `keys`" if self.keys else "it needs the setting `keys`")
        return self

    def _keys_at(self, gate: str) -> tuple[str, ...]:
        return tuple(self.keys.values() if gate == "right" and isinstance(self.keys, dict) else self.keys)

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return as_keys(self._keys_at(gate))

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        added = {new: Copied(name, "right") for name, new in self._added_fields(inputs).items()}
        left, right = ({name: Copied(name, gate) for name in inputs[gate]} for gate in self.inputs)
        reads = {gate: self._keys_at(gate) for gate in self.inputs}
        shared = self._shared_keys() if self.how in ("right", "full") else ()
        keys = {name: Derived([name], keeps_values=True) for name in shared}
        return FieldUsage(reads, {"out": added | left | keys, "unmatched": left, "unmatched_right": right})

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        left, right = inputs["left"], inputs["right"]
        out, types = dict(left), self._key_types(inputs, context)
        if self.how in ("right", "full"):
            out |= {name: types[name] for name in self._shared_keys() if name in types}
        for name, new in self._added_fields(inputs).items():
            context.is_new_field(out, new, ("suffix",), "Set `suffix`, or rename one of them first.")
            out[new] = right[name]
        return {"out": out, "unmatched": left, "unmatched_right": right}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        left, right = partials["left"], partials["right"]
        join = self._bound({gate: ensure_schema(partials[gate], self._keys_at(gate)) for gate in self.inputs}, context)
        rights = SpillableFrames.of(context.pool, numbered(map(join.right_rows, right), "match"))
        hashed = HashJoin(rights, is_one_enough=join.is_one_enough, left_bytes=left.batches.frames.row_bytes)
        pairs = hashed.pairs(keys_as(join.key_types, *each) for each in left.values(self._keys_at("left")))
        batches, batch, at, first, last = left.drain(), Batch.empty({}), -1, 0, -1
        for index, piece in split_by_batch(left.heights, pairs):
            if index > at:
                at, first, batch, last = index, first + len(batch), next(batches), -1
            last = join.check_single_match(batch, piece["row"], last)
            yield join.paired(batch, first, piece)
        left.batches.clear()
        for is_unmatched, batch in zip(batch_masks(right.heights, hashed.unmatched), right.drain(), strict=True):
            yield join.unmatched_right(batch.filter(is_unmatched))

    def streamable_gates(self) -> tuple[str, ...]:
        """Right rows that match nothing can go at once only if they are no part of `out`."""
        return ("left",) if self.how in ("right", "full", "cross") else ("left", "right")

    def open_stream(
        self, gate: str, schema: Schema, partials: Mapping[str, BufferedInput], context: RunContext
    ) -> InputStream[Any] | None:
        other = "right" if gate == "left" else "left"
        rows, pool = partials[other], context.pool
        if (its_schema := rows.schema) is None:
            return None
        join = self._bound({each: schema if each == gate else its_schema for each in self.inputs}, context)
        indexed = numbered(map(join.right_rows, rows), "match") if gate == "left" else map(join.left_keys, rows)
        frames = SpillableFrames.of(pool, indexed)
        if not frames.fits or not pool.try_reserve((build := BuildSide(frames.collect(), pool)).size):
            return None
        if gate == "left":
            return LeftStream(join, build, rows, context)
        return RightStream(join, build, partials, partial(self._merge_streamed, partials, context), context)

    def _merge_streamed(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        """Joins buffered inputs as a stream if it can, which spends less on left rows that match nothing."""
        left = partials["left"]
        if (stream := self.open_stream("left", left.schema or {}, partials, context)) is None:
            yield from self.merge(partials, context)
            return
        with closing(stream):
            for batch in left.drain():
                yield from stream.process(batch, stream.prepare(batch))
            yield from stream.finish()

    def merge_distributed(
        self, partials: Mapping[str, RemotePartitions], shuffle: ShuffleContext, context: RunContext
    ) -> list[OutputTask]:
        left, right = partials["left"], partials["right"]
        join = self._bound({"left": left.schema, "right": right.schema}, context)
        found = colocate(shuffle, left, join.left_keys, right, join.right_rows, context.pool)

        def paired(whole: Batch, rights: pl.DataFrame, start: int, count: int) -> Outputs:
            keys = join.left_keys(batch := whole.slice(start, count))
            build = SpillableFrames.of(context.pool, [rights if rights["match"].is_sorted() else rights.sort("match")])
            pairs = concatenated(list(HashJoin(build, is_one_enough=join.is_one_enough).pairs([keys])))
            join.check_single_match(batch, pairs["row"], -1)
            return join.paired(batch, 0, pairs)

        def unmatched(batch: Batch, matched: pl.DataFrame, first: int) -> Outputs:
            return join.unmatched_right(batch.filter(~result_mask(matched, first, len(batch))))

        slices = [[(0, height)] for height in left.heights]
        pair_bytes = sum(sum(side.sizes) / max(1, sum(side.heights)) for side in (left, right))
        max_rows = context.engine.rows_in_batch(pair_bytes / BATCHES_AT_ONCE)
        if not join.is_one_enough and (found.has_repeats or max(left.heights) > 2 * max_rows):
            slices = shuffle.fetch(
                lambda batch, rights: left_slices(rights, join.left_keys(batch), max_rows), left.batches, found.rights
            )
        lefts = zip(left.batches, found.rights, slices, strict=True)
        return [
            *(partial(paired, batch, rights, *part) for batch, rights, ranges in lefts for part in ranges),
            *(partial(unmatched, *each) for each in zip(right.batches, found.matched, right.offsets, strict=True)),
        ]

    def _bound(self, inputs: Schemas, context: Context) -> BoundJoin:
        keys, types = {gate: self._keys_at(gate) for gate in self.inputs}, self._key_types(inputs, context)
        added, schema = self._added_fields(inputs), self.schemas(inputs, context)["out"]
        spelled = [name for name in added if context.plan.keeps_spelling and has_spellings(inputs["right"][name])]
        key_types = list(types.values())
        return BoundJoin(self.how, self.single_match, keys, key_types, self._shared_keys(), added, schema, spelled)

    def _shared_keys(self) -> list[str]:
        """The keys that have one name on both sides."""
        pairs = zip(self._keys_at("left"), self._keys_at("right"), strict=True)
        return [name for name, other in pairs if name == other]

    def _added_fields(self, inputs: Schemas) -> dict[str, str]:
        """The right fields that are added to the output, each with its name there."""
        merged = self._shared_keys()
        names = () if self.how in ("semi", "anti") else (name for name in inputs["right"] if name not in merged)
        return {name: name + self.suffix if name in inputs["left"] else name for name in names}

    def _key_types(self, inputs: Schemas, context: Context) -> dict[str, pl.DataType]:
        places = self.keys if isinstance(self.keys, dict) else range(len(self.keys))
        pairs = zip((("keys", place) for place in places), self._keys_at("left"), self._keys_at("right"), strict=True)
        return common_types(pairs, inputs, context)

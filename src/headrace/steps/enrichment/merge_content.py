import re
from collections.abc import Iterator
from typing import Literal, Self
from zlib import crc32

import polars as pl
from pydantic import Field, model_validator

from headrace.compute.spill.keyed_store import KeyedStateStore, with_basic_metadata
from headrace.sdk import (
    Batch,
    Batching,
    Context,
    Derived,
    Duration,
    FieldName,
    FieldUsage,
    Formula,
    KeyedStateStep,
    MicroBatched,
    OrderedStep,
    Outputs,
    RunContext,
    Schema,
    Schemas,
    State,
    keeping_values,
    passing_through,
    refused,
    united,
)
from headrace.sdk.data import LONG, NIL, STRING, repeated, schema_hash, type_name
from headrace.steps.enrichment._bins import BinMerger, as_bins, as_fragments, in_parts
from headrace.steps.enrichment._keys import ENRICHMENT_ID, evaluate_key, key_texts

_FRAGMENT_SETTINGS = ("fragment_id", "fragment_index", "fragment_count")
_DEFAULT_ROWS = 1000
_DEFAULT_BIN_AGE, _DEFAULT_FRAGMENT_AGE = 60, 600


class MergeContent(KeyedStateStep, OrderedStep, MicroBatched):
    """Gather rows into bins, or put fragments back together, and give one row for each."""

    icon = "stack-2"
    keywords = ("batch", "bin", "chunk", "bundle", "defragment", "reassemble", "string agg", "textjoin")
    shown_first = ("by", "max_rows", "max_age", "merge")

    by: list[FieldName] = Field(default_factory=list, description="Only rows that agree in these fields share a bin.")
    max_rows: int | None = Field(
        default=None, ge=1, le=10**7, description=f"The number of rows that fills a bin. Unless set, {_DEFAULT_ROWS:,}."
    )
    min_rows: int | None = Field(
        default=None, ge=1, le=10**7, description="Under `start`, a bin with this many rows waits for no more."
    )
    max_age: Duration | None = Field(
        default=None,
        gt=0,
        description="Under `start`, how long rows wait. A bin then leaves as it is, and fragments become error rows. "
        "Unless set, 10m for fragments, and 1m for bins with no `min_rows`.",
    )
    fragment_id: Formula | None = Field(
        default=None,
        description="The id shared by fragments that belong together. Rows with the fields `fragment_id`, "
        "`fragment_index` and `fragment_count` are fragments by default, unless a setting for bins is given.",
        examples=["in.enrichment_id"],
    )
    fragment_index: Formula | None = Field(default=None, description="A fragment's position, counted from 0 or from 1.")
    fragment_count: Formula | None = Field(default=None, description="How many fragments share the id.", examples=["2"])
    merge: Literal["content", "fields", "rows"] | None = Field(
        default=None,
        description="`content` joins the values of `field`, and keeps the other fields where the rows agree. `fields` "
        "gives each field's one value. `rows` gives the rows as the list `rows`. Unless set, `content` if the rows "
        "have `field`, or else `fields` for fragments and `rows` for bins.",
    )
    field: FieldName = Field(default="content", description="The text or binary field that holds the content.")
    separator: str | None = Field(
        default=None, description="The text between joined values. Unless set, a line break for bins of text."
    )
    max_waiting: int = Field(
        default=1_000_000,
        ge=1,
        description="Under `start`, the most rows that may wait. Beyond that, the oldest time out.",
    )

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if self._is_for_fragments and self._is_for_bins:
            raise ValueError("`by`, `min_rows` and `max_rows` are for bins, and it has settings for fragments too")
        if self.min_rows and self.max_rows and self.min_rows > self.max_rows:
            raise ValueError("`min_rows` is more than `max_rows`")
        return self

    @property
    def _is_for_fragments(self) -> bool:
        return any(getattr(self, name) for name in _FRAGMENT_SETTINGS)

    @property
    def _is_for_bins(self) -> bool:
        return bool(self.by or self.min_rows or self.max_rows)

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(None, keeping_values(inputs) | {self.field: Derived([self.field])})

    def batching(self) -> Batching:
        return Batching(mixes_parcels=True)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        self._labelled(empty := Batch.empty(inputs["in"]), context)
        return {"out": self._merger(inputs["in"], context).merged([empty], pl.DataFrame())["out"].schema}

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        store = self.store(context)
        keys, labels, good, failed = self._labelled(batch, context)
        store.put(good, keys, labels | {"rules": repeated(self._settings_hash, LONG, len(good))})
        if self.by and not context.stores.is_durable:
            keys = self._filled(keys, state)
        ready = store.entries.clear()
        if len(keys):
            # Only this batch's keys can have become ready. Picking them out pays if many others, or fragments, wait.
            are_most = len(store) < 2 * len(keys) and "count" not in store.entries.columns
            ready = self._ready(store.entries if are_most else store.entries_for(keys), bool(labels), context)
        batches = [with_basic_metadata(good.cleared()), *store.take(ready)]
        outputs = self._merger(batch.schema, context).merged(batches, ready)
        errors = united(with_basic_metadata(failed), outputs["error"].conformed(failed.schema))
        return {"out": outputs["out"], "error": errors}

    def finish(self, state: State, context: RunContext) -> Iterator[Outputs]:
        store = self.store(context)
        return self._released(store, store.entries, "before the run ended", context)

    def next_timer(self, context: RunContext) -> float | None:
        store = self.store(context)
        if len(store) > self.max_waiting or self._outdated(store).height:
            return 0
        return None if (age := self._age(store)) is None or store.oldest is None else store.oldest + age

    def on_timer(self, context: RunContext) -> Iterator[Outputs]:
        store = self.store(context)
        if (outdated := self._outdated(store)).height:
            return (self.process("in", with_basic_metadata(rows), {}, context) for rows in store.take(outdated))
        if (over := len(store) - self.max_waiting) > 0:
            entries = store.entries_for(store.entries["key"].head(over))
            return self._released(store, entries, "before `max_waiting` was reached", context)
        age = self._age(store) or 0
        entries = store.entries_for(store.older_than(age)["key"])
        return self._released(store, entries, f"within the `max_age` of {age:g}s", context)

    @property
    def _settings_hash(self) -> int:
        formulas = (getattr(self, name) for name in _FRAGMENT_SETTINGS)
        return crc32(repr((self.by, self.min_rows, self.max_rows, [each and each.text for each in formulas])).encode())

    def _outdated(self, store: KeyedStateStore) -> pl.DataFrame:
        """The entries that were binned under other settings, before the flow was edited."""
        return store.entries.filter(store.entries["rules"] != self._settings_hash) if len(store) else store.entries

    def _age(self, store: KeyedStateStore) -> float | None:
        if self.max_age is not None:
            return self.max_age
        if "count" in store.entries.columns and store.entries["count"].count():
            return _DEFAULT_FRAGMENT_AGE
        return None if self.min_rows else _DEFAULT_BIN_AGE

    def _filled(self, keys: pl.Series, state: State) -> pl.Series:
        """Those of a batch's keys that fill a bin. `state` has the number of rows that wait under each key."""
        added = keys.alias("key").value_counts(name="rows").cast({"rows": LONG})
        counts = pl.concat([state.get("waiting", added.clear()), added]).group_by("key").sum()
        state["waiting"] = counts.with_columns(pl.col("rows") % self._bin_rows).filter(pl.col("rows") > 0)
        return counts["key"].filter(counts["rows"] >= self._bin_rows)

    def _ready(self, entries: pl.DataFrame, are_fragments: bool, context: RunContext) -> pl.DataFrame:
        entries = entries.filter(pl.col("rules") == self._settings_hash)
        if are_fragments:
            return as_fragments(entries)
        return as_bins(entries, self._bin_rows, (context.stores.is_durable and self.min_rows) or self._bin_rows)

    def _released(
        self, store: KeyedStateStore, entries: pl.DataFrame, when: str, context: RunContext
    ) -> Iterator[Outputs]:
        if "count" in entries.columns:
            why = f"the other fragments did not all come {when}"
            for rows in store.take(entries.drop_nulls("count")):
                yield {"error": refused(with_basic_metadata(rows), context, None, why)}
            entries = entries.filter(pl.col("count").is_null())
        for bins in in_parts(as_bins(entries, self._bin_rows), context.pool.chunk_bytes):
            batches = list(store.take(bins))
            yield self._merger(batches[0].schema, context, are_fragments=False).merged(batches, bins)

    @property
    def _bin_rows(self) -> int:
        return self.max_rows or max(_DEFAULT_ROWS, self.min_rows or 0)

    def _are_fragments(self, schema: Schema) -> bool:
        return self._is_for_fragments or (not self._is_for_bins and all(name in schema for name in _FRAGMENT_SETTINGS))

    def _formula(self, name: str, context: Context) -> Formula:
        return getattr(self, name) or Formula(f"in.{name}", context.fault((name,), "").place, name)

    def _labelled(self, batch: Batch, context: Context) -> tuple[pl.Series, dict[str, pl.Series], Batch, Batch]:
        """Returns the good rows' keys and labels for the store, those rows, and the others as error rows."""
        if not self._are_fragments(batch.schema):
            keys = repeated(f"{schema_hash(dict(sorted(batch.schema.items())))} ", STRING, len(batch))
            if names := context.known_fields(batch.schema, self.by, "by"):
                parts = (part for name in names for part in (pl.lit(key_texts(batch.column(name))), pl.lit(",")))
                keys = pl.select(pl.concat_str(pl.lit(keys), *parts)).to_series()
            return keys, {}, batch, refused(batch.cleared(), context, None, "")
        formulas = {name: self._formula(f"fragment_{name}", context) for name in ("index", "count")}
        values, good, failed = context.calculate(formulas, batch)
        for name, each in values.items():
            if each.dtype not in (LONG, NIL):
                message = f"it is a {type_name(each.dtype)}, and a long is needed"
                context.refuse(context.fault((f"fragment_{name}",), message))
        index, count = (each.cast(LONG, strict=False) for each in values.values())
        is_valid = ((index >= 0) & (count >= 1) & (index <= count)).fill_null(False)
        why = "a fragment needs a count of 1 or more, and an index from 0 up to that"
        failed = united(failed, refused(good.filter(~is_valid), context, "fragment_index", why))
        keys, good, more = evaluate_key(self._formula("fragment_id", context), good.filter(is_valid), context)
        labels = {name: each.cast(LONG, strict=False) for name, each in context.calculate(formulas, good)[0].items()}
        return keys, labels, good, united(failed, more)

    def _merger(self, schema: Schema, context: Context, are_fragments: bool | None = None) -> BinMerger:
        are_fragments = self._are_fragments(schema) if are_fragments is None else are_fragments
        how = self.merge or ("content" if self.field in schema else "fields" if are_fragments else "rows")
        named = (re.fullmatch(r"\s*in\.(\w+)\s*", self._formula(name, context).text) for name in _FRAGMENT_SETTINGS)
        id_fields = [
            found[1]
            for name, found in zip(_FRAGMENT_SETTINGS, named, strict=True)
            if found and (name == "fragment_index" or found[1] in (name, ENRICHMENT_ID))
        ]
        return BinMerger(how, self.field, self.separator, self.by, id_fields if are_fragments else None, context)

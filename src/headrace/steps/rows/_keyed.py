"""Helpers for the steps that match the rows of two inputs by key, such as `join` and `diff`."""

from collections.abc import Iterable, Sequence

import polars as pl

from headrace.compute.keys import keys_of
from headrace.sdk import Batch, BufferedInput, Context, Key, Schema, Schemas, quoted, suggest
from headrace.sdk.data import NIL, common_type, type_name, widen, with_fields


def common_types(pairs: Iterable[tuple[Key, str, str]], inputs: Schemas, context: Context) -> dict[str, pl.DataType]:
    """The types to compare fields in. Each pair is a setting, and the field's names on the two inputs."""
    types: dict[str, pl.DataType] = {}
    for key, *names in pairs:
        sides = list(zip(inputs.items(), names, strict=True))
        faults = [
            context.fault(key, f"there is no field {quoted(name)} on {gate}", suggest(name, schema))
            for (gate, schema), name in sides
            if name not in schema
        ]
        if names[0] in types:
            faults.append(context.fault(key, f"{quoted(names[0])} is named twice"))
        if not faults and (dtype := common_type(*(schema[name] for (_, schema), name in sides))) is not None:
            types[names[0]] = dtype
        elif not faults:
            a, b = (f"{quoted(name)} on {gate} is a {type_name(schema[name])}" for (gate, schema), name in sides)
            message = f"{a}, and {b}" + (" of another shape" if a.split()[-1] == b.split()[-1] else "")
            faults.append(context.fault(key, message, "Cast one of them first, in a `calculate` step."))
        context.refuse(*faults)
    return types


def ensure_schema(rows: BufferedInput, names: Iterable[str]) -> Schema:
    """An input's schema. An input that got no batch at all is first given an empty one with these fields."""
    if rows.schema is None:
        rows.add(Batch.empty(dict.fromkeys(names, NIL)))
    return rows.schema or {}


def keys_as(types: Sequence[pl.DataType], values: Sequence[pl.Series], height: int) -> pl.DataFrame:
    return keys_of([widen(each, dtype) for each, dtype in zip(values, types, strict=True)], height)


def key_frame(
    batch: Batch, keys: Sequence[str], types: Sequence[pl.DataType], others: Sequence[str] = ()
) -> pl.DataFrame:
    """A batch's keys in comparable form, and its `others` fields as `field0`, `field1` and so on."""
    payload = {f"field{at}": batch.column(name) for at, name in enumerate(others)}
    return with_fields(keys_as(types, [*map(batch.column, keys)], len(batch)), payload)

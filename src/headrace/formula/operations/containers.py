"""Builds lists and dicts, and takes values out of them."""

from collections.abc import Sequence

import polars as pl

from headrace.data.errors import quoted, suggest
from headrace.data.flat import items_of
from headrace.data.types import BOOLEAN, LONG, NIL, STRING
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import (
    JSON,
    TEMPORALS,
    ListLiteral,
    Term,
    Value,
    all_present,
    boolean,
    constant_of,
    is_nil,
    item_type,
    long,
    member_types,
    nil,
    string,
)
from headrace.formula.operations import casts, coercion, dicts, json_values, lists, temporal
from headrace.formula.operations.coercion import as_value

ALWAYS_FALSE = Value(pl.lit(False), BOOLEAN, is_always_false=True)


def static_items(program: Program, term: Term) -> Sequence[Term] | None:
    """The items of a list, if their number is the same in every row."""
    if isinstance(term, ListLiteral):
        return term.items
    if not (isinstance(term, Value) and term.kind == "list" and term.is_constant) or term.series().has_nulls():
        return None
    items = items_of(term.series())
    program.count_operations(len(items))
    return [constant_of(items[at : at + 1]) for at in range(len(items))]


def concatenated(program: Program, parts: Sequence[Term]) -> Term:
    """Concatenates lists. The result is nil where any of them is."""
    if all(isinstance(part, ListLiteral) for part in parts):
        return ListLiteral(tuple(item for part in parts if isinstance(part, ListLiteral) for item in part.items))
    values = [program.store(as_value(program, part)) for part in parts]
    if any(map(is_nil, values)):
        return nil()
    dtype = values[0].dtype
    if all(value.dtype == dtype for value in values) and not (item_type(dtype).is_nested() or item_type(dtype) == NIL):
        values = list(program.broadcast(values))
        return program.store(Value(pl.concat_list(value.expr for value in values), dtype).where(all_present(*values)))
    nested = as_value(program, ListLiteral(tuple(values)))
    return lists.flattened(program, nested).where(all_present(*values))


def joined(program: Program, nested: Value) -> Value:
    """Concatenates the lists in a list of lists. The result is nil where any of them is."""
    nested = program.store(nested)
    flat = nested if item_type(nested.dtype) == NIL else lists.flattened(program, nested)
    return flat.where(lists.has_no_nil(program, nested))


def single(program: Program, key: Term, value: Term) -> Value:
    """A dict of one entry."""
    name = program.store(casts.cast(program, as_value(program, key), STRING))
    if (text := name.constant()) is not None:
        return dicts.record(program, {text: as_value(program, value)})
    program.check(name.expr.is_null(), "a dict's key cannot be nil", code="NIL_ERROR")
    pair = dicts.entry(program, string(name.expr.fill_null("")), as_value(program, value))
    return dicts.map_of(program, as_value(program, ListLiteral((pair,))))


def merged(program: Program, parts: Sequence[Value]) -> Value:
    """Merges dicts, keeping the last value of each key. The result is nil where any of them is."""
    parts = [program.store(part) for part in parts]
    if any(map(is_nil, parts)):
        return nil()
    if all(member_types(part.dtype) is not None for part in parts):
        members = {key: value for part in parts for key, value in dicts.members(program, part).items()}
        return dicts.record(program, members).where(all_present(*parts) if parts else pl.lit(True))
    pairs = concatenated(program, [coercion.entries(program, part) for part in parts])
    return dicts.map_of(program, as_value(program, pairs))


def without(program: Program, mapping: Value, keys: Term) -> Value:
    """The dict without the keys in this list."""
    mapping, names = program.store(mapping), texts(program, keys)
    if member_types(mapping.dtype) is not None and (removed := names.constant()) is not None:
        left = {key: value for key, value in dicts.members(program, mapping).items() if key not in removed}
        return dicts.record(program, left, mapping)

    def stays(pair: Value, _: Value) -> tuple[Value, Value]:
        key, _ = dicts.key_and_value(program, pair)
        return boolean(lists.index_of_text(program, names, key).expr.is_null()), pair

    remaining = lists.filter_map(program, coercion.entries(program, mapping), stays)
    return dicts.map_of(program, remaining.where(names.expr.is_not_null()))


def texts(program: Program, items: Term) -> Value:
    """A list with each item cast to string. A list literal may mix types."""
    if isinstance(items, ListLiteral):
        items = ListLiteral(tuple(casts.cast(program, as_value(program, item), STRING) for item in items.items))
    value = as_value(program, items)
    if value.dtype in (NIL, pl.List(STRING)):
        return program.store(coercion.widened(program, value, pl.List(STRING)))
    return lists.mapped(program, value, lambda item, _: casts.cast(program, item, STRING))


def as_list(program: Program, term: Term) -> Term:
    if term.kind in ("list", "void"):
        return term
    value = as_value(program, term)
    if value.dtype == STRING:
        return Value(value.expr.str.split(""), pl.List(STRING))
    if value.dtype == JSON:
        return coercion.unpacked(program, value, "list")
    if value.kind != "dict":
        raise FormulaError(f"a {value.kind} cannot be cast to list")
    if member_types(value.dtype) is not None and value.is_constant and not value.series().has_nulls():
        return ListLiteral(
            tuple(ListLiteral((string(key), member)) for key, member in dicts.members(program, value).items())
        )
    pairs = coercion.entries(program, value)
    return dicts.for_each_entry(program, pairs, lambda key, member: as_value(program, ListLiteral((key, member))))


def as_dict(program: Program, term: Term) -> Value:
    """Casts a term to a dict. A list is read as pairs of a key and a value."""
    if isinstance(term, ListLiteral) and all(
        isinstance(pair, ListLiteral) and len(pair.items) == 2 for pair in term.items
    ):
        return merged(program, [single(program, *pair.items) for pair in term.items if isinstance(pair, ListLiteral)])
    value = program.store(as_value(program, term))
    if value.kind in ("dict", "void"):
        return value
    if value.dtype == JSON:
        return coercion.unpacked(program, value, "dict")
    if value.kind in TEMPORALS:
        return dicts.record(program, temporal.fields(program, value), value)
    if value.kind != "list" or not isinstance(item_type(value.dtype), pl.List):
        exception = ", unless it holds pairs" if value.kind == "list" else ""
        raise FormulaError(f"a {value.kind} cannot be cast to dict{exception}")

    def entry(pair: Value, _: Value) -> Value:
        key, member = (lists.item_at(program, pair, long(at)) for at in (0, 1))
        is_pair = lists.size(pair).expr.eq_missing(2) & key.expr.is_not_null()
        program.check(~is_pair, "each item must be a key and a value", code="CAST_ERROR")
        return dicts.entry(program, string(casts.cast(program, key, STRING).expr.fill_null("")), member)

    return dicts.map_of(program, lists.mapped(program, value, entry))


def key_for(program: Program, container: Term, key: Term) -> Value:
    """Casts a key to the container's key type: long for a list, and string for a dict."""
    if container.kind not in ("list", "dict", "json"):
        hint = "For a character, use strings.char_at." if container.kind == "string" else None
        raise FormulaError(f"a {container.kind} has no items or keys", hint=hint)
    is_index = container.kind == "list" or (container.kind == "json" and key.kind == "long")
    value, dtype = as_value(program, key), LONG if is_index else STRING
    if value.dtype == LONG and not is_index:
        return program.memoised(value, "as a key", lambda stored: casts.cast(program, stored, dtype))
    return program.store(casts.cast(program, value, dtype))


def access(program: Program, container: Term, key: Term) -> Term:
    """`container[key]`, which is nil where there is no such key."""
    if is_nil(container):
        return container
    at = key_for(program, container, key)
    if isinstance(container, Value) and container.dtype == JSON and at.is_constant:
        return program.memoised(container, ("at", at.constant()), lambda stored: _at(program, stored, at))
    if isinstance(container, ListLiteral) and at.is_constant:
        index = at.constant()
        return container.items[index] if index is not None and 0 <= index < len(container.items) else nil()
    return _at(program, container, at)


def _at(program: Program, container: Term, at: Value) -> Value:
    if isinstance(container, Value) and container.dtype == JSON and isinstance(key := at.constant(), str):
        return json_values.member(program, container, key)
    value = _unpacked_for(program, container, at)
    if value.kind == "list":
        return lists.item_at(program, value, at)
    if member_types(value.dtype) is not None and at.is_constant:
        return dicts.members(program, value).get(at.constant(), nil())
    if at.is_constant:
        return Value(program.call(lambda maps, names: maps.map.get(names), value.expr, at.expr), item_type(value.dtype))
    return lists.item_at(program, values_of(program, value), _index_of_key(program, value, at))


def _index_of_key(program: Program, mapping: Value, key: Value) -> Value:
    if (keys := _constant_keys(mapping)) is None:
        return lists.index_of_text(program, keys_of(program, mapping), key)

    def look_up(stored: Value) -> Value:
        return long(stored.expr.replace_strict(keys, range(len(keys)), default=None, return_dtype=LONG))

    return program.memoised(key, ("index among", *keys), look_up)


def has(program: Program, container: Term, key: Term) -> Value:
    """Whether the container has this index or key. The result is never nil."""
    if is_nil(container):
        return ALWAYS_FALSE
    at = key_for(program, container, key)
    if isinstance(container, ListLiteral):
        return boolean(at.expr.is_between(0, len(container.items) - 1).fill_null(False))
    value = _unpacked_for(program, container, at)
    if value.kind == "list":
        holds = (at.expr >= 0) & (at.expr < lists.size(value).expr)
    elif at.is_constant and isinstance(value.dtype, pl.Map):
        holds = program.call(lambda maps, names: maps.map.contains_key(names), value.expr, at.expr)
    elif at.is_constant and at.constant() not in (member_types(value.dtype) or {}):
        return ALWAYS_FALSE
    else:
        holds = _index_of_key(program, value, at).expr.is_not_null() & program.column(value.expr.is_not_null())
    return boolean(holds.fill_null(False))


def size(program: Program, container: Term) -> Value:
    if isinstance(container, ListLiteral):
        return long(len(container.items))
    value = as_value(program, container)
    if (types := member_types(value.dtype)) is not None:
        return long(len(types)).where(value.expr.is_not_null())
    return program.store(lists.size(value) if value.kind == "list" else long(value.expr.map.len()))


def sliced(program: Program, items: Term, start: pl.Expr, end: pl.Expr) -> Term:
    """The items from `start` up to `end`. Both may lie outside the list."""
    first, last = long(start).constant(), long(end).constant()
    if isinstance(items, ListLiteral) and first is not None and last is not None:
        return ListLiteral(items.items[max(first, 0) : max(last, 0)])
    return lists.sliced(program, as_value(program, items), start, end)


def keys_of(program: Program, mapping: Value) -> Value:
    if (types := member_types(mapping.dtype)) is None:
        return Value(mapping.expr.map.keys(), pl.List(STRING))
    return texts(program, ListLiteral(tuple(map(string, types)))).where(mapping.expr.is_not_null())


def values_of(program: Program, mapping: Value) -> Value:
    if isinstance(mapping.dtype, pl.Map):
        return Value(mapping.expr.map.values(), pl.List(item_type(mapping.dtype)))
    mapping = program.store(mapping)
    values, _ = coercion.unified(list(dicts.members(program, mapping).values()), "value of this dict")
    return as_value(program, ListLiteral(tuple(values))).where(mapping.expr.is_not_null())


def warn_of_missing_key(program: Program, container: Term, key: Term) -> None:
    if not isinstance(container, Value) or container.is_constant or not isinstance(key, Value):
        return
    if container.kind != "dict" and key.dtype == LONG and (key.constant() or 0) < 0:
        program.warn(FormulaError("a list has nothing at a negative index", hint="For its last item, use data.last."))
    types = member_types(container.dtype)
    name = key.constant() if types and key.dtype != NIL and not key.dtype.is_nested() else None
    if types and isinstance(name, str) and name not in types:
        program.warn(FormulaError(f"this dict never has the key {quoted(name)}", hint=suggest(name, types)))


def _unpacked_for(program: Program, container: Term, key: Value) -> Value:
    value = program.store(as_value(program, container))
    return (
        json_values.unpacked(program, value, "list" if key.dtype == LONG else "dict") if value.dtype == JSON else value
    )


def _constant_keys(mapping: Value) -> list[str] | None:
    if (types := member_types(mapping.dtype)) is not None:
        return list(types)
    return items_of(mapping.series().map.keys()).to_list() if mapping.is_constant else None

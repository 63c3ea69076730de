"""JSON whose shape is not known before the run. It stays text, and is split one level at a time.

Polars' own JSON functions pass numbers through doubles, so they only say whether a text is valid.
"""

from functools import cache, partial

import polars as pl

from headrace.data.flat import first_places, grouped, items_of
from headrace.data.text import as_json, json_texts
from headrace.data.types import LONG, STRING, keep_where
from headrace.formula.ir.program import Program
from headrace.formula.ir.values import JSON, ZONED, Value, member_types, string
from headrace.formula.operations import dicts, lists, temporal

MAX_JSON_DEPTH = 40

_FIELD = JSON.fields[0].name
_WHITESPACE = " \t\r\n"
_STRING = r'"(?:[^"\\]|\\.)*"'
# The regex for usual JSON grows fourfold with each level, and takes milliseconds to compile.
_USUAL_DEPTH = 4
_LEAST_FOR_A_GRAMMAR = 20_000
_KINDS = {'"': "string", "{": "dict", "[": "list", "t": "boolean", "f": "boolean"}


def parsed(program: Program, text: Value) -> Value:
    return program.memoised(text, "parsed", partial(_parsed, program))


def _parsed(program: Program, text: Value) -> Value:
    bare = program.column(text.expr.str.strip_chars(_WHITESPACE))
    # Only the texts that a regex cannot vouch for are parsed.
    unproven = program.call(lambda texts: keep_where(texts, ~_are_surely_valid(texts)), bare)
    is_valid = program.column(unproven.str.json_path_match("$").is_not_null() | (unproven == "null").fill_null(True))
    program.check(~is_valid, text, " is not JSON")
    is_shallow = program.column(unproven.str.contains(f"^{_item_regex()}$").fill_null(True))
    program.check(~is_shallow, f"JSON may be nested {MAX_JSON_DEPTH} deep at most")
    return wrapped(program, pl.when(is_valid & is_shallow).then(bare))


def _are_surely_valid(texts: pl.Series) -> pl.Series:
    if len(texts) < _LEAST_FOR_A_GRAMMAR:
        return texts.is_null()
    return texts.str.contains(_usual_json_regex())


def wrapped(program: Program, text: pl.Expr) -> Value:
    """A JSON value from text that is known to be valid JSON."""
    text = program.column(text)
    return program.store(Value(pl.struct(text.alias(_FIELD)), JSON).where(text != "null"))


def source(value: Value) -> pl.Expr:
    return value.expr.struct.field(_FIELD)


def plain_text(program: Program, value: Value) -> Value:
    """A JSON string without its quotes and escapes, or any other JSON value as it is written."""
    return string(program.call(_unquoted, source(value)))


def kind_name(program: Program, value: Value) -> pl.Expr:
    """The name of a JSON value's type, as `typeof` gives it, but nil for nil."""
    text = program.column(source(value))
    number = pl.when(text.cast(pl.Int64, strict=False).is_null()).then(pl.lit("double")).otherwise(pl.lit("long"))
    by_sign = text.str.head(1).replace_strict(_KINDS, default=None, return_dtype=STRING)
    return program.column(pl.when(text.is_not_null()).then(by_sign.fill_null(number)))


def unpacked(program: Program, value: Value, kind: str) -> Value:
    """Unpacks JSON by one level, into a list or a dict of JSON values. The result is nil for any other JSON."""
    return program.memoised(value, kind, lambda stored: _unpacked(program, stored, kind))


def serialised(program: Program, value: Value, in_key_order: bool = False) -> pl.Expr:
    """Serialises any value as JSON text, in which a decimal is a number. The result is never nil."""

    def joined(texts: Value, brackets: str) -> pl.Expr:
        return pl.concat_str(pl.lit(brackets[0]), texts.expr.list.join(","), pl.lit(brackets[1]))

    def pair(key: Value, member: Value) -> Value:
        return string(pl.concat_str(as_json(key.expr, STRING), pl.lit(":"), serialised(program, member, in_key_order)))

    value = program.store(value)
    if value.dtype == JSON:
        text = source(value)
    elif value.dtype == ZONED:
        text = as_json(temporal.text(program, value).expr, STRING)
    elif value.kind == "decimal":
        text = value.expr.cast(STRING)
    elif value.kind == "list":
        text = joined(
            lists.mapped(program, value, lambda item, _: string(serialised(program, item, in_key_order))), "[]"
        )
    elif isinstance(value.dtype, pl.Map):
        pairs = dicts.for_each_entry(program, dicts.entries(value), pair)
        text = joined(lists.in_order(program, pairs) if in_key_order else pairs, "{}")
    elif member_types(value.dtype) is not None:
        parts = [pl.lit("{")]
        for at, (key, member) in enumerate(dicts.members(program, value).items()):
            label = pl.lit(f"{',' if at else ''}{json_texts(pl.Series([key]))[0]}:")
            parts += [label, serialised(program, member, in_key_order)]
        text = pl.when(value.expr.is_not_null()).then(pl.concat_str(*parts, pl.lit("}")))
    else:
        text = as_json(value.expr, value.dtype)
    return program.column(text.fill_null("null"))


def member(program: Program, value: Value, key: str) -> Value:
    """The JSON under a key, which is nil for anything but a dict. Of two members with one key, the last counts."""
    start = json_texts(pl.Series([key]))[0]

    def look_up(members: pl.Series) -> pl.Series:
        items = items_of(members)
        found = items.gather(first_places(items.str.starts_with(start), members.list.len().cast(LONG), True))
        return found.str.strip_prefix(start).str.strip_chars(_WHITESPACE + ":")

    return wrapped(program, program.call(look_up, members_of(program, value).expr))


def members_of(program: Program, value: Value) -> Value:
    """Each dict's members as texts such as `"id": 7`, with each key spelled as `as_json` does. Else it is nil."""

    def respelled(members: pl.Series) -> pl.Series:
        if not len(rows := (items := items_of(members)).str.contains(r'^"[^"\\]*\\').arg_true()):
            return members
        keys = (escaped := items.gather(rows)).str.extract(f"^{_STRING}", 0)
        items = items.scatter(rows, json_texts(_unquoted(keys)) + escaped.str.strip_prefix(keys))
        return grouped(items, members.list.len().cast(LONG))

    def split(stored: Value) -> Value:
        members = _inside(stored, "{}").str.extract_all(f"{_STRING}{_item_regex()}")
        return Value(program.call(respelled, members), pl.List(STRING))

    return program.memoised(value, "members", split)


def _inside(value: Value, brackets: str) -> pl.Expr:
    """The text between the brackets of JSON that has these, and nil for any other."""
    text = pl.when(source(value).str.starts_with(brackets[0])).then(source(value))
    return text.str.strip_prefix(brackets[0]).str.strip_suffix(brackets[1])


def _unpacked(program: Program, value: Value, kind: str) -> Value:
    if kind == "list":
        parts = Value(_inside(value, "[]").str.strip_chars().str.extract_all(_item_regex()), pl.List(STRING))
        return lists.mapped(program, parts, lambda part, _: wrapped(program, part.expr.str.strip_chars()))

    def entry(part: Value, _: Value) -> Value:
        key = program.column(part.expr.str.extract(f"^{_STRING}", 0))
        rest = part.expr.str.strip_prefix(key).str.strip_chars(_WHITESPACE + ":")
        return dicts.entry(program, string(program.call(_unquoted, key)), wrapped(program, rest))

    return dicts.map_of(program, lists.mapped(program, members_of(program, value), entry))


def _unquoted(text: pl.Series) -> pl.Series:
    """JSON strings without their quotes and escapes, and other JSON as it is."""
    plain = text.str.strip_prefix('"').str.strip_suffix('"')
    if len(rows := plain.str.contains("\\", literal=True).arg_true()):
        rows = rows.filter(text.gather(rows).str.starts_with('"'))
        plain = plain.scatter(rows, text.gather(rows).str.json_decode(STRING).fill_null(plain.gather(rows)))
    return plain


@cache
def _usual_json_regex() -> str:
    """A regex for valid JSON of few levels, with no surrogate escape, and no number that a parser might refuse."""
    space = f"[{_WHITESPACE}]*"
    text = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-ce-fA-CE-F][0-9a-fA-F]{3})*"'
    value = scalar = rf"{text}|-?(?:0|[1-9][0-9]{{0,17}})(?:\.[0-9]+)?|true|false|null"
    for _ in range(_USUAL_DEPTH):
        item, pair = f"(?:{value}){space}", f"{text}{space}:{space}(?:{value}){space}"
        value = rf"{scalar}|\[{space}(?:{item}(?:,{space}{item})*)?\]|\{{{space}(?:{pair}(?:,{space}{pair})*)?\}}"
    return f"^(?:{value})$"


@cache
def _item_regex() -> str:
    """A regex for what stands between two commas of one level. The limit on depth lets it match brackets."""
    inside = rf'[^\[\]{{}}"]|{_STRING}'
    nested = rf"[\[{{](?:{inside})*[\]}}]"
    for _ in range(MAX_JSON_DEPTH - 1):
        nested = rf"[\[{{](?:{inside}|{nested})*[\]}}]"
    return rf'(?:[^\[\]{{}}",]|{_STRING}|{nested})+'

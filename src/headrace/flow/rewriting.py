"""A YAML file with some values changed, and every other line as it was written."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events

from headrace.data.errors import Fault, FlowError
from headrace.flow.nodes import Entries, Items, Node, Scalar, is_nil
from headrace.flow.writing import as_yaml
from headrace.flow.yaml_nodes import read_yaml


class _Written(NamedTuple):
    """Where a value is in the text."""

    start: int
    end: int
    parts: Sequence["_Written"] = ()
    """Of a list or a mapping that has a line for each: its items, or its keys and values in turn."""


class _Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def rewritten(text: str, old: Node, new: Node) -> str:
    """`old` is what the text reads as. Raises FlowError if the result would not read as `new`."""
    text += "\n" * (not text.endswith("\n"))
    stream = YAML(typ="safe", pure=True).parse(text)
    top = _written(next(event for event in stream if isinstance(event, events.NodeEvent)), stream, text)
    edits = _edits(text, top, old, new)
    if edits is None:
        edits = [_Edit(top.start, top.end, as_yaml(new))]
    pieces, at = [], 0
    for start, end, added in edits:
        pieces += [text[at:start], added]
        at = end
    text = "".join([*pieces, text[at:]])
    faults: list[Fault] = []
    try:
        if _plain(read_yaml(text, new.place, faults)) == _plain(new) and not faults:
            return text
    except FlowError:
        pass
    raise FlowError(
        Fault("this change would change other values too", new.place, "They may share it through a YAML alias.")
    )


def _plain(node: Node) -> object:
    if isinstance(node, Scalar):
        return None if is_nil(node) else node.text
    if isinstance(node, Items):
        return [_plain(item) for item in node.items]
    return tuple((key, _plain(value)) for key, value in node.values.items())


def _written(event: Any, stream: Iterator[Any], text: str) -> _Written:
    start = event.start_mark.index
    if not isinstance(event, events.CollectionStartEvent):
        end = start + len(text[start : event.end_mark.index].rstrip())
        return _Written(start, end)
    parts = []
    while not isinstance(inner := next(stream), events.CollectionEndEvent):
        parts.append(_written(inner, stream, text))
    return _Written(start, inner.end_mark.index) if event.flow_style else _Written(start, parts[-1].end, parts)


def _edits(text: str, written: _Written, old: Node, new: Node) -> list[_Edit] | None:
    """In the text's order. None if the value must be written anew as a whole."""
    if old == new:
        return []
    if isinstance(old, Entries) and isinstance(new, Entries) and written.parts and new.values:
        return _entry_edits(text, written.parts, old, new)
    if isinstance(old, Items) and isinstance(new, Items) and written.parts and new.items:
        return _item_edits(text, written.parts, old, new)
    return None


def _entry_edits(text: str, parts: Sequence[_Written], old: Entries, new: Entries) -> list[_Edit] | None:
    kept = [name for name in old.values if name in new.values]
    is_merged = any(text[key.start : key.end] == "<<" for key in parts[::2])
    if (
        is_merged
        or list(new.values)[: len(kept)] != kept
        or text[_line_start(text, parts[0].start) : parts[0].start].strip()
    ):
        return None
    edits, indent = [], " " * (parts[0].start - _line_start(text, parts[0].start))
    for (name, before), key, value in zip(old.values.items(), parts[::2], parts[1::2], strict=True):
        if name not in new.values:
            edits.append(_Edit(_line_start(text, key.start), _line_end(text, value.end) + 1))
        elif (inner := _edits(text, value, before, after := new.values[name])) is not None:
            edits += inner
        elif text[value.start] in "[{" and _plain(before) and not isinstance(after, Scalar):
            edits.append(_Edit(value.start, value.end, as_yaml(after, is_inline=True)))
        else:
            # A comment after the old value goes after the new one's first line, where it cannot become part of it.
            end = _line_end(text, value.end)
            first, mark, rest = _lines(Entries(new.place, {name: after}, {}), indent).partition("\n")
            edits.append(_Edit(_line_start(text, key.start), end, first + text[value.end : end] + mark + rest))
    added = {name: value for name, value in new.values.items() if name not in old.values}
    return edits + _appended(text, parts[-1], Entries(new.place, added, {}), indent)


def _item_edits(text: str, parts: Sequence[_Written], old: Items, new: Items) -> list[_Edit] | None:
    leads = [text[_line_start(text, part.start) : part.start] for part in parts]
    if any(lead.strip() != "-" for lead in leads):
        return None
    edits, rest = [], list(reversed(new.items))
    for item, part in zip(old.items, parts, strict=True):
        if rest and rest[-1] == item:
            rest.pop()
        else:
            edits.append(_Edit(_line_start(text, part.start), _line_end(text, part.end) + 1))
    return edits + _appended(text, parts[-1], Items(new.place, rest[::-1]), leads[0].partition("-")[0])


def _appended(text: str, last: _Written, added: Items | Entries, indent: str) -> list[_Edit]:
    at = _line_end(text, last.end) + 1
    return [_Edit(at, at, _lines(added, indent) + "\n")] if _plain(added) else []


def _lines(node: Node, indent: str) -> str:
    lines = as_yaml(node).split("\n")
    margin = len(lines[0]) - len(lines[0].lstrip())
    return "\n".join(line and indent + line[margin:] for line in lines)


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _line_end(text: str, at: int) -> int:
    return text.index("\n", at)

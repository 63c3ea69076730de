"""Where the values and comments of a YAML or JSON document are in its text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events

_INDICATOR = re.compile(r"(?:\s|#.*)*+[-:]")


class Span(NamedTuple):
    """Where a value is in the text."""

    start: int
    end: int
    parts: Sequence["Span"] = ()
    """A list's items, or a mapping's keys and values, alternating."""
    is_inline: bool = False
    has_alias: bool = False


class Edit(NamedTuple):
    """A replacement for a part of a text."""

    start: int
    end: int
    text: str = ""


def top_span(text: str) -> Span:
    """The span of the whole document. Raises YAMLError if the text is not YAML."""
    stream = YAML(typ="safe", pure=True).parse(text)
    return _span_of(next(event for event in stream if isinstance(event, events.NodeEvent)), stream, text)


def _span_of(event: Any, stream: Iterator[Any], text: str) -> Span:
    start = event.start_mark.index
    if not isinstance(event, events.CollectionStartEvent):
        end = start + len(text[start : event.end_mark.index].rstrip())
        return Span(start, end, has_alias=isinstance(event, events.AliasEvent))
    parts: list[Span] = []
    while not isinstance(inner := next(stream), events.CollectionEndEvent):
        part = _span_of(inner, stream, text)
        if part.start == part.end:
            # The library puts a value that is left out where the next one starts.
            after = parts[-1].end if parts else start
            at = indicator.end() if (indicator := _INDICATOR.match(text, after)) else after
            part = Span(at, at)
        parts.append(part)
    end = inner.end_mark.index if event.flow_style else parts[-1].end
    return Span(start, end, parts, bool(event.flow_style), any(part.has_alias for part in parts))


def edited(text: str, start: int, end: int, edits: Sequence[Edit]) -> str:
    pieces = []
    for edit in edits:
        pieces += [text[start : edit.start], edit.text]
        start = edit.end
    return "".join([*pieces, text[start:end]])


def line_prefix(text: str, at: int) -> str:
    """The text from the start of the line up to this offset."""
    return text[text.rfind("\n", 0, at) + 1 : at]


def line_end(text: str, at: int) -> int:
    return text.index("\n", at)


def above_comments(text: str, start: int, indent: str, limit: int) -> int:
    """Moves the start of a line up, as far as `limit`, past the comment lines that have this indent."""
    while start > limit and (line := line_prefix(text, start - 1)).startswith(f"{indent}#"):
        start -= len(line) + 1
    return start


def below_comments(text: str, end: int, indent: str) -> int:
    """Moves the end of a line down, past the comment lines that are indented further than `indent`."""
    found = re.compile(rf"(?:{indent} +#.*\n)*").match(text, end)
    return found.end() if found else end

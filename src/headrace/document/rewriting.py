"""Edits values in a YAML or JSON file, and keeps every other line as it was written."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ruamel.yaml.error import YAMLError

from headrace.data.errors import Fault, FlowError
from headrace.document.json_nodes import read_json
from headrace.document.matching import Member, content, is_same, match_members, members_of
from headrace.document.nodes import Entries, Node, Scalar
from headrace.document.spans import Edit, Span, above_comments, below_comments, edited, line_end, line_prefix, top_span
from headrace.document.writing import as_json, as_yaml, is_plain_key
from headrace.document.yaml_nodes import read_yaml

_WIDEST = 120
_BLOCK_COMMENT = re.compile(r"[|>][-+0-9]*([ \t]+#.*)")


class Slot(NamedTuple):
    """An old member, with the spans of its key and value. For a list's item, both are the item's span."""

    old: Member
    key: Span
    value: Span


def rewritten(text: str, old: Node, new: Node, is_json: bool = False) -> str:
    """Edits text that parses as `old` so that it parses as `new`. Raises FlowError if that cannot be done."""
    if is_same(old, new):
        return text
    read = read_json if is_json else read_yaml
    if not text.endswith("\n"):
        # The added line end may become part of a block scalar that ends the file, so the text is read again.
        old = read(text := text + "\n", new.place, [])
    try:
        top = top_span(text.replace("\t", " ") if is_json else text)
    except YAMLError:
        # JSON allows a few characters, and longer keys, that YAML does not.
        return as_json(new) + "\n"
    # Through an alias, even a change of quotes could reach another value.
    wanted = content(read(as_yaml(new) + "\n", new.place, []) if top.has_alias else new, top.has_alias)
    for is_cautious in (False, True):
        edits = Rewriter(text, top, is_json, is_cautious).edits(top, old, new)
        if edits is None:
            edits = [Edit(top.start, top.end, (as_json if is_json else as_yaml)(new))]
        result, faults = edited(text, 0, len(text), edits), list[Fault]()
        with suppress(FlowError):
            if content(read(result, new.place, faults), top.has_alias) == wanted and not faults:
                return result
    raise FlowError(Fault("this change cannot be written into the text as it is", new.place, "Make it in the text."))


class Rewriter:
    """Finds the edits of one text that give its values new contents."""

    def __init__(self, text: str, top: Span, is_json: bool, is_cautious: bool) -> None:
        """With `is_cautious`, it expands aliases and writes no block scalar, which could absorb a later comment."""
        self._text, self._top, self._is_json, self._is_cautious = text, top, is_json, is_cautious

    def edits(self, span: Span, old: Node, new: Node) -> list[Edit] | None:
        """The edits that turn `old` into `new`, in the text's order. None if the whole value must be rewritten."""
        if is_same(old, new) and not (self._is_cautious and span.has_alias):
            return []
        if type(old) is not type(new) or not (span.parts and (news := members_of(new))):
            return None
        keys, values = (span.parts[::2], span.parts[1::2]) if isinstance(old, Entries) else [span.parts] * 2
        olds, merges = members_of(old), [at for at, key in enumerate(keys) if self._text[key.start : key.end] == "<<"]
        if merges:
            # What is merged in comes after the mapping's own keys.
            own, is_alike = len(keys) - 1, [each.key for each in olds] == [each.key for each in news]
            if self._is_cautious or not is_alike:
                return None
            if not all(is_same(a.value, b.value) for a, b in zip(olds[own:], news[own:], strict=True)):
                return None
            merge = Member("<<", Scalar(new.place, ""))
            olds, news = ([*each[: merges[0]], merge, *each[merges[0] : own]] for each in (olds, news))
        if len(olds) != len(keys) or len(merges) > 1:
            return None
        slots = list(map(Slot, olds, keys, values))
        return (self._inline if span.is_inline else self._block)(span, slots, news, match_members(olds, news))

    def _block(
        self, span: Span, slots: Sequence[Slot], news: Sequence[Member], matches: Sequence[int | None]
    ) -> list[Edit] | None:
        """Edits a list or a mapping in block style. A member that moves takes the comments right above it along."""
        text, is_list = self._text, slots[0].old.key is None
        prefixes = [line_prefix(self._text, slot.key.start) for slot in slots]
        if any(prefix.strip() != "-" for prefix in prefixes) if is_list else prefixes[0].strip() and matches[0] != 0:
            return None
        indent = " " * (prefixes[0].index("-") if is_list else len(prefixes[0]))
        ends = [line_end(self._text, slot.value.end) + 1 for slot in slots]
        starts = [slot.key.start - len(prefix) for slot, prefix in zip(slots, prefixes, strict=True)]
        kept = set(matches)
        for index, slot in enumerate(slots):
            # Indented comments after a member are its own. Those after a whole part of the file outlast that part.
            if span is not self._top or index in kept:
                ends[index] = below_comments(text, ends[index], indent)
            # A comment above a file's first key or a list's scalar is a heading for what follows, so it stays.
            if (index or span is not self._top) and not (is_list and isinstance(slot.old.value, Scalar)):
                starts[index] = above_comments(text, starts[index], indent, ends[index - 1] if index else 0)
        gaps = ["", *(text[end:start] for end, start in zip(ends, starts[1:], strict=False))]
        pieces, passed = [], 0
        for new, at in zip(news, matches, strict=True):
            if at is None:
                pieces.append(self.lines(new, indent) + "\n")
                continue
            pieces += [gaps[each] for each in range(passed, at + 1) if each in kept or gaps[each].strip()]
            pieces.append(edited(text, starts[at], ends[at], self.member_edits(slots[at], new, indent)))
            passed = max(passed, at + 1)
        return [Edit(starts[0], ends[-1], "".join([*pieces, *filter(str.strip, gaps[passed:])]))]

    def member_edits(self, slot: Slot, new: Member, indent: str) -> list[Edit]:
        """The edits that turn a member of a list or a mapping in block style into `new`."""
        text, (_, key, value) = self._text, slot
        inner = self.edits(value, slot.old.value, new.value)
        if inner is None and value.is_inline and value.parts and not isinstance(new.value, Scalar):
            inner = [Edit(value.start, value.end, self._one_line(new.value))]
        if inner is not None and not (value.is_inline and self._outgrows_its_line(value, inner)):
            return self._key_edits(slot, new) + inner
        # A comment after the old value goes after the new one's first line, where it cannot become part of it.
        end, prefix = line_end(self._text, value.end), line_prefix(self._text, key.start)
        comment = found[1] if (found := _BLOCK_COMMENT.match(text, value.start)) else text[value.end : end]
        first, newline, rest = self.lines(new, indent).partition("\n")
        first = first if new.key is None else prefix + first.lstrip()
        return [Edit(key.start - len(prefix), end, first + comment + newline + rest)]

    def _outgrows_its_line(self, value: Span, edits: Sequence[Edit]) -> bool:
        old, new = self._text[value.start : value.end], edited(self._text, value.start, value.end, edits)
        is_too_wide = len(new) > _WIDEST - len(line_prefix(self._text, value.start)) >= len(old)
        return "\n" not in old and (is_too_wide or new.count("\\n") > old.count("\\n"))

    def _inline(
        self, span: Span, slots: Sequence[Slot], news: Sequence[Member], matches: Sequence[int | None]
    ) -> list[Edit] | None:
        text, start, end = self._text, slots[0].key.start, slots[-1].value.end
        if end == span.end:
            return None
        is_multiline = not (indent := line_prefix(self._text, start)).strip()
        usual = f",\n{indent}" if is_multiline else ", "
        gaps = {at: text[slot.value.end : slots[at + 1].key.start] for at, slot in enumerate(slots[:-1])}
        pieces = []
        for new, at, before in zip(news, matches, [None, *matches], strict=False):
            pieces.append(usual if before is None else gaps.get(before, usual))
            as_lines = as_json(new.value, indent) if self._is_json and is_multiline else None
            if at is None:
                key = "" if new.key is None else f"{self._key(new)}: "
                pieces.append(key + (as_lines or self._one_line(new.value)))
                continue
            slot = slots[at]
            inner = self.edits(slot.value, slot.old.value, new.value)
            if inner is None:
                space = " " if slot.value.start == slot.value.end else ""
                inner = [Edit(slot.value.start, slot.value.end, space + (as_lines or self._one_line(new.value)))]
            pieces.append(edited(text, slot.key.start, slot.value.end, self._key_edits(slot, new) + inner))
        return [Edit(start, end, "".join(pieces[1:]))]

    def _key_edits(self, slot: Slot, new: Member) -> list[Edit]:
        return [] if slot.old.key == new.key else [Edit(slot.key.start, slot.key.end, self._key(new))]

    def _key(self, member: Member) -> str:
        key = str(member.key)
        return json.dumps(key, ensure_ascii=not key.isprintable()) if self._is_json or not is_plain_key(key) else key

    def _one_line(self, node: Node) -> str:
        if self._is_json:
            return re.sub(r"\n *", "", re.sub(r",\n *", ", ", as_json(node)))
        return as_yaml(Member("a", node).as_collection(), is_inline=True).removeprefix("{a: ")[:-1]

    def lines(self, member: Member, indent: str) -> str:
        """A member written anew in block style, with no line end after its last line."""
        if self._is_cautious and "\\n" in (line := self._one_line(member.value)):
            return f"{indent}{'-' if member.key is None else self._key(member) + ':'} {line}"
        lines = as_yaml(member.as_collection()).split("\n")
        margin = len(lines[0]) - len(lines[0].lstrip())
        return "\n".join(line and indent + line[margin:] for line in lines)

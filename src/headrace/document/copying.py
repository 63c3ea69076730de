"""Pastes members of one YAML document into another as they were written, with their comments."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from headrace.data.errors import Fault, FlowError, Place
from headrace.document.matching import Member, content, identity, members_of
from headrace.document.nodes import Entries, Items, Node, entry_of
from headrace.document.rewriting import Rewriter, Slot, rewritten
from headrace.document.spans import Edit, Span, above_comments, below_comments, edited, line_end, line_prefix, top_span
from headrace.document.yaml_nodes import read_yaml


class Copy(NamedTuple):
    """A member of a top-level mapping or list, and the one that it is a copy of. Each is a key, or a list's item."""

    part: str
    """The top-level key, such as `steps`."""
    original: str | Node
    copy: str | Node


class _Part(NamedTuple):
    """A top-level list or mapping of a document."""

    key: Span
    value: Span
    slots: Mapping[Hashable, tuple[Slot, int]]
    """Each member by its identity, with the end of what is before it."""


class _Document:
    """A YAML text with the place of each member of its top-level lists and mappings."""

    def __init__(self, text: str, place: Place) -> None:
        self.text = text if text.endswith("\n") else text + "\n"
        self.root = read_yaml(self.text, place, faults := list[Fault]())
        if faults or not isinstance(self.root, Entries):
            raise FlowError(*faults or [Fault("it is not a mapping", place)])
        self.top = top_span(self.text)
        self.parts = {
            str(name): _Part(key, value, dict(_slots(node, key, value)))
            for (name, node), key, value in _slots_in(self.root, self.top)
        }

    def excerpt(self, part: str, original: Hashable, new: Member) -> str | None:
        """The lines of a member, with no indent, edited to read as `new`. None if it has no lines of its own."""
        if (own := self.parts.get(part)) is None or own.value.is_inline or original not in own.slots:
            return None
        slot, limit = own.slots[original]
        start, end, indent = self.lines_of(slot)
        start, end = above_comments(self.text, start, indent, limit), below_comments(self.text, end, indent)
        for is_cautious in (False, True):
            edits = Rewriter(self.text, self.top, False, is_cautious).member_edits(slot, new, indent)
            lines = "".join(line.removeprefix(indent) for line in _lines(edited(self.text, start, end, edits)))
            if _reads_as(lines, new.as_collection()):
                return lines
        return None

    def lines_of(self, slot: Slot) -> tuple[int, int, str]:
        """The start and end of the lines of a member in block style, and their indent."""
        prefix = line_prefix(self.text, slot.key.start)
        indent = " " * (len(prefix) - len(prefix.lstrip(" ")))
        return slot.key.start - len(prefix), line_end(self.text, slot.value.end) + 1, indent

    def replacing(self, part: str, excerpts: Mapping[Hashable, str]) -> Iterator[Edit]:
        """The edits that put excerpts in place of a part's members. One on a single line is opened up for a comment."""
        key, value, slots = self.parts[part]
        if not value.is_inline:
            for each, (slot, _) in slots.items():
                if each in excerpts:
                    start, end, indent = self.lines_of(slot)
                    yield Edit(start, end, _indented(excerpts[each], indent))
        elif not self.top.is_inline and any("#" in lines for lines in excerpts.values()):
            writer, end = Rewriter(self.text, self.top, False, False), line_end(self.text, value.end)
            members = members_of(entry_of(self.root, part) or Items(self.root.place, []))
            lines = "".join(excerpts.get(identity(each)) or writer.lines(each, "") + "\n" for each in members)
            # The comments between the members of a list or mapping in brackets stay, above them all.
            gaps = zip(
                [value.start, *(each.end for each in value.parts)],
                [*(each.start for each in value.parts), end],
                strict=True,
            )
            notes = [line[line.index("#") :] for a, b in gaps for line in self.text[a:b].split("\n") if "#" in line]
            indent = line_prefix(self.text, key.start) + "  "
            yield Edit(key.end, end + 1, ":\n" + _indented("".join(f"{note}\n" for note in notes) + lines, indent))


def with_copies(text: str, old: Entries, new: Entries, source_text: str, copies: Sequence[Copy]) -> str:
    """Like `rewritten`, for YAML. Each of the `copies` in `new` is written as it is in the source, where it can be."""
    # Written in one go, a copy could be taken for an edit of a member that has been deleted, and get its comments.
    text = rewritten(text, old, _without(new, copies))
    text = rewritten(text, read_yaml(text, new.place, []), new)
    try:
        target, source = _Document(text, new.place), _Document(source_text, new.place)
    except FlowError:
        return text
    excerpts: dict[str, dict[Hashable, str]] = {part: {} for part in target.parts}
    for part, original, copy in copies:
        found = target.parts[part].slots.get(_identity(copy)) if part in target.parts else None
        if found and (lines := source.excerpt(part, _identity(original), found[0].old)):
            excerpts[part][_identity(copy)] = lines
    edits = [edit for part, own in excerpts.items() for edit in target.replacing(part, own)]
    result = edited(target.text, 0, len(target.text), edits)
    return result if _reads_as(result, target.root) else text


def _identity(member: str | Node) -> Hashable:
    return member if isinstance(member, str) else identity(Member(None, member))


def _without(root: Entries, copies: Sequence[Copy]) -> Entries:
    gone, values = {(each.part, _identity(each.copy)) for each in copies}, dict(root.values)
    for part, node in root.values.items():
        kept = [each for each in members_of(node) if (part, identity(each)) not in gone]
        if isinstance(node, Items):
            values[part] = node._replace(items=[each.value for each in kept])
        elif isinstance(node, Entries):
            values[part] = node._replace(values={str(key): value for key, value in kept})
    return root._replace(values=values)


def _slots_in(node: Node, span: Span) -> Iterator[Slot]:
    """The members of a list or mapping with their spans. There are none if `<<` or an alias supplies them."""
    keys, values = (span.parts[::2], span.parts[1::2]) if isinstance(node, Entries) else [span.parts] * 2
    members = members_of(node)
    return map(Slot, members, keys, values) if len(members) == len(keys) else iter(())


def _slots(node: Node, key: Span, value: Span) -> Iterator[tuple[Hashable, tuple[Slot, int]]]:
    limit = key.end
    for slot in _slots_in(node, value):
        yield identity(slot.old), (slot, limit)
        limit = slot.value.end + 1


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _indented(text: str, indent: str) -> str:
    return "".join(line if line == "\n" else indent + line for line in _lines(text))


def _reads_as(text: str, wanted: Node) -> bool:
    with suppress(FlowError):
        read = read_yaml(text, wanted.place, faults := list[Fault]())
        return not faults and content(read, with_quotes=True) == content(wanted, with_quotes=True)
    return False

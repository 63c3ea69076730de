"""Compares two versions of a list or mapping, and pairs each new member with the old one that it came from."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple

from headrace.document.nodes import Entries, Items, Node, Scalar, is_nil

_LOOKAHEAD = 20


class Member(NamedTuple):
    """One item of a list, or one key of a mapping with its value."""

    key: str | None
    """None in a list."""
    value: Node

    def as_collection(self) -> Items | Entries:
        place = self.value.place
        return Items(place, [self.value]) if self.key is None else Entries(place, {self.key: self.value}, {})


def members_of(node: Node) -> list[Member]:
    if isinstance(node, Entries):
        return [Member(key, value) for key, value in node.values.items()]
    return [Member(None, item) for item in node.items] if isinstance(node, Items) else []


def content(node: Node, with_quotes: bool = False) -> Hashable:
    """A node's value in a form that can be compared, without its place in the file."""
    if isinstance(node, Scalar):
        return None if is_nil(node) else (node.text, with_quotes and node.style != "plain")
    return isinstance(node, Items), tuple((key, content(value, with_quotes)) for key, value in members_of(node))


def is_same(old: Node, new: Node) -> bool:
    return old is new or content(old, with_quotes=True) == content(new, with_quotes=True)


def match_members(olds: Sequence[Member], news: Sequence[Member]) -> list[int | None]:
    """For each new member, the index of its old one. A similar member in the same position counts as an edit."""
    unused = defaultdict[Hashable, deque[int]](deque)
    for at, member in enumerate(olds):
        unused[identity(member)].append(at)
    matches = [same.popleft() if (same := unused[identity(member)]) else None for member in news]
    unmatched, following = set(range(len(olds))).difference(matches), 0
    for index, member in enumerate(news):
        if matches[index] is None:
            near = takewhile(unmatched.__contains__, range(following, following + _LOOKAHEAD))
            scores = {at: score for at in near if (score := _similarity(olds[at], member))}
            if scores:
                matches[index] = best = max(scores, key=scores.__getitem__)
                unmatched.remove(best)
        following = following if (match := matches[index]) is None else match + 1
    return matches


def identity(member: Member) -> Hashable:
    """What tells a member from its neighbours: its key, or in a list its content."""
    return content(member.value) if member.key is None else member.key


def _similarity(old: Member, new: Member) -> int:
    """Scores how likely `new` is an edit of `old`, 0 for not. Texts in a list, such as hops, score by shared words."""
    if isinstance(old.value, Entries) and isinstance(new.value, Entries):
        values = new.value.values
        return sum(key in values and is_same(value, values[key]) for key, value in old.value.values.items())
    if old.key is None and isinstance(old.value, Scalar) and isinstance(new.value, Scalar):
        before, after = (set(re.findall(r"\w+", each.text)) for each in (old.value, new.value))
        return len(before & after) or len(before) < 2
    return type(old.value) is type(new.value)

"""Decides which parcels of an always-on flow a file step may work on at once."""

from collections.abc import Collection, Hashable, Iterable, Mapping

MOST_PARCELS = 256


def with_separate_keys(rows: Iterable[tuple[int, Collection[Hashable]]]) -> Mapping[int, int]:
    """Numbers groups of neighbouring parcels that have no key in common. Each row has its parcel and its keys."""
    keys: dict[int, set[Hashable]] = {}
    for parcel, own in rows:
        keys.setdefault(parcel, set()).update(own)
    groups, taken, number, size = {}, set[Hashable](), 0, 0
    for parcel, own in keys.items():
        if size == MOST_PARCELS or not taken.isdisjoint(own):
            taken, number, size = set(), number + 1, 0
        taken |= own
        groups[parcel], size = number, size + 1
    return groups

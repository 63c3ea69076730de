"""Builds the hash tables in which kernels look up keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from headrace.formats.json.kernels import interface as api
from headrace.kernels import buffers
from headrace.kernels.buffers import Array


class Key(NamedTuple):
    """A key within some node, and what a kernel finds by it."""

    owner: int
    """This is never 0."""
    text: bytes
    node: int
    stamp: int


def key_table(keys: Sequence[Key]) -> tuple[Array, Array]:
    """The slots and the bytes of the keys, for `kernels.keys.find_key`."""
    count, start = 4 << len(keys).bit_length(), 0
    taken: dict[int, tuple[int, ...]] = {}
    for owner, text, node, stamp in keys:
        hashed = 0
        for at in range(0, len(text) + 1, 8):
            hashed = _mixed(hashed, int.from_bytes(text[at : at + 8], "little"))
        number = _mixed(hashed, owner) >> 32
        while number % count in taken:
            number += 1
        taken[number % count] = owner, start, len(text), node, stamp
        start += len(text)
    slots = zeros(count * api.KEY_WORDS).reshape(count, -1)
    slots[list(taken)] = np.array(list(taken.values()), np.int64).reshape(-1, api.KEY_WORDS)
    return slots, buffers.with_slack(b"".join(key.text for key in keys), start, api.SLACK)


def zeros(count: int, dtype: type[np.generic] = np.int64) -> Array:
    (array := buffers.allocate(count, dtype)).fill(0)
    return array


def _mixed(hashed: int, word: int) -> int:
    product = (hashed ^ word) * api.MULTIPLIER % 2**64
    return product ^ product >> 32

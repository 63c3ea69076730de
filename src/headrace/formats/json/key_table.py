"""Builds the hash tables in which kernels look up keys."""

import numpy as np

from headrace.formats.json.kernels import interface as api
from headrace.kernels import buffers
from headrace.kernels.buffers import Array


class KeyTable:
    """A hash table for `kernels.keys.find_key`. Adding to it may replace its buffers."""

    def __init__(self) -> None:
        self.slots = zeros(64 * api.KEY_WORDS).reshape(-1, api.KEY_WORDS)
        self.key_bytes = zeros(2**10, np.uint8)
        self._entries: list[tuple[int, tuple[int, ...]]] = []
        self._size = 0

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, owner: int, key: bytes, node: int, stamp: int) -> None:
        """Adds a key within some node, which is never 0, with what a kernel finds by it."""
        hashed = 0
        for at in range(0, len(key) + 1, 8):
            hashed = _mixed(hashed, int.from_bytes(key[at : at + 8], "little"))
        self._entries.append((_mixed(hashed, owner) >> 32, (owner, self.store(key), len(key), node, stamp)))
        is_full = 4 * len(self) > len(self.slots)
        if is_full:
            self.slots = zeros(4 * self.slots.size).reshape(-1, api.KEY_WORDS)
        for number, entry in self._entries if is_full else self._entries[-1:]:
            while self.slots[number % len(self.slots), api.OWNER]:
                number += 1
            self.slots[number % len(self.slots)] = entry

    def store(self, text: bytes) -> int:
        """Puts some bytes among those of the keys, and returns where they start."""
        start, self._size = self._size, self._size + len(text)
        if self._size + api.SLACK > len(self.key_bytes):
            before, self.key_bytes = self.key_bytes, zeros(2 * self._size + api.SLACK, np.uint8)
            self.key_bytes[:start] = before[:start]
        self.key_bytes[start : self._size] = np.frombuffer(text, np.uint8)
        return start


def zeros(count: int, dtype: type[np.generic] = np.int64) -> Array:
    (array := buffers.allocate(count, dtype)).fill(0)
    return array


def _mixed(hashed: int, word: int) -> int:
    product = (hashed ^ word) * api.MULTIPLIER % 2**64
    return product ^ product >> 32

"""Looks up keys in a hash table that `key_table.KeyTable` has made, and finds those that a dict has twice."""

import numpy as np

from headrace.formats.json.kernels import interface as api
from headrace.formats.json.kernels.strings import SPACE
from headrace.kernels.intrinsics import Bits, Memory, called, inlined, load_word

_MULTIPLIER = Bits(api.MULTIPLIER)
_MOST_PROBES = 32
_A, _Z = b"AZ"


@inlined
def first_bytes(word: Bits, count: int) -> Bits:
    """A word's first `count` bytes, which are fewer than eight."""
    return word & ((Bits(1) << Bits(8 * count)) - Bits(1))


@inlined
def _mixed(hashed: Bits, word: Bits) -> Bits:
    product = (hashed ^ word) * _MULTIPLIER
    return product ^ product >> Bits(32)


@inlined
def hash_of(data: Memory, start: int, stop: int) -> Bits:
    hashed = Bits(0)
    while stop - start >= 8:
        hashed, start = _mixed(hashed, load_word(data, start)), start + 8
    return _mixed(hashed, first_bytes(load_word(data, start), stop - start))


@inlined
def are_equal(first: Memory, at: int, second: Memory, start: int, size: int) -> bool:
    while size >= 8:
        if load_word(first, at) != load_word(second, start):
            return False
        at, start, size = at + 8, start + 8, size - 8
    return not first_bytes(load_word(first, at) ^ load_word(second, start), size)


@inlined
def find_key(table: tuple[Memory, Memory, int], owner: int, hashed: Bits, text: tuple[Memory, int, int]) -> int:
    """The index of the key's slot, or -1. A table is its slots, its keys' bytes, and the number of its slots."""
    (slots, key_bytes, count), (data, start, stop) = table, text
    number = int(np.int64(_mixed(hashed, Bits(owner)) >> Bits(32)))
    while True:
        slot = (number & (count - 1)) * api.KEY_WORDS
        if not slots[slot + api.OWNER]:
            return -1
        is_likely = (slots[slot + api.OWNER] == owner) & (slots[slot + api.KEY_SIZE] == stop - start)
        if is_likely and are_equal(data, start, key_bytes, slots[slot + api.KEY_START], stop - start):
            return slot
        number += 1


@called
def may_be_loose_key(table: tuple[Memory, Memory, int], owner: int, text: tuple[Memory, int, int], free: int) -> bool:
    """Whether a key may be one of the owner's in another letter case or with other spaces. It writes at `free`."""
    (data, start, stop), end = text, free
    for at in range(start, stop):
        byte = data[at]
        if byte >= 0x80:
            return True
        data[end] = byte | SPACE if _A <= byte <= _Z else byte | 0
        end += byte > SPACE
    return find_key(table, ~owner, hash_of(data, free, end), (data, free, end)) >= 0


@inlined
def is_new_key(seen: Memory, count: int, hashed: Bits, serial: int, first_serial: int) -> bool:
    """Adds a key to a hash table of `count` slots. True if that proves that its dict has not had it before.

    A slot holds the serial number of a dict and the hash of a key. Those of earlier records are free.
    """
    number, fingerprint = int(np.int64(_mixed(hashed, Bits(serial)) >> Bits(32))), int(np.int64(hashed))
    for probe in range(_MOST_PROBES):
        slot = 2 * ((number + probe) & (count - 1))
        if seen[slot] < first_serial:
            seen[slot], seen[slot + 1] = serial, fingerprint
            return True
        if seen[slot] == serial and seen[slot + 1] == fingerprint:
            break
    return False

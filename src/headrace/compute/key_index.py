"""Hash tables that number distinct keys. Polars builds its own anew for every call, so these are kept in NumPy.

Keys are numbered from 1, and 0 stands for a key that is not there. Nil is a key like any other.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from headrace.compute.packed_keys import Integers, Packing, is_whole, whole_numbers
from headrace.compute.spill.frames import compacted, size_of
from headrace.data.selection import gathered

Numbers = npt.NDArray[np.uint32]
Rows = npt.NDArray[np.intp]

_SLOTS_FOR_A_KEY = 4
_SMALL_RANGE = 2**21
_DENSE_SLOTS_FOR_A_ROW = 16
_SPARSE_SLOTS_FOR_A_ROW = 512


class CodedKeys(NamedTuple):
    """Key columns, with 64 bits for each row that are equal wherever the keys are."""

    frame: pl.DataFrame
    codes: npt.NDArray[np.uint64]
    is_exact: bool
    """True if they are equal nowhere else."""

    @classmethod
    def of(cls, keys: pl.DataFrame) -> "CodedKeys":
        if keys.width > 1 or not is_whole((values := keys.to_series()).dtype):
            return cls(keys, keys.hash_rows().to_numpy(), is_exact=False)
        return cls(keys, whole_numbers(values).view(np.uint64), is_exact=not values.has_nulls())

    def take(self, rows: Rows) -> "CodedKeys":
        if len(rows) == len(self.codes):
            return self
        return CodedKeys(gathered(self.frame, rows), self.codes.take(rows), self.is_exact)


def first_occurrences(codes: Integers) -> npt.NDArray[np.bool_]:
    """A mask of the first of each distinct integer. Sorting shows faster than hashing that none repeats."""
    ordered = codes if (codes[1:] >= codes[:-1]).all() else pl.Series(codes).sort(multithreaded=False).to_numpy()
    is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])[: len(codes)]
    return is_new if ordered is codes or is_new.all() else pl.Series(codes).is_first_distinct().to_numpy()


class HashIndex:
    """A growing set of keys of any type, with open addressing and linear probing. Any number of threads may `find`."""

    def __init__(self) -> None:
        self.count = 0
        self._slots: Numbers = np.zeros(_SLOTS_FOR_A_KEY, np.uint32)
        self._codes = np.zeros(1, np.uint64)
        """The code of each key, by its number."""
        self._parts: list[pl.DataFrame] = []
        self._keys = pl.DataFrame()
        self._key_bytes = 0
        self._is_exact = True
        # A random multiplier keeps any particular input from piling up in a few slots.
        self._multiplier = np.uint64(int.from_bytes(os.urandom(8)) | 1)

    @property
    def size(self) -> int:
        return self._slots.nbytes + self._codes.nbytes + self._key_bytes

    def frames(self) -> Iterator[pl.DataFrame]:
        return iter(self._parts)

    def find(self, keys: pl.DataFrame) -> Numbers:
        return self._find(CodedKeys.of(keys))

    def add(self, keys: CodedKeys) -> Rows:
        """Adds the keys that are new, and returns the first row of each, in the order of their numbers."""
        added = [np.zeros(0, np.intp)]
        rows = np.flatnonzero(self._find(keys) == 0) if self.count else np.arange(len(keys.codes))
        keys = keys.take(rows)
        # Different keys may have one code. The later ones are still missing after a round, and go in the next.
        while len(rows):
            is_first = first_occurrences(keys.codes)
            firsts, others = np.flatnonzero(is_first), np.flatnonzero(~is_first)
            self._append(keys.take(firsts))
            added.append(rows[firsts])
            others = others[:0] if keys.is_exact else others[self._find(keys.take(others)) == 0]
            rows, keys = rows[others], keys.take(others)
        return np.concatenate(added)

    def _find(self, keys: CodedKeys) -> Numbers:
        slots = self._first_slots(keys.codes)
        found = self._probe(keys.codes, slots)
        rows = np.zeros(0, np.intp) if keys.is_exact and self._is_exact else np.flatnonzero(found)
        # A key with the same code may still be another, and the search then goes on past it.
        while len(rows) and len(rows := rows[self._differs(keys.take(rows).frame, found[rows])]):
            later = (slots[rows] + 1) & (len(self._slots) - 1)
            found[rows], slots[rows] = self._probe(keys.codes[rows], later), later
            rows = rows[found[rows] != 0]
        return found

    def _probe(self, codes: npt.NDArray[np.uint64], slots: Rows) -> Numbers:
        """Moves each of `slots` on until it is empty or has a key with that code, and returns what it holds."""
        found = self._slots.take(slots)
        rows = np.flatnonzero((self._codes.take(found) != codes) & (found != 0))
        while len(rows):
            slots[rows] = later = (slots.take(rows) + 1) & (len(self._slots) - 1)
            found[rows] = numbers = self._slots.take(later)
            rows = rows[(self._codes.take(numbers) != codes.take(rows)) & (numbers != 0)]
        return found

    def _differs(self, keys: pl.DataFrame, numbers: Numbers) -> npt.NDArray[np.bool_]:
        differs = np.zeros(len(numbers), bool)
        for values, stored in zip(keys, gathered(self._keys, numbers - 1), strict=True):
            if (mask := values.ne_missing(stored)).any():
                differs |= mask.to_numpy()
        return differs

    def _append(self, keys: CodedKeys) -> None:
        """Adds keys that are distinct, and are not in the table."""
        first, self.count = self.count + 1, self.count + len(keys.codes)
        if self.count >= len(self._codes):
            self._codes = np.pad(self._codes, (0, max(self.count + 1 - len(self._codes), len(self._codes))))
        self._codes[first : self.count + 1] = keys.codes
        self._is_exact &= keys.is_exact
        self._store(keys.frame)
        if self.count * _SLOTS_FOR_A_KEY > 2 * len(self._slots):
            self._slots, first = np.zeros(1 << (self.count * _SLOTS_FOR_A_KEY - 1).bit_length(), np.uint32), 1
        numbers, slots = (
            np.arange(first, self.count + 1, dtype=np.uint32),
            self._first_slots(self._codes[first : self.count + 1]),
        )
        while len(numbers):
            is_free = self._slots.take(slots) == 0
            self._slots[slots[is_free]] = numbers[is_free]
            unplaced = np.flatnonzero(self._slots.take(slots) != numbers)
            numbers, slots = numbers[unplaced], (slots[unplaced] + 1) & (len(self._slots) - 1)

    def _store(self, frame: pl.DataFrame) -> None:
        """Keeps the keys in a few parts of falling size, since gathering from many is slow."""
        self._key_bytes += size_of(frame)
        frame = compacted(frame) if self._parts else frame.rechunk()
        while self._parts and self._parts[-1].height <= 4 * frame.height:
            frame = pl.concat([self._parts.pop(), frame], rechunk=True)
        self._parts.append(frame)
        self._keys = pl.concat(self._parts, rechunk=False)

    def _first_slots(self, codes: npt.NDArray[np.uint64]) -> Rows:
        slots = codes * self._multiplier
        # One multiplication alone can leave evenly spaced keys in long runs of slots.
        slots ^= slots >> np.uint64(32)
        slots *= self._multiplier
        slots >>= np.uint64(65 - len(self._slots).bit_length())
        return slots.view(np.intp)


class PackedIndex:
    """A fixed set of keys that are whole numbers, none of them nil. A key's number is that of one of its rows.

    If the keys fill much of their range, each possible key has a slot with its number. If they are sparser, they are
    first numbered from 1: by their rank in a bitmap of the range, or by a hash table if even that is too large.
    """

    def __init__(self, packing: Packing, columns: Sequence[Integers], most_bytes: int) -> None:
        self._packing, packed = packing, packing.pack(columns)
        self._renumbered: _RankedSet | _HashedSet | None = None
        size = packing.size
        if size > min(most_bytes // 8, max(_SMALL_RANGE, len(packed) * _DENSE_SLOTS_FOR_A_ROW)):
            is_ranked = size <= min(most_bytes // 2, len(packed) * _SPARSE_SLOTS_FOR_A_ROW)
            self._renumbered = _RankedSet(packed, size) if is_ranked else _HashedSet(packed)
            packed, size = self._renumbered.members(packed).astype(np.int64), len(packed) + 1
        self._numbers: Numbers = np.zeros(size, np.uint32)
        self._numbers[packed] = np.arange(1, len(packed) + 1, dtype=np.uint32)
        self.count = np.count_nonzero(self._numbers)
        self.size: int = self._numbers.nbytes + (self._renumbered.size if self._renumbered else 0)

    def find(self, keys: pl.DataFrame) -> Numbers:
        columns = keys.get_columns()
        packed = self._packing.pack_any([*map(whole_numbers, columns)])
        if isinstance(ranked := self._renumbered, _RankedSet):
            rows, numbers = ranked.rows_in(packed), np.zeros(len(packed), np.uint32)
            numbers[rows] = self._numbers.take(ranked.find(packed.take(rows)))
        else:
            numbers = self._numbers.take(packed if ranked is None else ranked.find(packed), mode="clip")
        for values in filter(pl.Series.has_nulls, columns):
            numbers[values.is_null().to_numpy()] = 0
        return numbers


class _RankedSet:
    """Some of the numbers below a limit, as a bitmap. Each is numbered by how many there are up to it."""

    def __init__(self, members: npt.NDArray[np.int64], limit: int) -> None:
        # Testing a byte takes one pass over the keys, and testing a bit four.
        self._is_member = np.zeros(limit + -limit % 64, bool)
        self._is_member[members] = True
        self._words = np.packbits(self._is_member, bitorder="little").view("<u8")
        self._up_to = np.bitwise_count(self._words).cumsum(dtype=np.uint32)
        self.size: int = self._is_member.nbytes + self._words.nbytes + self._up_to.nbytes

    def members(self, members: npt.NDArray[np.int64]) -> Numbers:
        """The numbers of the members that the set was made from."""
        is_rising = (members[1:] > members[:-1]).all()
        return np.arange(1, len(members) + 1, dtype=np.uint32) if is_rising else self.find(members)

    def rows_in(self, values: npt.NDArray[np.int64]) -> Rows:
        return np.flatnonzero(self._is_member.take(values, mode="clip"))

    def find(self, members: npt.NDArray[np.int64]) -> Numbers:
        words = members >> 6
        from_here = self._words.take(words) >> (members & 63).view(np.uint64)
        ranks: Numbers = self._up_to.take(words) - np.bitwise_count(from_here) + np.uint32(1)
        return ranks


class _HashedSet:
    """Any longs, numbered by a hash table."""

    def __init__(self, members: npt.NDArray[np.int64]) -> None:
        self._index = HashIndex()
        self._index.add(CodedKeys.of(pl.Series(members).to_frame()))
        self.size = self._index.size

    def members(self, members: npt.NDArray[np.int64]) -> Numbers:
        """The numbers of the members that the set was made from."""
        are_distinct = self._index.count == len(members)
        return np.arange(1, len(members) + 1, dtype=np.uint32) if are_distinct else self.find(members)

    def find(self, values: npt.NDArray[np.int64]) -> Numbers:
        return self._index.find(pl.Series(values).to_frame())


KeyIndex = HashIndex | PackedIndex


def index_of(keys: pl.DataFrame, most_bytes: int) -> tuple[KeyIndex, Numbers | None]:
    """An index of these keys, and each row's number in it. That is None if each row has its own, in order."""
    if keys.height and all(is_whole(values.dtype) and not values.has_nulls() for values in keys):
        columns = [*map(whole_numbers, keys)]
        if (packing := Packing.of(columns)) is not None:
            packed = PackedIndex(packing, columns, most_bytes)
            return packed, None if packed.count == keys.height else packed.find(keys)
    hashed = HashIndex()
    rows = hashed.add(CodedKeys.of(keys))
    return hashed, None if np.array_equal(rows, np.arange(keys.height)) else hashed.find(keys)

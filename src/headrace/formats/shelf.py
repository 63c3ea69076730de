"""Keeps what is needed later on disk, so that memory does not grow with the number of such things."""

import os
import pickle
from pathlib import Path
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Shelf(Generic[Item]):
    """A list that is added to by one thread. With no scratch folder, it is kept in memory."""

    def __init__(self, scratch: Path | None) -> None:
        self._path = scratch and scratch / f"{os.urandom(8).hex()}.shelf"
        self._offsets: list[int] = []
        self._items: list[Item] = []

    def add(self, item: Item) -> int:
        """Returns its index."""
        if self._path is None:
            self._items.append(item)
        else:
            with self._path.open("ab") as file:
                self._offsets.append(file.tell())
                pickle.dump(item, file)
        return len(self) - 1

    def __len__(self) -> int:
        return len(self._items) + len(self._offsets)

    def __getitem__(self, index: int) -> Item:
        if self._path is None:
            return self._items[index]
        offset = self._offsets[index]
        with self._path.open("rb") as file:
            file.seek(offset)
            item: Item = pickle.load(file)
        return item

"""The description of a change by key, which each way of making it shares."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import polars as pl

from headrace.connectors.database.catalog import TableTraits
from headrace.connectors.database.tables import DatabaseTable


class ChangeSpec(NamedTuple):
    """What rows do to a table. Their frames use the table's column names, and may have `usual_form` columns too."""

    table: DatabaseTable
    mode: Literal["upsert", "update", "delete"]
    keys: Sequence[str]
    names: Sequence[str]
    """The columns that the rows have, including the keys."""
    spelled_keys: Sequence[str]
    """The keys that may have a `usual_form`."""
    keep_if_nil: Collection[str]
    reports_unmatched: bool
    """Whether the step needs to know which rows matched none."""

    @property
    def changed(self) -> list[str]:
        """The columns that an update sets."""
        return [name for name in self.names if name not in self.keys]

    def are_rows_independent(self, traits: TableTraits) -> bool:
        """Whether an update of one key may pass rows with other keys, with no effect on the result."""
        keys, changed = set(self.keys), self.changed
        return (
            traits.is_plain
            and not traits.refers_to_itself
            and all(each and (each >= keys or each.isdisjoint(changed)) for each in traits.unique_keys)
        )

    def new_value(self, name: str, new: str, old: str) -> str:
        return f"COALESCE({new}, {old})" if name in self.keep_if_nil else new

    def usual_keys(self, frame: pl.DataFrame) -> list[str]:
        """The frame's columns with the keys in their usual form, which is tried if their spelling matches no row."""
        present = set(frame.columns)
        return [usual_form(name) if usual_form(name) in present else name for name in self.keys]


def usual_form(key: str) -> str:
    """The name of the frame's column with the usual form of a key, where the key's own has its spelling."""
    return f"\0{key}"

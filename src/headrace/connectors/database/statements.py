"""SQL statements with parameters, and their rendering for each driver."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

PARAM = "\0"
"""The placeholder for a parameter in SQL that Headrace writes itself. No name can contain it."""

_IN = re.compile(r"(?i)\b(NOT\s+)?IN\s*(\(\s*)?\Z")
_LONGEST_IN = 200
_STYLES = {
    "qmark": "?",
    "format": "%s",
    "pyformat": "%(p{first})s",
    "named": ":p{first}",
    "numeric": ":{own}",
    "numeric_dollar": "${own}",
}


class ListParam(NamedTuple):
    """A list that is bound as a parameter of an SQL statement. After IN, it is expanded to its items."""

    items: list[Any]
    whole: Any
    """The list as a single value, for use anywhere else."""


class Statement(NamedTuple):
    """One SQL statement, cut into pieces at its named parameters."""

    pieces: tuple[str, ...]
    """The text around the parameters, so one more piece than there are `names`."""
    names: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    """The statement's first few words, in upper case."""
    line: int = 1

    @classmethod
    def internal(cls, text: str) -> "Statement":
        """A statement from SQL that Headrace wrote. Each placeholder becomes a parameter named by its position."""
        pieces = tuple(text.split(PARAM))
        return cls(pieces, tuple(map(str, range(len(pieces) - 1))), (text.partition(" ")[0],))

    @property
    def is_query(self) -> bool:
        """Whether the statement can be used as a subquery."""
        return self.words[:1] in (("SELECT",), ("WITH",), ("VALUES",), ("TABLE",))

    def wrapped(self, before: str, after: str) -> "Statement":
        pieces = [before + self.pieces[0], *self.pieces[1:]]
        pieces[-1] += after
        return self._replace(pieces=tuple(pieces))

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values[name] for name in self.names]


@lru_cache(maxsize=64)
def rendered(statement: Statement, style: str) -> str:
    """The SQL in a parameter style of the DB-API or PostgreSQL. A named parameter is `p` and its first position."""
    pieces, names = list(statement.pieces), statement.names
    if names and style.endswith("format"):
        pieces = [piece.replace("%", "%%") for piece in pieces]
    first: dict[str, int] = {}
    slots = [_STYLES[style].format(first=first.setdefault(name, at), own=at + 1) for at, name in enumerate(names)]
    return "".join(chain.from_iterable(zip(pieces, [*slots, ""], strict=True)))


def expand_lists(
    statement: Statement, arguments: Sequence[Any], has_arrays: bool, from_nothing: str = ""
) -> tuple[Statement, list[Any]]:
    """Expands each list that stands alone after IN to its items. As one value, it would match nothing."""
    pieces, names, values = [statement.pieces[0]], [], []
    for name, value, after in zip(statement.names, arguments, statement.pieces[1:], strict=True):
        items = [value.whole if isinstance(value, ListParam) else value]
        found = _IN.search(pieces[-1], max(0, len(pieces[-1]) - _LONGEST_IN)) if isinstance(value, ListParam) else None
        if found and (not found[2] or after.lstrip().startswith(")")):
            start, after = pieces.pop()[: found.start()], after if found[2] else f"){after}"
            if has_arrays:
                pieces.append(start + ("<> ALL(" if found[1] else "= ANY("))
            else:
                pieces.append(f"{start}{found[1] or ''}IN (")
                items, name = value.items, f"{name}[]"
        if not items:
            pieces[-1] += f"SELECT NULL{from_nothing} WHERE 1 = 0{after}"
            continue
        names += [f"{name}{at or ''}" for at in range(len(items))]
        pieces += [*[", "] * (len(items) - 1), after]
        values += items
    return statement._replace(pieces=tuple(pieces), names=tuple(names)), values

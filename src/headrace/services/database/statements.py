"""SQL text as statements, and where values are bound in them.

A `;` or a `:name` inside a string, a quoted name or a comment is only text, and each database quotes in its own way.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

from headrace.services.database.service import Flavor

SLOT = "\0"
"""Stands for a value in SQL that Headrace writes itself. No name can hold it."""

_STANDARD = r"""'[^']*+(?:'|\Z)|"[^"]*+(?:"|\Z)"""
_ESCAPED = r"'(?:[^'\\]++|\\.|'')*+(?:'|\Z)"
_QUOTED: dict[Flavor, str] = {
    "sqlite": rf"{_STANDARD}|`[^`]*+(?:`|\Z)|\[[^\]]*+(?:\]|\Z)",
    "postgresql": rf"[eE]{_ESCAPED}|{_STANDARD}|(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?:(?P=tag)|\Z)",
    # The server runs what is in a comment that starts with /*!.
    "mysql": rf"""{_ESCAPED}|"(?:[^"\\]++|\\.)*+(?:"|\Z)|`[^`]*+(?:`|\Z)|/\*M?!.*?(?:\*/|\Z)""",
    "other": rf"{_STANDARD}|`[^`]*+(?:`|\Z)",
}
_WITH_BODIES = {"TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"}
_OTHER_ENDS = re.compile(r"(?i)\s+(?:IF|LOOP|WHILE|REPEAT|FOR)\b")
_DELIMITER = re.compile(r"[ \t]+(\S+)")
_MOST_WORDS = 8
_AFTER_BEGIN = {"", "TRANSACTION", "TRAN", "WORK", "DEFERRED", "IMMEDIATE", "EXCLUSIVE"}
# Inside a transaction, SQLite ignores the first without a word, and dropping a table then deletes in others.
_OUTSIDE = re.compile(
    r"PRAGMA FOREIGN_KEYS|VACUUM\b|(?:ROLLBACK|ABORT)\b(?!.* TO\b)|(?:CREATE|DROP)(?: UNIQUE)? INDEX CONCURRENTLY"
)
_CHANGING = {
    "INSERT",
    "UPDATE",
    "DELETE",
    "REPLACE",
    "MERGE",
    "CREATE",
    "ALTER",
    "DROP",
    "TRUNCATE",
    "COMMIT",
    "ROLLBACK",
}


class Statement(NamedTuple):
    pieces: tuple[str, ...]
    """The text around the values: one more than `names`."""
    names: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    """Its first few, in upper case."""
    line: int = 1

    @classmethod
    def own(cls, text: str) -> "Statement":
        """Each SLOT is named by its number."""
        pieces = tuple(text.split(SLOT))
        return cls(pieces, tuple(map(str, range(len(pieces) - 1))), (text.partition(" ")[0],))

    @property
    def is_query(self) -> bool:
        """Whether it can stand in another's FROM."""
        return self.words[:1] in (("SELECT",), ("WITH",), ("VALUES",), ("TABLE",))

    def within(self, before: str, after: str) -> "Statement":
        pieces = [before + self.pieces[0], *self.pieces[1:]]
        pieces[-1] += after
        return self._replace(pieces=tuple(pieces))

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values[name] for name in self.names]


@lru_cache(maxsize=64)
def rendered(statement: Statement, style: str) -> str:
    """With the marks of one of the DB-API's five styles. Where those have names, a value is `p` and its first place."""
    pieces: Sequence[str] = statement.pieces
    if statement.names and style.endswith("format"):
        pieces = [piece.replace("%", "%%") for piece in pieces]
    mark = {"qmark": "?", "format": "%s", "pyformat": "%(p{first})s", "named": ":p{first}", "numeric": ":{own}"}[style]
    first: dict[str, int] = {}
    marks = [mark.format(first=first.setdefault(name, at), own=at + 1) for at, name in enumerate(statement.names)]
    return "".join(chain.from_iterable(zip(pieces, [*marks, ""], strict=True)))


@lru_cache(maxsize=64)
def statements_of(text: str, flavor: Flavor) -> tuple[Statement, ...]:
    return tuple(_Splitter(text, flavor))


class _Splitter:
    def __init__(self, text: str, flavor: Flavor) -> None:
        self._text = text
        self._flavor: Flavor = flavor
        self._at = 0
        self._delimiter = ";"
        self._counted = 0, 1
        """A place in the text, and its line."""

    def __iter__(self) -> Iterator[Statement]:
        while self._at < len(self._text):
            if (statement := self._next()) is not None:
                yield statement

    def _next(self) -> Statement | None:
        text, words, values = self._text, list[str](), list[re.Match[str]]()
        start, end, depth, last = None, 0, 0, ""
        while found := _token(self._flavor, self._delimiter).match(text, self._at):
            kind, self._at = found.lastgroup, found.end()
            if kind == "comment":
                self._skip_comment()
            elif kind == "end" and (depth <= 0 or self._delimiter != ";"):
                break
            elif kind != "space":
                word = found[0].upper() if kind in ("word", "sign") else ""
                if start is None and word == "DELIMITER" and (given := _DELIMITER.match(text, self._at)):
                    self._delimiter, self._at = given[1], given.end()
                    return None
                start, end = found.start() if start is None else start, self._at
                words += [word] * (kind == "word" and len(words) < _MOST_WORDS)
                values += [found] * (kind == "value")
                depth += self._nesting(word, last, words)
                last = word
        if start is None:
            return None
        edges = [start, *chain.from_iterable(value.span() for value in values), end]
        pieces = tuple(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
        self._counted = start, self._counted[1] + text.count("\n", self._counted[0], start)
        return Statement(pieces, tuple(value[0][1:] for value in values), tuple(words), self._counted[1])

    def _nesting(self, word: str, last: str, words: Sequence[str]) -> int:
        """A `;` between brackets, or in the body of a trigger or a routine, ends nothing."""
        if word in ("(", ")"):
            return 1 if word == "(" else -1
        if word not in ("BEGIN", "CASE", "END") or last == "." or words[0] != "CREATE":
            return 0
        if _WITH_BODIES.isdisjoint(words) or "TABLE" in words[:3] or "VIEW" in words[:4]:
            return 0
        if word == "END":
            return 0 if _OTHER_ENDS.match(self._text, self._at) else -1
        return 0 if last == "END" else 1

    def _skip_comment(self) -> None:
        """Only PostgreSQL's nest."""
        depth = 1
        for mark in re.compile(r"/\*|\*/" if self._flavor == "postgresql" else r"\*/").finditer(self._text, self._at):
            depth += 1 if mark[0] == "/*" else -1
            if not depth:
                self._at = mark.end()
                return
        self._at = len(self._text)


@cache
def _token(flavor: Flavor, delimiter: str) -> re.Pattern[str]:
    to_line_end = r"(?:--(?!\S)|\#)" if flavor == "mysql" else "--"
    word = r"\w[\w$]*+" if flavor == "postgresql" else r"\w++"
    return re.compile(
        rf"(?P<end>{re.escape(delimiter)})|(?P<quoted>{_QUOTED[flavor]})|(?P<space>\s++|{to_line_end}[^\n]*+)"
        rf"|(?P<comment>/\*)|(?P<value>(?<![\w:]):[^\W\d]\w*+)|(?P<word>{word})|(?P<sign>.)",
        re.DOTALL,
    )


def in_one_transaction(statements: Sequence[Statement]) -> list[Statement]:
    """A script without its own BEGIN and COMMIT. Raises ValueError for what it could not then do as it says."""
    kept = []
    for statement in statements:
        first, second = (*statement.words, "", "")[:2]
        if first in ("COMMIT", "END") or (first in ("BEGIN", "START") and second in _AFTER_BEGIN):
            continue
        if found := _OUTSIDE.match(" ".join(statement.words)):
            raise ValueError(
                f"line {statement.line}: {found[0]} cannot be part of the phase's transaction\n"
                "Set `transaction: false` to run the SQL on its own, and for good."
            )
        kept.append(statement)
    return kept


def query_of(text: str, flavor: Flavor) -> Statement:
    """Raises ValueError unless the text is one statement that reads."""
    statements = statements_of(text, flavor)
    if len(statements) != 1:
        raise ValueError(f"it must be one query, and it has {len(statements)} statements")
    [statement] = statements
    if not _CHANGING.isdisjoint(statement.words[:1]):
        raise ValueError(f"it must be a query, and {statement.words[0]} changes the database\nUse `execute_sql`.")
    return statement

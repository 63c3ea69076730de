"""The `regex` library: regular expressions in Java's dialect."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import polars as pl

from headrace.data.flat import counting, items_of, starts_of
from headrace.data.types import BOOLEAN, LONG, STRING, keep_where
from headrace.formula.frontend.syntax import FormulaError
from headrace.formula.ir.program import Program
from headrace.formula.ir.tables import ITEM_BYTES
from headrace.formula.ir.values import Value, boolean, string
from headrace.formula.library import arguments
from headrace.formula.library.declaration import Library
from headrace.formula.library.fallbacks import in_python
from headrace.formula.library.java_regex import RegexPattern, replacement, translated, whole
from headrace.formula.library.repeated_texts import per_distinct_text
from headrace.formula.operations import lists

if TYPE_CHECKING:
    from regex import Match

LIBRARY = Library(
    "regex",
    r"""Regular expressions, written as in Java. Put them in single quotes, where a backslash is plain. `\d`, `\w` and
    `\s` are ASCII unless the pattern starts with `(?U)`. Unlike in Java, `$` does not match before a last line break,
    and `(?i)` knows all alphabets. A pattern *backtracks* if it has a lookahead, a lookbehind, a back reference, `\G`,
    an atomic group or a possessive repeat. Such a pattern is slow, and fails a row that takes it over a second.""",
)

_TIMEOUT = 1.0
_TEXTS = pl.List(STRING)
_PLAIN_TEXT = re.compile(r"[^\\^$.|?*+()\[\]{}]+")
_MAY_PREFER_EMPTY = re.compile(r"\||[*+?}]\?|\(\?[a-zA-Z]*x")
_BACKTRACKS = "If the pattern backtracks."
_OR_EMPTY = "If the pattern backtracks, or can match an empty text"


@LIBRARY.function("matching(string pattern)(string x) -> boolean", slow=_BACKTRACKS)
def matching(program: Program, pattern: str, x: Value) -> Value:
    r"""Whether the pattern matches all of the text.

    > regex.matching('\d{5}')("00501")
    true
    > regex.matching('\d{5}')("NY 00501")
    false
    """
    found = translated(pattern)
    if found.is_native:
        return boolean(x.expr.str.contains(whole(found.text)))
    compiled = found.compiled()
    return _with_timeout(program, lambda text: compiled.fullmatch(text, timeout=_TIMEOUT) is not None, BOOLEAN, x)


@LIBRARY.function("capturing(string pattern)(string x) -> list", slow=_BACKTRACKS)
def capturing(program: Program, pattern: str, x: Value) -> Value:
    r"""The text and then each group, if the pattern matches all of it, and else an empty list. A group that took no
    part is nil.

    > regex.capturing('(\w+)@(\w+)')("ops@mill")
    ["ops@mill","ops","mill"]
    """
    found = translated(pattern)
    if found.is_native:
        return _captured(program, found, x)
    compiled = found.compiled()
    return _with_timeout(program, lambda text: _groups(compiled.fullmatch(text, timeout=_TIMEOUT)), _TEXTS, x)


@LIBRARY.function(
    "scanning(string pattern)(string x) -> list", slow=rf"{_OR_EMPTY}, or has both groups and `^`, `$` or `\b`."
)
def scanning(program: Program, pattern: str, x: Value) -> Value:
    r"""All matches in the text, each as a list of the match and its groups.

    > regex.scanning('(\d+)kg')("3kg and 12kg")
    [["3kg","3"],["12kg","12"]]
    """
    found = translated(pattern)
    if not (found.may_be_empty or (found.looks_around and found.groups)):
        matches = Value(per_distinct_text(program, x, lambda texts: texts.str.extract_all(found.text)), _TEXTS)
        if found.groups:
            return lists.mapped(program, matches, lambda match, _: _captured(program, found, match))
        return lists.mapped(program, matches, lambda match, _: Value(pl.list(match.expr), _TEXTS))
    compiled = found.compiled()
    return _with_timeout(
        program, lambda text: list(map(_groups, compiled.finditer(text, timeout=_TIMEOUT))), pl.List(_TEXTS), x
    )


@LIBRARY.function(
    "splitting(string pattern, long limit=nil)(string x) -> list", slow=f"{_OR_EMPTY}, or with a positive limit."
)
def splitting(program: Program, pattern: str, limit: int | None, x: Value) -> Value:
    r"""The pieces between the matches. A positive limit is the most pieces. With none or 0, empty pieces at the end are
    dropped; with a negative one they stay.

    > regex.splitting('\s*;\s*')("a ; b;;")
    ["a","b"]
    > regex.splitting('=', 2)("key=a=b")
    ["key","a=b"]
    """
    found, most = translated(pattern), limit or 0
    if found.may_be_empty or most > 0:
        return _with_timeout(program, _splitter(found, most), _TEXTS, x)

    def split(texts: pl.Series) -> pl.Series:
        pieces = pl.select(pl.lit(texts).str.split(found.text, literal=False)).to_series()
        return pieces if most < 0 else _without_empty_ends(pieces)

    pieces = Value(per_distinct_text(program, x, split), _TEXTS)
    return pieces if most < 0 else arguments.reserved(program, pieces, lists.size(pieces).expr * ITEM_BYTES)


@LIBRARY.function("replacing(string pattern, string replace)(string x) -> string", slow=f"{_OR_EMPTY}.")
def replacing(program: Program, pattern: str, replace: str, x: Value) -> Value:
    r"""The text with every match replaced. In the replacement, `$1` or `${name}` is a group, and `\$` a dollar sign.

    > regex.replacing('(\d+)/(\d+)', '$2-$1')("due 31/12")
    "due 12-31"
    """
    found = translated(pattern)
    pieces = replacement(replace, found)
    if found.groups and re.match(r"(?:[^\\]|\\\D)*\\[0-9]", replace):
        program.warn(FormulaError("in a replacement, \\1 is a plain 1", hint="For a group, write $1."))
    if len(replace) > ITEM_BYTES:
        matches = x.expr.str.len_bytes() if found.may_be_empty else x.expr.str.count_matches(found.text)
        x = arguments.reserved(program, x, matches.cast(LONG) * len(replace))
    if _PLAIN_TEXT.fullmatch(pattern) and 0 not in pieces:
        return string(x.expr.str.replace_all(pattern, "".join(map(str, pieces)), literal=True))
    # Engines differ in the empty matches that they find, but removing one changes nothing.
    if not found.may_be_empty or (found.is_native and not replace and not _MAY_PREFER_EMPTY.search(pattern)):
        template = "".join(f"${{{piece}}}" if isinstance(piece, int) else piece.replace("$", "$$") for piece in pieces)
        # For a pattern with no special character, Polars would take the template as plain text.
        grouped = f"(?:{found.text})"
        return string(per_distinct_text(program, x, lambda texts: texts.str.replace_all(grouped, template)))
    compiled = found.compiled()

    def filled(match: "Match[str]") -> str:
        return "".join(match[piece] or "" if isinstance(piece, int) else piece for piece in pieces)

    return _with_timeout(program, lambda text: compiled.sub(filled, text, timeout=_TIMEOUT), STRING, x)


@LIBRARY.function("quote(string x) -> string")
def quote(program: Program, x: Value) -> Value:
    """A pattern that matches just this text.

    > regex.matching(regex.quote("1+1"))("1+1")
    true
    """
    return string("\\Q" + x.expr.str.replace_all("\\E", "\\E\\\\E\\Q", literal=True) + "\\E")


def _captured(program: Program, pattern: RegexPattern, x: Value) -> Value:
    def capture(texts: pl.Series) -> pl.Series:
        groups = texts.str.extract_groups(whole(pattern.text)).struct.unnest()
        found = groups.select(pl.list(groups.columns)).to_series()
        if (matches := groups.to_series()).has_nulls():
            found = _heads(found, matches.is_not_null().cast(LONG) * groups.width)
        return keep_where(found, texts.is_not_null()) if texts.has_nulls() else found

    return Value(per_distinct_text(program, x, capture), _TEXTS)


def _without_empty_ends(pieces: pl.Series) -> pl.Series:
    """Drops the empty texts at the end of each list, except from a list of one."""
    if not (pieces.list.last() == "").any():
        return pieces
    sizes, items = pieces.list.len().cast(LONG), items_of(pieces)
    starts = starts_of(sizes)
    ends = ((counting(len(items)) + 1) * (items != "")).cum_max().gather(starts + sizes - 1)
    return _heads(pieces, (ends - starts).clip((sizes == 1).cast(LONG)))


def _heads(items: pl.Series, counts: pl.Series) -> pl.Series:
    """The first items of each list."""
    return pl.DataFrame({"items": items, "count": counts}).select(pl.col("items").list.head("count")).to_series()


def _groups(match: "Match[str] | None") -> list[str | None]:
    return [] if match is None else [match[0], *match.groups()]


def _splitter(pattern: RegexPattern, most: int) -> Callable[[str], list[str]]:
    compiled = pattern.compiled()

    def split(text: str) -> list[str]:
        pieces: list[str] = []
        start = 0
        for match in compiled.finditer(text, timeout=_TIMEOUT):
            if len(pieces) + 1 == most:
                break
            if match.end() > 0:
                pieces.append(text[start : match.start()])
                start = match.end()
        pieces.append(text[start:])
        while most == 0 and start and pieces and not pieces[-1]:
            pieces.pop()
        return pieces

    return split


def _with_timeout(program: Program, function: Callable[[str], object], dtype: pl.DataType, x: Value) -> Value:
    def in_time(text: str) -> object:
        try:
            return function(text)
        except TimeoutError:
            raise ValueError("the pattern took more than a second on this text") from None

    return in_python(program, in_time, dtype, x)

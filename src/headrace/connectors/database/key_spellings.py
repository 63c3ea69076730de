"""Finds keys that a text column has in another spelling, such as `19.90` for `19.900`.

Such a row is refused. A match would merge keys like the versions `1.1` and `1.10`, and no match would store one number
twice, or miss it.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Literal, NamedTuple

import polars as pl
import sqlalchemy as sa

from headrace.connectors.database.bad_rows import BadRowFinder
from headrace.connectors.database.columns import Column
from headrace.connectors.database.connection import Connection
from headrace.connectors.database.exact import exactly, significant_digits
from headrace.connectors.database.results import Row
from headrace.connectors.database.statements import PARAM, Statement
from headrace.connectors.database.tables import DatabaseTable
from headrace.sdk import Batch, Refusal, RunContext, other_rows, quoted
from headrace.sdk.data import (
    DATE,
    DATETIME,
    DOUBLE,
    LONG,
    STRING,
    counting,
    has_spellings,
    keep_where,
    parse,
    spelled,
    texts,
)

_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?$"
_SURE_DIGITS = 15
_OTHER_ZERO = {"0.0": "-0.0", "-0.0": "0.0"}
# A spelling sorts between any of its prefixes and that prefix with this after it.
_LAST = "zz"
# A search of an index costs about as much as reading so many keys in a scan.
_ROWS_FOR_A_SEARCH = 20
_ROWS_SCANNED_FOR_A_KEY = 100
_PREFIXED_AT_ONCE = 8_192
# A field is a long or a date in a file that has only such values, and a double or a datetime in the next. So a table
# may have 20 as `20.0`, and a day as its midnight. These are LIKE patterns for such keys.
_WIDER_SPELLINGS: Mapping[pl.DataType, str] = {LONG: "%.0%", DATE: "%00:00%"}


class Suspect(NamedTuple):
    """A row's keys, and the other spellings of them that the table may have when that row's turn comes."""

    keys: Row
    usual: Row
    others: list[Row]


class SpellingCheck:
    """Checks keys whose field is a number or a time, and whose column is text. It does nothing for other keys.

    `keys` has the column for each field. `guard` wraps a query that the database may refuse for a key's value.
    """

    def __init__(
        self,
        conn: Connection,
        table: DatabaseTable,
        keys: Mapping[str, Column],
        mode: Literal["upsert", "update", "delete", "lookup"],
        guard: Callable[[], AbstractContextManager[None]],
        context: RunContext,
    ) -> None:
        self._conn, self._table, self._mode, self._guard, self._context = conn, table, mode, guard, context
        self._fields, self._columns = list(keys), list(keys.values())
        self._names = [f"t.{conn.quote(column.name)}" for column in self._columns]
        self._has_wider: dict[tuple[int, str], bool] = {}

    def suspects(self, batch: Batch, fitted: Sequence[pl.Series]) -> dict[int, Suspect]:
        """The rows that need `refusal`, in order. `fitted` has each key as its column would hold it."""
        given = {str(at): batch.column(field) for at, field in enumerate(self._fields)}
        given = {at: each for at, each in given.items() if self._may_differ(int(at), each)}
        if not given:
            return {}
        # Key N has the columns `N`, as it is spelled, and `usual N`. The join below adds `N other`.
        keys = {str(at): each for at, each in enumerate(fitted)}
        usual = {f"usual {at}": texts(each) for at, each in given.items()}
        for at, each in given.items():
            spellings = batch.spellings.get(self._fields[int(at)])
            keys[at] = usual[f"usual {at}"] if spellings is None else spelled(each, spellings, as_text=True)
        rows = pl.DataFrame(keys | usual | {"row": counting(len(batch))}).drop_nulls()
        if (rows := self._unmatched(rows, list(keys), list(usual))).is_empty():
            return {}
        types = {at: each.dtype for at, each in given.items()}
        others = [*self._stored_spellings(rows, types)]
        if self._mode == "upsert":
            others.append(_with_both_zeros(rows.group_by(*given, *usual).agg(pl.min("row")), types))
        if not others:
            return {}
        is_own, is_usual = (
            pl.all_horizontal(pl.col(f"{at} other") == pl.col(prefix + at) for at in given) for prefix in ("", "usual ")
        )
        pairs = rows.join(pl.concat(others), on=list(usual), suffix=" other")
        pairs = pairs.filter(~is_own, ~is_usual, pl.col("row other") < pl.col("row"))
        pairs = pairs.sort("row", *(f"{at} other" for at in given))
        forms = (
            self._conn.rows(pairs.select(form.format(at) if at in given else at for at in keys))
            for form in ("{}", "usual {}", "{} other")
        )
        found: dict[int, Suspect] = {}
        for row, own, plain, other in zip(pairs["row"], *forms, strict=True):
            found.setdefault(row, Suspect(own, plain, [])).others.append(other)
        return found

    def refusal(self, suspect: Suspect) -> Refusal | None:
        """Why the row is refused, if the table now lacks its spelling and has another that is not the usual form."""
        where = " AND ".join(f"{name} = {PARAM}" for name in self._names)
        if self._exists(where, suspect.keys):
            return None
        if (other := next((each for each in suspect.others if self._exists(where, each)), None)) is None:
            return None
        at = next(at for at, own in enumerate(suspect.keys) if isinstance(own, str) and own != other[at])
        return Refusal(
            self._fields[at],
            f"the key {quoted(suspect.keys[at])} is spelled {quoted(other[at])} in {self._table.name}; to keep the two "
            f"apart, declare the field as `string`; to make them one, compute the field in each flow that writes it, "
            f"and change the stored key to {quoted(suspect.usual[at])}",
        )

    def _may_differ(self, key: int, values: pl.Series) -> bool:
        """Whether the table may have these values of a key in another spelling."""
        if self._columns[key].kind != "text" or not len(values):
            return False
        if (pattern := _WIDER_SPELLINGS.get(values.dtype)) is None:
            return has_spellings(values.dtype)
        # Most tables have no such key at all. Unless the table is far larger, one scan shows that quickest.
        if (key, pattern) not in self._has_wider and not self._has_rows(len(values) * _ROWS_SCANNED_FOR_A_KEY):
            self._has_wider[key, pattern] = self._exists(f"{self._names[key]} LIKE {PARAM}", (pattern,))
        return self._has_wider.get((key, pattern), True)

    def _exists(self, condition: str, arguments: Row) -> bool:
        rows = f"SELECT 1 FROM {self._table.sql} t WHERE {condition}"
        return bool(self._conn.fetch(f"SELECT 1{self._conn.from_dual} WHERE EXISTS ({rows})", arguments))

    def _unmatched(self, rows: pl.DataFrame, keys: list[str], usual: list[str]) -> pl.DataFrame:
        """The rows whose keys the table may lack as they are spelled, except those that the database refuses."""
        match = " AND ".join(f"{name} = v.k{at}" for at, name in enumerate(self._names))
        distinct, found = rows.select(keys).unique(), list[pl.Series]()

        def ask(start: int, stop: int) -> None:
            with self._guard():
                parts = list(self._joined(distinct[start:stop], self._columns, ["v.n"], match))
            found.extend(first + start + raw.to_series().cast(LONG) for first, raw in parts)

        refused = BadRowFinder(math.inf).run(distinct.height, ask)
        is_found = counting(distinct.height).is_in(pl.concat([pl.Series(dtype=LONG), *found]).implode())
        asked = distinct.with_columns(is_found=is_found)[other_rows(distinct.height, refused)]
        may_be_deleted = ~pl.struct(usual).is_first_distinct() & (self._mode == "delete")
        rows = rows.join(asked, on=keys, maintain_order="left")
        return rows.filter(~pl.col("is_found") | may_be_deleted).drop("is_found")

    def _stored_spellings(self, rows: pl.DataFrame, types: Mapping[str, pl.DataType]) -> Iterator[pl.DataFrame]:
        """The table's spellings of these rows' values, with their usual forms, and -1 as their `row`."""
        wanted = rows.select(f"usual {at}" for at in types).unique()
        for raw in self._nearby_keys(rows, types):
            stored = {at: exactly(each, STRING).str.strip_chars_end(" ") for at, each in zip(types, raw, strict=True)}
            usual = {f"usual {at}": texts(_value(stored[at], dtype)) for at, dtype in types.items()}
            is_usual = pl.all_horizontal(pl.col(at) == pl.col(f"usual {at}") for at in types)
            found = _with_both_zeros(pl.DataFrame(stored | usual), types).filter(~is_usual)
            found = found.join(wanted, on=wanted.columns, how="semi")
            yield found.unique().with_columns(row=pl.lit(-1, LONG))

    def _nearby_keys(self, rows: pl.DataFrame, types: Mapping[str, pl.DataType]) -> Iterator[pl.DataFrame]:
        """Stored keys that include every spelling of these rows' keys. It searches an index unless a scan is faster."""
        selected = [self._names[int(at)] for at in types]
        exact = [at for at in range(len(self._names)) if str(at) not in types]
        ranged = next((at for at in types if self._columns[int(at)].name in self._indexed), next(iter(types)))
        searched = rows.select(*map(str, exact), value=parse(rows[f"usual {ranged}"], types[ranged])).unique()
        searched = searched.sort("value")

        last = ".0" + _LAST if types[ranged] == LONG else _LAST

        def ranges(some: pl.DataFrame) -> pl.DataFrame:
            lows = some.with_columns(value=_prefixes(some["value"])).explode("value").drop_nulls().unique()
            return lows.sort(lows.columns).with_columns(high=pl.col("value") + last)

        sample = searched.head(_PREFIXED_AT_ONCE)
        searches = ranges(sample).height * searched.height // max(1, sample.height)
        is_indexed = any(column.name in self._indexed for column in self._columns)
        if not is_indexed or not self._has_rows(searches * _ROWS_FOR_A_SEARCH):
            yield from self._raw_frames(selected, f"{self._table.sql} t", ())
            return
        name, column = self._names[int(ranged)], self._columns[int(ranged)]
        match = [f"{self._names[key]} = v.k{at}" for at, key in enumerate(exact)]
        match += [f"{name} >= v.k{len(exact)}", f"{name} < v.k{len(exact) + 1}"]
        columns = [*(self._columns[key] for key in exact), column, column]
        for some in searched.iter_slices(_PREFIXED_AT_ONCE):
            yield from (raw for _, raw in self._joined(ranges(some), columns, selected, " AND ".join(match)))

    @cached_property
    def _indexed(self) -> list[str | None]:
        return self._conn.indexed_columns(self._table.name, self._table.schema)

    def _has_rows(self, least: int) -> bool:
        table = sa.table(self._table.name, schema=self._table.schema)
        some = sa.select(sa.literal_column("1").label("one")).select_from(table).limit(least).subquery()
        return bool(self._conn.connection.scalar(sa.select(sa.func.count()).select_from(some)) == least)

    def _joined(
        self, values: pl.DataFrame, columns: Sequence[Column], selected: Sequence[str], match: str
    ) -> Iterator[tuple[int, pl.DataFrame]]:
        """Joins slices of the values with the table. Yields each slice's offset, from which `v.n` counts, and rows."""
        size = max(1, self._conn.max_keys // values.width)
        for start in range(0, values.height, size):
            table, arguments = self._conn.values_table(values.slice(start, size), columns)
            for raw in self._raw_frames(selected, f"{table} JOIN {self._table.sql} t ON {match}", arguments):
                yield start, raw

    def _raw_frames(self, selected: Sequence[str], source: str, arguments: Row) -> Iterator[pl.DataFrame]:
        named = ", ".join(f"{each} AS c{at}" for at, each in enumerate(selected))
        statement = Statement.internal(f"SELECT {named} FROM {source}")
        with self._conn.chunks(statement, arguments, self._context) as (_, chunks):
            for chunk in chunks:
                self._context.pool.check_cancelled()
                yield chunk()


def _with_both_zeros(keys: pl.DataFrame, types: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The keys, with each zero listed under both its usual forms, as `0.0` and `-0.0` are one value."""
    for name in (f"usual {at}" for at, dtype in types.items() if dtype == DOUBLE):
        zeros = keys.filter(pl.col(name).is_in(list(_OTHER_ZERO)))
        keys = pl.concat([keys, zeros.with_columns(pl.col(name).replace(_OTHER_ZERO))])
    return keys


def _value(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The value that each text spells. A code such as `007` spells none."""
    if dtype == LONG:
        return parse(text.str.extract(r"^(0|-?[1-9][0-9]*)(?:\.0+)?$"), LONG)
    if dtype == DATE:
        return parse(text.str.extract(r"^(.{10})(?:[T ]00:00(?::00(?:\.0+)?)?(?:Z|\+00:?00)?)?$"), DATE)
    if isinstance(dtype, pl.Datetime) and not dtype.time_zone:
        # A datetime with no zone is treated as UTC.
        return parse(text, DATETIME).dt.replace_time_zone(None)
    return parse(text if dtype.is_temporal() else keep_where(text, text.str.contains(_NUMBER)), dtype)


def _prefixes(values: pl.Series) -> pl.Series:
    """For each number or time, a list of texts. Each of its spellings starts with one of them."""
    value = pl.col("value")
    if values.dtype in _WIDER_SPELLINGS:
        return texts(values).to_frame("value").select(pl.concat_list(value)).to_series()
    if isinstance(values.dtype, pl.Datetime):
        # With an offset, the same moment may be on the day before or after.
        parts = [(value + pl.duration(days=days)).dt.to_string("%Y-%m-%d") for days in (-1, 0, 1)]
        return values.to_frame("value").select(pl.concat_list(parts)).to_series()
    # Many digits spell a double, such as 19.899999999999999 for 19.9. Each starts as one of these bounds does.
    bounds = [values * (1 - 2**-51), values, values * (1 + 2**-51)] if values.dtype == DOUBLE else [values]
    most = _SURE_DIGITS if values.dtype == DOUBLE else None
    sign, parts = pl.lit(texts(values).str.extract("^(-?)")), [pl.lit("0.0")]
    for bound in bounds:
        digits = significant_digits(texts(bound)).str.slice(0, most).str.strip_chars_end("0").replace("", "0")
        each, size = pl.lit(digits), digits.str.len_bytes()
        # An exponent can put the point anywhere.
        parts += [each, "0." + each]
        parts += [
            pl.when(pl.lit(size) > at).then(each.str.head(at) + "." + each.str.slice(at))
            for at in range(1, max(size.unique()))
        ]
    zeros = (pl.when(value == 0).then(pl.lit(zero)) for zero in ("0", "-0"))
    return values.to_frame("value").select(pl.concat_list(*(sign + each for each in parts), *zeros)).to_series()

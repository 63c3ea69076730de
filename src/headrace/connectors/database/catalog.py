"""Table metadata for any database, read through SQLAlchemy's reflection."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from headrace.connectors.database.columns import Column, ColumnKind
from headrace.sdk.data import kind

# The first that fits is taken, so a subclass comes before its base. Oracle's NUMBER is a Numeric and an Integer.
_KINDS: list[tuple[type[Any], ColumnKind]] = [
    (sa.Boolean, "boolean"),
    (sa.Double, "double"),
    (sa.REAL, "single"),
    (sa.Float, "double"),
    (sa.Numeric, "decimal"),
    (sa.Integer, "integer"),
    (sa.String, "text"),
    (sa.JSON, "json"),
    (sa.Date, "date"),
    (sa.Time, "time"),
    (sa.DateTime, "local"),
    *((each, "binary") for each in (sa.LargeBinary, sa.BINARY, sa.VARBINARY)),
]
_WITH_SECONDS = ("local", "instant", "time")


class TableTraits(NamedTuple):
    """What a table does besides holding rows. The defaults are for a table of which that is not known."""

    is_plain: bool = False
    """True if it is no view and has no trigger, rule or policy, so that a statement does only what it says."""
    refers_to_itself: bool = True
    unique_keys: Sequence[frozenset[str]] = ()
    """The columns of each unique constraint. There are none for one that is not simply about whole columns."""


def whole_columns(parts: Sequence[str | None]) -> frozenset[str]:
    """One of a table's `unique_keys`, from an index's columns. None stands for another part, such as an expression."""
    return frozenset() if None in parts else frozenset(filter(None, parts))


class Catalog:
    """The base class of `Connection` that looks up tables, columns, keys and indexes."""

    connection: sa.Connection

    def has_table(self, name: str, schema: str | None) -> bool:
        """Whether a table or a view has exactly this name."""
        return sa.inspect(self.connection).has_table(name, schema)

    def primary_key(self, name: str, schema: str | None) -> list[str]:
        return sa.inspect(self.connection).get_pk_constraint(name, schema)["constrained_columns"]

    def indexed_columns(self, name: str, schema: str | None) -> list[str | None]:
        """The first column of the primary key and of each index."""
        inspector, found = sa.inspect(self.connection), list[str | None](self.primary_key(name, schema)[:1])
        for indexes in (inspector.get_indexes, inspector.get_unique_constraints):
            with _ignoring_warnings(), suppress(NotImplementedError, sa.exc.InvalidRequestError):
                found += [each["column_names"][0] for each in indexes(name, schema)]
        return found

    def has_unique_index(self, name: str, schema: str | None, column: str) -> bool:
        inspector = sa.inspect(self.connection)
        with _ignoring_warnings(), suppress(sa.exc.InvalidRequestError, sa.exc.OperationalError):
            indexes = inspector.get_indexes(name, schema, include_auto_indexes=True)
            return any(index["unique"] and index["column_names"] == [column] for index in indexes)
        return False

    def view_definition(self, name: str, schema: str | None) -> str:
        """A view's SQL. It is empty for a table, or if this user may not see it."""
        with suppress(sa.exc.InvalidRequestError, sa.exc.OperationalError):
            return sa.inspect(self.connection).get_view_definition(name, schema) or ""
        return ""

    def table_columns(self, name: str, schema: str | None) -> Sequence[Column]:
        with _ignoring_warnings():
            found = sa.inspect(self.connection).get_columns(name, schema)
        columns = [self.reflected_column(each["name"], each["type"]) for each in found]
        digits = self.second_digits(name, schema)
        return [
            each._replace(scale=digits.get(each.name, each.scale)) if each.kind in _WITH_SECONDS else each
            for each in columns
        ]

    def reflected_column(self, name: str, reflected: Any) -> Column:
        """The column for a type that SQLAlchemy has reflected."""
        found: ColumnKind = next((kind for base, kind in _KINDS if isinstance(reflected, base)), "any")
        if found in _WITH_SECONDS:
            is_instant = found == "local" and reflected.timezone
            return Column(name, "instant" if is_instant else found, scale=getattr(reflected, "precision", None))
        size = "length" if found == "text" or isinstance(reflected, sa.BINARY) else "precision"
        return Column(name, found, getattr(reflected, size, None), getattr(reflected, "scale", None))

    def second_digits(self, name: str, schema: str | None) -> Mapping[str, int]:
        """How many digits of a second each column of a table keeps, where SQLAlchemy's reflection leaves that out."""
        return {}

    def tables(self, schema: str | None) -> list[tuple[str | None, str, str]]:
        """The schema, name and kind (`table` or `view`) of each table in a schema."""
        inspector = sa.inspect(self.connection)
        found = [(name, "table") for name in inspector.get_table_names(schema)]
        for views in (inspector.get_view_names, inspector.get_materialized_view_names):
            with suppress(NotImplementedError):
                found += [(name, "view") for name in views(schema)]
        return [(schema or inspector.default_schema_name, name, what) for name, what in sorted(found)]

    def cascading_tables(self, name: str, schema: str | None) -> list[tuple[str | None, str]]:
        """The tables whose rows are deleted or changed along with this one's."""
        return [
            table
            for table, keys in sa.inspect(self.connection).get_multi_foreign_keys(schema).items()
            for key in keys
            if key["referred_table"].casefold() == name.casefold()
            and key.get("options", {}).get("ondelete", "").upper().startswith(("CASCADE", "SET"))
        ]

    def traits(self, name: str, schema: str | None) -> TableTraits:
        return TableTraits()

    def check_transactional(self, name: str, schema: str | None) -> None:
        """Raises DatabaseError for a table whose changes could not be rolled back."""

    def type_for(self, dtype: pl.DataType, is_key: bool) -> str:
        """The SQL type with which to create a column."""
        types: dict[str, sa.types.TypeEngine[Any]] = {
            "boolean": sa.Boolean(),
            "long": sa.BigInteger(),
            "double": sa.Double(),
            "decimal": sa.Numeric(getattr(dtype, "precision", None), getattr(dtype, "scale", None)),
            "date": sa.Date(),
            "datetime": sa.DateTime(timezone=getattr(dtype, "time_zone", None) is not None),
            "binary": sa.LargeBinary(),
        }
        return types.get(kind(dtype), sa.Unicode(255) if is_key else sa.UnicodeText()).compile(self.connection.dialect)


def _ignoring_warnings() -> AbstractContextManager[None]:
    """Hides the warning that SQLAlchemy gives for each type and index that it does not know."""
    return warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning)

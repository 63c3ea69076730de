"""Marks that say what a setting's text names, or what its formula sees. The editor chooses its widgets by them.

A mark goes on the type that it describes, as in `list[Annotated[str, FieldOf("left")]]`. It changes no value.
"""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from headrace.data.types import Schema

Named = Literal["field", "sort key", "table", "column", "sheet"]


class NameMark:
    """The base of marks on text that names something which the editor can list."""

    what: ClassVar[Named]

    def __init__(self, *of: str) -> None:
        self.of = of
        """The input gates, or the step's other settings, that say where to look."""


class FieldOf(NameMark):
    """The text names a field at these input gates. With no gate given, that is the step's first input."""

    what = "field"


class SortKeyOf(NameMark):
    """The text is a field's name, as for `FieldOf`, then perhaps `desc` and `nil first`. See `sort_keys_in`."""

    what = "sort key"


class TableOf(NameMark):
    """The text names a table. The arguments are the settings that hold its database service and its schema."""

    what = "table"

    def __init__(self, database: str = "database", schema: str = "schema") -> None:
        super().__init__(database, schema)


class ColumnOf(NameMark):
    """The text names a column. The arguments are the settings that hold its database service, schema and table."""

    what = "column"

    def __init__(self, database: str = "database", schema: str = "schema", table: str = "table") -> None:
        super().__init__(database, schema, table)


class SheetOf(NameMark):
    """The text names a sheet. The argument is the setting that holds the workbook's path."""

    what = "sheet"

    def __init__(self, path: str = "path") -> None:
        super().__init__(path)


class Suggested:
    """These words are offered for the text, and any other may be typed. For a closed set, use `Literal`."""

    def __init__(self, *words: str) -> None:
        self.words = words


class Functions:
    """The functions that a `FunctionCall` may call, with `forms` as for its `form_error`, and a sentence on each."""

    def __init__(self, forms: Mapping[str, tuple[str, ...]], help: Mapping[str, str] | None = None) -> None:
        self.forms, self.help = forms, help or {}


class FormulaRow:
    """The formula's `in.` has these fields in place of the input's. With None, the formula has no `in.`."""

    def __init__(self, fields: Schema | None) -> None:
        self.fields = fields


FieldName = Annotated[str, FieldOf()]
"""The type of a setting that names a field of the step's input."""
SortKeyText = Annotated[str, SortKeyOf()]
"""The type of a setting that names a field of the step's input to sort by, with its direction."""
TableName = Annotated[str, TableOf()]
"""The type of a setting that names a table of the step's `database` and `schema`."""
ColumnName = Annotated[str, ColumnOf()]
"""The type of a setting that names a column of the step's `table`."""

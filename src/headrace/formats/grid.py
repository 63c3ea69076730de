"""The settings that delimited text and sheets have in common."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from headrace.formats.columns import folded, wanted_columns
from headrace.formats.headers import Line, require_names
from headrace.formats.numbers import NumberSettings
from headrace.formats.reader import Reader, SkipRows


class GridReader(NumberSettings, Reader):
    is_flat = True

    header: bool = Field(default=True, description="Whether the first record names the columns.")
    skip_rows: SkipRows = None
    keep_blank: bool = Field(default=False, description="Give a row of nils for a blank line, instead of skipping it.")
    extra_rows: Literal["error", "skip", "keep"] = Field(
        default="error",
        description="What becomes of a row of units under the header, the header again, and a last row of totals.",
    )

    def headers_wanted(self) -> set[str]:
        return {folded(name) for name in wanted_columns(self.fields).values() if isinstance(name, str)}

    def check_header(self, lines: Sequence[Line]) -> None:
        """`lines` start with it. Where the user has said anything of the header, that stands."""
        if lines and self.model_fields_set.isdisjoint(("header", "skip_rows")) and not self.headers_wanted():
            require_names(lines[0], [line.cells for line in lines[1:]])

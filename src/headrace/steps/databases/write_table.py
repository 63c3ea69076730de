from typing import Literal, Self

from pydantic import Field, model_validator

from headrace.data.batch import Batch
from headrace.flow.adding import IfNone
from headrace.flow.context import Context
from headrace.flow.step import Files, Sink, Transaction
from headrace.steps.databases._sql import DatabaseStep


class WriteTable(DatabaseStep, Sink[bytes | None]):
    """Write rows to a table, in the phase's transaction. A row that does not fit, or is refused, leaves by `error`."""

    table: str = Field(min_length=1, description="Fields meet its columns by name, ignoring case and underscores.")
    schema_: str | None = Field(default=None, alias="schema", description="The table's, if not the usual one.")
    mode: Literal["insert", "upsert", "update", "delete", "replace"] = Field(
        default="insert",
        description="`upsert` updates the row that has the keys, or inserts one. `replace` deletes all rows first.",
    )
    keys: list[str] = Field(
        default_factory=list,
        description="The columns that say which row is meant: the primary key, unless set. A new table gets it so.",
    )
    keep_if_nil: list[str] = Field(
        default_factory=list, description="The columns that an update leaves as they are where the field is nil."
    )
    if_none: IfNone | None = Field(
        default=None,
        description="What becomes of a row whose keys are not in the table. Unless set, `error` for `update`, and "
        "`keep` for `delete`.",
    )
    create: bool | None = Field(
        default=None, description="Make the table if it is not there. Unless set, true for `insert` and `replace`."
    )
    allow_empty: bool = Field(default=False, description="Let `replace` leave the table with no rows.")

    @model_validator(mode="after")
    def _suits_the_mode(self) -> Self:
        suited = {
            "keep_if_nil": ("upsert", "update"),
            "if_none": ("update", "delete"),
            "create": ("insert", "replace", "upsert"),
            "allow_empty": ("replace",),
        }
        for setting, modes in suited.items():
            if getattr(self, setting) and self.mode not in modes:
                raise ValueError(f"`{setting}` has no meaning in the mode {self.mode}")
        if self.create and self.mode == "upsert" and not self.keys:
            raise ValueError("to make a table for `upsert`, it needs `keys`")
        return self

    def encode(self, batch: Batch, context: Context) -> bytes | None:
        """Most rows go into PostgreSQL just as they are, so their text is made before that is known."""
        if self.database.flavor != "postgresql" or self.mode not in ("insert", "replace") or not batch.frame.width:
            return None
        from headrace.services.database.copy_text import encoded

        return encoded(batch.frame)

    def begin(self, files: Files, context: Context) -> Transaction[bytes | None]:
        from headrace.steps.databases._load import Load

        return Load(self, context)

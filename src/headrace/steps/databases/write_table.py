from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from headrace.connectors.database.bad_rows import BadRowFinder
from headrace.connectors.database.service import DatabaseStep
from headrace.sdk import (
    Batch,
    Batching,
    Comparing,
    Comparison,
    CompleteInput,
    Context,
    Effects,
    FieldName,
    Files,
    Grain,
    IfNone,
    IncompleteCause,
    MicroBatched,
    Outputs,
    Refusal,
    RunContext,
    RunError,
    Sink,
    TableName,
    TableUsage,
    Transaction,
    Writes,
    WritesSpelling,
    as_keys,
    refused_rows,
    without_refused,
)

if TYPE_CHECKING:
    from headrace.connectors.database.connection import Connection
    from headrace.connectors.database.target import TargetTable


class WriteTable(DatabaseStep, Sink[bytes | None], Comparing, MicroBatched, WritesSpelling):
    """Write rows to a table, in the phase's transaction. A row that does not fit, or is refused, leaves by `error`."""

    icon = "database-import"
    keywords = (
        "insert", "upsert", "update", "write sql", "write database", "write db", "table output", "load", "database",
        "postgresql", "postgres", "mysql", "sqlite", "oracle", "sql server", "delete rows", "merge into",
    )  # fmt: skip
    shown_first = ("mode", "keys", "create")

    table: TableName = Field(
        min_length=1, description="The table. Fields match its columns by name, ignoring case, underscores and spaces."
    )
    schema_: str | None = Field(default=None, alias="schema", description="The table's schema, if not the default.")
    mode: Literal["insert", "upsert", "update", "delete", "replace"] = Field(
        default="insert",
        description="`upsert` updates the row that has the keys, or inserts one. `replace` deletes all rows first.",
    )
    keys: list[FieldName] = Field(
        default_factory=list,
        description="The columns that identify a row. Unless set, the primary key. A new table gets them as its own.",
    )
    keep_if_nil: list[FieldName] = Field(
        default_factory=list, description="The columns that an update leaves as they are where the field is nil."
    )
    if_none: IfNone | None = Field(
        default=None,
        description="What to do with a row whose keys are not in the table. Unless set, `error` for `update`, and "
        "`keep` for `delete`.",
    )
    create: bool | None = Field(
        default=None, description="Make the table if it is not there. Unless set, true for `insert` and `replace`."
    )
    allow_empty: bool = Field(default=False, description="Let `replace` leave the table with no rows.")
    allow_incomplete: bool = Field(
        default=False, description="Let `replace` go on though a file, a page or a disabled step's rows are missing."
    )

    @model_validator(mode="after")
    def _suits_the_mode(self) -> Self:
        modes_of = {
            "keep_if_nil": ("upsert", "update"),
            "if_none": ("update", "delete"),
            "create": ("insert", "replace", "upsert"),
            "allow_empty": ("replace",),
            "allow_incomplete": ("replace",),
        }
        for setting, modes in modes_of.items():
            if getattr(self, setting) and self.mode not in modes:
                raise ValueError(f"`{setting}` has no meaning in the mode {self.mode}")
        if self.create and self.mode == "upsert" and not self.keys:
            raise ValueError("to make a table for `upsert`, it needs `keys`")
        return self

    @property
    def if_unmatched(self) -> IfNone:
        return self.if_none or ("error" if self.mode == "update" else "keep")

    def batching(self) -> Batching:
        return Batching(Grain.PARCEL if self.mode == "replace" else Grain.ROWS)

    def effects(self) -> Effects:
        causes = (IncompleteCause.UNREADABLE, IncompleteCause.NO_BYTES, IncompleteCause.DISABLED)
        need = CompleteInput("in", causes, "replace the table without its rows", "allow_incomplete")
        return Effects(
            Writes.CUMULATIVE if self.mode == "insert" else Writes.IDEMPOTENT,
            replaces=self.mode == "replace",
            target=".".join(filter(None, (self.database.name, self.schema_, self.table))),
            complete_input=need if self.mode == "replace" and not self.allow_incomplete else None,
            tables=TableUsage.named(self.table, self.mode in ("delete", "replace"), self.mode in ("update", "upsert")),
            deletes_rows=self.mode == "delete",
        )

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return as_keys(self.keys)

    def encode(self, batch: Batch, context: RunContext) -> bytes | None:
        """The rows as COPY text for PostgreSQL. It is made in advance, as most rows turn out to need no conversion."""
        if self.database.flavor != "postgresql" or self.mode not in ("insert", "replace") or not batch.frame.width:
            return None
        from headrace.connectors.database.dialects.copy_text import encoded

        return encoded(batch.frame)

    def begin(self, files: Files, context: RunContext) -> Transaction[bytes | None]:
        return _TableTransaction(self, context)


class _TableTransaction(Transaction[bytes | None]):
    """Writes batches to a table. It opens the table only once rows arrive, as an earlier step may create it."""

    def __init__(self, step: WriteTable, context: RunContext) -> None:
        self._step = step
        self._context = context
        self._pool = context.services.get(step.database)
        self._finder = BadRowFinder(context.max_errors)
        self._target: TargetTable | None = None
        self._written = 0

    def stage(self, batch: Batch, encoded: bytes | None) -> Outputs:
        from headrace.connectors.database.target import BatchLoad

        step, context = self._step, self._context
        if not batch.frame.width:
            if len(batch):
                raise RunError("its rows have no fields")
            return {}
        with self._pool.writing(context) as conn:
            load = BatchLoad(batch, encoded, self._opened(conn).plan_for(batch), conn, context)
            load.run(self._finder)
        refusals, if_none = load.refusals, step.if_unmatched
        why = Refusal(None, f"{step.table} has no row with its keys; `if_none` can keep or drop it")
        unmatched = dict.fromkeys(load.unmatched if if_none != "keep" else (), why)
        if if_none == "error":
            self._finder.count(unmatched)
            refusals |= unmatched
        done = without_refused(batch, refusals | unmatched)
        self._written += len(done)
        return {
            "out": batch.cleared() if self._finder.has_given_up else done,
            "error": refused_rows(batch, refusals, context),
        }

    def stage_nothing(self) -> None:
        if self._step.allow_empty:
            with self._pool.writing(self._context) as conn:
                self._opened(conn)

    def prepare(self) -> None:
        if self._step.mode == "replace" and not self._written and not self._step.allow_empty:
            hint = "Set `allow_empty` if that may be so."
            raise RunError(f"it has no rows to replace those of {self._step.table} with\n{hint}")

    def _opened(self, conn: "Connection") -> "TargetTable":
        from headrace.connectors.database.target import TargetTable

        self._target = self._target or TargetTable(self._step, conn, self._context)
        return self._target

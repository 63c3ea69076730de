from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import Field, model_validator

from headrace.connectors.mail.service import Smtp
from headrace.connectors.row_values import RowValues, Texts
from headrace.sdk import (
    Batch,
    Batching,
    CallingStep,
    Context,
    Effects,
    FieldUsage,
    Formula,
    Key,
    MicroBatched,
    Outputs,
    Refusal,
    Refusals,
    RefusedError,
    RowPath,
    RunContext,
    Schema,
    Schemas,
    Writes,
    passing_through,
    refused_rows,
    without_refused,
)
from headrace.sdk.data import LONG, escape_controls, items_of, parents_of
from headrace.sdk.files import checked_paths

# About a quarter of an hour, which outlasts greylisting. A mailbox that stays full must not hold up all other rows.
_RETRIES_UNDER_START = 20


class SendMail(CallingStep, MicroBatched):
    """Send a message: once, or once for each input row. If the server refuses one recipient, nobody gets it."""

    icon = "mail"
    keywords = ("email", "e-mail", "smtp", "notify", "alert")
    shown_first = ("body", "attachments")
    acts = True

    smtp: Smtp = Field(description="The name of an `smtp` service.", examples=["mail"])
    to: Texts = Field(
        description="The recipients' addresses. This and the other address and text settings may be formulas.",
        examples=["[ops@example.com]", "{formula: in.email}"],
    )
    cc: Texts | None = Field(default=None, description="Addresses that get a copy.")
    bcc: Texts | None = Field(default=None, description="Addresses that get a blind copy.")
    reply_to: Texts | None = Field(default=None, description="The addresses that replies go to.")
    sender: str | Formula | None = Field(default=None, alias="from", description="The sender, if not the service's.")
    subject: str | Formula = Field(description="The subject, on one line.")
    body: str | Formula = Field(default="", description="The message as plain text.")
    html: str | Formula | None = Field(
        default=None, description="The message as HTML. Put `strings.escape_html` around each value in it."
    )
    attachments: list[RowPath] = Field(
        default_factory=list,
        description="Files to attach, which an earlier phase may write. A formula may give a path or a list of paths.",
        examples=["[./report.xlsx]"],
    )
    retries: int = Field(
        default=6,
        ge=0,
        le=100,
        description="How often to retry after a temporary refusal (4xx) or a lost connection. The wait starts at a "
        "second and doubles, up to a minute. Under `start`, unless this is set, rows wait for the server.",
    )

    @model_validator(mode="after")
    def _has_a_sender(self) -> Self:
        if self.sender is None and self.smtp.sender is None:
            raise ValueError("it needs the setting `from`, here or in its service")
        return self

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(reads=None)

    def batching(self) -> Batching:
        """One row for each commit, so that a crash repeats one message at most."""
        return Batching(rows_per_commit=(1, 1))

    def effects(self) -> Effects:
        return Effects(Writes.CUMULATIVE, passed_files=[each for each in self.attachments if isinstance(each, Path)])

    def schema_for(self, batch: Batch, context: Context) -> Schema:
        self._attached(self._values(batch, context), 0, context)
        return batch.schema

    def call(self, batches: Iterable[Batch], context: RunContext) -> Iterator[Outputs]:
        from headrace.connectors.mail.mailer import RetryPolicy
        from headrace.connectors.mail.messages import mail_of

        rows_can_wait = context.queue is not None and "retries" not in self.model_fields_set
        retries = RetryPolicy(
            _RETRIES_UNDER_START if rows_can_wait else self.retries,
            rows_can_wait,
            lambda message: context.say("warning" if context.queue else "info", escape_controls(message)),
        )
        outbox, errors = context.services.get(self.smtp), 0
        note_sending = partial(
            context.services.note_irreversible, f"The mail that step {context.step} sent cannot be taken back."
        )
        for batch in batches:
            values, refusals = self._values(batch, context), Refusals()
            attached, bad_paths = self._attached(values, len(batch), context)
            for row in range(len(batch)):
                try:
                    if refusal := values.refusals.get(row) or bad_paths.get(row):
                        raise RefusedError(refusal.message, refusal.field)
                    outbox.send(mail_of(values, row, attached[row]), retries, note_sending, context.pool)
                except RefusedError as error:
                    refusals[row], errors = error.refusal, errors + 1
                if errors > context.max_errors:
                    batch = batch.slice(0, row + 1)
                    break
            yield {"out": without_refused(batch, refusals), "error": refused_rows(batch, refusals, context)}
            if errors > context.max_errors:
                return

    def _values(self, batch: Batch, context: Context) -> RowValues:
        texts = {name: getattr(self, name) for name in ("to", "cc", "bcc", "reply_to", "subject", "body", "html")}
        settings: dict[Key, Texts | None] = {(name,): each for name, each in texts.items()}
        settings["from",] = self.sender or self.smtp.sender
        settings |= {("attachments", at): each for at, each in enumerate(self.attachments) if isinstance(each, Formula)}
        return RowValues(settings, batch, context)

    def _attached(self, values: RowValues, count: int, context: Context) -> tuple[list[list[Path]], Refusals]:
        attached, refusals = [list[Path]() for _ in range(count)], Refusals()
        for at, setting in enumerate(self.attachments):
            if isinstance(setting, Path):
                for paths in attached:
                    paths.append(setting)
                continue
            given, rows = values.series(("attachments", at)), pl.int_range(count, eager=True)
            if isinstance(given.dtype, pl.List):
                given, rows = items_of(given), parents_of(given.list.len().cast(LONG).fill_null(0))
            for row, path, why in zip(rows, *checked_paths(setting, given, context), strict=True):
                if why is None:
                    attached[row].append(Path(path))
                else:
                    refusals.setdefault(row, Refusal("attachments", why))
        return attached, refusals

"""The audit log: who changed what, or tried to. No value is ever recorded."""

from datetime import datetime
from http import HTTPStatus

from pydantic import BaseModel, Field

from headrace.server.database import ServerDatabase
from headrace.server.models import MAX_ID, Moment
from headrace.state.run_summary import now

_MAX_LENGTH = 500


class AuditEntry(BaseModel):
    """One entry of the audit log."""

    id: int
    time: datetime
    user: str
    address: str
    action: str
    subject: str
    status: int | None = Field(description="The HTTP status. None while under way, or if the server died meanwhile.")


class AuditQuery(BaseModel):
    """The query for one page of the audit log, with its filters."""

    limit: int = Field(default=100, ge=1, le=1000)
    before: int | None = Field(default=None, ge=1, le=MAX_ID, description="The last `id` of the page before.")
    user: str | None = None
    action: str | None = Field(default=None, examples=["start_run"])
    search: str = Field(default="", max_length=_MAX_LENGTH, description="Text that the action or the subject has.")
    since: Moment | None = Field(default=None, description="Only entries of this time or later.")
    until: Moment | None = Field(default=None, description="Only entries before this time.")
    refused: bool = Field(default=False, description="Only requests that were refused or failed.")


class AuditLog:
    """Writes and reads the audit log in the server's database."""

    def __init__(self, db: ServerDatabase) -> None:
        self._db = db

    def record(self, user: str, address: str, action: str, subject: str, status: int | None = None) -> int:
        texts = (text[:_MAX_LENGTH] for text in (user, address, action, subject))
        with self._db.transaction() as db:
            db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", (now().isoformat(), *texts, status))
            return int(db.execute("SELECT last_insert_rowid()").fetchone()[0])

    def complete(self, entry_id: int, subject: str, status: int) -> None:
        statement = "UPDATE audit SET subject = ?, status = ? WHERE id = ?"
        self._db.change(statement, subject[:_MAX_LENGTH], status, entry_id)

    def entries(self, query: AuditQuery) -> list[AuditEntry]:
        conditions = {
            "id < ?": query.before,
            "user = ? COLLATE NOCASE": query.user,
            "action = ?": query.action,
            "instr(lower(replace(action, '_', ' ') || ' ' || action || ' ' || subject), lower(?))": query.search,
            "time >= ?": query.since and query.since.isoformat(),
            "time < ?": query.until and query.until.isoformat(),
            "status >= ?": query.refused and HTTPStatus.BAD_REQUEST.value,
        }
        given = {condition: value for condition, value in conditions.items() if value}
        statement = f"SELECT * FROM audit WHERE {' AND '.join(given) or 1} ORDER BY id DESC LIMIT ?"
        found = self._db.select(statement, *given.values(), query.limit)
        return [AuditEntry(**dict(zip(AuditEntry.model_fields, row, strict=True))) for row in found]

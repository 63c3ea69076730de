"""The models, limits and error class that all routes share."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, model_validator

from headrace.data.errors import Fault, HeadraceError

MAX_ID = 2**53
MAX_FLOW_BODY = 20 * 10**6
"""The largest body of a request that holds flows."""


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("this time is out of range") from None


Moment = Annotated[AwareDatetime, AfterValidator(_in_utc)]
"""A time that a request gives with its zone, converted to UTC."""


class ApiError(HeadraceError):
    """An error with its own HTTP status. Any other HeadraceError is a 422."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, message, headers)
        self.status, self.message, self.headers = status, message, headers

    def __str__(self) -> str:
        return self.message


class RequestBody(BaseModel):
    """The base of request bodies: immutable, with no unknown keys and no invalid Unicode."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _is_text(cls, given: Any) -> Any:
        try:
            json.dumps(given, ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError:
            raise ValueError("a text in it holds half of a character") from None
        return given


class Finding(BaseModel):
    """A fault or a warning about a flow, with its location."""

    severity: Literal["error", "warning"]
    file: str | None
    line: int | None
    step: str | None
    setting: str | None
    message: str
    hint: str | None
    excerpt: str | None

    @classmethod
    def of(cls, fault: Fault, severity: Literal["error", "warning"] = "error") -> Self:
        place, details = fault.place, fault._asdict()
        del details["place"]
        return cls(severity=severity, file=place and place.source, line=place and place.line, **details)


class ErrorResponse(BaseModel):
    """The body of an error response."""

    detail: str
    findings: list[Finding] = []

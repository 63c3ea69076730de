from collections.abc import Sequence
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import Field, model_validator

from headrace.connectors.http.auth import Token
from headrace.sdk import (
    AlwaysOnAware,
    Context,
    Duration,
    Intake,
    RunContext,
    Schema,
    Schemas,
    Size,
    Step,
    StreamingSource,
)
from headrace.sdk.data import BINARY, STRING, is_loopback


class HttpListen(StreamingSource, AlwaysOnAware):
    """Give the `body` and the `headers` of each POST or PUT request. It answers 202 once the row is on disk."""

    icon = "webhook"
    keywords = ("webhook", "endpoint", "receive", "server", "trigger")
    shown_first = ("path", "token")

    port: int = Field(ge=1, le=65535, description="The port to listen on. Each listener needs its own.")
    path: str = Field(
        default="/",
        pattern=r"^(?:/|\$\()[^?#]*$",
        description="The URL path to serve. Others get 404.",
        examples=["/events"],
    )
    host: str = Field(default="127.0.0.1", min_length=1, description="The address to listen on.", examples=["0.0.0.0"])
    token: Token | None = Field(
        default=None,
        description="The token that senders must give as `Authorization: Bearer TOKEN`. It is required unless `host` "
        "is a loopback address.",
        examples=["{secret: EVENTS_TOKEN}"],
    )
    max_size: Size = Field(default=10**7, ge=1, le=5 * 10**8, description="The largest body. A larger one gets 413.")
    binary: bool = Field(default=False, description="Give `body` as the bytes that came, instead of text.")
    keep_headers: list[str] = Field(
        default_factory=list,
        description="Headers to keep in `headers` although their names look like those of credentials.",
        examples=["[X-Routing-Key]"],
    )
    timeout: Duration = Field(default=60, gt=0, description="How long a sender may take to send its body.")
    cert: Path | None = Field(default=None, description="A certificate chain in PEM, to listen with TLS.")
    key: Path | None = Field(default=None, description="The certificate's private key, if it is in a file of its own.")

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if self.token is None and not (is_loopback(self.host) or "$(" in self.host):
            raise ValueError("other machines could reach it, so it needs a `token`\nAs in token: {secret: NAME}.")
        if self.key is not None and self.cert is None:
            raise ValueError("`key` is for a `cert`")
        return self

    @property
    def fields(self) -> Schema:
        return {"body": BINARY if self.binary else STRING, "headers": pl.Map(STRING, STRING)}

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        return {"out": self.fields}

    def always_on_fault(self, others: Sequence[Step]) -> str | None:
        taken = [(each.host, each.port) for each in others if isinstance(each, HttpListen)]
        return f"another step listens on port {self.port} too" if (self.host, self.port) in taken else None

    def serve(self, intake: Intake, context: RunContext) -> None:
        if not intake.is_draining:
            from headrace.connectors.http.server import listen

            listen(self, intake, context)

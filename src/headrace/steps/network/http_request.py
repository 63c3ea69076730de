import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Self

import polars as pl
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from headrace.connectors.http.auth import Auth
from headrace.connectors.http.paging.settings import Paging
from headrace.connectors.http.row_requests import URL_PART, RequestBuilder
from headrace.connectors.row_values import Texts
from headrace.connectors.tls import Tls
from headrace.sdk import (
    AddsFields,
    Batch,
    Batching,
    CallingStep,
    Charset,
    Context,
    Duration,
    Effects,
    Formula,
    MicroBatched,
    Outputs,
    Refusal,
    RunContext,
    Schema,
    Size,
    Suggested,
    Template,
    Writes,
    quoted,
    refused_rows,
)
from headrace.sdk.data import BINARY, LONG, STRING, units

if TYPE_CHECKING:
    from headrace.connectors.http.fetching import ResponseFields

_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_OWN_HEADERS = ("content-length", "transfer-encoding")
_ROWS_AT_ONCE = 10_000


def _address(url: str | Formula) -> str | Formula:
    return url.as_address() if isinstance(url, Formula) else url


class HttpRequest(AddsFields, CallingStep, MicroBatched):
    """Send a request: once, or once for each input row. It adds `status` and `body`, and gives a row for each page."""

    icon = "world"
    keywords = ("api", "rest", "http", "fetch", "get", "post", "download", "curl", "web service", "url")
    shown_first = ("method", "query", "headers", "body", "auth", "paging")
    acts = True

    url: Annotated[str | Formula, AfterValidator(_address)] = Field(
        description="The URL. Each `{name}` in it is replaced by that value of `path_params`, URL-encoded.",
        examples=["https://api.example.com/orders/{id}"],
    )
    path_params: dict[str, Formula] = Field(
        default_factory=dict,
        description="A formula for each `{name}` in the URL. Nil makes an error row.",
        examples=["{id: in.id}"],
    )
    method: Annotated[str, Suggested("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")] | None = Field(
        default=None, description="The HTTP method. Unless set, `POST` with a body, else `GET`."
    )
    query: dict[str, Texts] = Field(
        default_factory=dict,
        description="Query parameters, each a value or a formula. A list repeats the name, and nil leaves it out.",
        examples=["{state: open, since: {formula: in.day}}"],
    )
    headers: dict[str, Texts] = Field(
        default_factory=dict,
        description="Request headers, each a value or a formula. A list repeats the header, and nil leaves it out.",
        examples=["{X-Api-Key: {secret: API_KEY}}"],
    )
    body: Template | None = Field(
        default=None,
        description="The request's body. A mapping or a list is sent as JSON, and any part of it may be a formula. "
        "Text is sent as text, and binary as it is.",
        examples=["{id: {formula: in.id}, state: paid}"],
    )
    form: dict[str, Texts] | None = Field(default=None, description="Form fields to send instead of a `body`.")
    auth: Auth | None = Field(default=None, description="The name of a `basic`, `bearer` or `oauth2` service.")
    paging: Paging | None = Field(
        default=None,
        description="How to get further pages. `by` is `link`, `cursor`, `page` or `offset`, and goes with `param`, "
        "`next`, `next_header`, `items`, `start`, `ignore` and `max_pages` (10,000). `none` takes only the first "
        "page. Unless set, a response that announces more pages makes an error row.",
        examples=["link", "{by: cursor, next: meta.next}", "{by: page, items: data}"],
    )
    binary: bool = Field(default=False, description="Give `body` as the bytes that came, instead of text.")
    charset: Charset | None = Field(
        default=None, description="The response's encoding. Unless set, the one that it declares, or else UTF-8."
    )
    response_headers: dict[str, str] = Field(
        default_factory=dict,
        description="Fields to add, each with the name of a response header.",
        examples=["{etag: ETag}"],
    )
    accept_status: list[int] = Field(
        default_factory=list, description="Status codes outside 2xx that make no error row.", examples=["[404]"]
    )
    concurrency: int | None = Field(
        default=None,
        ge=1,
        le=256,
        description="How many requests run at once. Unless set, 8 for `GET` and `HEAD`, and 1 for other methods.",
    )
    rate_limit: Annotated[float, BeforeValidator(units.interval)] | None = Field(
        default=None,
        description="How many requests may start in a period, evenly spaced.",
        examples=["10/s", "100/15m"],
    )
    timeout: Duration = Field(default=30, gt=0, description="How long one attempt may take.")
    retries: int = Field(
        default=3,
        ge=0,
        le=100,
        description="How often to retry after a rate limit and, if it is safe to repeat, after a 5xx or a lost "
        "connection. Under `start`, unless this is set, rows wait for as long as the server is down.",
    )
    safe_to_repeat: bool | None = Field(
        default=None,
        description="Whether a request may be sent twice. Unless set, true except for `POST` and `PATCH` with no "
        "`Idempotency-Key` header.",
    )
    idempotency_key: bool = Field(
        default=False,
        description="Send the header `Idempotency-Key`, which is the same for every try of a row, also after a crash.",
    )
    max_wait: Duration = Field(default=300, description="The longest `Retry-After` to wait. More is an error row.")
    max_size: Size = Field(
        default=64 * 10**6, gt=0, le=2**30, description="The largest response, uncompressed. More is an error row."
    )
    tls: Tls = Field(
        default_factory=Tls,
        description="TLS settings: `ca` for a private authority; `cert`, `key` and `key_password` for a client "
        "certificate.",
        examples=["{ca: ./ca.pem}"],
    )

    @field_validator("method")
    @classmethod
    def _is_a_method(cls, method: str) -> str:
        if not re.fullmatch("[A-Za-z]+", method):
            raise ValueError(f"{quoted(method)} is not a method such as GET or POST")
        return method.upper()

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, Texts]) -> dict[str, Texts]:
        for name in headers:
            if not re.fullmatch(_TOKEN, name) or name.lower() in _OWN_HEADERS:
                raise ValueError(f"{quoted(name)} is not the name of a header that can be set")
        return headers

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.body is not None and self.form is not None:
            raise ValueError("it can send a `body` or a `form`, but not both")
        if self.auth is not None and "authorization" in map(str.lower, self.headers):
            raise ValueError("`auth` sets the header Authorization, and so does `headers`")
        if self.idempotency_key and (self.follows_pages or "idempotency-key" in map(str.lower, self.headers)):
            raise ValueError("`idempotency_key` goes neither with `paging` nor with that header in `headers`")
        if not self.response_headers.keys().isdisjoint(["status", "body"]):
            raise ValueError("it adds `status` and `body` itself, so `response_headers` needs other names")
        if self.paging and self.paging.is_counted and self.paging.param_name in self.query:
            hint = "Set `start` in `paging` instead."
            raise ValueError(f"paging sets {self.paging.param_name}, and so does `query`\n{hint}")
        return self

    @property
    def verb(self) -> str:
        return self.method or ("GET" if self.body is None and self.form is None else "POST")

    @property
    def only_reads(self) -> bool:
        return self.verb in ("GET", "HEAD", "OPTIONS")

    @property
    def follows_pages(self) -> bool:
        return self.paging is not None and self.paging.by != "none"

    def batching(self) -> Batching:
        """Commits often unless it only reads, as a crash repeats the requests of all uncommitted rows."""
        least = self.concurrency or 1
        return Batching(rows_per_commit=(least, _ROWS_AT_ONCE if self.only_reads else max(100, least)))

    def check(self, context: Context) -> None:
        if isinstance(self.url, Formula):
            return
        if not re.match(r"(?i)https?://|\$\(", self.url):
            context.refuse(context.fault(("url",), "it must start with http:// or https://"))
        parts = URL_PART.findall(self.url)
        for name in (name for name in parts if name not in self.path_params):
            hint = f"Give it one, as in path_params: {{{name}: in.{name}}}. For a brace itself, write %7B or %7D."
            context.refuse(context.fault(("url",), f"{{{name}}} has no value", hint))
        for name in self.path_params.keys() - parts if "$(" not in self.url else ():
            context.refuse(context.fault(("path_params", name), f"the URL has no {{{name}}}"))

    def effects(self) -> Effects:
        writes = Writes.NOTHING if self.only_reads else Writes.CUMULATIVE
        return Effects(writes, errors_lose_input=self.follows_pages or not self.input_gates())

    def schema_for(self, batch: Batch, context: Context) -> Schema:
        RequestBuilder(self, batch, RunContext.of(context))
        return self._outputs(batch, [], context)["out"].schema

    def call(self, batches: Iterable[Batch], context: RunContext) -> Iterator[Outputs]:
        from headrace.connectors.http.fetching import PageFetcher

        errors, max_rows = 0, min(_ROWS_AT_ONCE, context.engine.batch_rows)
        with closing(PageFetcher(self, context)) as fetcher:
            for whole in batches:
                self.schema_for(whole.cleared(), context)
                for batch in whole.slices(_ROWS_AT_ONCE):
                    pending, size = list[tuple[int, "ResponseFields | Refusal"]](), 0
                    for row, outcome in fetcher.outcomes(batch):
                        if len(pending) >= max_rows or size >= context.engine.batch_bytes:
                            yield self._outputs(batch, pending, context)
                            pending, size = [], 0
                        pending.append((row, outcome))
                        if isinstance(outcome, Refusal):
                            errors += 1
                        else:
                            size += len(outcome.body)
                        if errors > context.max_errors:
                            break
                    yield self._outputs(batch, pending, context)
                    if errors > context.max_errors:
                        return

    def _outputs(
        self, batch: Batch, outcomes: Sequence[tuple[int, "ResponseFields | Refusal"]], context: Context
    ) -> Outputs:
        pages = [(row, each) for row, each in outcomes if not isinstance(each, Refusal)]
        fields = {
            "status": pl.Series([page.status for _, page in pages], dtype=LONG),
            "body": pl.Series([page.body for _, page in pages], dtype=BINARY if self.binary else STRING),
        }
        for at, name in enumerate(self.response_headers):
            fields[name] = pl.Series([page.headers[at] for _, page in pages], dtype=STRING)
        answered = batch.gather(pl.Series([row for row, _ in pages], dtype=LONG))
        return {
            "out": self.with_added(answered, fields, context),
            "error": refused_rows(batch, {row: each for row, each in outcomes if isinstance(each, Refusal)}, context),
        }

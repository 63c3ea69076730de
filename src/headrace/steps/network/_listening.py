"""The server of an `http_listen` step. The requests that arrive together share one commit."""

import asyncio
import hmac
import logging
import re
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import polars as pl
import uvicorn

from headrace.data.errors import CancelledError, PassingError, RunError, reason
from headrace.data.flat import grouped
from headrace.data.types import LONG, STRING
from headrace.flow.context import Context
from headrace.flow.step import Intake
from headrace.steps.network.http_listen import is_loopback

if TYPE_CHECKING:
    from headrace.steps.network.http_listen import HttpListen

Headers = tuple[tuple[bytes, bytes], ...]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]

_CREDENTIALS = re.compile("authorization|cookie|token|secret|password|api-?key|auth-?key|jwt|session", re.IGNORECASE)
_ACCEPTED = {"type": "http.response.start", "status": 202, "headers": [(b"content-length", b"0")]}
_END = {"type": "http.response.body"}
_ADVICE = {401: (b"www-authenticate", b"Bearer"), 405: (b"allow", b"POST, PUT"), 503: (b"retry-after", b"1")}
_BODIES_IN_MEMORY = 256 * 10**6
_LONGEST_STOP = 2


class _RefusalError(Exception):
    def __init__(self, status: int, why: str) -> None:
        self.status, self.why = status, why


def listen(step: "HttpListen", intake: Intake, context: Context) -> None:
    if step.token is not None:
        context.opened.secrets.add(step.token)
    config = uvicorn.Config(
        _Listener(step, intake).handle,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.CRITICAL,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_LONGEST_STOP,
        ssl_certfile=step.cert,
        ssl_keyfile=step.key,
    )
    try:
        config.load()
    except OSError as error:
        raise RunError(f"cannot use its `cert` and `key`: {reason(error)}") from None
    try:
        family, _, _, _, address = socket.getaddrinfo(step.host, step.port, type=socket.SOCK_STREAM)[0]
        listening = socket.create_server(address, family=family, backlog=config.backlog)
    except (OSError, UnicodeError) as error:
        why = reason(error).partition(" (while")[0] if isinstance(error, OSError) else "that is no host's name"
        raise RunError(f"cannot listen on {step.host}, port {step.port}: {why}") from None
    server = uvicorn.Server(config)

    def stop() -> None:
        server.should_exit = intake.wait(None)

    threading.Thread(target=stop, daemon=True).start()
    host = f"[{step.host}]" if ":" in step.host else step.host
    context.say("info", f"listening on http{'s' * bool(step.cert)}://{host}:{step.port}{step.path}")
    with listening:
        server.run([listening])


class _Listener:
    def __init__(self, step: "HttpListen", intake: Intake) -> None:
        self._step, self._intake = step, intake
        self._paths = {step.path.rstrip("/"), step.path.rstrip("/") + "/"}
        self._expected = step.token and step.token.encode()
        self._waiting: list[tuple[str | bytes, Headers, asyncio.Future[bool]]] = []
        self._held = 0
        """The bytes of the bodies that are not on disk yet."""
        # A sender's headers are much the same each time.
        self._vetted = lru_cache(maxsize=256)(self._vet)
        self._as_maps = lru_cache(maxsize=1)(_as_maps)

    async def handle(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        body = bytearray()
        try:
            if scope["path"] not in self._paths:
                raise _RefusalError(404, "nothing listens at this path")
            if scope["method"] not in ("POST", "PUT"):
                raise _RefusalError(405, "only POST and PUT are taken")
            charset, size = self._vetted(headers := tuple(scope["headers"]))
            if not self._intake.has_room():
                raise _RefusalError(503, "too many rows are waiting; try again")
            if not await self._receive(body, size, receive):
                return
            if not await self._stored(self._content(body, charset), headers):
                raise _RefusalError(503, "it could not be stored; try again")
            await send(_ACCEPTED)
            await send(_END)
        except _RefusalError as refusal:
            await _refuse(refusal, send)
        finally:
            self._held -= len(body)

    def _vet(self, headers: Headers) -> tuple[str, int]:
        """The body's charset, and its size if that is given."""
        given = dict(headers)
        if self._expected:
            scheme, _, token = given.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._expected):
                raise _RefusalError(401, "it needs the header Authorization: Bearer TOKEN")
        elif b"origin" in given:
            # Any page that the user has open could otherwise post to this machine.
            origin = re.fullmatch(rb"https?://\[?(.*?)\]?(?::[0-9]+)?", given[b"origin"])
            if not (origin and is_loopback(origin[1].decode("latin-1"))):
                raise _RefusalError(403, "a web page from elsewhere may post only to a listener that has a token")
        if (size := int(given.get(b"content-length", 0))) > self._step.max_size:
            raise self._too_large()
        if not self._step.binary and given.get(b"content-encoding", b"identity").lower() != b"identity":
            raise _RefusalError(415, "a compressed body is not taken")
        charset = re.search(rb'(?i);\s*charset="?([\w.:-]+)', given.get(b"content-type", b""))
        return charset[1].decode() if charset else "utf-8", size

    async def _receive(self, body: bytearray, size: int, receive: Receive) -> bool:
        """False if the sender has gone."""
        try:
            async with asyncio.timeout(self._step.timeout):
                while (message := await receive())["type"] == "http.request":
                    body += message["body"]
                    self._held += len(message["body"])
                    if len(body) > self._step.max_size:
                        raise self._too_large()
                    if self._held > max(_BODIES_IN_MEMORY, 2 * self._step.max_size):
                        raise _RefusalError(503, "too much is arriving at once; try again")
                    if not message["more_body"]:
                        return True
        except TimeoutError:
            raise _RefusalError(408, f"the body took longer than {self._step.timeout:g}s") from None
        return False

    def _content(self, body: bytearray, charset: str) -> str | bytes:
        if self._step.binary:
            return bytes(body)
        try:
            text = body.decode(charset)
            # Some codecs give halves of characters, which no row can hold.
            return text if text.isascii() else text.encode().decode("utf-8-sig")
        except (LookupError, ValueError):
            raise _RefusalError(415, f"the body is not text in {charset}") from None

    def _stored(self, content: str | bytes, headers: Headers) -> "asyncio.Future[bool]":
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._commit_when_all_have_come, 1)
        self._waiting.append((content, headers, stored := loop.create_future()))
        return stored

    def _commit_when_all_have_come(self, count: int) -> None:
        """Each sender waits for its answer, so the loop soon has a round in which no more come."""
        if count < len(self._waiting) < 10_000:
            asyncio.get_running_loop().call_soon(self._commit_when_all_have_come, len(self._waiting))
            return
        (contents, headers, futures), self._waiting = zip(*self._waiting, strict=True), []
        is_stored = False
        try:
            numbers: dict[Headers, int] = {}
            places = pl.Series([numbers.setdefault(each, len(numbers)) for each in headers], dtype=pl.UInt32)
            maps = self._as_maps(tuple(numbers)).gather(places)
            self._intake.give(pl.DataFrame([pl.Series("body", contents, self._step.fields["body"]), maps]))
            is_stored = True
        except (PassingError, CancelledError):
            pass
        finally:
            for future in futures:
                if not future.done():
                    future.set_result(is_stored)

    def _too_large(self) -> _RefusalError:
        return _RefusalError(413, f"the body is larger than {self._step.max_size:,} bytes")


def _as_maps(requests: tuple[Headers, ...]) -> pl.Series:
    """A name that comes again has its values joined by commas, as RFC 9110 has it."""
    names, values, sizes = list[str](), list[str](), list[int]()
    for headers in requests:
        own: dict[str, str] = {}
        for raw, value in headers:
            if (name := _kept_name(raw)) is not None:
                text = value.decode(errors="backslashreplace")
                own[name] = f"{own[name]}, {text}" if name in own else text
        names += own
        values += own.values()
        sizes.append(len(own))
    pairs = pl.DataFrame([pl.Series("key", names, STRING), pl.Series("value", values, STRING)]).to_struct()
    return grouped(pairs, pl.Series(sizes, dtype=LONG)).cast(pl.Map(STRING, STRING)).alias("headers")


@lru_cache(maxsize=1024)
def _kept_name(name: bytes) -> str | None:
    return None if _CREDENTIALS.search(text := name.decode("latin-1")) else text


async def _refuse(refusal: _RefusalError, send: Send) -> None:
    body = f"{refusal.why}\n".encode()
    headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"content-length", b"%d" % len(body))]
    headers += [_ADVICE[refusal.status]] if refusal.status in _ADVICE else []
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})

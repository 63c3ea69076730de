"""Requests side by side, and their answers in the order of their rows."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from headrace.data.batch import Batch
from headrace.data.errors import quoted
from headrace.data.text import escape_controls
from headrace.flow.context import Context, Level
from headrace.flow.refusals import Refusal, RefusedError
from headrace.services.http.client import Answer, Client, Policy, Request
from headrace.services.http.paging import Pages
from headrace.steps.network._requests import Requests

if TYPE_CHECKING:
    from headrace.steps.network.http_request import HttpRequest

_TICK = 0.1


class Page(NamedTuple):
    status: int
    body: str | bytes
    headers: list[str | None]


class _Task(NamedTuple):
    row: int
    pages: Pages | None
    future: "Future[tuple[Page | None, Request | None]]"


class Fetching:
    def __init__(self, step: "HttpRequest", context: Context) -> None:
        self._step, self._context = step, context
        policy = Policy(
            step.timeout,
            step.retries,
            step.max_wait,
            step.max_size,
            step.rate_limit or 0,
            step.safe_to_repeat,
            step.accept_status,
        )
        credentials = context.opened.get(step.auth) if step.auth else None
        self._client = Client(policy, step.tls, context.opened.secrets, credentials, self._say)
        concurrency = step.concurrency or (8 if step.only_reads else 1)
        self._threads = ThreadPoolExecutor(concurrency)
        # A request that has an effect is not sent ahead, in case the one before it fails the run.
        self._ahead = concurrency * (2 if step.only_reads else 1)

    def close(self) -> None:
        self._client.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def outcomes(self, batch: Batch) -> Iterator[tuple[int, Page | Refusal]]:
        """Each with the index of its row."""
        requests, rows, tasks = Requests(self._step, batch, self._context), iter(range(len(batch))), deque[_Task]()
        while True:
            for row in islice(rows, self._ahead - len(tasks)):
                pages = Pages(self._step.paging, self._warn) if self._step.paging else None
                tasks.append(_Task(row, pages, self._first(requests, row, pages)))
            if not tasks:
                return
            row, pages, future = tasks.popleft()
            while not future.done():
                self._context.room.check()
                wait([future], _TICK)
            self._context.room.check()
            try:
                page, following = future.result()
            except RefusedError as error:
                yield row, error.refusal._replace(message=self._context.opened.secrets.mask(str(error)))
                continue
            if following is not None:
                tasks.appendleft(_Task(row, pages, self._threads.submit(self._fetch, following, pages)))
            if page is not None:
                yield row, page

    def _first(self, requests: Requests, row: int, pages: Pages | None) -> "Future[tuple[Page | None, Request | None]]":
        try:
            request = requests.of(row)
        except RefusedError as error:
            failed = Future[tuple[Page | None, Request | None]]()
            failed.set_exception(error)
            return failed
        if not self._step.only_reads:
            self._context.opened.note_lasting(f"The requests that step {self._context.step} sent cannot be taken back.")
        return self._threads.submit(self._fetch, pages.first(request) if pages else request, pages)

    def _fetch(self, request: Request, pages: Pages | None) -> tuple[Page | None, Request | None]:
        answer = self._client.send(request)
        is_given, following = pages.after(request, answer) if pages else (True, None)
        headers = [answer.response.headers.get(name) for name in self._step.response_headers.values()]
        return Page(answer.status, self._body(answer), headers) if is_given else None, following

    def _body(self, answer: Answer) -> str | bytes:
        if self._step.binary:
            return answer.body
        charset = self._step.charset or answer.response.charset_encoding or "utf-8"
        try:
            return answer.body.decode(charset).encode().decode("utf-8-sig")
        except (LookupError, ValueError):
            why = f"is not text in {quoted(charset)}; set `charset`, or `binary: true`"
            raise RefusedError(f"the answer to {answer.request} {why}", "body") from None

    def _warn(self, message: str) -> None:
        self._context.kept(message, lambda: self._context.say("warning", escape_controls(message)))

    def _say(self, message: str, is_unusual: bool) -> None:
        level: Level = "info" if is_unusual else "debug"
        if self._context.log.wants(level):
            self._context.say(level, escape_controls(message))

"""How an answer says that there is more."""

import json
from collections.abc import Callable
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import quote, unquote_plus, urlencode

from pydantic import Field, model_validator

from headrace.data.errors import quoted
from headrace.flow.refusals import RefusedError
from headrace.flow.settings import Settings

if TYPE_CHECKING:
    from headrace.services.http.client import Answer, Request

_ABSENT = object()


class Paging(Settings):
    shorthand = "by"

    by: Literal["link", "cursor", "page", "offset"] = Field(description="What leads to the next page.")
    param: str | None = Field(default=None, description="The query's parameter. Unless set, it is named as `by` is.")
    next: str | None = Field(default=None, description="Where in the JSON the cursor or the next URL is: `meta.next`.")
    items: str = Field(default="", description="Where in the JSON the list is, whose end ends the pages.")
    start: int | None = Field(default=None, description="The first page (1) or offset (0).")
    max_pages: int = Field(default=10_000, ge=1, description="A row that has more is an error row.")

    @model_validator(mode="after")
    def _suits_the_way(self) -> Self:
        if self.by == "cursor" and self.next is None:
            raise ValueError("it needs `next`: where the cursor is in the answer, as in meta.next_cursor")
        is_counted = self.by in ("page", "offset")
        for setting, suits in {
            "param": self.by != "link",
            "next": not is_counted,
            "items": is_counted,
            "start": is_counted,
        }.items():
            if getattr(self, setting) not in (None, "") and not suits:
                raise ValueError(f"`{setting}` has no meaning for paging by {self.by}")
        return self


class Pages:
    """Those of one row."""

    def __init__(self, paging: Paging, warn: Callable[[str], None]) -> None:
        self._paging = paging
        self._warn = warn
        self._param = paging.param or paging.by
        self._number = (paging.by == "page") * 1 if paging.start is None else paging.start
        self._seen: set[bytes] = set()

    def first(self, request: "Request") -> "Request":
        return self._with(request, self._number) if self._paging.by in ("page", "offset") else request

    def after(self, request: "Request", answer: "Answer") -> tuple[bool, "Request | None"]:
        """Whether the answer is a page to give, and the request for the next. An empty page is given only if first."""
        paging, is_first = self._paging, not self._seen
        if paging.by in ("page", "offset"):
            items = _found(answer, paging.items) if answer.status != 204 and answer.status < 300 else []
            if not isinstance(items, list):
                where = (
                    f"there is no list at {quoted(paging.items)} in the answer"
                    if paging.items
                    else "the answer is no list"
                )
                raise RefusedError(f"{where} to {request}; `items` says where a page's list is", "paging")
            if not items:
                return is_first, None
            self._count(request)
            self._note(json.dumps(items), request)
            self._number += 1 if paging.by == "page" else len(items)
            return True, self._with(request, self._number)
        self._count(request)
        following = (
            answer.response.links.get("next", {}).get("url") if paging.next is None else _found(answer, paging.next)
        )
        if following is _ABSENT and is_first and answer.status == 200:
            self._warn(f"a first page has nothing at {quoted(paging.next or '')}, so it is taken for the last too")
        if following is _ABSENT or following is None or following is False or following == "":
            return True, None
        if not isinstance(following, str | int):
            raise RefusedError(f"the value at {quoted(paging.next or '')} is neither text nor a number", "paging")
        self._note(str(following), request)
        return True, self._with(request, following) if paging.by == "cursor" else answer.request.led_to(str(following))

    def _with(self, request: "Request", value: object) -> "Request":
        return request._replace(url=with_query(request.url, [(self._param, str(value))]))

    def _note(self, mark: str, request: "Request") -> None:
        digest = blake2b(mark.encode(errors="replace"), digest_size=16).digest()
        if digest in self._seen:
            raise RefusedError(f"{request} gives the same page again, so the pages would never end", "paging")
        self._seen.add(digest)

    def _count(self, request: "Request") -> None:
        if len(self._seen) >= self._paging.max_pages:
            raise RefusedError(f"{request} has more than `max_pages`, {self._paging.max_pages:,}", "paging")


def with_query(url: Any, pairs: list[tuple[str, str]]) -> Any:
    """The rest of the URL's own query stays exactly as it is written, which a signed one needs."""
    names = {name for name, _ in pairs}
    own = [part for part in url.query.decode().split("&") if part and unquote_plus(part.partition("=")[0]) not in names]
    return url.copy_with(query="&".join([*own, urlencode(pairs, quote_via=quote)]).encode()) if pairs else url


def _found(answer: "Answer", way: str) -> object:
    if answer.status == 204 or answer.status >= 300:
        return _ABSENT
    try:
        value = json.loads(answer.body, parse_float=str)
    except (ValueError, RecursionError):
        raise RefusedError(
            f"the answer to {answer.request} is not JSON, so its next page is not known", "paging"
        ) from None
    # A name such as @odata.nextLink has a dot of its own.
    for name in [way] if isinstance(value, dict) and way in value else filter(None, way.split(".")):
        if isinstance(value, list) and name.lstrip("-").isdecimal():
            value = value[int(name)] if -len(value) <= int(name) < len(value) else None
        elif value is not None:
            value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value

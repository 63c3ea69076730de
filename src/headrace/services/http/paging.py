"""How an answer says that there is more."""

import json
import re
from collections.abc import Callable
from difflib import get_close_matches
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from headrace.data.errors import quoted
from headrace.flow.refusals import RefusedError
from headrace.flow.settings import Settings

if TYPE_CHECKING:
    from headrace.services.http.request import Answer, Request

_ABSENT = object()
# RFC 8288. httpx2's own reading cuts a URL at a semicolon, and misses a `rel` that has several words.
_LINK = re.compile(r"""<([^>]*)>((?:[^",<]|"(?:[^"\\]|\\.)*")*)""")
_PARAMETER = re.compile(r""";\s*([^=;\s]+)\s*(?:=\s*("(?:[^"\\]|\\.)*"|[^;]*))?""")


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
        is_counted = self.is_counted
        for setting, suits in {
            "param": self.by != "link",
            "next": not is_counted,
            "items": is_counted,
            "start": is_counted,
        }.items():
            if getattr(self, setting) not in (None, "") and not suits:
                raise ValueError(f"`{setting}` has no meaning for paging by {self.by}")
        return self

    @property
    def is_counted(self) -> bool:
        return self.by in ("page", "offset")

    @property
    def own_param(self) -> str:
        return self.param or self.by


class Pages:
    """Those of one row."""

    def __init__(self, paging: Paging, warn: Callable[[str], None]) -> None:
        self._paging = paging
        self._warn = warn
        self._number = {"page": 1}.get(paging.by, 0) if paging.start is None else paging.start
        self._count = 0
        self._seen: set[bytes] = set()

    def first(self, request: "Request") -> "Request":
        if not self._paging.is_counted:
            return request
        if self._paging.own_param in request.url.params:
            raise RefusedError(f"its query has {self._paging.own_param}, which paging sets; use `start`", "paging")
        return self._with(request, self._number)

    def after(self, request: "Request", answer: "Answer") -> tuple[bool, "Request | None"]:
        """Whether the answer is a page to give, and the request for the next. An empty page is given only if first."""
        paging = self._paging
        self._count += 1
        if answer.status >= 300:
            return True, None
        if answer.status == 204 or (paging.is_counted and not (items := self._items(request, answer))):
            return self._count == 1, None
        if self._count > paging.max_pages:
            raise RefusedError(f"{request} has more than `max_pages`, {paging.max_pages:,}", "paging")
        if paging.is_counted:
            self._note(json.dumps(items), request)
            self._number += 1 if paging.by == "page" else len(items)
            return True, self._with(request, self._number)
        if (following := self._following(answer)) is None:
            return True, None
        self._note(following, request)
        return True, self._with(request, following) if paging.by == "cursor" else answer.request.led_to(following)

    def _items(self, request: "Request", answer: "Answer") -> list[Any]:
        if not isinstance(items := _found(answer, self._paging.items), list):
            what = f"has no list at {quoted(self._paging.items)}" if self._paging.items else "is not a list"
            raise RefusedError(f"the answer to {request} {what}; `items` says where a page's list is", "paging")
        return items

    def _following(self, answer: "Answer") -> str | None:
        way = self._paging.next
        found = _next_link(answer) if way is None else _found(answer, way)
        if found is _ABSENT and self._count == 1:
            if way is not None and (meant := _near_key(answer, way)):
                message = f"the answer has nothing at {quoted(way)}; did you mean {quoted(meant)}?"
                raise RefusedError(message, "paging")
            lack = "no Link header" if way is None else f"nothing at {quoted(way)}"
            self._warn(f"a first page has {lack}, so it is taken for the last too")
        if found is _ABSENT or found is None or found is False or found == "":
            return None
        if type(found) not in (str, int):
            raise RefusedError(f"the value at {quoted(way or '')} is neither text nor a number", "paging")
        return str(found)

    def _with(self, request: "Request", value: object) -> "Request":
        return request.with_query([(self._paging.own_param, str(value))])

    def _note(self, mark: str, request: "Request") -> None:
        digest = blake2b(mark.encode(errors="replace"), digest_size=16).digest()
        if digest in self._seen:
            raise RefusedError(f"{request} gives the same page again, so the pages would never end", "paging")
        self._seen.add(digest)


def _near_key(answer: "Answer", way: str) -> str | None:
    """An only page may lack the key, but then has no value under one that is spelled nearly alike."""
    above, _, last = way.rpartition(".")
    if not isinstance(beside := _found(answer, above), dict):
        return None
    filled = [key for key, value in beside.items() if value and type(value) in (str, int)]
    return next(iter(get_close_matches(last, filled, cutoff=0.85)), None)


def _next_link(answer: "Answer") -> object:
    if (header := answer.response.headers.get("link")) is None:
        return _ABSENT
    for url, parameters in _LINK.findall(header):
        relations = (value for name, value in _PARAMETER.findall(parameters) if name.lower() == "rel")
        if "next" in next(relations, "").replace('"', " ").lower().split():
            return url
    return None


def _found(answer: "Answer", way: str) -> object:
    try:
        value = json.loads(answer.body, parse_float=str)
    except (ValueError, RecursionError):
        message = f"the answer to {answer.request} is not JSON, so its next page is not known"
        raise RefusedError(message, "paging") from None
    while way and value is not None:
        # A name such as @odata.nextLink has a dot of its own.
        name, _, way = (way, "", "") if isinstance(value, dict) and way in value else way.partition(".")
        if isinstance(value, list) and re.fullmatch("-?[0-9]{1,9}", name):
            value = value[int(name)] if -len(value) <= int(name) < len(value) else None
        else:
            value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value

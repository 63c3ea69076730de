"""Every route says what it needs. That is checked before its body is read, and a change is audited."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from headrace.server.access.door import address_of
from headrace.server.access.roles import Grant, Person, Role
from headrace.server.answers import DeniedError, Failure
from headrace.server.failures import EXPECTED, answer_to
from headrace.server.site import Site

_MOST_FOR_STRANGERS = 2**14


def needs(
    role: Role | Literal["nobody"], *grants: Grant, is_audited: bool | None = None, **more: Any
) -> dict[str, Any]:
    """A route's options. Unless it says otherwise, any method but GET is taken to change something."""
    is_open = role == "nobody"
    extra: dict[str, Any] = {"x-role": role, "x-grants": list(grants)}
    extra["security"] = [] if is_open else [{"token": []}, {"bearer": []}]
    extra |= {} if is_audited is None else {"x-audited": is_audited}
    return {"openapi_extra": extra, **({"max_body_size": _MOST_FOR_STRANGERS} if is_open else {}), **more}


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_Guarded, responses={"4XX": {"model": Failure}, "5XX": {"model": Failure}})


def about(request: Request, subject: str) -> None:
    """For the audit log, where the path does not tell what is changed."""
    request.state.subject = subject


class _Guarded(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, extra = super().get_route_handler(), self.openapi_extra or {}
        role, grants = extra["x-role"], extra["x-grants"]
        is_audited = extra.get("x-audited", "GET" not in (self.methods or ()))
        if role == "nobody":
            return handle

        async def allowed(request: Request, person: Person) -> Response:
            if not person.is_at_least(role):
                raise DeniedError(403, f"this needs the role {role}, and {person.name} is {person.role}")
            for grant in (grant for grant in grants if grant not in person.grants):
                raise DeniedError(403, f"this needs the grant `{grant}`")
            return await handle(request)

        async def guarded(request: Request) -> Response:
            door = (site := await _site(request)).door
            token = door.token_of(request)
            person = (
                await run_in_threadpool(door.holder_of, token) if door.may_wait_for(token) else door.holder_of(token)
            )
            request.state.person = person
            if not is_audited:
                return await allowed(request, person)
            if person.is_at_least("operator") and not person.may_run_code:
                site.files.note_stranger()
            # It is recorded first, so that no change can go unrecorded.
            about(request, subject := " ".join(request.path_params.values()))
            number = await run_in_threadpool(door.audit.record, person.name, address_of(request), self.name, subject)
            try:
                response = await allowed(request, person)
            except EXPECTED as error:
                response = answer_to(error, person.is_at_least("dev"))
            await run_in_threadpool(door.audit.complete, number, request.state.subject, response.status_code)
            return response

        return guarded


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _asker(request: Request) -> Person:
    person: Person = request.state.person
    return person


TheSite = Annotated[Site, Depends(_site)]
Asker = Annotated[Person, Depends(_asker)]

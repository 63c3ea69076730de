"""Authorisation and auditing of routes. Each declares a role and grants, checked before its body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from headrace.server.access.authenticator import address_of
from headrace.server.access.roles import Grant, Principal, Role
from headrace.server.error_responses import EXPECTED_ERRORS, error_response
from headrace.server.models import ApiError, ErrorResponse
from headrace.server.site import ServerState

_MAX_ANONYMOUS_BODY = 2**14


def needs(
    role: Role | Literal["nobody"], *grants: Grant, is_audited: bool | None = None, **more: Any
) -> dict[str, Any]:
    """A route's options, with the role and grants that it requires. By default, any method but GET is audited."""
    is_open = role == "nobody"
    extra: dict[str, Any] = {"x-role": role, "x-grants": list(grants)}
    extra["security"] = [] if is_open else [{"token": []}, {"bearer": []}]
    extra |= {} if is_audited is None else {"x-audited": is_audited}
    return {"openapi_extra": extra, **({"max_body_size": _MAX_ANONYMOUS_BODY} if is_open else {}), **more}


def new_router(tag: str) -> APIRouter:
    error_body = {"model": ErrorResponse}
    return APIRouter(tags=[tag], route_class=_GuardedRoute, responses={"4XX": error_body, "5XX": error_body})


def audit_as(request: Request, subject: str) -> None:
    """Sets the subject of the request's audit entry, for when the path does not show what is changed."""
    request.state.subject = subject


class _GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, extra = super().get_route_handler(), self.openapi_extra or {}
        role, grants = extra["x-role"], extra["x-grants"]
        is_audited = extra.get("x-audited", "GET" not in (self.methods or ()))
        if role == "nobody":
            return handle

        async def allowed(request: Request, principal: Principal) -> Response:
            if not principal.is_at_least(role):
                raise ApiError(403, f"this needs the role {role}, and {principal.name} is {principal.role}")
            for grant in (grant for grant in grants if grant not in principal.grants):
                raise ApiError(403, f"this needs the grant `{grant}`")
            return await handle(request)

        async def guarded(request: Request) -> Response:
            auth = (site := await _site(request)).auth
            token = auth.token_of(request)
            if auth.needs_provider(token):
                principal = await run_in_threadpool(auth.principal_of, token)
            else:
                principal = auth.principal_of(token)
            request.state.principal = principal
            if not is_audited:
                return await allowed(request, principal)
            if request.method != "GET" and principal.is_at_least("operator") and not principal.may_run_code:
                site.files.record_untrusted_user()
            # It is recorded first, so that no change can go unrecorded.
            subject = " ".join([*request.path_params.values(), *request.query_params.getlist("path")[-1:]])
            address = address_of(request)
            audit_as(request, subject)
            entry_id = await run_in_threadpool(auth.audit.record, principal.name, address, self.name, subject)
            try:
                response = await allowed(request, principal)
            except EXPECTED_ERRORS as error:
                response = error_response(error, principal.is_at_least("dev"))
            await run_in_threadpool(auth.audit.complete, entry_id, request.state.subject, response.status_code)
            return response

        return guarded


async def _site(request: Request) -> ServerState:
    site: ServerState = request.app.state.site
    return site


async def _caller(request: Request) -> Principal:
    principal: Principal = request.state.principal
    return principal


TheSite = Annotated[ServerState, Depends(_site)]
Caller = Annotated[Principal, Depends(_caller)]

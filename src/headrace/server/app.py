"""Assembles the routes into the ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio.to_thread
from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp

from headrace import __version__
from headrace.server.access.origin_middleware import OriginMiddleware
from headrace.server.error_responses import EXPECTED_ERRORS, error_response
from headrace.server.routes import (
    always_on,
    auth,
    bundles,
    data_files,
    drafts,
    drivers,
    editor,
    flows,
    monitoring,
    outputs,
    overview,
    project,
    queues,
    reference,
    renames,
    reruns,
    rows,
    runs,
    secrets,
    usages,
    users,
)
from headrace.server.site import ServerState

_MAX_BODY = 10**6
# More than can ever wait for workers and for password checks together.
_THREADS = 256
_SCHEMES = {
    "token": {
        "type": "oauth2",
        "flows": {name: {"tokenUrl": "/api/token", "scopes": {}} for name in ("password", "clientCredentials")},
    },
    "bearer": {"type": "http", "scheme": "bearer", "description": "An access token of the OIDC provider."},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        described = super().openapi()
        described["components"]["securitySchemes"] = _SCHEMES
        return described


def new_api() -> FastAPI:
    api = _Api(
        title="Headrace",
        version=__version__,
        openapi_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        max_body_size=_MAX_BODY,
        lifespan=_lifespan,
        exception_handlers=dict.fromkeys(EXPECTED_ERRORS, _handle_error),
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    flow_routes = (flows, renames, usages, bundles, drafts, runs, reruns, rows, outputs, always_on, queues)
    project_routes = (project, data_files, secrets, users, drivers)
    for part in (auth, *flow_routes, *project_routes, reference, overview, monitoring, editor):
        api.include_router(part.router)
    return api


def app_of(site: ServerState) -> ASGIApp:
    api = new_api()
    api.state.site = site
    return OriginMiddleware(api, site.url)


@asynccontextmanager
async def _lifespan(_api: FastAPI) -> AsyncIterator[None]:
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    yield


async def _handle_error(request: Request, error: Exception) -> Response:
    return error_response(
        error, may_edit=hasattr(request.state, "principal") and request.state.principal.is_at_least("dev")
    )

"""Every route with every role, against one table."""

import re

import pytest
from fastapi.routing import iter_route_contexts
from server_support import USERS

from headrace.server.app import new_api
from headrace.server.routes.guard import new_router

ANYONE = {None, *USERS}
SIGNED_IN = set(USERS)
OPERATORS = {"operator", "dev", "blind", "coder", "admin"}
DEVS = {"dev", "blind", "coder", "admin"}
READERS = {"analyst", "dev", "coder", "admin"}
ADMINS = {"admin"}

ALLOWED = {
    "GET /": ANYONE,
    "GET /assets/{name}": ANYONE,
    "GET /health": ANYONE,
    "POST /api/token": ANYONE,
    "GET /api/auth/ways": ANYONE,
    "POST /api/auth/login": ANYONE,
    "POST /api/auth/logout": ANYONE,
    "GET /api/auth/link": ANYONE,
    "GET /api/auth/oidc/login": ANYONE,
    "GET /api/auth/oidc/callback": ANYONE,
    "GET /metrics": SIGNED_IN,
    "GET /api/openapi.json": SIGNED_IN,
    "GET /api/me": SIGNED_IN,
    "PUT /api/me/password": SIGNED_IN,
    "GET /api/flows": SIGNED_IN,
    "GET /api/flows/{flow}": SIGNED_IN,
    "PUT /api/flows/{flow}": DEVS,
    "DELETE /api/flows/{flow}": DEVS,
    "POST /api/renames": DEVS,
    "POST /api/drafts/rename": DEVS,
    "POST /api/usages": DEVS,
    "GET /api/bundles/{flow}": DEVS,
    "POST /api/bundles": DEVS,
    "POST /api/drafts/edit": DEVS,
    "POST /api/drafts/write": DEVS,
    "POST /api/drafts/check": DEVS,
    "POST /api/drafts/complete": DEVS,
    "POST /api/drafts/detect": DEVS & READERS,
    "POST /api/drafts/sheets": DEVS & READERS,
    "POST /api/drafts/columns": DEVS & READERS,
    "POST /api/drafts/preview": DEVS & READERS,
    "POST /api/drafts/test-service": DEVS,
    "POST /api/drafts/tables": DEVS,
    "POST /api/runs": OPERATORS,
    "GET /api/runs": SIGNED_IN,
    "GET /api/runs/{run_id}": SIGNED_IN,
    "POST /api/runs/{run_id}/stop": OPERATORS,
    "GET /api/runs/{run_id}/call": SIGNED_IN,
    "POST /api/runs/{run_id}/rerun": OPERATORS,
    "GET /api/runs/{run_id}/flow": SIGNED_IN,
    "GET /api/runs/{run_id}/rows/{gate}": READERS,
    "GET /api/runs/{run_id}/profile": READERS,
    "GET /api/runs/{run_id}/file/{gate}": READERS,
    "POST /api/runs/{run_id}/profile/{gate}": READERS,
    "GET /api/runs/{run_id}/report": READERS,
    "GET /api/runs/{run_id}/outputs": SIGNED_IN,
    "GET /api/runs/{run_id}/outputs/content": READERS,
    "GET /api/runs/{run_id}/outputs/preview": READERS,
    "GET /api/runs/{run_id}/log": SIGNED_IN,
    "GET /api/runs/{run_id}/events": SIGNED_IN,
    "GET /api/always-on/{flow}": SIGNED_IN,
    "POST /api/always-on/{flow}": OPERATORS,
    "GET /api/last-start/{flow}": OPERATORS,
    "GET /api/outdated-flows": SIGNED_IN,
    "GET /api/queues/{flow}": READERS,
    "POST /api/queues/{flow}": OPERATORS,
    "POST /api/queue-files/{flow}": READERS,
    "POST /api/corrections/{flow}": DEVS & READERS,
    "GET /api/problems": SIGNED_IN,
    "POST /api/problems/dismiss": OPERATORS,
    "POST /api/recent-runs": SIGNED_IN,
    "GET /api/schedules/{flow}": SIGNED_IN,
    "POST /api/drafts/schedule": DEVS,
    "GET /api/steps": SIGNED_IN,
    "GET /api/service-types": SIGNED_IN,
    "GET /api/flow-settings": SIGNED_IN,
    "GET /api/functions": SIGNED_IN,
    "GET /api/flow-schema": SIGNED_IN,
    "GET /api/project": SIGNED_IN,
    "GET /api/files": DEVS,
    "DELETE /api/files": DEVS,
    "GET /api/files/folder": DEVS,
    "PUT /api/files/folder": DEVS,
    "GET /api/files/upload-check": DEVS,
    "PUT /api/files/content": DEVS,
    "GET /api/files/content": DEVS & READERS,
    "GET /api/files/preview": DEVS & READERS,
    "PUT /api/parameters": {"coder", "admin"},
    "PUT /api/parameter-sets/{name}": DEVS,
    "DELETE /api/parameter-sets/{name}": DEVS,
    "PUT /api/services/{name}": DEVS,
    "DELETE /api/services/{name}": DEVS,
    "GET /api/secrets": DEVS,
    "PUT /api/secrets/{name}": DEVS,
    "DELETE /api/secrets/{name}": DEVS,
    "GET /api/drivers": DEVS,
    "PUT /api/drivers/{name}": ADMINS,
    "DELETE /api/drivers/{name}": ADMINS,
    "GET /api/users": ADMINS,
    "POST /api/users": ADMINS,
    "PUT /api/users/{name}": ADMINS,
    "PUT /api/users/{name}/password": ADMINS,
    "DELETE /api/users/{name}": ADMINS,
    "POST /api/service-accounts/{name}/renew": ADMINS,
    "GET /api/audit": ADMINS,
}


def test_the_table_has_every_route():
    routes = iter_route_contexts(new_api().routes)
    assert {f"{method} {route.path_format}" for route in routes for method in route.methods} == ALLOWED.keys()


def test_each_route_lets_in_those_that_the_table_names(site):
    def outcome(route, user):
        method, path = re.sub(r"{.*?}", "1", route).split()
        caller = site.signed_in(user) if user and "logout" in route else getattr(site, user or "nobody")
        answer = site.client.request(method, path, headers=caller.headers)
        assert answer.status_code < 500, route
        return {401: "who?", 403: "no"}.get(answer.status_code, "yes")

    found = {(route, user): outcome(route, user) for route in ALLOWED for user in ANYONE}
    assert found == {
        (route, user): "yes" if user in users else "no" if user else "who?"
        for route, users in ALLOWED.items()
        for user in ANYONE
    }


def test_a_route_cannot_be_made_without_saying_what_it_needs():
    with pytest.raises(KeyError, match="x-role"):
        new_router("new").get("/api/new")(lambda: None)

"""Tests a service's connection, and lists a database's tables and their columns."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from headrace.connectors.database.commit_tokens import TOKEN_TABLE
from headrace.connectors.database.service import Database
from headrace.data.errors import FlowError, HeadraceError, RunError, quoted, suggest
from headrace.data.types import type_name
from headrace.sdk.context import Context
from headrace.sdk.run_context import RunContext
from headrace.server.work.checking import Column
from headrace.server.work.flow_requests import FlowRequest
from headrace.settings.engine import Engine
from headrace.settings.service import OpenServices, Service

if TYPE_CHECKING:
    from headrace.connectors.database.connection import Connection


class ServiceRequest(FlowRequest):
    """A request to test a service of the project or of a flow."""

    flow: str = Field(default="new.flow.yaml", description="The flow, unless it is a project's service.")
    service: str


class TablesRequest(ServiceRequest):
    """A request for the tables of a database service."""

    schema_name: str | None = Field(default=None, description="By default, the connection's default schema.")


class ColumnsRequest(TablesRequest):
    """A request for the columns of a table or a view."""

    table: str


class ServiceTestResponse(BaseModel):
    """The result of testing a service."""

    works: bool | None = Field(description="None for a type that has no server of its own to ask.")
    message: str | None = None


class Table(BaseModel):
    """A table or a view in a database."""

    schema_name: str | None
    name: str
    kind: str


def test_connection(request: ServiceRequest) -> ServiceTestResponse:
    try:
        with _opened(request) as (service, services):
            return ServiceTestResponse(works=services.get(service).test_connection() or None)
    except RunError as error:
        return ServiceTestResponse(works=False, message=str(error))


def tables(request: TablesRequest) -> list[Table]:
    with _connected(request) as connection:
        found = connection.tables(request.schema_name)
    return [Table(schema_name=schema, name=name, kind=kind) for schema, name, kind in found if name != TOKEN_TABLE]


def columns(request: ColumnsRequest) -> list[Column]:
    from headrace.connectors.database.tables import existing_table

    with _connected(request) as connection:
        found = existing_table(connection, request.table, request.schema_name).columns
    return [Column(name=each.name, type=type_name(each.dtype) if each.dtype else each.sql_type) for each in found]


@contextmanager
def _connected(request: ServiceRequest) -> Iterator["Connection"]:
    with _opened(request) as (service, services):
        if not isinstance(service, Database):
            raise HeadraceError(f"the service {request.service} is not a database")
        context = RunContext.of(Context("", {}, Engine(), {}), services=services)
        with services.get(service).reading(context) as connection:
            yield connection


@contextmanager
def _opened(request: ServiceRequest) -> Iterator[tuple[Service[Any], OpenServices]]:
    service, services = _declared(request)
    try:
        with closing(services):
            yield service, services
    except RunError as error:
        raise RunError(services.secrets.mask(str(error))) from None


def _declared(request: ServiceRequest) -> tuple[Service[Any], OpenServices]:
    outline = request.load_flow().flattened()
    known = outline.resolver.services
    if (found := known.get(request.service)) is None:
        hint = suggest(request.service, known) or ""
        raise HeadraceError(f"there is no service {quoted(request.service)}\n{hint}".strip())
    try:
        return found.usable(), OpenServices(outline.secrets, is_dry_run=True)
    except FlowError as error:
        masked = (fault._replace(message=outline.secrets.mask(fault.message)) for fault in error.faults)
        raise FlowError(*masked) from None

"""Routes for local users, service accounts and the audit log."""

from typing import Annotated, Self

from fastapi import Query, Request
from pydantic import BaseModel, Field

from headrace.data.errors import quoted
from headrace.server.access.audit import AuditEntry, AuditQuery
from headrace.server.access.roles import ACCOUNTS, Grant, Principal, Role
from headrace.server.models import ApiError, RequestBody
from headrace.server.routes.guard import Caller, TheSite, audit_as, needs, new_router

router = new_router("users")


class User(BaseModel):
    """A user's name, role and grants."""

    name: str
    role: Role
    grants: list[Grant]

    @classmethod
    def of(cls, principal: Principal) -> Self:
        return cls(name=principal.name, role=principal.role, grants=list(principal.grants))


class Permissions(RequestBody):
    """The role and grants to give a user."""

    role: Role
    grants: list[Grant] | None = Field(default=None, description="Unless set, those that the role has by default.")


class NewUser(Permissions):
    """A local user to add."""

    name: str
    password: str


class SetPasswordRequest(RequestBody):
    """A new password for a user."""

    password: str


@router.get("/api/users", **needs("admin"))
def list_users(site: TheSite) -> list[User]:
    return list(map(User.of, site.auth.users.all()))


@router.post("/api/users", **needs("admin", status_code=201))
def add_user(user: NewUser, request: Request, site: TheSite) -> User:
    audit_as(request, Principal.of(user.name, user.role, user.grants).in_words())
    return User.of(site.auth.users.add(user.name, user.role, user.grants, user.password))


@router.put("/api/users/{name}", **needs("admin"))
def set_role(name: str, rights: Permissions, request: Request, site: TheSite, caller: Caller) -> User:
    """Changes a user's role and grants. This takes effect at once, even in open sessions."""
    audit_as(request, Principal.of(name, rights.role, rights.grants).in_words())
    if rights.role != "admin":
        _refuse_self(name, caller)
    return User.of(site.auth.users.set_role(name, rights.role, rights.grants))


@router.put("/api/users/{name}/password", **needs("admin", status_code=204))
def set_password(name: str, given: SetPasswordRequest, site: TheSite) -> None:
    site.auth.users.set_password(name, given.password)


@router.delete("/api/users/{name}", **needs("admin", status_code=204))
def remove_user(name: str, site: TheSite, caller: Caller) -> None:
    _refuse_self(name, caller)
    site.auth.users.remove(name)


@router.post("/api/service-accounts/{name}/renew", **needs("admin"))
def renew_service_account(name: str, site: TheSite, caller: Caller) -> dict[str, str]:
    """Gives the account a new secret, and shows that this once."""
    if name not in ACCOUNTS:
        raise ApiError(404, f"there is no service account {quoted(name)}\nChoose from: {', '.join(ACCOUNTS)}.")
    with site.write_lock:
        return site.auth.accounts.renew(name, caller.name)


@router.get("/api/audit", **needs("admin"))
def read_audit(site: TheSite, query: Annotated[AuditQuery, Query()]) -> list[AuditEntry]:
    """Lists entries of the audit log, newest first."""
    return site.auth.audit.entries(query)


def _refuse_self(name: str, caller: Principal) -> None:
    if name.lower() == caller.name.lower():
        raise ApiError(409, "only another admin can do that to you, so that there is always one")

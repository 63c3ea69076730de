"""Routes for the parameters, parameter sets and services in headrace.yaml."""

from hashlib import sha256
from typing import Annotated, Self

import fastapi
from pydantic import BaseModel, Field, JsonValue, model_validator

from headrace.server.access.roles import ACCOUNTS, Principal
from headrace.server.models import ApiError, RequestBody
from headrace.server.routes.guard import Caller, TheSite, needs, new_router
from headrace.server.site import ServerState
from headrace.server.work import documents
from headrace.server.work.documents import Edit
from headrace.server.work.trees import MappingTree, Tree
from headrace.settings.project import project_folder, state_folder
from headrace.settings.sandbox import ACCOUNT_PREFIX, PROJECT_FILE
from headrace.settings.vault import ACCOUNT_KEYS

router = new_router("project")

Name = Annotated[str, fastapi.Path(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,99}$")]

_PARTS = ("parameters", "parameter_sets", "services")


class ProjectSettings(BaseModel):
    """The project's parameters, parameter sets and services."""

    name: str
    id: str = Field(description="Distinguishes this project from others served at the same address.")
    parameters: dict[str, JsonValue]
    parameter_sets: dict[str, JsonValue] = Field(description="Includes the service accounts that the caller may use.")
    services: dict[str, JsonValue]
    tree: Tree = Field(description="The parameters, sets and services as a lossless tree.")


class ParameterValues(RequestBody):
    """Parameter values by name, as plain JSON or as a tree."""

    values: dict[str, JsonValue] = Field(default={}, description='One may be `{"secret": NAME}`.')
    tree: MappingTree | None = Field(default=None, description="In place of `values`.")

    @model_validator(mode="after")
    def _is_given(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("it needs either `values` or `tree`")
        return self


class ServiceSettings(RequestBody):
    """A service's type and settings, as plain JSON or as a tree."""

    settings: dict[str, JsonValue] = Field(default={}, examples=[{"type": "database", "url": "sqlite:///./shop.db"}])
    tree: MappingTree | None = Field(default=None, description="In place of `settings`.")


@router.get("/api/project", **needs("viewer"))
def read_project(site: TheSite, caller: Caller) -> ProjectSettings:
    saved = site.files.read(path := site.project.folder / PROJECT_FILE)
    text = saved.text if saved else ""
    found = site.workers.run(site.policy, documents.project_shown, text, path, caller.is_at_least("dev"))
    parameters, sets, services = (
        part if isinstance(found.document, dict) and isinstance(part := found.document.get(key), dict) else {}
        for key in _PARTS
    )
    pairs = [pair for pair in found.tree.entries if pair.key in _PARTS] if isinstance(found.tree, MappingTree) else []
    for name in (name for name, role in ACCOUNTS.items() if caller.is_at_least(role)):
        own = site.auth.accounts.parameters(name, "")
        sets[name] = {
            key: {"secret": f"{name}/{key}"} if is_secret else own[key] for key, is_secret in ACCOUNT_KEYS.items()
        }
    return ProjectSettings(
        name=site.project.folder.name,
        id=sha256(bytes(site.project.folder)).hexdigest()[:16],
        parameters=parameters,
        parameter_sets=sets,
        services=services,
        tree=MappingTree(entries=pairs),
    )


@router.put("/api/parameters", **needs("dev", "run_code", status_code=204))
def set_parameters(given: ParameterValues, site: TheSite, caller: Caller) -> None:
    """Replaces the project's parameters. Every flow gets these, whoever wrote it, so this needs `run_code`."""
    _change(Edit(verb="set", way=["parameters"], value=given.values, tree=given.tree), "parameters", site, caller)


@router.put("/api/parameter-sets/{name}", **needs("dev", status_code=204))
def set_parameter_set(name: Name, given: ParameterValues, site: TheSite, caller: Caller) -> None:
    if name.startswith(ACCOUNT_PREFIX):
        raise ApiError(409, f"the sets whose names start with {ACCOUNT_PREFIX} are the server's own")
    edit = Edit(verb="set", way=["parameter_sets", name], value=given.values, tree=given.tree)
    _change(edit, f"parameter set {name}", site, caller)


@router.delete("/api/parameter-sets/{name}", **needs("dev", status_code=204))
def delete_parameter_set(name: str, site: TheSite, caller: Caller) -> None:
    _change(Edit(verb="remove", way=["parameter_sets", name]), f"parameter set {name}", site, caller)


@router.put("/api/services/{name}", **needs("dev", status_code=204))
def set_service(name: Name, given: ServiceSettings, site: TheSite, caller: Caller) -> None:
    edit = Edit(verb="set", way=["services", name], value=given.settings, tree=given.tree)
    _change(edit, f"service {name}", site, caller)


@router.delete("/api/services/{name}", **needs("dev", status_code=204))
def delete_service(name: str, site: TheSite, caller: Caller) -> None:
    _change(Edit(verb="remove", way=["services", name]), f"service {name}", site, caller)


def _change(edit: Edit, entry: str, site: ServerState, caller: Principal) -> None:
    path = site.project.folder / PROJECT_FILE
    with site.write_lock:
        saved = site.files.read(path)
        old_text = saved.text if saved else ""
        text = site.workers.run(site.policy_of(caller), documents.edited_project, old_text, path, edit)
        if saved is None:
            _refuse_orphaning_state(site)
        elif site.files.read(path) != saved:
            raise ApiError(409, f"{PROJECT_FILE} has just changed on disk\nTry again.")
        site.files.write(path, text, caller, entry)


def _refuse_orphaning_state(site: ServerState) -> None:
    """Refuses a first headrace.yaml that would cut subfolders, until then separate projects, off from their state."""
    for folder in {(site.project.folder / name).parent for name in site.files.names()} - {site.project.folder}:
        state = state_folder(folder)
        has_state = state != site.project.state and any((state / each).exists() for each in ("memory", "queues"))
        if has_state and not (project_folder(folder) / PROJECT_FILE).exists():
            raise ApiError(
                409,
                f"a {PROJECT_FILE} here would part the flows in {folder.name} from their queues and memory\n"
                f"First give that folder a {PROJECT_FILE} of its own.",
            )

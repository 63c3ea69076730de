"""The settings under the key `server` in headrace.yaml."""

import ipaddress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from headrace.data.errors import FlowError, quoted
from headrace.data.hosts import is_loopback
from headrace.data.secrets import Secrets
from headrace.server.access.roles import Grant, Role
from headrace.settings.parameters import Parameters
from headrace.settings.project import Project
from headrace.settings.reader import SettingsReader, faults_under
from headrace.settings.resolver import Resolver
from headrace.settings.types import Duration, Settings, Size


def safe_url(url: str) -> str:
    parts = urlsplit(url)
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        raise ValueError(f"{quoted(url)} is not an https:// address, nor one on this machine")
    return url


SafeUrl = Annotated[str, AfterValidator(safe_url)]


class Certificate(Settings):
    """The server's TLS certificate and private key."""

    cert: Path = Field(description="A certificate chain in PEM.")
    key: Path | None = Field(default=None, description="Its private key, if that is not in the same file.")


class OidcSettings(Settings):
    """Settings for sign-in through an OpenID Connect provider."""

    issuer: SafeUrl = Field(description="The issuer URL, exactly as in its tokens. The rest is found by discovery.")
    client_id: str = Field(min_length=1, description="The server's name at the provider.")
    client_secret: str | None = Field(default=None, description="Leave it out for a public client.")
    audience: str | None = Field(default=None, description="A bearer token's required `aud`, if not `client_id`.")
    scopes: list[str] = Field(default_factory=lambda: ["profile"], description="Scopes besides `openid`.")
    name_claim: str = Field(default="preferred_username", description="The claim that holds a user's name.")
    groups_claim: str = Field(default="groups", description="A claim, or its path, such as `realm_access.roles`.")
    roles: dict[Role, list[str]] = Field(min_length=1, description="The groups that have each role.")
    grants: dict[Grant, list[str]] = Field(
        default_factory=dict, description="The groups that have a grant. One that is named here has no default."
    )
    ca: Path | None = Field(default=None, description="A PEM file of the authorities to trust, if not the system's.")


class ServerSettings(Settings):
    """The server's address, sign-in and limits."""

    url: SafeUrl | None = Field(default=None, description="Where people reach it, if not on this machine.")
    tls: Certificate | None = Field(default=None, description="The certificate, unless a proxy handles TLS.")
    proxies: list[str] = Field(default_factory=list, description="The addresses whose X-Forwarded-For is trusted.")
    allowed_folders: list[Path] | None = Field(
        default=None, description="Where confined flows may read and write. Unless set, the project's folder."
    )
    oidc: OidcSettings | None = Field(default=None, description="Sign-in through a provider such as Keycloak.")
    session: Duration = Field(default=12 * 3600, ge=1, description="How long a browser stays signed in.")
    max_runs: int = Field(default=32, ge=1, description="The most runs that the server has under way at once.")
    max_upload: Size = Field(default=2 * 10**9, description="The size of the largest data file that may be uploaded.")

    @field_validator("url")
    @classmethod
    def _is_an_origin(cls, url: str) -> str:
        parts = urlsplit(url.lower())
        if parts.path.strip("/") or parts.query or parts.username or parts.port == 0:
            raise ValueError("it takes a host and a port, but no path")
        return f"{parts.scheme}://{parts.netloc.removesuffix(':443' if parts.scheme == 'https' else ':80')}"

    @field_validator("proxies")
    @classmethod
    def _are_networks(cls, proxies: list[str]) -> list[str]:
        return [str(ipaddress.ip_network(each)) for each in proxies]


def settings_of(project: Project) -> ServerSettings:
    if project.file.server is None:
        return ServerSettings()
    parameters = Parameters({}, {}, [], Secrets(), project.vault)
    reader = SettingsReader(Resolver(parameters, {"params": parameters}))
    found = reader.read(ServerSettings, project.file.server.node)
    if found is None or reader.faults:
        raise FlowError(*faults_under("server", reader.faults), *parameters.unset)
    return found

"""The settings of the `database` service, and the base class of the steps that use one."""

import os
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import parse_qs, parse_qsl, unquote

from pydantic import Field, field_validator

from headrace.sdk import Duration, OpenServices, Service, Step
from headrace.sdk.data import url_credential_values
from headrace.sdk.files import folder_of

if TYPE_CHECKING:
    from headrace.connectors.database.pool import Pool

DRIVERS = "drivers"
"""The folder of uploaded drivers in a project's state. It has a folder for each wheel."""

Flavor = Literal["sqlite", "postgresql", "mysql", "other"]

_FLAVORS: dict[str, Flavor] = {
    "sqlite": "sqlite",
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_HARMLESS_OPTIONS = {
    *("application_name", "charset", "client_encoding", "connect_timeout", "options"),
    *("ssl_verify_cert", "ssl_verify_identity", "sslmode", "target_session_attrs", "timeout"),
}
_SQLITE_OPTIONS = {"cached_statements", "check_same_thread", "detect_types", "isolation_level", "timeout", "uri"}
_LOCATING_OPTIONS = {"database", "dbname", "host", "hostaddr", "options", "port", "service", "unix_socket"}
_USUAL_PORTS = {"postgresql": 5432, "mysql": 3306}
_SECRET_OPTION = re.compile(r"(?i)\w*(?:password|passwd|pwd|token)=[^;&]*")
_EXAMPLES = "As in sqlite:///./shop.db or postgresql://user@host/shop."


class Database(Service["Pool"]):
    """A pool of connections to a database. All that one phase changes in it is one transaction."""

    has_transactions = True

    url: str | None = Field(
        default=None,
        description="A SQLAlchemy URL. Unless set, it is the SQLite file `./NAME.db`.",
        examples=["sqlite:///./shop.db", "postgresql://loader@db.example.com/shop"],
    )
    password: str | None = Field(
        default=None, description="Overrides any in the URL, and needs no escapes.", examples=["{secret: DB_PASSWORD}"]
    )
    timeout: Duration = Field(
        default=60, gt=0, description="How long to wait for a connection, or for what another has locked."
    )
    connections: int = Field(default=4, ge=2, le=1024, description="How many connections may be open at once.")

    @field_validator("url")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        """Checks the URL's form. No message may show the URL, as it may hold a password."""
        if url.startswith("jdbc:"):
            raise ValueError(f"this is a JDBC URL, and a SQLAlchemy URL is needed\n{_EXAMPLES}")
        if not re.match(r"[\w+]+://|\$\(", url):
            raise ValueError(f"this is not a database URL\n{_EXAMPLES}")
        if re.match(r"sqlite[\w+]*://[^/]", url):
            raise ValueError("a SQLite URL has three slashes before the file's path\nAs in sqlite:///./shop.db.")
        if re.match(r"sqlite(\+pysqlite)?:", url):
            _check_sqlite_options(url)
        if re.match(r"[\w+]+://[^:/]*:[^@]*@[^?]*@", url):
            raise ValueError("its password has an @ in it\nWrite that as %40, or use the setting `password`.")
        return url

    @property
    def whole_url(self) -> str:
        return self.url or f"sqlite:///./{self.name}.db"

    @property
    def flavor(self) -> Flavor:
        return _FLAVORS.get(re.split("[+:]", self.whole_url)[0], "other")

    @property
    def file(self) -> Path | None:
        """The SQLite file, or None for another kind of database or one in memory."""
        return None if self.linked_file is None else Path(os.path.realpath(self.linked_file))

    @property
    def linked_file(self) -> Path | None:
        """The same as `file`, but with no link resolved."""
        path = unquote(self.whole_url.partition(":///")[2].partition("?")[0])
        if self.flavor != "sqlite" or path in ("", ":memory:"):
            return None
        place = self._places.get(("url",)) or self._places.get(())
        return folder_of(path, place) / os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser can raise

    @property
    def drivers(self) -> list[Path]:
        """The folders of the drivers that have been uploaded."""
        return sorted(self._state.glob(f"{DRIVERS}/[!.]*")) if self._state else []

    def files(self) -> Iterable[Path]:
        return filter(None, [self.file])

    def risks(self) -> Iterable[str]:
        """The URL's unknown dialect or options. Either may name a file, as DuckDB's URL does, or a library."""
        import sqlalchemy as sa

        try:
            url = sa.make_url(self.whole_url)
        except (sa.exc.ArgumentError, ValueError):
            return ()
        options = [f"{name}=" for name in url.query if name.lower() not in _HARMLESS_OPTIONS]
        return [f"{url.drivername}://", *options] if self.flavor == "other" else options

    def identity(self) -> Hashable:
        if self.flavor == "sqlite":
            return self.file or super().identity()
        return self.url, self.password

    def durable_id(self) -> str | None:
        """A digest of the location. A new user, password or driver keeps it, as does moving a project with its file."""
        from hashlib import blake2b

        if self.flavor != "sqlite":
            where = _location(self.whole_url, self.flavor)
        elif (file := self.file) is None:
            return None
        else:
            project = self._project and self._project.resolve()
            where = str(file.relative_to(project) if project and file.is_relative_to(project) else file)
        return blake2b(os.fsencode(where), digest_size=12).hexdigest()

    def always_on_fault(self) -> str | None:
        if self.flavor == "sqlite" and self.file is None:
            return f"the database {self.name} is in memory, and a crash would lose it\nGive it a file."
        return None

    def secrets(self) -> Iterable[str | None]:
        return [self.password, *(value for _, value in url_credential_values(self.whole_url))]

    def open(self, run: OpenServices) -> "Pool":
        from headrace.connectors.database.pool import Pool

        return Pool(self, run)


class DatabaseStep(Step):
    """The base class of steps that use a `database` service."""

    database: Database = Field(description="The name of a `database` service.", examples=["db"])


def _location(url: str, flavor: Flavor) -> str:
    """The parts of a URL that say where its tables are. In other dialects, the user often decides the schema."""
    address, _, query = url.partition("://")[2].partition("?")
    user, _, address = address.rpartition("@")
    if flavor == "other":
        return f"{user.partition(':')[0]}@{address}?{_SECRET_OPTION.sub('', unquote(query))}"
    options = sorted(pair for pair in parse_qsl(query) if pair[0] in _LOCATING_OPTIONS)
    return f"{flavor} {re.sub(f':{_USUAL_PORTS[flavor]}(?=/|$)', '', address)} {options}"


def _check_sqlite_options(url: str) -> None:
    """Rejects URIs and their options. SQLite is given a plain path, and would take them for part of its name."""
    path, _, query = url.partition("?")
    if path.partition(":///")[2].startswith("file:"):
        raise ValueError("a SQLite URL takes a path, and not a file: URI\nAs in sqlite:///./shop.db.")
    for name in parse_qs(query):
        if name not in _SQLITE_OPTIONS:
            raise ValueError(f"SQLite would ignore its option `{name}`\nLeave it out. Steps that read change nothing.")

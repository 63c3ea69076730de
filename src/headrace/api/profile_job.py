"""The flow that profiles one file or table."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from headrace.api.flow import Flow
from headrace.api.launch import Launch
from headrace.api.profile_source import reader_for
from headrace.api.values import node_of
from headrace.connectors.database.service import Database
from headrace.data.errors import Fault, FlowError, Place
from headrace.document.nodes import Entries, Items, Node, Scalar, overridden
from headrace.document.writing import as_json, as_yaml
from headrace.document.yaml_nodes import read_yaml
from headrace.formats.catalog import validated_settings
from headrace.plan.call import Assignment, Call
from headrace.settings.loading import FORMAT_VERSION, is_json
from headrace.settings.parameters import escaped
from headrace.settings.types import STANDARD_STREAM

SECRET = "DB_PASSWORD"
"""The name of the secret that replaces a URL's password in a saved job."""

_PASSWORD = re.compile(r"^([\w+]+://[^:/]*):[^@]*@")
_HOPS = ["source -> profile", "source.error -> profile.rejected"]


class ProfileSetting(NamedTuple):
    """A setting for the flow that `headrace profile` builds, with the command-line option that it came from.

    It belongs to the step `source` or `profile`. Paths are relative to the working directory.
    """

    name: str
    value: Any
    option: str


class ProfileJob(NamedTuple):
    """The two-step flow behind `headrace profile`: a reader that feeds a `profile` step."""

    reader: str
    settings: Sequence[ProfileSetting]
    database: Mapping[str, Any] | None = None

    @classmethod
    def of_file(cls, path: Path, format: str | None, given: Sequence[Assignment], types: Mapping[str, str]) -> Self:
        """A job that profiles a file. `given` has reader settings, and `types` has types for some fields."""
        format, found = reader_for(path, format, given, types)
        own = {"path": str(path) if path == STANDARD_STREAM else path, **found}
        settings = [
            ProfileSetting(f"source.{name}", value, "--type" if name == "fields" else "SOURCE")
            for name, value in own.items()
        ]
        return cls(f"read_{format}", [*settings, *_reader_settings(given)])

    @classmethod
    def of_table(
        cls, source: str, table: str, secret: str | None, given: Sequence[Assignment], types: Mapping[str, str]
    ) -> Self:
        """A job that profiles a table. `source` is a URL, a SQLite file, or the name of a project's service."""
        is_service = re.fullmatch(r"[\w -]+", source) and not Path(source).is_file()
        url = source if re.match(r"[\w+:]+://", source) else f"sqlite:///{quote(source)}"
        database = None if is_service else {"url": url, **({"password": {"secret": secret}} if secret else {})}
        settings = [
            ProfileSetting("source.database", source if is_service else "db", "SOURCE"),
            ProfileSetting("source.table", table, "--table"),
            *([ProfileSetting("source.types", types, "--type")] if types else []),
            ProfileSetting("profile.title", table, "--table"),
        ]
        if database is not None:
            try:
                validated_settings(Database, {"url": url})
            except ValueError as error:
                raise FlowError(Fault(str(error).removeprefix("`url`: "), Place("SOURCE"))) from None
        return cls("read_sql", [*settings, *_reader_settings(given)], database)

    def with_settings(self, *settings: ProfileSetting) -> Self:
        return self._replace(settings=[*self.settings, *settings])

    def launch(self, engine: Sequence[Assignment]) -> Launch:
        """Makes the job runnable. Settings are passed as overrides, so that a fault names the option behind it."""
        path = Path("profile.flow.yaml").absolute()
        overrides = [Assignment(name, _node(value, Place(option), None)) for name, value, option in self.settings]
        return Launch([path], Call(overrides=overrides, engine=engine), {path: as_yaml(self._skeleton(self.database))})

    def saved_as(self, path: Path, engine: Sequence[Assignment]) -> tuple[Flow, str | None]:
        """The flow to save at `path`, and the name of any secret that replaces credentials in its URL."""
        folder = Path(os.path.realpath(path)).parent
        database, secret = _service_to_save(self.database, folder) if self.database else (None, None)
        root = self._skeleton(database)
        for name, value, option in self.settings:
            root = overridden(root, ["steps", *name.split(".")], as_in_file(_node(value, Place(option), folder)))
        for name, value in engine:
            root = overridden(root, ["engine", name], as_in_file(value))
        return Flow.from_text((as_json if is_json(path) else as_yaml)(root) + "\n", path), secret

    def _skeleton(self, database: Mapping[str, Any] | None) -> Node:
        services = {"services": {"db": {"type": "database", **escaped(database)}}} if database else {}
        steps = {"source": {"type": self.reader}, "profile": {"type": "profile"}}
        return node_of({"headrace": FORMAT_VERSION, **services, "steps": steps, "hops": _HOPS}, Place("SOURCE"))


def _reader_settings(given: Sequence[Assignment]) -> list[ProfileSetting]:
    return [ProfileSetting(f"source.{name}", value, value.place.source) for name, value in given]


def _node(value: Any, place: Place, folder: Path | None) -> Node:
    if isinstance(value, Scalar | Items | Entries):
        return value

    def with_path_texts(part: Any) -> Any:
        if isinstance(part, list):
            return [with_path_texts(item) for item in part]
        return _path_from(folder or Path.cwd(), part) if isinstance(part, Path) else part

    return node_of(escaped(with_path_texts(value)), place)


def _path_from(folder: Path, path: Path) -> str:
    if path.is_absolute():
        return str(path)
    relative = Path(os.path.relpath(path.absolute().parent.resolve() / path.name, folder)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


def as_in_file(node: Node) -> Node:
    """Converts a value typed after `--set` to its form in a flow file."""
    if not isinstance(node, Scalar) or node.style != "typed":
        return node
    if len(node.text) > 1 and node.text[0] in "[{":
        return read_yaml(node.text, node.place, [])
    return node._replace(style="plain" if re.fullmatch(r"\w[\w.%-]*", node.text) else "quoted")


def _service_to_save(database: Mapping[str, Any], folder: Path) -> tuple[dict[str, Any], str | None]:
    url, secret = database["url"], None
    service = Database(url=url)
    if service.file is not None:
        start, _, rest = url.partition(":///")
        path = service.file if rest.startswith(("/", "~")) else Path(os.path.relpath(service.file))
        url = f"{start}:///{quote(_path_from(folder, path))}{''.join(rest.partition('?')[1:])}"
    elif _PASSWORD.match(url):
        url, secret = _PASSWORD.sub(r"\1@", url), None if "password" in database else SECRET
    if any(Database(url=url).secrets()):
        return {**database, "url": {"secret": "DB_URL"}}, "DB_URL"
    return {**database, "url": url, **({"password": {"secret": secret}} if secret else {})}, secret

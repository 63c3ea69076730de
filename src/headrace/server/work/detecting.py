"""Infers a reader's settings and fields from its file, and lists a workbook's sheets, for the editor."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue

from headrace.api.values import node_of
from headrace.data.errors import FlowError, HeadraceError, Place, reason, shown
from headrace.data.secrets import Secrets
from headrace.formats.core.compression import unpacked
from headrace.formats.core.document import MAGIC_BYTES, Document, FormatError
from headrace.formats.inference.detection import Detection, detect
from headrace.formats.inference.file_patterns import merged_detection
from headrace.sdk.paths import is_pattern, matches
from headrace.server.work.flow_requests import FlowRequest
from headrace.server.work.trees import Tree, tree_of
from headrace.settings import sandbox
from headrace.settings.parameters import escaped
from headrace.settings.reader import SettingsReader
from headrace.settings.types import Settings

_FILES_AT_EACH_END = 12


class DetectRequest(FlowRequest):
    """A request to detect the format and fields of a file, or of the files that match a pattern."""

    path: str = Field(description="The reader's `path`. For a pattern, the first 12 and last 12 files are read.")
    format: str | None = Field(default=None, description="By default, it is detected.")
    settings: dict[Literal["charset", "separator", "skip_rows", "sheet", "record", "infer"], str] = Field(
        default={}, description="Reader settings that are already known."
    )
    plain_names: bool = Field(default=False, description="Whether a header `Gross Sales` is to be `gross_sales`.")


class SheetsRequest(FlowRequest):
    """A request for the sheets of a workbook."""

    path: str = Field(description="The reader's `path`. For a pattern, the first file is read.")


class Sheet(BaseModel):
    """A sheet of a workbook."""

    name: str
    is_hidden: bool


class DetectResponse(BaseModel):
    """A reader step for the file, with notes on what was detected."""

    step: dict[str, JsonValue] = Field(description="A reader's type and settings, with `fields`.")
    tree: Tree
    notes: list[str]


class _Source(Settings):
    path: Path


def detection(request: DetectRequest) -> DetectResponse:
    place = _place(request)
    path, secrets = _resolved_path(request)
    paths = matches(path) if is_pattern(path) else []
    found = _detected_in_many(paths, request, secrets) if paths else _detected(path, request, secrets)
    step = {"type": f"read_{found.format}", "path": request.path, **escaped(found.settings)}
    if request.plain_names and found.format in ("csv", "excel") and step.get("header", True) and "fields" in step:
        step |= _plainly_named(step["fields"], step.get("optional", []))
    return DetectResponse(step=step, tree=tree_of(node_of(step, place)), notes=list(map(secrets.mask, found.notes)))


def sheets(request: SheetsRequest) -> list[Sheet]:
    from headrace.formats.excel.workbook import Workbook

    path, secrets = _resolved_path(request)
    path = next(iter(matches(path)), path) if is_pattern(path) else path
    with _reading(path, secrets) as scratch, ThreadPoolExecutor(1) as background:
        document, *_ = unpacked(Document.of(path), None, None, scratch)
        # A workbook is read whole, which a large file of another format must not be.
        if not re.match(MAGIC_BYTES["excel"], document.read(0, 4)):
            raise FormatError("it is not a workbook")
        book = Workbook(document.read(0, document.size), background)
        return [Sheet(name=secrets.mask(name), is_hidden=name not in book.visible) for name in book.names]


def _place(request: FlowRequest) -> Place:
    return Place("path", folder=Path(request.flow).absolute().parent)


def _resolved_path(request: DetectRequest | SheetsRequest) -> tuple[Path, Secrets]:
    """The request's path as a reader in its flow would take it, and the flow's secrets."""
    outline = request.load_flow().flattened()
    reader = SettingsReader(outline.resolver)
    source = reader.read(_Source, node_of({"path": request.path}, _place(request)))
    if (faults := [*reader.faults, *outline.resolver.parameters.unset]) or source is None:
        raise FlowError(*(each._replace(message=outline.secrets.mask(each.message)) for each in faults))
    return source.path, outline.secrets


def _detected_in_many(paths: Sequence[Path], request: DetectRequest, secrets: Secrets) -> Detection:
    """One detection for many files, combined from the first few and the last few."""
    found, failures = dict[str, Detection](), list[HeadraceError]()
    for path in dict.fromkeys([*paths[:_FILES_AT_EACH_END], *paths[-_FILES_AT_EACH_END:]]):
        try:
            found[shown(path)] = each = _detected(path, request, secrets)
            request = request.model_copy(update={"format": each.format})
        except HeadraceError as error:
            failures.append(error)
    if not found:
        raise failures[0]
    series = merged_detection(found, request.settings.keys())
    return series._replace(notes=[*series.notes, *map(str, failures)])


def _detected(path: Path, request: DetectRequest, secrets: Secrets) -> Detection:
    with _reading(path, secrets) as scratch:
        given = {str(key): each for key, each in request.settings.items()}
        return detect(path, scratch, request.format, **given)


@contextmanager
def _reading(path: Path, secrets: Secrets) -> Iterator[Path]:
    """Gives a scratch folder if the file may be read, and turns a failure to read it into a HeadraceError."""
    try:
        if why := sandbox.why_not_read(path) or ("is not a file" if not path.is_file() else None):
            raise HeadraceError(secrets.mask(f"{shown(path)} {why}"))
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
            return
    except FormatError as error:
        why = error.message
    except OSError as error:
        why = reason(error)
    except ValueError as error:
        why = str(error)
    raise HeadraceError(secrets.mask(f"{shown(path)}: {why}"))


def _plainly_named(fields: Mapping[str, Any], optional: Sequence[str]) -> dict[str, Any]:
    """Renames fields so that formulas need no backticks. Headers that would get the same name keep their own."""
    names = {header: "_".join(re.findall(r"\w+", header)).lower() or header for header in fields}
    uses, named = Counter(names.values()), {}
    names = {header: name if uses[name] == 1 else header for header, name in names.items()}
    for header, declared in fields.items():
        name = names[header]
        more = declared if isinstance(declared, dict) else {"type": declared}
        named[name] = declared if name == header else {"type": more["type"], "column": header} | more
    return {"fields": named} | ({"optional": [names[header] for header in optional]} if optional else {})

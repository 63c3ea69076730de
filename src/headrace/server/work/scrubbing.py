"""A flow's or a project's text without the passwords that were written into it."""

import re
from pathlib import Path

from headrace.data.errors import Fault, FlowError
from headrace.data.secrets import MASK
from headrace.flow.documents import is_json, read_document
from headrace.flow.nodes import Entries, Items, Node, Scalar, is_nil, sole_entry
from headrace.flow.rewriting import rewritten
from headrace.flow.writing import as_json, as_yaml

_SECRET_NAME = re.compile(
    r"(?i)passw|passphrase|(?:(?:^|[^a-z])(?:pass|pwd?)|secret|token|credentials?|authorization|cookie)$"
    r"|(?:api|access|private|secret|subscription|licen[cs]e).?key$"
)
# Elsewhere these are a certificate's file, a field to sort by, or the name of a service.
_SECRET_IN_REQUEST = re.compile(r"(?i)(?<!idempotency-)key$|auth$|^sig(?:nature)?$|^odbc_connect$")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^:/]*:(?![0-9]+[/?])(?P<value>.+)@(?=[^@]*\Z)", re.DOTALL)
_PAIRS = (
    re.compile(r"""[?&;](?P<name>[\w-]+)=(?P<value>[^&;]+)"""),
    re.compile(r'"(?P<name>[\w-]+)"\s*:\s*"(?P<value>[^"]+)'),
)
_SCHEME = re.compile(r"(?i)\W*(?:bearer|basic|token)?\W*")
_MACRO = re.compile(r"\$\(([^()]*)\)")
# Elsewhere in a step, `password` is the name of a field.
_IN_REQUESTS = ("headers", "query", "form")
_WITH_SECRETS = (*_IN_REQUESTS, "token", "url", "body", "tls", "environment", "parameters", "variables", "set")


def scrubbed(text: str, path: Path) -> str:
    """Each becomes a `{secret: NAME}`. Raises FlowError if it cannot be read, and so might hold any."""
    old = read_document(text, path, faults := list[Fault]())
    if faults:
        raise FlowError(*faults)
    # The first time finds the parameters that stand for secrets.
    _scrubbed(old, (), parameters := set[str]())
    if (new := _scrubbed(old, (), parameters)) == old:
        return text
    if is_json(path):
        return as_json(new) + "\n"
    try:
        return rewritten(text, old, new)
    except FlowError:
        return as_yaml(new) + "\n"


def _scrubbed(node: Node, way: tuple[str, ...], parameters: set[str]) -> Node:
    if isinstance(node, Items):
        return node._replace(items=[_scrubbed(item, way, parameters) for item in node.items])
    if isinstance(node, Entries):
        if sole_entry(node, "secret") or sole_entry(node, "formula"):
            return node
        node = _with_password_apart(node) if len(way) == 2 and way[0] == "services" else node
        return node._replace(
            values={key: _scrubbed(each, (*way, key), parameters) for key, each in node.values.items()}
        )
    if is_nil(node) or not node.text or (name := _name_at(way)) is None:
        return node
    is_parameter = way[0] in ("parameters", "parameter_sets")
    is_of_request = not is_parameter and way[2] in _IN_REQUESTS
    is_secret = _SECRET_NAME.search(name) or (is_parameter and name in parameters)
    is_secret = is_secret or bool(is_of_request and _SECRET_IN_REQUEST.search(name))
    text, spans = node.text, [(0, len(node.text))] if is_secret else _secret_spans(node.text)
    for start, end in reversed(spans):
        parameters.update(_MACRO.findall(part := text[start:end]))
        is_all_macros = "$(" in part and _SCHEME.fullmatch(_MACRO.sub("", part))
        text = text if is_all_macros else text[:start] + MASK + text[end:]
    if text == node.text or "$(" in text:
        return node._replace(text=text)
    secret = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(dict.fromkeys([*way[1:2], name]))).upper()
    return Entries(node.place, {"secret": Scalar(node.place, f"_{secret}" if secret[0].isdigit() else secret)}, {})


def _with_password_apart(service: Entries) -> Entries:
    """So that the rest of a database's URL can stay."""
    url = service.values.get("url")
    if not isinstance(url, Scalar) or not (found := _PASSWORD_IN_URL.search(url.text)) or "$(" in found["value"]:
        return service
    bare = url._replace(text=url.text[: found.start("value") - 1] + url.text[found.end("value") :])
    return service._replace(
        values=service.values | {"url": bare, "password": service.values.get("password", Scalar(url.place, "written"))}
    )


def _secret_spans(text: str) -> list[tuple[int, int]]:
    """In a URL or in JSON. They are in order, and apart."""
    found = [each.span("value") for each in filter(None, [_PASSWORD_IN_URL.search(text)])]
    for pair in (each for pattern in _PAIRS for each in pattern.finditer(text)):
        is_apart = all(pair.end() <= start or end <= pair.start("value") for start, end in found)
        if is_apart and (_SECRET_NAME.search(pair["name"]) or _SECRET_IN_REQUEST.search(pair["name"])):
            found.append(pair.span("value"))
    return sorted(found)


def _name_at(way: tuple[str, ...]) -> str | None:
    """What the value is called, if it is where a secret can be."""
    match way:
        case ("parameters", name) | ("parameters", name, "default") | ("parameter_sets", _, name):
            return name or None
        case ("services", _, *_, name) | ("on_failure", "parameters", name):
            return name or None
        case ("steps", _, setting, *_) if setting in _WITH_SECRETS:
            return way[-1] or None
    return None

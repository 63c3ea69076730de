"""A flow's or a project's text without the passwords that were written into it."""

import re
from pathlib import Path

from headrace.data.errors import Fault, FlowError
from headrace.data.secrets import MASK
from headrace.flow.documents import is_json, read_document
from headrace.flow.nodes import Entries, Items, Node, Scalar, is_nil, sole_entry
from headrace.flow.rewriting import rewritten
from headrace.flow.writing import as_json, as_yaml

_SECRET_NAME = re.compile(r"(?i)passw|pwd$|secret$|token$|(?:api|access|private|secret).?key$|authorization|cookie")
_SECRET_IN_URL = re.compile(
    r"(?i)(://[^:/@\s]*:|[?&;]\w*(?:passw\w*|pwd|secret|token|key|odbc_connect)=)(?!\$\()([^@&\s]+)"
)
_MACRO = re.compile(r"\$\(([^()]*)\)")
# Elsewhere in a step, `password` is the name of a field.
_WITH_SECRETS = (
    "token",
    "url",
    "headers",
    "query",
    "form",
    "body",
    "tls",
    "environment",
    "parameters",
    "variables",
    "set",
)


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
        return node._replace(
            values={key: _scrubbed(each, (*way, key), parameters) for key, each in node.values.items()}
        )
    if is_nil(node) or not node.text or (name := _name_at(way)) is None:
        return node
    is_secret = _SECRET_NAME.search(name) or (way[0] in ("parameters", "parameter_sets") and name in parameters)
    if named := _MACRO.findall(node.text):
        parameters.update(named if is_secret else re.findall(r":\$\(([^()]*)\)@", node.text))
        masked = _SECRET_IN_URL.sub(lambda found: found[1] + MASK if _is_a_password(found) else found[0], node.text)
        return node._replace(text=masked)
    if not (is_secret or any(map(_is_a_password, _SECRET_IN_URL.finditer(node.text)))):
        return node
    secret = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(dict.fromkeys([*way[1:2], name]))).upper()
    return Entries(node.place, {"secret": Scalar(node.place, f"_{secret}" if secret[0].isdigit() else secret)}, {})


def _is_a_password(found: re.Match[str]) -> bool:
    """And not a port."""
    return not found[1].startswith("://") or found.string[found.end() :].startswith("@")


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

"""Encoding of parameter and setting values as a job's command-line arguments."""

import os
import re
from itertools import count

from headrace.data.errors import quoted
from headrace.data.secrets import Secrets
from headrace.data.types import kind
from headrace.document.nodes import Items, Node, Scalar, is_nil
from headrace.sdk.jobs import SettingError
from headrace.settings.parameters import escaped

SECRET_VARIABLE_PREFIX = "HEADRACE_SECRET_"
"""The start of the names of the environment variables in which a job is given its parent's secrets."""

# After a plain `=`, the job might read these as a list, a number, a date or the like.
_MAY_NOT_BE_TEXT = re.compile(r"(?i)[\[{].*|[-+]?\.?[0-9][0-9.:TZe+-]*|true|false|null|~|-?\.?(?:inf|infinity|nan)|")
_MAX_BYTES = 100_000
_BARE = re.compile(r"[\w.+-]+(?::[\w.+-]+)*")


class ArgumentEncoder:
    """Encodes values as command-line arguments. A value that holds a secret goes into `environment` instead."""

    def __init__(self, secrets: Secrets) -> None:
        self.environment: dict[str, str] = {}
        self._secrets = secrets

    def assignment(self, option: str, name: str, value: Node) -> list[str]:
        """The option and its argument: `NAME=TEXT` where that keeps the value's meaning, and else `NAME:=YAML`."""
        argument = self._argument(option, name, value)
        if any(len(each.encode()) > _MAX_BYTES for each in (argument, *self.environment.values())):
            raise SettingError(f"the value of {name} has over {_MAX_BYTES:,} bytes, which is the limit\nPass a file.")
        return [option, argument]

    def _argument(self, option: str, name: str, value: Node) -> str:
        if "=" in name or name.endswith(":") or not name.isprintable() or name != name.strip():
            raise SettingError(f"{quoted(name)} cannot be given on a command line")
        # Only a setting has its parameters replaced.
        is_setting = option in ("--set", "--engine")
        name = _escape_parameters(name, is_setting)
        if isinstance(value, Scalar) and not is_nil(value) and not self._secrets.are_in(value.text):
            text = _escape_parameters(value.text, is_setting)
            # What was typed for this run is typed for the job too, so that both read a list as a list.
            if value.style == "typed" or (text.isprintable() and not _MAY_NOT_BE_TEXT.fullmatch(text)):
                return f"{name}={text}"
        if option == "-p" and not isinstance(value, Scalar) and self._holds_secret(value):
            # A list of URLs with keys in them has no other way to the job than the command line.
            plain = ArgumentEncoder(self._secrets.without_credentials())
            if plain._holds_secret(value):
                raise SettingError(f"parameter {name}: a secret can be a whole value, but no part of a list or a dict")
            return plain._argument(option, name, value)
        return f"{name}:={self._yaml(value, is_setting)}"

    def _yaml(self, node: Node, is_setting: bool) -> str:
        if isinstance(node, Items):
            return f"[{', '.join(self._yaml(item, is_setting) for item in node.items)}]"
        if not isinstance(node, Scalar):
            if list(node.values) in (["secret"], ["formula"]):
                raise SettingError(f"a dict whose only key is {next(iter(node.values))} would be taken for one")
            pairs = (
                f"{_quoted(_escape_parameters(key, is_setting))}: {self._yaml(each, is_setting)}"
                for key, each in node.values.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if is_nil(node):
            return "null"
        if self._secrets.are_in(node.text):
            return f"{{secret: {self._variable_for(node.text)}}}"
        is_bare = not _is_text(node) and _BARE.fullmatch(node.text)
        return node.text if is_bare else _quoted(_escape_parameters(node.text, is_setting))

    def _holds_secret(self, node: Node) -> bool:
        if isinstance(node, Scalar):
            return self._secrets.are_in(node.text)
        return any(map(self._holds_secret, node.items if isinstance(node, Items) else node.values.values()))

    def _variable_for(self, text: str) -> str:
        """Names an environment variable for a secret. Reusing one lets the command be pasted into the same shell."""
        if "\0" in text:
            raise SettingError("a value with a secret in it cannot hold a NUL")
        variables = os.environ | self.environment
        known = (name for name, value in variables.items() if value == text and name.isidentifier())
        names = (f"{SECRET_VARIABLE_PREFIX}{number}" for number in count(1))
        name = next(known, None) or next(name for name in names if name not in variables)
        self.environment[name] = text
        return name


def _escape_parameters(text: str, is_setting: bool) -> str:
    return str(escaped(text)) if is_setting else text


def _is_text(node: Scalar) -> bool:
    """True if a value must be quoted as text. YAML has no way to write a decimal that stays one, or binary."""
    return kind(node.dtype) in ("string", "decimal", "binary") if node.dtype is not None else node.style != "plain"


def _quoted(text: str) -> str:
    inner = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in inner) + '"'

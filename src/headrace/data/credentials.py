"""Recognises the passwords and API keys that are written in URLs. It imports nothing heavy."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

MASK = "***"

MAY_HOLD_CREDENTIAL = r"://\S*@|[?&;] ?[\w.%-]+="
"""A regex for Polars. Text that does not match it has no credential in a URL."""

_NAME = re.compile(
    r"(?i)passw|passphrase|(?:(?:^|[^a-z])(?:pass|pwd?)|secret|token|credentials?|authorization|cookie)$"
    r"|(?:api|access|private|secret|subscription|licen[cs]e).?key$"
)
# These are credentials only in a request. Elsewhere they name a certificate's file, a sort field or a service.
_NAME_IN_REQUEST = re.compile(r"(?i)key$|(?:^|[^a-z])(?:o?auth|sig|jwt)$|signature$|^odbc_connect$")
_HARMLESS_NAME = re.compile(
    r"(?i)(?:page|next|paging|pagination|continuation|sync|skip|delta).?token$"
    r"|(?:idempotency|sort|order|group|partition|row|primary|foreign|cache|ssl).?key$"
    r"|passw[a-z]*[_.-](?:file|path|field|column|length)$"
)

# Each list is indexed by `is_one_url`: a URL inside other text ends at a space or a quote, and a lone URL does not.
_USER_PARTS = [
    re.compile(
        rf"://(?P<user>[^:/?#\[{end}]{{0,256}})"
        rf"(?::(?P<password>(?:(?!://)[^@{end}])*+(?:@[^@/?#\s{end}]{{0,256}}){{0,8}}))?@"
    )
    for end in (r'\s"', r"\n")
]
_QUERY_VALUES = [re.compile(rf"[^&={end}][^&{end}]*") for end in (r"#\s\"'<>\\", r"\n")]
_QUERY_NAME = re.compile(r"(?P<sign>[?&]|; ?)(?P<name>[\w.%-]{1,64})=")
_ONE_URL = re.compile(r"[A-Za-z][\w+.:-]*://[^\n]*\Z")
_WEB_SCHEME = re.compile(r"(?i)(?:https?|wss?)\Z")
_PORT = re.compile(r"(?:[0-9]+|\$\([^()]*\)|\{[^{}]*\})(?:[/?#]|\Z)")
_ODBC_PASSWORD = re.compile(r"(?i)(?:^|;) *(?:pwd|password)=([^;]+)")
_PLAIN = re.compile(r"[A-Z]?[a-z_. -]+|[A-Z_. -]+|[0-9:. -]+")
_LEAST_TOKEN_AS_USER = 20


class Credential(NamedTuple):
    """A password or a key, and where it is in a text."""

    name: str
    start: int
    end: int


def is_credential_name(name: str, is_in_request: bool = False) -> bool:
    """Whether a value of this name is a password or a key. More names count in a query, a form or a header."""
    is_match = _NAME.search(name) or (is_in_request and _NAME_IN_REQUEST.search(name))
    return bool(is_match) and not _HARMLESS_NAME.search(name)


def is_distinctive(value: str, name: str = "") -> bool:
    """Whether a credential is so unlike ordinary data that it can be masked wherever it occurs.

    `1` and `postgres` are not. A query's `key` often names a field or a record, so more is asked of it.
    """
    least, least_if_plain = (8, 20) if name.lower() == "key" else (6, 12)
    return len(value) >= (least_if_plain if _PLAIN.fullmatch(value) else least)


def is_url(text: str) -> bool:
    return _ONE_URL.match(text) is not None


def url_credentials(text: str, is_one_url: bool = False) -> list[Credential]:
    """The credentials in all the URLs in a text, in order. With `is_one_url`, they may hold spaces and quotes."""
    found = list(_in_user_parts(text, is_one_url)) if "@" in text else []
    return without_overlaps([*found, *_in_queries(text, is_one_url)] if "=" in text else found)


def url_credential_values(text: str) -> Iterator[tuple[str, str]]:
    """The name and the value of each credential in a setting or a URL: as it is written, and as it is sent."""
    for name, start, end in url_credentials(text, is_url(text)):
        yield name, (value := text[start:end])
        yield name, unquote(value)
        for password in _ODBC_PASSWORD.findall(unquote_plus(value)):
            yield "password", password
    if is_url(text) and _WEB_SCHEME.match(text.partition(":")[0]):
        found = _USER_PARTS[True].match(text, text.index("://"))
        if found and found["password"] and not _PORT.match(found["password"]):
            yield "authorization", b64encode(unquote(found[0][3:-1]).encode(errors="replace")).decode()


def mask_urls(text: str, is_one_url: bool = False) -> str:
    """The text with *** for each credential in a URL."""
    return masked_at(text, url_credentials(text, is_one_url))


def masked_at(text: str, credentials: Iterable[Credential]) -> str:
    pieces, position = [], 0
    for _, start, end in without_overlaps(credentials):
        pieces += [text[position:start], MASK]
        position = end
    return "".join([*pieces, text[position:]])


def without_overlaps(credentials: Iterable[Credential]) -> list[Credential]:
    """The credentials in the order of the text, with overlapping ones merged."""
    merged: list[Credential] = []
    for each in sorted(credentials, key=lambda each: each.start):
        if merged and each.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(each.end, merged[-1].end))
        else:
            merged.append(each)
    return merged


def _in_user_parts(text: str, is_one_url: bool) -> Iterator[Credential]:
    for found in _USER_PARTS[is_one_url].finditer(text):
        is_web = _WEB_SCHEME.search(text[max(0, found.start() - 5) : found.start()])
        if found["password"]:
            # As in http://host:8080/?to=a@b. A database's URL would be read as one with a password.
            if not (is_web and _PORT.match(found["password"]) and re.search("[/?#]", found["password"])):
                yield Credential("password", *found.span("password"))
        elif is_web and len(found["user"]) >= _LEAST_TOKEN_AS_USER:
            yield Credential("token", *found.span("user"))


def _in_queries(text: str, is_one_url: bool) -> Iterator[Credential]:
    # Looking for a character is many times quicker than the pattern, which matters for a long log.
    if not any(sign in text for sign in "?&;"):
        return
    position = 0
    while found := _QUERY_NAME.search(text, position):
        position, name, is_in_query = found.end(), unquote(found["name"]), found["sign"] in "?&"
        if is_credential_name(name, is_in_query) and (rest := _QUERY_VALUES[is_one_url].match(text, position)):
            # The options of an ODBC or JDBC string are separated by semicolons.
            value = rest[0] if is_in_query else rest[0].partition(";")[0]
            # Punctuation at the end belongs to the sentence that quotes the URL.
            if value := value if is_one_url else value.rstrip(".,:;"):
                yield Credential(name, position, position + len(value))
                position += len(value)

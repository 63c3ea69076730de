"""The reference JSON parser, which keeps each number as it was written. It defines what a record means."""

import json
import math
import re
from collections import Counter
from typing import Any

from headrace.data.errors import quoted
from headrace.document.nodes import is_valid_text
from headrace.formats.core.document import MOST_DEPTH, MOST_FIELDS

_EXACT_DIGITS = 15
_SURROGATE = re.compile(r"\\u[dD]")
_TOO_DEEP = f"it is nested more than {MOST_DEPTH} deep, which is the limit"


class RecordError(Exception):
    """A JSON record cannot be read, or one of its values is not of its field's type."""

    def __init__(self, message: str) -> None:
        self.message = message
        self.path: list[str] = []
        """The keys that lead to the value."""


class SampleMismatchError(RecordError):
    """A JSON value does not fit the schema that was inferred from the sample."""


class IntegerText(str):
    """A JSON integer, kept as the text that was written."""

    __slots__ = ()


class FloatText(str):
    """Any other JSON number, kept as text. That includes NaN and the infinities, which some programs write."""

    __slots__ = ()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RecordError(f"it has the key {json.dumps(key)} twice")
    return members


_DECODER = json.JSONDecoder(
    parse_int=IntegerText, parse_float=FloatText, parse_constant=FloatText, object_pairs_hook=_object
)


def record_of(text: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise RecordError(f"it is not JSON: {syntax_message(error)}, at character {error.pos + 1}") from None
    except RecursionError:
        raise RecordError(_TOO_DEEP) from None
    if not isinstance(record, dict):
        raise RecordError("it is not an object, as each record must be")
    if len(record) > MOST_FIELDS:
        raise RecordError(f"it has more than {MOST_FIELDS:,} keys, which is the limit")
    if text.count("{") + text.count("[") > MOST_DEPTH and _is_too_deep(record):
        raise RecordError(_TOO_DEEP)
    if _SURROGATE.search(text) and not is_valid_text(json_of(record)):
        raise RecordError("it has half of a surrogate pair, which is no character")
    return record


def syntax_message(error: json.JSONDecodeError) -> str:
    before, after = error.doc[max(0, error.pos - 200) : error.pos], error.doc[error.pos : error.pos + 1]
    if before.rstrip().endswith(",") and after in ("}", "]"):
        return "a comma follows the last item"
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")


def json_of(value: Any) -> str:
    if isinstance(value, IntegerText | FloatText):
        return str(value)
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, list):
        return f"[{','.join(map(json_of, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{quoted(key)}:{json_of(member)}' for key, member in value.items())}}}"
    return json.dumps(value)


def is_double(text: str) -> bool:
    """Whether a double holds a number exactly: it has up to 15 digits, or is how the nearest double prints."""
    if len(text) <= _EXACT_DIGITS and "e" not in text and "E" not in text:
        return True
    value, digits = float(text), _digits(text)
    if not math.isfinite(value):
        return not any(map(str.isdigit, text))
    if len(digits) <= _EXACT_DIGITS and (abs(value) > 1e-300 or not digits):
        return True
    return digits == _digits(repr(value)) or (len(digits) < 100 and digits == _digits(f"{value:.{len(digits) - 1}e}"))


def _digits(number: str) -> str:
    return number.lower().partition("e")[0].replace(".", "").strip("-0")


def _is_too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(MOST_DEPTH):
        inside = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in inside if isinstance(item, dict | list)]
    return bool(level)

"""The JSON report, for programs and as a baseline for later drift detection."""

import json
import math
from json.encoder import encode_basestring

from headrace.profiler.document import Profile

_compact = json.JSONEncoder(allow_nan=False).encode


def rendered(profile: Profile, suffix: str) -> bytes:
    return _indented(profile, "\n").encode() + b"\n"


def _indented(value: object, line_start: str) -> str:
    """What `json.dumps` gives with `indent=1`, in half the time."""
    if type(value) is int:
        return str(value)
    if isinstance(value, str):
        return encode_basestring(value)
    inner = line_start + " "
    if isinstance(value, dict) and value:
        members = [f"{encode_basestring(key)}: {_indented(each, inner)}" for key, each in value.items()]
        return f"{{{inner}{f',{inner}'.join(members)}{line_start}}}"
    if isinstance(value, list) and value:
        return f"[{inner}{f',{inner}'.join([_indented(each, inner) for each in value])}{line_start}]"
    return repr(value) if type(value) is float and math.isfinite(value) else _compact(value)

"""A JSON report read back, to compare with."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, FiniteFloat, NonNegativeInt, ValidationError

from headrace.data.errors import RunError, reason, shown
from headrace.profiler.document import VERSION, Plain, Profile


class _Checked(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class _Value(_Checked):
    value: Plain
    count: NonNegativeInt


class _Pattern(_Checked):
    pattern: str


class _Format(_Checked):
    format: str


class _Field(_Checked):
    type: str
    count: NonNegativeInt = 0
    null_count: NonNegativeInt = 0
    blank_count: NonNegativeInt = 0
    distinct_count: NonNegativeInt = 0
    pattern_count: NonNegativeInt = 0
    max_length: NonNegativeInt | None = None
    min: Plain = None
    max: Plain = None
    min_number: FiniteFloat | None = None
    max_number: FiniteFloat | None = None
    mean: FiniteFloat | None = None
    stddev: FiniteFloat | str | None = None
    top_values: list[_Value] = []
    rare_values: list[_Value] = []
    patterns: list[_Pattern] = []
    rare_patterns: list[_Pattern] = []
    date_formats: list[_Format] = []


class _Alert(_Checked):
    field: str | None
    kind: str


class _Profile(_Checked):
    """What comparing looks at."""

    version: int
    input_record_count: NonNegativeInt
    rejected_record_count: NonNegativeInt
    candidate_keys: list[list[str]] = []
    alerts: list[_Alert]
    fields: dict[str, _Field]


def read_profile(path: Path) -> Profile:
    advice = "It must be a profile's JSON report."
    try:
        profile: Profile = json.loads(path.read_bytes())
        if isinstance(profile, dict) and isinstance(version := profile.get("version"), int) and version > VERSION:
            raise RunError(f"{shown(path)} is a profile of format {version}, from a newer Headrace")
        _Profile.model_validate(profile)
    except OSError as error:
        raise RunError(f"cannot compare with {shown(path)}: {reason(error)}") from None
    except ValidationError as error:
        detail = error.errors()[0]
        why = f"{'.'.join(map(str, detail['loc']))}: {detail['msg'].lower()}" if detail["loc"] else "it is no object"
        raise RunError(f"cannot compare with {shown(path)}: {why}\n{advice}") from None
    except (ValueError, RecursionError):
        raise RunError(f"cannot compare with {shown(path)}: it is not JSON\n{advice}") from None
    return profile

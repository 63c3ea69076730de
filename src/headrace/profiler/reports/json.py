"""The JSON report, for programs and as a baseline for later drift detection."""

from pydantic_core import to_json

from headrace.profiler.document import Profile


def rendered(profile: Profile, suffix: str) -> bytes:
    # With an indent, Python's own encoder is ten times as slow.
    return to_json(profile, indent=1, inf_nan_mode="null") + b"\n"

"""The JSON report, for programs and as a baseline for later drift detection."""

import json

from headrace.profiler.document import Profile


def rendered(profile: Profile, suffix: str) -> bytes:
    return json.dumps(profile, ensure_ascii=False, allow_nan=False, indent=1).encode() + b"\n"

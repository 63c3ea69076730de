"""Describes the row for which a job is started, as the history lists it."""

from itertools import islice

from headrace.data.credentials import MASK, is_credential_name
from headrace.data.secrets import Secrets
from headrace.data.text import texts
from headrace.sdk.jobs import JobRequest
from headrace.state.run_records import JobRow

_MAX_FIELDS, _MAX_CHARACTERS = 8, 200


def job_row_of(request: JobRequest, secrets: Secrets) -> JobRow:
    def shown(name: str, text: str | None) -> str | None:
        if text is None:
            return None
        text = MASK if is_credential_name(name) else secrets.mask(text)
        # The end of a path says more than its start.
        return text if len(text) <= _MAX_CHARACTERS else f"…{text[-_MAX_CHARACTERS:]}"

    fields = islice(request.row_fields.items(), _MAX_FIELDS)
    values = {secrets.mask(name): shown(name, texts(value)[0]) for name, value in fields}
    return JobRow(request.step, request.row_place and secrets.mask(request.row_place), values)

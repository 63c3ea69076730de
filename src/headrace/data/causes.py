"""Says why something failed without showing any data, for users who may not read error messages.

A message can quote a row, a path or a server's answer anywhere, so no part of one is ever copied. The message only
selects one of the fixed sentences below. A message that matches none gets a general sentence.
"""

import errno
import os
import re
from collections.abc import Collection

_LONGEST_SEARCHED = 2000
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_STEP = re.compile(r"\bstep ([^\s:,]+)[:,]")
_FAILED_ROW = re.compile(r"^(?:Connect|In the flow of) .* to set such rows aside\.$", re.MULTILINE)
_FILE_ERRORS = (errno.ENOENT, errno.EACCES, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EISDIR, errno.ENOTDIR)

# The first pattern that matches the message's first line decides.
_CAUSES = {
    r"took longer than its timeout": "it took longer than its timeout",
    r"was interrupted|was stopped|was killed|machine stopped": "it was stopped before it had finished",
    r"this work is confined|is withheld from this work": "it needs a file, a secret or code that it may not use",
    r"setting code: ": "its Python code raised an error",
    r"password authentication|access denied for|no token:|authentication failed": "the server refused the sign-in",
    r"certificate": "the server's certificate is not trusted",
    r"database \S+: cannot connect": "the database cannot be reached",
    r"database is locked|deadlock|lock wait timeout": "the database is locked by other work",
    r"cannot connect|cannot send through|no whole answer|connection was lost": "the server cannot be reached",
    r"cannot listen on": "it cannot listen on its port",
    r" gave 40[13]\b": "the server refused the sign-in (HTTP 401 or 403)",
    r" gave 429\b": "the server limits the rate of requests (HTTP 429)",
    r" gave 4\d\d\b": "the server refused a request (HTTP 4xx)",
    r" gave 5\d\d\b": "the server failed (HTTP 5xx)",
    r"the server refuses": "the mail server refused a message",
    r"no such table|there is no table|relation .* does not exist|table .* doesn't exist": "a table is missing",
    r"no such column|there is no column|has no column|unknown column|column .* does not exist": "a column is missing",
    r"there is no field": "a field is missing",
    r"unique constraint|duplicate (?:key|entry)": "the table already has a row with that key",
    r"foreign key": "a row violates a foreign key",
    r"not.null constraint|cannot be null|cannot be nil": "a required value is nil",
    r"constraint": "a row violates a constraint of the table",
    r"database \S+: ": "the database refused a statement",
    r"no file matches|there is no file": "an input file is missing",
    **{os.strerror(code): f"a file cannot be read or written: {os.strerror(code).lower()}" for code in _FILE_ERRORS},
    r"has no room": "the disk is full",
    r"changed (?:while|since|before) it": "a file changed while it was in use",
    r"is not \S+ text": "a file is not text in the expected encoding",
    r"values? where \d+ (?:is|are) expected": "a record has too many or too few values",
    r"quoted value is not closed": "a record has an unclosed quote",
    r"it is not (?:JSON|XML|well-formed|an? \S+ file)": "a file is damaged, or is not in the expected format",
    r"division by zero": "a formula divided by zero",
    r"overflow": "a number is too large for its type",
    r"is not an? (?:long|double|decimal|boolean|date|datetime)|could not convert": "a value does not fit its type",
    r"than max_errors": "it has more error rows than `max_errors` allows",
    r"no rows to replace": "it has no rows to replace the table's with",
    r"it would replace": "it would replace a file that must be kept",
    r"has taken the same|must be finished before|is not done with the rows": "an earlier run must be finished first",
    r"ended with exit code|ended by signal|the process died": "a process failed",
    r"is disabled": "the flow, or one of its steps, is disabled",
    r", setting \S+: |\.flow\.\w+:\d+: ": "the flow has a fault",
    r": run \d+ of ": "a job failed",
}


def cause_of(message: str, steps: Collection[str] = ()) -> str:
    """The cause of an error, after the step that its message names if that is one of `steps`."""
    first = _QUOTED.sub('""', message[:_LONGEST_SEARCHED].partition("\n")[0])
    found = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, first, re.IGNORECASE))
    cause = next(found, "a row was rejected" if _FAILED_ROW.search(message) else "an error occurred")
    step = next((name for name in _STEP.findall(first) if name in steps), None)
    return f"step {step}: {cause}" if step else cause

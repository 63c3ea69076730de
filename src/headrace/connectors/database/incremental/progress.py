"""A database step's saved progress, kept separately for each database and each query."""

import json
import re
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from headrace.connectors.database.service import Database
from headrace.sdk import RunContext

_PASSWORD = re.compile(r"(?<=://)([^:/]*):[^@]*(?=@)|[?&]\w*(?:password|passwd|pwd|token)=[^&]*", re.IGNORECASE)
_RELATIVE_SQLITE = re.compile(r"([+\w]+:///)\.\.?/[^?]*(.*)", re.DOTALL)


def digest(*parts: object) -> str:
    """A short hash that is stored in place of names and parameters, which may hold secrets."""
    return blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


class ProgressKey(NamedTuple):
    """The key under which a step loads and saves its progress for one database and query."""

    database: Database
    asked: Sequence[object]
    """Whatever identifies the query."""

    def load(self, context: RunContext) -> Any:
        # Version 0.1 used the URL as it was written.
        urls = self._lasting_url(context), self.database.whole_url
        return context.load_progress(*(self._key(url, context) for url in urls))

    def save(self, value: Any, context: RunContext) -> None:
        context.progress.save(self._key(self._lasting_url(context), context), value)

    def _key(self, url: str, context: RunContext) -> str:
        """Each key has its own file, so that runs with other parameters can go in parallel. No password counts."""
        without_password = _PASSWORD.sub(r"\1", url)
        return f"{context.step}.{digest(without_password, *self.asked)}"

    def _lasting_url(self, context: RunContext) -> str:
        """The URL, with a path from the flow's folder turned into one from the project's, as the flow may move."""
        url, file = self.database.whole_url, self.database.linked_file
        if file is None or not (found := _RELATIVE_SQLITE.fullmatch(url)):
            return url
        return f"{found[1]}(project)/{context.progress.path_from_project(file)}{found[2]}"

"""A flow's file, read as far as its top-level keys."""

import time
from pathlib import Path

from pydantic import Field

from headrace.data.errors import Fault, FlowError
from headrace.document.nodes import Entries, Scalar
from headrace.settings import sandbox
from headrace.settings.loading import read_document, read_text
from headrace.settings.reader import SettingsReader
from headrace.settings.types import Raw, Settings


class FlowKeys(Settings):
    """The top-level keys of a flow file, with steps, hops and services not yet interpreted."""

    headrace: int = Field(description="The version of the file's format: 1.")
    name: str = ""
    description: str = ""
    parameters: dict[str, Raw] = Field(default_factory=dict, description="Values that a run may change.")
    services: dict[str, Raw] = Field(default_factory=dict, description="What steps share, such as a database.")
    engine: Raw | None = Field(default=None, description="How much of the machine a run may use.")
    schedule: Raw | None = Field(default=None, description="When the server runs it.")
    on_failure: Raw | None = Field(default=None, description="A flow to run with the error, if this one fails.")
    steps: dict[str, Raw] = Field(description="Each step by its name.")
    hops: list[Raw] = Field(default_factory=list, description="Each is `STEP[.GATE] -> STEP[.GATE]`.")
    labels: Raw | None = None
    layout: Raw | None = None


class FlowFile:
    """A flow's file: its path, its text, and its parsed top-level keys."""

    def __init__(self, path: Path, text: str | None = None, is_untrusted: bool | None = None) -> None:
        """Reads the file, or else `text`. Raises FlowError, but only collects `faults` where checking can go on."""
        self.path = path.parent.resolve() / path.name
        self.read_at = time.time()
        self.text = read_text(self.path) if text is None else text
        self.is_untrusted = sandbox.has_untrusted_author(self.path) if is_untrusted is None else is_untrusted
        """True if a server user who may not run code wrote it. By default, whoever last saved the file counts."""
        self.faults: list[Fault] = []
        reader = SettingsReader()
        document = read_document(self.text, self.path, self.faults)
        if isinstance(document, Entries) and "headrace" not in document.values:
            hint = "Start the file with `headrace: 1`."
            self.faults.append(Fault("it lacks its format version", document.place, hint))
            document.put("headrace", document.place, Scalar(document.place, "1"))
        keys = reader.read(FlowKeys, document)
        self.faults += reader.faults
        if keys is None:
            raise FlowError(*self.faults)
        self.document = document
        self.keys = keys
        self.places = reader.places

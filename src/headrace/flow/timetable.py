"""A flow's own `schedule`, on which the server runs it."""

from pydantic import Field

from headrace.data.errors import Fault
from headrace.flow.file import FlowFile
from headrace.flow.pacing import Schedule
from headrace.flow.reader import SettingsReader, under
from headrace.flow.resolver import Resolver
from headrace.flow.settings import Duration


class FlowSchedule(Schedule):
    every: Duration | None = Field(
        default=None, ge=0.01, le=10**9, description="From the start of one run to the next."
    )
    parameter_sets: list[str] = Field(default_factory=list, description="Those that its runs are given.")
    timeout: Duration | None = Field(default=None, gt=0, description="Then a run is ended, as `TIMEOUT`.")


def schedule_of(file: FlowFile, resolver: Resolver, faults: list[Fault]) -> FlowSchedule | None:
    if file.keys.schedule is None:
        return None
    reader = SettingsReader(resolver)
    found = reader.read(FlowSchedule, file.keys.schedule.node)
    if found is not None and any(map(resolver.parameters.holds_secret, found.parameter_sets)):
        reader.faults.append(
            Fault("all who may see the flow see this, so it cannot hold a secret", file.keys.schedule.node.place)
        )
    faults += under("schedule", reader.faults)
    return None if reader.faults else found

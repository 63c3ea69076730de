"""What the steps of a run have in common, in one process."""

from typing import NamedTuple

from headrace.data.errors import counted
from headrace.flow.context import Depots, Log
from headrace.flow.jobs import Jobs
from headrace.flow.plan import Plan
from headrace.flow.service import OpenServices
from headrace.runners.local.inputs import RunInputs
from headrace.runners.tally import Tally
from headrace.spill.room import Room
from headrace.store.memory import FlowMemory


class Shared(NamedTuple):
    plan: Plan
    log: Log
    tally: Tally
    memory: FlowMemory
    room: Room
    services: OpenServices
    jobs: Jobs
    depots: Depots
    inputs: RunInputs

    def sum_up(self) -> None:
        """Once the last phase is over."""
        for name, depot in self.depots.opened.items():
            if len(depot):
                self.log.say("warning", f"the run ends with {counted(len(depot), 'row')} left in {name}")
        if spilled := self.room.spilled:
            self.log.say("info", f"{spilled / 10**6:,.1f} MB of waiting rows went to disk, to stay within `memory`")

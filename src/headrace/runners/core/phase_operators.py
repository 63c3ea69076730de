"""The operators of one phase, with the transactions that they commit or abort together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from headrace.commit import coordinator
from headrace.commit.sinks import LoggedTransaction, SinkParticipant, sinks_with_redo_logs
from headrace.commit.staging import Staging
from headrace.plan.plan import PlannedStep
from headrace.runners.core.operators import Operator, blamed_on
from headrace.runners.core.run_state import RunState
from headrace.sdk.run_context import RunContext
from headrace.sdk.sink import Sink
from headrace.state.run_summary import StepUsage
from headrace.storage.participant import CommitToken, Participant, ParticipantId


class _BlamedSink(SinkParticipant):
    """A sink whose failures name its step."""

    def prepare(self, token: CommitToken | None) -> bool:
        with blamed_on(self._context.step):
            return super().prepare(token)

    def commit(self) -> None:
        with blamed_on(self._context.step):
            super().commit()

    def abort(self) -> None:
        with blamed_on(self._context.step):
            super().abort()


class PhaseOperators(dict[str, Operator]):
    """The operators of one phase by step name, with the transactions that commit or abort together."""

    def __init__(self, run: RunState, steps: Sequence[PlannedStep], staging: Staging) -> None:
        self._run = run
        self._staging = staging
        self._sinks: dict[ParticipantId, Participant] = {}
        self._logged = {} if run.plan.is_dry_run else sinks_with_redo_logs(steps)
        for planned in steps:
            context = RunContext.of(
                planned.context,
                log=run.log,
                progress=run.progress,
                pool=run.pool.share(),
                services=run.services,
                files=None if run.plan.is_dry_run else staging.of_step(planned.name),
                read_log=run.inputs.read_log,
                jobs=run.jobs,
                stores=run.stores,
                max_errors=run.metrics.max_errors(planned.name),
            )
            guard = partial(blamed_on, planned.name)
            self[planned.name] = Operator(planned.step, context, bool(planned.hops_in), guard)

    def begin(self, names: Iterable[str]) -> None:
        for name in names:
            if isinstance((operator := self[name]).step, Sink):
                with operator.working():
                    operator.transaction = operator.step.begin(self._staging.of_step(name), operator.context)
                    if name in self._logged:
                        log = self._staging.new_redo_log(self._logged[name], name)
                        operator.transaction = LoggedTransaction(operator.transaction, log)
                sink = _BlamedSink(operator.step, operator.transaction, operator.context)
                self._sinks[ParticipantId("sink", name)] = sink

    def prepare(self, without_rows: Mapping[str, bool]) -> None:
        """Has the sinks finish their work. See `RunInputs.steps_without_rows`."""
        self._each_transaction("spare", lambda name: without_rows.get(name, False))
        self._each_transaction("stage_nothing", lambda name: not (name in without_rows or self[name].is_reached))
        self._each_transaction("prepare")

    def participants(self) -> dict[ParticipantId, Participant]:
        """The commit's participants in this process, except the files."""
        return self._run.services.participants() | self._sinks

    def take_usage(self) -> dict[str, StepUsage]:
        """The time that each step has used in this process since this was last called, and its peak memory."""
        return {name: operator.meter.take() for name, operator in self.items()}

    def abort(self) -> None:
        coordinator.abort(self.participants(), self._staging)

    def _each_transaction(self, action: str, applies_to: Callable[[str], bool] = bool) -> None:
        for name, operator in self.items():
            if operator.transaction is not None and applies_to(name):
                with operator.working():
                    getattr(operator.transaction, action)()

"""Each kind of step as a place that waves pass through."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from headrace.data.batch import Batch
from headrace.data.errors import CancelledError, FlowError, RunError, file_and_reason
from headrace.flow.context import Context
from headrace.flow.step import BatchStep, OrderedStep, Outputs, Sink, State, Step, Transaction, WholeInputStep
from headrace.runners.local.waves import Wave
from headrace.runners.tally import Sheet
from headrace.spill.spool import Held


class StepError(RunError):
    """A failure, with the step that it happened in."""


@contextmanager
def blamed_on(step: str) -> Iterator[None]:
    try:
        yield
    except (StepError, FlowError, CancelledError, GeneratorExit):
        raise
    except RunError as error:
        raise StepError(f"step {step}: {error}") from error
    except OSError as error:
        raise StepError(f"step {step}: {file_and_reason(error)}") from error
    except BaseException as error:
        hint = "That is a fault in the step's code. The run's log has the traceback."
        raise StepError(f"step {step}: {type(error).__name__}: {error}\n{hint}") from error


class Station:
    """Holds what a step may not: its state, its transaction, or what it has made of its input so far."""

    def __init__(self, step: Step, context: Context) -> None:
        self.step = step
        self.context = context
        self.transaction: Transaction[Any] | None = None
        self.partials: defaultdict[str, Held] = defaultdict(lambda: Held(context.room))
        self.is_reached = False
        self._state: State = {}

    def take(self, wave: Wave, batches: Mapping[str, Batch], sheet: Sheet) -> list[Outputs]:
        """Every wave that could reach the step must come here, with or without a batch, to take its turn."""
        step, context = self.step, self.context
        with blamed_on(context.step):
            if isinstance(step, BatchStep):
                return [step.process(batch, context) for batch in batches.values()]
            if isinstance(step, OrderedStep):
                with wave.turn(context.step):
                    made = [step.process(gate, batch, self._state, context) for gate, batch in batches.items()]
                    if finished := step.finished_gates(self._state):
                        sheet.finished[context.step] = finished
                    return made
            if isinstance(step, Sink) and self.transaction is not None:
                encoded = [(batch, step.encode(batch, context)) for batch in batches.values()]
                with wave.turn(context.step):
                    self.is_reached |= bool(batches)
                    return [self.transaction.stage(*pair) for pair in encoded]
        return []

    def reduce(self, gate: str, batch: Batch) -> Mapping[str, Batch]:
        return self.step.reduce(gate, batch, self.context) if isinstance(self.step, WholeInputStep) else {gate: batch}

    def finish(self) -> Generator[Outputs, None, None]:
        """What the step gives once all its input has arrived."""
        with blamed_on(self.context.step):
            if isinstance(self.step, WholeInputStep):
                yield from self.step.merge(self.partials, self.context)
            elif isinstance(self.step, OrderedStep):
                yield from self.step.finish(self._state, self.context)

"""Prometheus metrics, of all the project's runs since the server started, whoever started them."""

import threading
import time
from collections import Counter as Counts
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from headrace.server.health.monitor import Health
from headrace.state.history import open_history
from headrace.state.run_summary import RunSummary, Status

_SECONDS = (0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600, 4 * 3600)


class ServerMetrics:
    """The Prometheus counters of runs and rows, which are updated from the run history."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._registry = own = CollectorRegistry()
        self._runs = Counter("headrace_runs", "Runs that have ended.", ["flow", "status"], registry=own)
        self._seconds = Histogram(
            "headrace_run_duration_seconds", "How long they took.", ["flow"], registry=own, buckets=_SECONDS
        )
        self._rows = Counter(
            "headrace_gate_rows", "Rows that have left by a gate.", ["flow", "step", "gate"], registry=own
        )
        self._errors = Counter("headrace_error_rows", "Rows that have left by `error`.", ["flow", "step"], registry=own)
        ProcessCollector("headrace", registry=own)
        self._lock = threading.Lock()
        with open_history(state) as history:
            self._last, self._open = history.last_id(), {run.run_id: run for run in history.active_runs()}

    def gather(self) -> None:
        """Counts what is new in the history. It must be called before runs are pruned."""
        with self._lock, open_history(self._state) as history:
            runs = history.since(self._last, self._open)
            for run in runs:
                self._count(run, self._open[run.run_id].gates if run.run_id in self._open else {})
            self._last = max([self._last, *(run.run_id for run in runs)])
            self._open = {run.run_id: run for run in runs if run.status == Status.RUNNING}

    def as_text(self, health: Health, skipped: Mapping[str, int]) -> bytes:
        """The metrics in Prometheus' text format. `skipped` counts each scheduled flow's skipped times."""
        self.gather()
        return generate_latest(self._registry) + generate_latest(
            _CurrentState(list(self._open.values()), health, skipped)
        )

    def _count(self, run: RunSummary, before: Mapping[str, int]) -> None:
        for name, count in run.gates.items():
            step, _, gate = name.partition(".")
            more = max(0, count - before.get(name, 0))
            self._rows.labels(run.flow, step, gate).inc(more)
            if gate == "error":
                self._errors.labels(run.flow, step).inc(more)
        # A counter that is first seen at 1 shows no increase.
        for status in (status for status in Status if status != Status.RUNNING):
            self._runs.labels(run.flow, status).inc(1 if status == run.status else 0)
        if run.duration_ms is not None:
            self._seconds.labels(run.flow).observe(run.duration_ms / 1000)


class _CurrentState(Collector):
    def __init__(self, runs: Iterable[RunSummary], health: Health, skipped: Mapping[str, int]) -> None:
        self._runs, self._health, self._skipped = runs, health, skipped

    def collect(self) -> Iterator[Metric]:
        running = Counts(run.flow for run in self._runs)
        yield _gauge("runs_under_way", "Runs that have not ended.", {(flow,): count for flow, count in running.items()})
        yield from self._of_queues()
        yield from self._of_problems()
        skipped = CounterMetricFamily("headrace_schedule_skipped", "Scheduled times with no run.", labels=["flow"])
        for flow, count in self._skipped.items():
            skipped.add_metric([flow], count)
        yield skipped

    def _of_problems(self) -> Iterator[Metric]:
        counts, ages = Counts[tuple[str, ...]](), dict[tuple[str, ...], float]()
        for each in self._health.problems:
            counts[key := (each.flow, each.kind, each.severity)] += 1
            ages[key] = max(ages.get(key, 0), _age(each.since))
        labels = "flow", "kind", "severity"
        yield _gauge("problems", "Problems that need attention.", counts, labels)
        yield _gauge("problem_age_seconds", "How long the oldest of them has lasted.", ages, labels)

    def _of_queues(self) -> Iterator[Metric]:
        started = {flow: state for flow, state in self._health.queues.items() if state.statuses}
        up = {(flow,): state.is_running for flow, state in started.items()}
        yield _gauge("flow_up", "1 while an always-on flow runs.", up)
        queues = {(flow, each.queue): each for flow, state in started.items() for each in state.queues}
        yield _gauge("queue_rows", "Rows that wait.", {key: each.rows for key, each in queues.items()})
        yield _gauge("queue_bytes", "Their size as stored.", {key: each.size for key, each in queues.items()})
        full = {key: each.is_full for key, each in queues.items()}
        yield _gauge("queue_full", "1 while the step before it waits.", full)
        ages = {key: _age(each.oldest) for key, each in queues.items()}
        yield _gauge("queue_age_seconds", "How long its oldest row has waited.", ages)


def _age(since: datetime | None) -> float:
    return time.time() - since.timestamp() if since else 0


def _gauge(name: str, about: str, values: Mapping[Any, float], labels: Sequence[str] = ("flow", "queue")) -> Metric:
    gauge = GaugeMetricFamily(f"headrace_{name}", about, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, float(value))
    return gauge

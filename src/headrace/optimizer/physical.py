"""`PhysicalPlan`, the optimiser's decisions on how one phase is run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.data.types import Schema
from headrace.data.undecoded import RecordField
from headrace.plan.graph import Gate, Hop
from headrace.sdk.scans import ScanRequest
from headrace.sdk.step import Step


class LateField(NamedTuple):
    """A field whose values can be fetched from a source, by the row ids in a column of the same batch."""

    source: str
    field: str
    """Its name at that source."""
    id_column: str


class TopN(NamedTuple):
    """A sort that gives only its first rows. The others are only counted, at its own gate and at `rest`."""

    step: Step
    rows: int
    rest: Gate


@dataclass
class PhysicalPlan:
    """How one phase is run. With only `order` and `schemas` set, that is exactly as it was drawn."""

    order: list[str]
    """The steps, in the order in which they send their rows."""
    schemas: Mapping[Gate, Schema]
    """The schema at each gate as the flow has it, as far as that is known."""
    stops_early: set[str] = field(default_factory=set)
    """The steps that stop once no step has a use for more of their rows."""
    keeps_batches: set[str] = field(default_factory=set)
    """The steps whose batches decide where such a stop falls. No rule may change their size."""
    top_n: dict[str, TopN] = field(default_factory=dict)
    streamed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The blocking steps that may take an input as a stream, each with the gates to choose from, the best first."""
    scans: dict[str, ScanRequest] = field(default_factory=dict)
    skipped_to: dict[str, Gate] = field(default_factory=dict)
    """For each source that may skip rows, the gate of its filter by which they would have left."""
    projections: dict[Hop, Mapping[str, str]] = field(default_factory=dict)
    """The columns that travel along a hop, each with its name at the hop's start."""
    pruned_schemas: dict[Gate, Schema] = field(default_factory=dict)
    """The columns that arrive at an input gate, where they differ from its fields."""
    late_fields: dict[Gate, Mapping[str, LateField]] = field(default_factory=dict)
    """For each output gate whose batches have row ids: the fields of which they lack the values."""
    fetching_hops: set[Hop] = field(default_factory=set)
    """The hops on which rows get those values back."""
    record_sources: set[str] = field(default_factory=set)
    """The sources whose row ids are records."""
    record_gates: set[Gate] = field(default_factory=set)
    """The output gates at which all row ids are records, so that rows are made whole without reading a file."""
    record_separator: str | None = None
    copying_sinks: set[str] = field(default_factory=set)
    """The sinks that can copy fields from records with that separator."""
    copying_hops: dict[Hop, Mapping[str, RecordField]] = field(default_factory=dict)
    """The hops that bring them records, each with the fields that are copied."""

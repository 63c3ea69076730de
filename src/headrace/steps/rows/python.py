from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import Field, field_validator, model_validator

from headrace.connectors.python.script import Script
from headrace.sdk import (
    Batch,
    Batching,
    BufferedInput,
    Code,
    Context,
    DynamicGates,
    Effects,
    FieldType,
    FlowError,
    Grain,
    Mark,
    MicroBatched,
    OrderedStep,
    Origin,
    Outputs,
    RunContext,
    RunError,
    Schema,
    Schemas,
    State,
    Step,
    WholeInputStep,
    Writes,
    check_gate_names,
    quoted,
    recast,
)
from headrace.sdk.data import common_type, kind, type_name


class Python(DynamicGates):
    """Give what a function `transform(rows, context)` makes of the rows, as Polars frames."""

    icon = "brand-python"
    keywords = ("code", "script", "udf", "custom", "pandas", "polars", "dataframe")
    more_outputs = "any in `gates`"
    can_fail = False

    code: Annotated[Code | None, Mark.CODE] = Field(default=None, description="Python code that defines `transform`.")
    file: Annotated[Path | None, Mark.CODE, Mark.PART] = Field(
        default=None, description="A file that defines `transform`, instead of `code`.", examples=["./clean.py"]
    )
    mode: Literal["whole", "batch"] = Field(
        default="whole",
        description="`whole` calls the function once with all the rows, which must fit in `memory`. `batch` calls it "
        "for each batch, which handles any number of rows but suits only work on each row alone.",
    )
    gates: Annotated[list[str], Mark.GATES] = Field(
        default_factory=list,
        description="More output gates. The function then returns a dict of gate name to frame.",
        examples=["[rejected]"],
    )
    fields: dict[str, FieldType] | None = Field(
        default=None,
        description="The fields that the function gives at `out`, with their types, so that later steps can be "
        "checked.",
        examples=["{id: long, share: double}"],
    )

    @field_validator("gates")
    @classmethod
    def _are_gates(cls, gates: list[str]) -> list[str]:
        check_gate_names(gates, taken=["out"])
        return gates

    @model_validator(mode="after")
    def _has_code(self) -> Self:
        if (self.code is None) == (self.file is None):
            raise ValueError("it needs either the setting `code` or `file`")
        return self

    def output_gates(self) -> tuple[str, ...]:
        return ("out", *self.gates)

    def specialised(self, gates: tuple[str, ...]) -> Step:
        return recast(self, _WholeMode) if self.mode == "whole" else recast(self, _BatchMode)

    def effects(self) -> Effects:
        """Assumes the worst, as the user's code may do anything."""
        return Effects(Writes.CUMULATIVE, is_restartable=False, python_path=[self.file.parent] if self.file else [])

    def check(self, context: Context) -> None:
        try:
            self.script(RunContext.of(context))
        except FlowError as error:
            context.refuse(*error.faults)

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        """The declared `fields`, if none is nested. Checking never runs the function."""
        is_known = self.fields is not None and not any(dtype.is_nested() for dtype in self.fields.values())
        return {"out": self.fields or {}} if is_known else {}

    def script(self, context: RunContext) -> Script:
        source = self.code or self.file
        assert source is not None, "the settings have one"
        return Script(source, self.output_gates(), context)

    def batch_of(self, gate: str, frame: pl.DataFrame, state: State, context: RunContext) -> Batch:
        """A returned frame as a batch, conformed to the declared fields or else to the gate's first frame."""
        first = state.get(f"next:{gate}", 1)
        state[f"next:{gate}"] = first + frame.height
        batch = Batch.numbered(frame, Origin(context.step), first)
        declared = self.fields if gate == "out" else None
        if declared is not None and f"fields:{gate}" not in state:
            nested = {
                name: dtype
                for name, dtype in batch.schema.items()
                if name in declared and kind(dtype) == kind(declared[name]) and dtype.is_nested()
            }
            state[f"fields:{gate}"] = Batch.empty(declared | nested).frame
        schema = dict(state.setdefault(f"fields:{gate}", frame.clear()).schema)
        return _conformed(batch, schema, "`fields` has" if declared is not None else "it first gave")


class _WholeMode(Python, WholeInputStep):
    def reduce(self, gate: str, batch: Batch, context: Context) -> Mapping[str, Batch]:
        return {gate: batch.unmarked()}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        if partials["in"].schema is None:
            return
        rows, state = partials["in"].into_frames(), State()
        if rows.size > context.engine.memory and not rows.fits:
            raise RunError(
                f"its input takes {rows.size / 10**6:,.0f} MB, which is more than the engine's `memory`\n"
                "Raise that, or set `mode: batch` if the function works on each row alone."
            )
        for gate, frame in self.script(context).run(rows.collect(), {}).items():
            whole = self.batch_of(gate, frame, state, context)
            yield from ({gate: part} for part in whole.slices(context.engine.rows_like(frame)))


class _BatchMode(Python, OrderedStep, MicroBatched):
    renumbers = True

    def batching(self) -> Batching:
        return Batching(Grain.ROWS_OF_A_PARCEL, persistent_state=["own"])

    def process(self, gate: str, batch: Batch, state: State, context: RunContext) -> Outputs:
        """Skips empty batches, which arise by chance. The function sees one only if there are no rows at all."""
        if not len(batch):
            state.setdefault("empty", batch.frame)
            return {}
        return self._transformed(batch.frame, state, context)

    def finish(self, state: State, context: RunContext) -> Iterator[Outputs]:
        if "empty" in state and "own" not in state:
            yield self._transformed(state["empty"], state, context)

    def _transformed(self, rows: pl.DataFrame, state: State, context: RunContext) -> Outputs:
        frames = context.cached("script", lambda: self.script(context)).run(rows, state.setdefault("own", {}))
        return {gate: self.batch_of(gate, frame, state, context) for gate, frame in frames.items()}


def _conformed(batch: Batch, schema: Schema, expected_by: str) -> Batch:
    if batch.schema.keys() != schema.keys():
        raise RunError(f"transform gave the fields {', '.join(batch.schema)}, and {expected_by} {', '.join(schema)}")
    for name, dtype in batch.schema.items():
        if kind(common_type(dtype, schema[name]) or dtype) != kind(schema[name]) or (
            dtype.is_nested() and common_type(dtype, schema[name]) != schema[name]
        ):
            hint = "Cast it in the function, or declare it in `fields`."
            types = f"as a {type_name(dtype)}, and {expected_by} a {type_name(schema[name])}"
            raise RunError(f"transform gave {quoted(name)} {types}\n{hint}")
    return batch.conformed(schema)

"""`Context`, which a step is given both while it is checked and while it runs."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import polars as pl

from headrace.data.batch import Batch
from headrace.data.error_rows import error_rows
from headrace.data.errors import Fault, FlowError, Place, quoted, suggest
from headrace.data.text import escape_controls
from headrace.data.types import Schema
from headrace.formula.calculation import Calculation
from headrace.formula.compilation.names import Constants, Scope
from headrace.formula.frontend.parser import referenced_fields
from headrace.sdk.comparisons import LaterComparison
from headrace.sdk.own_outputs import OwnOutputs
from headrace.settings.engine import Engine
from headrace.settings.reader import Key, key_name, place_of
from headrace.settings.service_registry import DeclaredService
from headrace.settings.types import Formula

Level = Literal["debug", "info", "warning", "error"]
Value = TypeVar("Value")


# Rows from outside can keep bringing new schemas, so the cache of compiled formulas is bounded.
_MOST_CALCULATIONS = 512


class Log:
    """The destination of a run's log lines. This base class discards them."""

    def wants(self, level: Level) -> bool:
        return False

    def write(self, level: Level, step: str | None, lines: pl.Series) -> None:
        """Logs each line as it is, so control characters must have been escaped."""

    def say(self, level: Level, message: str) -> None:
        """Logs a message of the runner, which belongs to no step."""
        self.write(level, None, pl.Series([escape_controls(message)]))


@dataclass
class Findings:
    """The faults and warnings that checking a flow has found so far."""

    faults: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    is_for_no_run: bool = False
    """True if no run follows the check. A step may then report the fields that are merely likely."""


@dataclass
class PlanFacts:
    """What the planner tells a step about its flow, such as its connected gates and the services that it can name."""

    services: Mapping[str, DeclaredService] = field(default_factory=dict)
    """The services that the step could name."""
    connected: Collection[str] = ()
    """The step's output gates from which a hop leaves."""
    is_untrusted: bool = False
    """True if the step was written through the server, by someone who may not run code."""
    is_before_a_union: bool = False
    """True if the step's rows later reach a gate where hops unite, and are ordered there by their metadata."""
    own_outputs: OwnOutputs = field(default_factory=OwnOutputs)
    later_comparisons: Collection[LaterComparison] = ()
    """How later steps sort by the fields that leave by `out`, or use them as keys."""
    keeps_spelling: bool = False
    """True if the step's rows may go from delimited text to text, and so carry the spellings of their values."""
    must_remove_files: bool = False
    """True if the step moves or deletes files, and the rows of a file that stayed would be loaded again."""


@dataclass
class Context:
    """What a step needs to evaluate formulas and report faults. It gives access to nothing outside the flow.

    Checks and stateless transforms get only this; see `RunContext` for the rest. It is safe to use from any thread.
    """

    step: str
    constants: Constants
    engine: Engine
    places: Mapping[Key, Place]
    """Where each setting is written in the flow's file."""
    plan: PlanFacts = field(default_factory=PlanFacts)
    log: Log = field(default_factory=Log)
    findings: Findings | None = None
    """Set only while checking, which goes on after a fault so as to find them all."""
    may_peek: bool = False
    """True while checking if a source may look at its input, as that is already what the run would find."""
    calculations: dict[Hashable, Calculation] = field(default_factory=dict, repr=False)
    """The formulas that have compiled. Copies of a context share them, so a run need not compile what a check has."""
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_cache": {}, "calculations": {}}

    def set_constants(self, constants: Constants) -> None:
        self.constants, self.calculations = constants, {}

    def cached(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """A value that is made once for this step in each process, such as compiled code."""
        if key not in self._cache:
            self._cache[key] = make()
        value: Value = self._cache[key]
        return value

    def say(self, level: Level, message: str) -> None:
        self.log.write(level, self.step, pl.Series([message]))

    def fault(self, key: Key, message: str, hint: str | None = None) -> Fault:
        """A fault located at a setting, such as `("fields", "price")`, or at the step itself for `()`."""
        return Fault(message, place_of(key, self.places), hint, self.step, key_name(key) or None)

    def refuse(self, *faults: Fault) -> None:
        """Fails the run. While checking it returns instead, and the step should carry on as well as it can."""
        if self.findings is not None:
            self.findings.faults += faults
        elif faults:
            raise FlowError(*faults)

    def warn(self, fault: Fault) -> None:
        if self.findings is not None and fault not in self.findings.warnings:
            self.findings.warnings.append(fault)

    def has_field(self, schema: Collection[str], name: str, key: Key) -> bool:
        """Refuses the setting at `key` if the field that it names is not there."""
        if name not in schema:
            self.refuse(self.fault(key, f"there is no field {quoted(name)}", suggest(name, schema)))
        return name in schema

    def known_fields(self, schema: Collection[str], names: Iterable[str], setting: str) -> list[str]:
        """The names in a list setting that the schema has. An unknown or repeated name is refused."""
        found: list[str] = []
        for at, name in enumerate(names):
            if name in found:
                self.refuse(self.fault((setting, at), f"{quoted(name)} is named twice"))
            elif self.has_field(schema, name, (setting, at)):
                found.append(name)
        return found

    def is_new_field(self, schema: Collection[str], name: str, key: Key, hint: str | None = None) -> bool:
        """Refuses the setting at `key` if the field that it would add is already there."""
        if name in schema:
            self.refuse(self.fault(key, f"there already is a field {quoted(name)}", hint))
        return name not in schema

    def calculate(
        self, formulas: Mapping[str, Formula], batch: Batch, unscaled: tuple[str, ...] = ()
    ) -> tuple[dict[str, pl.Series], Batch, Batch]:
        """Evaluates formulas. Returns their values for the good rows, those rows, and the others as error rows.

        The formulas in `unscaled` may give a decimal as a long with the same digits, which is faster to add up.
        """
        return self._compute(formulas, batch, as_conditions=False, unscaled=unscaled)

    def test(self, condition: Formula, batch: Batch) -> tuple[pl.Series, Batch, Batch]:
        """Evaluates one condition. Returns its values for the good rows, those rows, and the others as error rows."""
        values, good, failed = self.test_all({condition.setting: condition}, batch)
        return values[condition.setting], good, failed

    def test_all(self, conditions: Mapping[str, Formula], batch: Batch) -> tuple[dict[str, pl.Series], Batch, Batch]:
        return self._compute(conditions, batch, as_conditions=True)

    def _compute(
        self, formulas: Mapping[str, Formula], batch: Batch, as_conditions: bool, unscaled: tuple[str, ...] = ()
    ) -> tuple[dict[str, pl.Series], Batch, Batch]:
        calculation = self._compiled(formulas, batch.schema, as_conditions, unscaled)
        values, failed, fields, messages = calculation.run(batch.rows)
        if failed is None:
            return values, batch, error_rows(batch.cleared(), self.step, fields, messages)
        good = ~failed
        values = {name: column.filter(good) for name, column in values.items()}
        return values, batch.filter(good), error_rows(batch.filter(failed), self.step, fields, messages)

    def _compiled(
        self, formulas: Mapping[str, Formula], schema: Schema, as_conditions: bool, unscaled: tuple[str, ...]
    ) -> Calculation:
        used = [referenced_fields(formula.text) for formula in formulas.values()]
        names = schema if None in used else sorted(name for each in used for name in each or ())
        # A cached calculation keeps its `constants` alive, so their id is not used again.
        key = (
            id(self.constants),
            *formulas.items(),
            as_conditions,
            unscaled,
            *((name, schema.get(name)) for name in names),
        )
        if (calculation := self.calculations.get(key)) is None:
            texts = {name: formula.text for name, formula in formulas.items()}
            addresses = [name for name, formula in formulas.items() if formula.is_address]
            scope = Scope(self.constants, schema, has_results=not as_conditions, addresses=addresses)
            calculation = Calculation(texts, scope, as_conditions, unscaled)
            faults = calculation.faults.items()
            self.refuse(*(formulas[name].fault(error, self.step) for name, errors in faults for error in errors))
            if len(self.calculations) >= _MOST_CALCULATIONS:
                self.calculations.clear()
            if not faults:
                self.calculations[key] = calculation
        for name, warning in calculation.warnings if self.findings is not None else ():
            self.warn(formulas[name].fault(warning, self.step))
        return calculation

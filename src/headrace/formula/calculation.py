"""A step's formulas, ready to run on frames of one schema."""

from collections.abc import Mapping
from functools import lru_cache

import polars as pl

from headrace.data.types import LONG
from headrace.formula.compiler import Compiler, Scope
from headrace.formula.program import Computed, Program
from headrace.formula.syntax import FormulaError


class Calculation:
    """`faults` holds what is wrong with any of the formulas; each such result is nil."""

    def __init__(self, formulas: Mapping[str, str], scope: Scope, as_conditions: bool = False) -> None:
        self.faults: dict[str, FormulaError] = {}
        self._formulas = formulas
        self._scope = scope
        self._as_conditions = as_conditions
        self._compiled = lru_cache(maxsize=16)(self._compile)
        self._checked = self._compiled(())
        self.doubts = self._checked.doubts

    def run(self, frame: pl.DataFrame) -> Computed:
        program = self._checked
        fields = {name: frame.get_column(name).alias("value") for name in program.fields}
        if program.wants_bounds and frame.height:
            exact = {
                name: values for name, values in fields.items() if values.dtype == LONG or values.dtype.is_decimal()
            }
            program = self._compiled(tuple((name, _bound(values)) for name, values in exact.items()))
        return program.run(fields, frame.height)

    def _compile(self, bounds: tuple[tuple[str, int], ...]) -> Program:
        compiler = Compiler(self._scope, dict(bounds))
        for name, source in self._formulas.items():
            try:
                compiler.add(name, source, self._as_conditions)
            except FormulaError as error:
                self.faults[name] = error
        return compiler.program


def _bound(values: pl.Series) -> int:
    """How far from zero the digits go, rounded up so that most batches share one program."""
    digits = values.to_physical()
    bits = max(abs(end).bit_length() if isinstance(end, int) else 0 for end in (digits.min(), digits.max()))
    return 1 << (bits + -bits % 4)

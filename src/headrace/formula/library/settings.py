"""Arguments that are needed while compiling, such as a pattern, where they vary by row.

The call is then compiled again for each distinct value, and runs on the rows that have it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from headrace.data.flat import placed
from headrace.data.frames import repeated
from headrace.data.types import STRING
from headrace.formula import branches, lists
from headrace.formula.program import Program, error
from headrace.formula.syntax import FormulaError
from headrace.formula.tables import Table
from headrace.formula.values import ZONED, Value, fixed, kind_of, nil

Build = Callable[[Program, Sequence[Value], bool], Value]
"""Compiles the call, given fixed settings. The flag marks a sample, which is wanted only for its type."""


def with_settings(
    program: Program, values: Sequence[Value], are_settings: Sequence[bool], build: Build, declared: pl.DataType | None
) -> Value:
    """Without a declared type, a sample is compiled to find it."""
    varying = [at for at, value in enumerate(values) if are_settings[at] and not value.is_fixed]
    if not varying:
        return build(program, values, False)
    # Constants too are handed over as columns, since the type must not depend on their values.
    columns = [at for at, is_setting in enumerate(are_settings) if not is_setting]
    if declared is None:
        with program.inside():
            stand_ins = {at: nil(values[at].dtype) for at in varying} | {
                at: program.variable(values[at].dtype) for at in columns
            }
            declared = build(program, [stand_ins.get(at, value) for at, value in enumerate(values)], True).dtype
    dtype = ZONED if kind_of(declared) == "datetime" else declared

    @lru_cache(maxsize=256)
    def compiled(chosen: _Chosen) -> Program:
        inside, given = Program(program.start_time), list(values)
        for at in columns:
            given[at] = given[at]._replace(expr=inside.field(str(at)))
        for at, one in zip(varying, chosen.values, strict=True):
            given[at] = fixed(one)
        try:
            found = build(inside, given, False)
            if found.kind == "decimal" and not dtype.is_decimal():
                raise FormulaError("whether this is a decimal must be the same in every row")
            inside.end(branches.widened(inside, found, dtype))
        except FormulaError as fault:
            inside.fail(pl.lit(True), error(pl.lit("ILLEGAL_ARGUMENT"), pl.lit(fault.message, dtype=STRING)))
            inside.end(nil(dtype))
        return inside

    taken = program.column(program.taken([value.expr for value in values]))

    def run(table: Table) -> tuple[pl.Series, pl.Series | None]:
        keys = pl.DataFrame({str(at): table.evaluate(values[at].expr) for at in varying})
        data = {str(at): table.evaluate(values[at].expr) for at in columns}
        groups = keys.with_row_index("rows").filter(table.evaluate(taken)).group_by(keys.columns).agg("rows")
        found, found_at = [repeated(None, dtype, 0)], [pl.Series(dtype=pl.UInt32)]
        errors, errors_at = [], []
        for index, rows in enumerate(groups["rows"]):
            inside = compiled(_Chosen.of([groups[key][index : index + 1] for key in keys.columns]))
            own = {column: data[name].gather(rows) for name, column in inside.fields.items()}
            results, failures = inside.run_on(table.inner(rows, own))
            found.append(results[""])
            found_at.append(rows)
            if failures is not None:
                errors.append(failures.errors)
                errors_at.append(rows.filter(failures.failed))
        why = placed(pl.concat(errors), pl.concat(errors_at), table.height) if errors else None
        return placed(pl.concat(found), pl.concat(found_at), table.height), why

    return Value(lists.fallible(program, run, [taken, *(value.expr for value in values)]), dtype)


@dataclass(frozen=True)
class _Chosen:
    """One value for each setting, as a key of the cache."""

    key: str
    values: list[pl.Series] = field(compare=False)

    @classmethod
    def of(cls, values: list[pl.Series]) -> "_Chosen":
        return cls(repr([one.to_list() for one in values]), values)

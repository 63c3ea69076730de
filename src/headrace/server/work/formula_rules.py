"""What the formulas of one setting may use, by the setting's declaration."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic.fields import FieldInfo

from headrace.data.frames import repeated
from headrace.formula.compilation.names import Constants, LazyNamespace
from headrace.plan.drafts import StepDraft
from headrace.plan.reference.help import field_shapes
from headrace.plan.reference.shapes import Shape
from headrace.sdk.jobs import RUN_FIELDS
from headrace.sdk.step import RunsJobs, formula_spaces
from headrace.settings.form_marks import FormulaRow, Functions
from headrace.settings.types import Mark


class FormulaRules(NamedTuple):
    """How a setting's formulas differ from those of `calculate`."""

    namespaces: Constants
    """Those that only a run fills in, such as `run.`."""
    has_results: bool = True
    row: FormulaRow | None = None
    """Set if `in.` is not the input's row."""
    functions: Functions | None = None
    """Set if the formula must be inside a call of one of these."""


def rules_of(draft: StepDraft, setting: str | None) -> FormulaRules:
    """The rules for a step's setting. If the step has no such setting, they allow what any of its settings may."""
    kind = draft.kind
    if kind is None or setting is None or (field := kind.by_name().get(setting)) is None:
        return FormulaRules(_namespaces(formula_spaces(kind)))
    step = draft.step or kind.model_construct()
    shapes = list(_nested(field_shapes(field)))
    calls = (shape.mark(Functions) or Functions({}) for shape in shapes if shape.kind == "function")
    return FormulaRules(
        _namespaces(step.spaces_in(setting) if isinstance(step, RunsJobs) else ()),
        has_results(field),
        next(filter(None, (shape.mark(FormulaRow) for shape in shapes)), None),
        next(calls, None),
    )


def has_results(field: FieldInfo) -> bool:
    """Whether a setting's formulas see the earlier ones as `results.`."""
    members = [member for shape in field_shapes(field) if shape.kind == "mapping" for member in shape.members]
    if [member.kind for member in members] != ["formula"] or Mark.CONDITIONS in field.metadata:
        return False
    return (row := members[0].mark(FormulaRow)) is None or row.fields is not None


def _nested(shapes: Sequence[Shape]) -> Iterator[Shape]:
    for shape in shapes:
        yield shape
        yield from _nested(shape.members)


def _namespaces(spaces: Sequence[str]) -> Constants:
    run = LazyNamespace(lambda name: repeated(None, RUN_FIELDS[name], 1) if name in RUN_FIELDS else None, RUN_FIELDS)
    return {space: run if space == "run" else LazyNamespace.open() for space in spaces}

"""Works out what saving a flow with renamed steps changes in the files that name those steps."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from headrace.api.renaming import Rename, steps_with_state
from headrace.data.errors import HeadraceError
from headrace.document.nodes import Items, Scalar, entry_of
from headrace.formula.frontend.lexer import NAME, tokens
from headrace.formula.frontend.syntax import FormulaError
from headrace.plan.drafts import declared_step_class
from headrace.plan.flattened_flow import MAX_STEPS, MAX_SUBFLOW_DEPTH
from headrace.sdk.subflows import SubflowStep
from headrace.server.project.line_ends import encoded_like
from headrace.server.work.refactoring.changes import Changes, Rewrite, documents_of
from headrace.server.work.refactoring.index import ProjectDocument, ProjectIndex
from headrace.server.work.refactoring.moved_hops import moved_hops
from headrace.state.renames import StepRenames

_ERROR_STEP = re.compile(r"""(\bin\.error_step\s*[=!]==?\s*["'])([^"']+)""")


def step_changes(
    flows: Sequence[str], flow: Path, texts: Mapping[Path, str], steps: Mapping[str, str], drafts: Mapping[Path, str]
) -> Changes:
    """`texts` has the flow's new text and those of its new subflows. `steps` has each new name by the saved one."""
    index, changes = ProjectIndex(flows), Changes()
    after = index.documents | {each.path: each for each in documents_of(texts)}
    steps = {
        old: new
        for old, new in steps.items()
        if old != new and _has_step(index.documents, flow, old) and _has_step(after, flow, new)
    }
    if len(set(steps.values())) < len(steps):
        raise HeadraceError("two steps cannot get the same name")
    for path, text in texts.items():
        changes.contents[path] = encoded_like(index.documents[path].content if path in index.documents else b"", text)
    if not steps:
        return changes
    own = StepRenames(steps)
    if any(old.count("/") != new.count("/") for old, new in steps.items()):
        own = StepRenames(steps, moved_hops(flow, texts, own.step))
    names = _with_outer_flows(index, flow, own)
    _refuse_computed_inclusions(index, names)
    changes.renames = [Rename(path, path, each.steps, each.hops) for path, each in names.items()]
    for document in dict.fromkeys(each for path in names for each in index.near(path) if each.path not in texts):
        changes.add(rewrite := _rewrite(document, names, changes))
        if rewrite.replacements and document.is_flow and document.path not in names:
            changes.renames.append(Rename(document.path, document.path))
    for draft in (each for each in documents_of(drafts) if each.root is not None and each.path not in texts):
        changes.drafts[draft.name] = _rewrite(draft, names, changes).text()
    return changes


def _has_step(documents: Mapping[Path, ProjectDocument], flow: Path, name: str) -> bool:
    """False if a flow surely has no step of this full name."""
    first, _, rest = name.partition("/")
    if (document := documents.get(flow)) is None or first not in document.section("steps"):
        return False
    inner = [each.flow for each in document.references if each.is_subflow and each.step == first]
    return not (rest and inner) or _has_step(documents, inner[0], rest)


def _with_outer_flows(index: ProjectIndex, flow: Path, own: StepRenames) -> dict[Path, StepRenames]:
    """The new names in a flow, and in each flow that includes it at any depth."""
    names, level = {flow: own}, {flow: own}
    for _ in range(MAX_SUBFLOW_DEPTH):
        above: dict[Path, StepRenames] = {}
        for path, inner in level.items():
            for document in (each for each in index.near(path) if each.path != flow):
                for step in (each.step for each in document.references if each.is_subflow and each.flow == path):
                    for found in (above, names):
                        found[document.path] = _including(found.get(document.path, StepRenames()), str(step), inner)
        level = above
    return names


def _refuse_computed_inclusions(index: ProjectIndex, names: Mapping[Path, StepRenames]) -> None:
    """Refuses a rename that may concern the state of a flow which computes the path of one of its subflows."""
    for document in (each for each in index.mentioning("subflow") if each.is_flow):
        known = {each.step for each in document.references if each.is_subflow}
        kinds = {step: declared_step_class(node) for step, node in document.section("steps").items()}
        computed = [
            step for step, kind in kinds.items() if step not in known and issubclass(kind or object, SubflowStep)
        ]
        for stored in steps_with_state(document.path) if computed else ():
            step, _, inner = stored.partition("/")
            if step in computed and any(each.step(inner) != inner for each in names.values()):
                raise HeadraceError(
                    f"{document.name} has saved progress or queues for its step {stored}, which could not follow, as "
                    f"the flow of step {step} is computed\nWrite that flow's path plainly first."
                )


def _rewrite(document: ProjectDocument, names: Mapping[Path, StepRenames], changes: Changes) -> Rewrite:
    rewrite = Rewrite(document)
    if document.tested_flow and document.tested_flow in names:
        _rewrite_tests(rewrite, names[document.tested_flow])
    included, done = StepRenames(), set[str]()
    for reference in (each for each in document.references if each.flow in names):
        if (step := reference.step) is None or step in done:
            continue
        done.add(step)
        if reference.is_subflow:
            included = _including(included, step, names[reference.flow])
            continue
        _rewrite_job(rewrite, step, names[reference.flow])
        if entry_of(document.section("steps")[step], "overrides"):
            changes.note(f"The `overrides` files of step {step} in {document.name} are not changed.")
    if included.steps:
        _rewrite_outer_flow(rewrite, included)
    for path in (path for path in names if document.root is None and path.name in document.text):
        changes.note(f"{document.name} mentions {path.name}, but cannot be read, so it is not changed.")
    return rewrite


def _rewrite_outer_flow(rewrite: Rewrite, names: StepRenames) -> None:
    """Rewrites the hops to and from subflows, and the formulas that ask which step an error row is from."""
    hops = entry_of(rewrite.document.root, "hops")
    for at, hop in enumerate(hops.items if isinstance(hops, Items) else ()):
        if isinstance(hop, Scalar) and len(ends := hop.text.split("->")) == 2:
            pairs = zip(ends, ("out", "in"), strict=True)
            new = [end.replace(end.strip(), _gate(names, end.strip(), usual), 1) for end, usual in pairs]
            rewrite.put(("hops", str(at)), "->".join(new))
    for keys, text in filter(None, (value.formula for value in rewrite.document.values)):
        if (renamed := _ERROR_STEP.sub(lambda found: found[1] + names.step(found[2]), text)) != text:
            rewrite.put(keys, renamed)


def _rewrite_tests(rewrite: Rewrite, names: StepRenames) -> None:
    for value in rewrite.document.values:
        if value.keys[0] == "tests" and value.keys[-1] == "error_step":
            rewrite.put(value.keys, names.step(value.text))
    for test in rewrite.document.section("tests"):
        for key in ("given", "expect"):
            rewrite.rename_keys(("tests", test, key), lambda text: _gate(names, text))
        rewrite.rename_keys(("tests", test, "overrides"), names.key)


def _rewrite_job(rewrite: Rewrite, step: str, names: StepRenames) -> None:
    for value in (each for each in rewrite.document.values if each.keys[:2] == ("steps", step)):
        if value.formula:
            keys, text = value.formula
            for start, end, new in reversed(list(_gate_counts(text, names))):
                text = text[:start] + new + text[end:]
            rewrite.put(keys, text)
    rewrite.rename_keys(("steps", step, "set"), names.key)


def _gate_counts(formula: str, names: StepRenames) -> Iterator[tuple[int, int, str]]:
    """The span and the new text of each `STEP[.GATE]` that a formula has after `gates.`."""
    with suppress(FormulaError):
        found = tokens(formula)
        for at, token in enumerate(found):
            if token[:2] != ("word", "gates") or (at and found[at - 1][:2] == ("sign", ".")):
                continue
            parts = []
            while found[at + 1][:2] == ("sign", ".") and found[at + 2].kind in ("word", "name"):
                parts.append(found[at := at + 2])
            if parts and (new := _gate(names, old := ".".join(each.text for each in parts))) != old:
                spelt = (each if re.fullmatch(NAME, each) else f"`{each}`" for each in new.split("."))
                yield parts[0].span.start, parts[-1].span.end, ".".join(spelt)


def _gate(names: StepRenames, text: str, usual: str = "out") -> str:
    """The new form of `STEP[.GATE]`. A subflow's gate has the name of a step inside it."""
    step, _, gate = text.partition(".")
    outer, _, inner = names.steps.get(f"{step}/{gate or usual}", "").rpartition("/")
    if not outer:
        return names.key(text)
    return outer if inner == usual and not gate else f"{outer}.{inner}"


def _including(names: StepRenames, step: str, inner: StepRenames) -> StepRenames:
    """A flow's new names, with those in the subflow that one of its steps includes."""
    steps = {**names.steps, **{f"{step}/{old}": f"{step}/{new}" for old, new in inner.steps.items()}}
    hops = {**names.hops, **{_inside(step, old): _inside(step, new) for old, new in inner.hops.items()}}
    if len(steps) > MAX_STEPS:
        raise HeadraceError(f"with its subflows written out, a flow may have {MAX_STEPS:,} steps at most")
    return StepRenames(steps, hops)


def _inside(step: str, hop: str) -> str:
    return " -> ".join(f"{step}/{end}" for end in hop.split(" -> "))

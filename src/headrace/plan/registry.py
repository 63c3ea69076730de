"""The registry of step types, which finds a step's class by its `type`.

A built-in step is the module `headrace.steps.GROUP.TYPE`. Another package adds one with an entry point in the group
`headrace.steps`, named for the type, that points at the class.
"""

from functools import cache
from importlib import import_module
from pathlib import Path

from headrace.sdk.step import Step
from headrace.settings.registry import Registry

_PACKAGE = "headrace.steps"


@cache
def _groups() -> dict[str, str]:
    modules = Path(import_module(_PACKAGE).__path__[0]).glob("*/[!_]*.py")
    return {module.stem: module.parent.name for module in sorted(modules)}


@cache
def _built_in() -> dict[str, str]:
    return {name: f"{_PACKAGE}.{group}.{name}:{name.title().replace('_', '')}" for name, group in _groups().items()}


STEP_TYPES: Registry[Step] = Registry("step", Step, _built_in)


def built_in_types() -> list[str]:
    return list(_built_in())


def step_types() -> list[str]:
    return list(STEP_TYPES)


def step_group(name: str) -> str:
    """The step's group in the editor's palette."""
    return _groups().get(name, "Other packages").capitalize()


def step_class(name: str) -> type[Step] | None:
    return STEP_TYPES.load(name) if name in STEP_TYPES else None


def steps_known_as(words: str) -> list[str]:
    """The types of step that have these words among their `keywords`, with the likeliest first."""
    keyword = words.lower().replace("_", " ")
    keywords = {name: STEP_TYPES.load(name).keywords for name in STEP_TYPES}
    places = {name: own.index(keyword) for name, own in keywords.items() if keyword in own}
    return sorted(places, key=places.__getitem__)

"""Evaluates the settings of a step that are formulas over the input row."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, TypeVar

import polars as pl
from pydantic import create_model

from headrace.data.batch import Batch
from headrace.data.errors import FlowError
from headrace.data.flat import items_of
from headrace.data.types import STRING
from headrace.document.nodes import Entries, Items, Node, is_nil
from headrace.sdk.context import Context
from headrace.sdk.jobs import SettingError
from headrace.sdk.paths import checked_paths
from headrace.settings.deferred import DeferrableSettings, Deferred, ValuePath
from headrace.settings.reader import SettingsReader, key_name
from headrace.settings.resolver import node_for
from headrace.settings.types import Formula, Settings

AnySettings = TypeVar("AnySettings", bound=DeferrableSettings)
Name = TypeVar("Name")


def formulas_of(step: DeferrableSettings) -> dict[str, Formula]:
    return {repr((name, *key)): each for name, part in step.deferred().items() for key, each in part.formulas.items()}


def for_row(step: AnySettings, row: Batch, context: Context, only: Collection[str] | None = None) -> AnySettings:
    """Copies the step with a row's settings. Raises SettingError. `only` limits the settings, and logs nothing."""
    wanted = {name: part for name, part in step.deferred().items() if only is None or name in only}
    if not (formulas := {(name, *key): each for name, part in wanted.items() for key, each in part.formulas.items()}):
        return step
    values = evaluate_row(formulas, row, context)
    given = {name: {key: values[name, *key] for key in part.formulas} for name, part in wanted.items()}
    copy = step.model_copy(update={name: _validated(type(step), name, wanted[name], given[name]) for name in wanted})
    for key, value in values.items():
        if value.has_nulls() and only is None:
            context.say("info", f"{row.where(0)}: {key_name(key)} is nil, so it takes its default")
        paths = (items_of(value) if isinstance(value.dtype, pl.List) else value).drop_nulls()
        text = " ".join(paths.to_list()) if paths.dtype == STRING else ""
        if "nil" in text and copy.is_path(key):
            # Which parameters are paths is known only now, from the flow that takes them.
            evaluate_row({key: formulas[key].as_address()}, row, context)
        if ".." in text and copy.is_path(key):
            for why in checked_paths(formulas[key], paths, context)[1].drop_nulls():
                raise SettingError(why, key_name(key))
    return copy


def evaluate_row(
    formulas: Mapping[Name, Formula], row: Batch, context: Context, as_conditions: bool = False
) -> dict[Name, pl.Series]:
    """Evaluates formulas for one row. Raises SettingError, also for a formula that is invalid only for this run."""
    by_text = {repr(name): formula for name, formula in formulas.items()}
    try:
        values, _, failed = (context.test_all if as_conditions else context.calculate)(by_text, row)
    except FlowError as error:
        fault = error.faults[0]
        raise SettingError("\n".join(filter(None, (fault.message, fault.hint))), fault.setting) from None
    if len(failed):
        raise SettingError(failed.frame["error_message"][0], by_text[failed.frame["error_field"][0]].setting)
    return {name: values[repr(name)] for name in formulas}


def _validated(model: type[Settings], name: str, deferred: Deferred, given: dict[ValuePath, pl.Series]) -> Any:
    nodes = {key: node_for(value, deferred.formulas[key].place or deferred.node.place) for key, value in given.items()}
    node, reader, field = _filled_in(deferred.node, nodes, ()), SettingsReader(), model.model_fields[name]
    if is_nil(node) and field.is_required():
        raise SettingError("it is nil, and has no default", name)
    if isinstance(node, Entries) and field.annotation == dict[str, str]:
        node = node._replace(values={key: each for key, each in node.values.items() if not is_nil(each)})
    found = reader.read(_model_of_one(model, name), Entries(node.place, {name: node}, {name: node.place}))
    if found is None:
        raise SettingError(reader.faults[0].message, reader.faults[0].setting or name)
    return getattr(found, name)


def _filled_in(node: Node, values: dict[ValuePath, Node], key: ValuePath) -> Node:
    """A setting with values in place of its formulas. In a list setting, an item that gives a list is spliced in."""
    if key in values:
        return values[key]
    if isinstance(node, Entries):
        return node._replace(
            values={name: _filled_in(each, values, (*key, name)) for name, each in node.values.items()}
        )
    if not isinstance(node, Items):
        return node
    items = [_filled_in(item, values, (*key, at)) for at, item in enumerate(node.items)]
    spread = (each.items if isinstance(each, Items) and (at,) in values else [each] for at, each in enumerate(items))
    return node._replace(items=items if key else [item for some in spread for item in some])


@cache
def _model_of_one(model: type[Settings], name: str) -> type[Settings]:
    field = model.model_fields[name]
    fields: dict[str, Any] = {name: (field.annotation, field)}
    return create_model("Alone", __base__=Settings, **fields)

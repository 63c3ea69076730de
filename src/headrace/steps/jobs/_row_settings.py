"""A step's settings as they are for one row."""

from functools import cache
from typing import Any, TypeVar

import polars as pl
from pydantic import create_model

from headrace.data.batch import Batch
from headrace.data.errors import FlowError
from headrace.data.types import STRING
from headrace.flow.context import Context
from headrace.flow.deferred import Deferred, Deferring, Way
from headrace.flow.job_file import has_path
from headrace.flow.jobs import SettingError
from headrace.flow.nodes import Entries, Items, Node, is_nil
from headrace.flow.paths import checked_paths
from headrace.flow.reader import SettingsReader, key_name
from headrace.flow.resolver import node_for
from headrace.flow.settings import Formula, Settings

Own = TypeVar("Own", bound=Deferring)


def formulas_of(step: Deferring) -> dict[str, Formula]:
    return {repr((name, *way)): each for name, part in step.deferred().items() for way, each in part.formulas.items()}


def for_row(step: Own, row: Batch, context: Context) -> Own:
    """Raises SettingError."""
    if not (formulas := formulas_of(step)):
        return step
    try:
        values, _, failed = context.calculate(formulas, row)
    except FlowError as error:
        raise SettingError(error.faults[0].message, error.faults[0].setting) from None
    if len(failed):
        raise SettingError(failed.frame["error_message"][0], formulas[failed.frame["error_field"][0]].setting)
    own = {}
    for name, deferred in step.deferred().items():
        given = {way: values[repr((name, *way))] for way in deferred.formulas}
        own[name] = _setting(type(step), name, deferred, given, context)
        for way in (way for way, value in given.items() if value.has_nulls()):
            context.say("info", f"{row.where(0)}: {key_name((name, *way))} is nil, so it takes its default")
    return step.model_copy(update=own)


def _setting(
    model: type[Settings], name: str, deferred: Deferred, given: dict[Way, pl.Series], context: Context
) -> Any:
    nodes = {way: node_for(value, deferred.formulas[way].place or deferred.node.place) for way, value in given.items()}
    for way, value in given.items():
        is_path = has_path(model.model_fields[name].annotation) and value.dtype == STRING and not value.has_nulls()
        if is_path and (why := checked_paths(deferred.formulas[way], value, context)[1][0]):
            raise SettingError(why, name)
    node, reader = _filled(deferred.node, nodes, ()), SettingsReader()
    if is_nil(node) and model.model_fields[name].is_required():
        raise SettingError("it is nil, and has no default", name)
    found = reader.read(_alone(model, name), Entries(node.place, {name: node}, {name: node.place}))
    if found is None:
        raise SettingError(reader.faults[0].message, reader.faults[0].setting or name)
    return getattr(found, name)


def _filled(node: Node, values: dict[Way, Node], way: Way) -> Node:
    """In a setting that is a list, an item that gives a list stands for its items."""
    if way in values:
        return values[way]
    if isinstance(node, Entries):
        return node._replace(values={key: _filled(each, values, (*way, key)) for key, each in node.values.items()})
    if not isinstance(node, Items):
        return node
    items = [_filled(item, values, (*way, at)) for at, item in enumerate(node.items)]
    spread = (each.items if isinstance(each, Items) and (at,) in values else [each] for at, each in enumerate(items))
    return node._replace(items=items if way else [item for some in spread for item in some])


@cache
def _alone(model: type[Settings], name: str) -> type[Settings]:
    field = model.model_fields[name]
    fields: dict[str, Any] = {name: (field.annotation, field)}
    return create_model("Alone", __base__=Settings, **fields)

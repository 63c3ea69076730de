"""Parses and checks sort keys, each written as `NAME` or `NAME desc`."""

import re
from collections.abc import Sequence

from headrace.compute.spill.sorting import SortKey
from headrace.data.errors import quoted
from headrace.data.types import Schema, kind
from headrace.sdk.context import Context

_ORDER = re.compile(r"(.*?)(?: (asc|desc))?(?: nil (first|last))?", re.IGNORECASE | re.DOTALL)


def parse_sort_key(text: str) -> SortKey:
    found = _ORDER.fullmatch(text)
    assert found is not None, "every part is optional"
    return SortKey(found[1], (found[2] or "").lower() == "desc", (found[3] or "").lower() == "first")


def sort_fields(texts: Sequence[str]) -> list[str]:
    """Every field that the keys could name, as a field's own name may end in ` desc`."""
    return [name for text in texts for name in (text, parse_sort_key(text).name)]


def sort_keys_in(schema: Schema, texts: Sequence[str], setting: str, context: Context) -> list[SortKey]:
    """The keys that a setting's texts stand for. One whose field is missing or has no order is refused."""
    orders = []
    for at, text in enumerate(texts):
        order = parse_sort_key(text)
        if text != order.name and text in schema:
            if order.name in schema:
                message = f"{quoted(text)} is a field, and so is {quoted(order.name)}"
                context.refuse(context.fault((setting, at), message, "Rename one of them first."))
            order = SortKey(text)
        if order.name not in schema and re.search(r"(?i)^-| nulls? (first|last)| (a|de)scending", text):
            hint = "Write NAME, then `desc`, `nil first` or both if you want them."
            context.refuse(context.fault((setting, at), f"there is no field {quoted(order.name)}", hint))
        elif context.has_field(schema, order.name, (setting, at)):
            if schema[order.name].is_nested():
                message = f"{quoted(order.name)} is a {kind(schema[order.name])}, which has no order"
                context.refuse(context.fault((setting, at), message, "Compute a field to order by first."))
            orders.append(order)
    return orders

"""Bar charts of a field's figures, for the HTML report and the terminal."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from headrace.data.errors import shortened
from headrace.profiler.document import Figures, JsonScalar
from headrace.profiler.wording import rounded, spelled, visible

_MOST_TICKS = 6
_TICK_CHARACTERS = 44
_ZONE = re.compile(r"(?<=:\d\d)(?:Z|[+-][0-9:]+)$")
_MONTHS = ["", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_CYCLES = {
    "months": ("By month", "month", _MONTHS),
    "weekdays": ("By weekday", "weekday", ["", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]),
    "hours": ("By hour", "hour", [f"{hour:02}:00" for hour in range(24)]),
}


class Bar(NamedTuple):
    """One bar of a chart: its row count, its label, and any text for the axis below it."""

    rows: int
    label: str
    tick: str = ""
    is_tail: bool = False


class Chart(NamedTuple):
    """A titled bar chart of one field: a histogram, or counts by month, weekday or hour."""

    title: str
    bars: Sequence[Bar]
    has_ticks_at_edges: bool = False

    @property
    def most(self) -> int:
        return max(bar.rows for bar in self.bars)

    @property
    def tails(self) -> list[Bar]:
        return [bar for bar in self.bars if bar.is_tail]


def charts_of(figures: Figures) -> list[Chart]:
    found = [
        _histogram(title, bins, is_whole)
        for title, bins, is_whole in (
            ("Distribution", figures.get("histogram"), figures["type"] in ("long", "date")),
            ("Length in characters", figures.get("length_histogram"), True),
        )
        if bins and len(bins) > 1
    ]
    for metric, (title, key, names) in _CYCLES.items():
        if counts := figures.get(metric):
            bars = []
            for at, each in enumerate(counts):
                label = names[each[key]]
                hour_tick = "" if at % 6 else label[:2]
                bars.append(Bar(each["count"], label, hour_tick if key == "hour" else label[0]))
            found.append(Chart(title, bars))
    return found


def outline(figures: Figures) -> list[int]:
    """The bars of a field's sparkline: its histogram, or its most frequent values if they cover enough of it."""
    bins, usual = ([each["count"] for each in figures.get(name, ())] for name in ("histogram", "top_values"))
    are_dominant = 5 * sum(usual) >= figures.get("count", 0) and max(usual, default=0) > 1
    return bins or (usual if are_dominant else [])


def _histogram(title: str, bins: Sequence[Mapping[str, Any]], is_whole: bool) -> Chart:
    edges = list(dict.fromkeys(each[end] for each in bins for end in ("from", "to") if each[end] is not None))
    names: dict[JsonScalar, str] = dict(zip(edges, _edge_names(edges), strict=True))
    is_by_one = is_whole and isinstance(edges[0], int) and len(edges) > 1 and edges[1] - edges[0] == 1
    tick_count = max(2, min(_MOST_TICKS, _TICK_CHARACTERS // (max(map(len, names.values())) + 2)))
    if is_by_one and tick_count == _MOST_TICKS:
        tick_count *= 2
    stride = next(each for each in (1, 2, 5, 10, 20, 50) if len(bins) <= each * tick_count)
    first = _first_tick(edges, stride)
    bars, ticked = [], set(edges[first::stride])
    for each in bins:
        low, high = each["from"], each["to"]
        if low is None:
            bars.append(Bar(each["count"], f"below {names[high]}", is_tail=True))
            continue
        tick = names[low] if low in ticked else ""
        if high is None:
            bars.append(Bar(each["count"], f"at or above {names[low]}", tick, is_tail=True))
        else:
            bars.append(Bar(each["count"], names[low] if is_by_one else f"{names[low]} to under {names[high]}", tick))
    return Chart(title, bars, not is_by_one)


def _first_tick(edges: Sequence[Any], stride: int) -> int:
    """The index of the first edge to label, chosen so that numeric labels are round."""
    if len(edges) < 2 or isinstance(edges[0], str) or not math.isfinite(step := edges[1] - edges[0]):
        return 0
    first = -round(edges[0] / step) % stride
    return first if first < len(edges) - 1 else 0


def _edge_names(edges: Sequence[Any]) -> list[str]:
    """Labels for the bins' edges. Dates lose any ending that all of them share."""
    if not isinstance(edges[0], str):
        step = abs(edges[1] - edges[0]) if len(edges) > 1 else None
        return [rounded(edge, step if isinstance(step, float) and math.isfinite(step) else None) for edge in edges]
    names = [_ZONE.sub("", edge) for edge in edges]
    for ending in (":00", "T00:00", "-01", "-01"):
        if all(name.endswith(ending) for name in names):
            names = [name.removesuffix(ending) for name in names]
    is_one_day = all("T" in name for name in names) and len({name[:10] for name in names}) == 1
    return [name[11:] if is_one_day else name.replace("T", " ") for name in names]


def value_text(value: JsonScalar, type_name: str, most: int = 80) -> str:
    """A value for display. Text is quoted only if it is empty, or has outer spaces or non-printing characters."""
    if isinstance(value, float) and len(repr(value)) > most:
        return text if len(text := rounded(value)) <= most else f"{value:.4g}"
    if not isinstance(value, str):
        return "" if value is None else spelled(value)
    if type_name == "datetime":
        return value.replace("T", " ")
    is_bare = type_name != "string" or (value != "" and value == value.strip() and value[:most].isprintable())
    return visible(shortened(value, most)) if is_bare else spelled(value, most=most)

"""The HTML report: one self-contained page. All text is escaped, and its policy lets only its own script run.

What a page has most of, bars and the rows of rankings, is written here, which is three times as fast as in a template.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from operator import itemgetter
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from headrace.data.errors import counted, shortened
from headrace.profiler.document import Alert, Profile, missing
from headrace.profiler.metrics import family_of
from headrace.profiler.reports.charts import Chart, charts_of, outline, value_text
from headrace.profiler.wording import percent, rounded, short_place, spelled, visible

_OUTLINE_BARS = 10
_MOST_UNGROUPED = 5


def rendered(profile: Profile, suffix: str) -> bytes:
    environment = Environment(
        loader=PackageLoader("headrace.profiler.reports", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown = (charts_of, counted, family_of, missing, outline, percent, rounded, shortened, spelled, value_text, visible)
    environment.globals |= {function.__name__: function for function in shown}
    environment.globals |= {"outline_path": _outline_path, "short_place": partial(short_place, profile=profile)}
    # A filter is called in a fraction of the time that a global is.
    environment.filters |= {function.__name__: function for function in shown}
    environment.filters |= {"thousands": "{:,}".format, "bars": _bars, "ranking_rows": _ranking_rows}
    assets = files("headrace.profiler.reports") / "assets"
    script = (assets / "page.js").read_text("utf-8")
    alerts: dict[str | None, list[Alert]] = {name: [] for name in (None, *profile["fields"])}
    for alert in profile["alerts"]:
        alerts[alert["field"]].append(alert)
    page = environment.get_template("page.html").render(
        profile=profile,
        rows=profile["input_record_count"],
        alerts=alerts,
        alert_groups=_grouped(profile["alerts"]),
        measured={name for figures in profile["fields"].values() for name in figures},
        keys={key[0] for key in profile.get("candidate_keys", ()) if len(key) == 1},
        anchors={name: f"field-{at}" for at, name in enumerate(profile["fields"], 1)},
        style=(assets / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode()


def _grouped(alerts: Sequence[Alert]) -> list[list[Alert]]:
    """Groups alerts for display, warnings first. Many of one kind form one group, and any other is alone."""
    kinds = Counter((alert["kind"], alert["level"]) for alert in alerts)
    groups: dict[object, list[Alert]] = {}
    for at, alert in enumerate(sorted(alerts, key=lambda alert: alert["level"] != "warning")):
        kind = alert["kind"], alert["level"]
        groups.setdefault(kind if kinds[kind] > _MOST_UNGROUPED else at, []).append(alert)
    return list(groups.values())


def _bars(chart: Chart, rows: int) -> Markup:
    most, parts = chart.most, []
    for count, label, tick, is_tail in chart.bars:
        kind = ' class="tail"' if is_tail else ""
        parts.append(f'<span{kind} title="{escape(f"{label}: {count:,} ({percent(count, rows)})")}">')
        if count:
            parts.append(f'<i style="height:{100 * count / most:.1f}%"></i>')
        parts.append(f"<small>{escape(tick)}</small></span>" if tick else "</span>")
    return Markup("".join(parts))


def _ranking_rows(items: Sequence[Mapping[str, Any]], key: str, type_name: str, rows: int, most: int) -> Markup:
    kind = "" if key == "value" else ' class="code"'
    lines = (
        f'<tr><td style="--share:{100 * count / most:.1f}%"><bdi{kind}>{escape(value_text(value, type_name))}</bdi>'
        f'</td><td>{count:,}</td><td class="quiet">{escape(percent(count, rows))}</td></tr>\n'
        for value, count in map(itemgetter(key, "count"), items)
    )
    return Markup("".join(lines))


def _outline_path(counts: Sequence[int]) -> str:
    """The SVG path of a sparkline, in a box of 100 by 20."""
    width, most = 100 / max(_OUTLINE_BARS, len(counts)), max(counts)
    return "".join(
        f"M{at * width:.1f} 20v-{max(1, 20 * count / most):.1f}h{width - 0.8:.1f}V20"
        for at, count in enumerate(counts)
        if count
    )

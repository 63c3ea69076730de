"""Measures each step through the Python API, beside hand-written Polars with the same result, and prints a table."""

import argparse
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import polars as pl
from formula_cases import ORDER, c, samples
from formulas import FEW_ROWS, seconds

from headrace import Flow

WIDTHS = {"id": 9, "shop": 6, "k": 2, "x": 24, "code": 12, "day": 10}
FLAT = list(WIDTHS)
QUERY = "SELECT * FROM input WHERE k > 4 ORDER BY id"
EVENT = "CEF:0|Mill|Gate|1.0|{}|Flow|{}|src=10.0.0.{} spt={} act=blocked msg=Order {} was late"


class Case(NamedTuple):
    """The fields that a flow is given, its steps, its hops from `in` to `out`, and the same job by hand."""

    fields: list[str]
    steps: Mapping[str, Mapping[str, Any]]
    hops: str
    by_hand: Callable[[Any], pl.DataFrame]
    as_dicts: bool = False
    """True if both are given a tenth of the rows, as a list of dicts."""


def one(kind: str, by_hand: Callable[[pl.DataFrame], pl.DataFrame], given: list[str] = FLAT, **settings: Any) -> Case:
    gate = settings.pop("gate", "out")
    return Case(given, {"step": {"type": kind, **settings}}, f"in step.{gate} out", by_hand)


def window(function: str, expr: pl.Expr, **settings: Any) -> Case:
    over = partial(expr.over, settings["by"]) if "by" in settings else partial(expr.over, pl.lit(0))
    windowed = over(order_by=settings.get("order")) if settings else expr
    return one("window", lambda rows: rows.with_columns(w=windowed), fields={"w": function}, **settings)


def changed(rows: pl.DataFrame) -> pl.DataFrame:
    both = rows.with_columns(k=c.k % 9).join(rows, "id", "full", suffix="_old", maintain_order="left")
    differs = pl.any_horizontal(c(name).ne_missing(c(f"{name}_old")) for name in FLAT[1:])
    return both.filter(differs).select(FLAT)


def merged(rows: pl.DataFrame, by: pl.Expr) -> pl.DataFrame:
    others = (pl.when(c(name).min() == c(name).max()).then(c(name).first()) for name in FLAT if name != "code")
    return rows.group_by(bin=by).agg(*others, c.code.str.join("\n"), last=c.id.max()).sort("last").select(FLAT)


def logged(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    rows.select(pl.lit("2027-01-01T00:00:00Z ERROR step: Seen"), pl.all()).write_ndjson(path)
    return rows


def invalid(rows: pl.DataFrame) -> pl.DataFrame:
    failed = pl.concat_list(pl.when(c.k == 9).then(pl.lit("few")), pl.when(c.x > 900).then(pl.lit("cheap")))
    return rows.filter((c.k == 9) | (c.x > 900)).with_columns(failed_rules=failed.list.drop_nulls())


def unpivoted(rows: pl.DataFrame) -> pl.DataFrame:
    place, width = pl.int_range(pl.len()), rows.width - 1
    long = rows.unpivot(index="code", variable_name="name")
    return long.select(pl.all().gather(place % width * rows.height + place // width))


def enriched(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop("k").join(rows.select("id", k=c.k % 9), "id", maintain_order="left")


def queried(rows: pl.DataFrame) -> pl.DataFrame:
    with duckdb.connect() as connection:
        return pl.DataFrame(connection.from_arrow(rows.__arrow_c_stream__()).query("input", QUERY))


def fixed_lines(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    text = (c(name).cast(pl.String) for name in WIDTHS)
    padded = (
        (each.str.pad_start if rows[name].dtype.is_numeric() else each.str.pad_end)(width)
        for each, (name, width) in zip(text, WIDTHS.items(), strict=True)
    )
    rows.select(pl.concat_str(padded)).write_csv(path, include_header=False, quote_style="never")
    return rows


def read_fixed(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    starts = pl.Series(list(WIDTHS.values())).cum_sum().shift(fill_value=0)
    places = zip(WIDTHS.items(), starts, strict=True)
    fields = {name: c.line.str.slice(start, width).str.strip_chars() for (name, width), start in places}
    return pl.scan_lines(path).select(**fields).with_columns(c.day.str.to_date()).cast(rows.schema).collect()


def read_events(path: Path) -> pl.DataFrame:
    parts = pl.scan_lines(path).select(c.line.str.splitn("|", 8).struct.unnest())
    pairs = {key: c.field_7.str.extract(rf"\b{key}=(.*?)(?: \w+=|$)") for key in ("src", "spt", "act", "msg")}
    return parts.with_columns(**pairs).with_columns(c.spt.cast(pl.Int64)).collect().select("msg")


def cases(folder: Path) -> Iterator[tuple[str, Case]]:
    yield "dummy", one("dummy", lambda rows: rows)
    yield "dummy: a tenth as dicts", one("dummy", pl.DataFrame)._replace(as_dicts=True)
    yield "select", one("select", lambda rows: rows.select("k", n="id"), fields=["k", "id"], rename={"id": "n"})
    yield "calculate", one("calculate", lambda rows: rows.with_columns(y=c.x * c.k), fields={"y": "in.x * in.k"})
    yield "filter", one("filter", lambda rows: rows.filter(c.k > 4), condition="in.k > 4", gate="true")
    routes = {"low": "in.k < 3", "middle": "in.k < 7"}
    yield "route", one("route", lambda rows: rows.filter(c.k >= 3, c.k < 7), routes=routes, gate="middle")
    yield "validate", one("validate", invalid, rules={"few": "in.k != 9", "cheap": "in.x <= 900"}, gate="invalid")
    yield "sequence", one("sequence", lambda rows: rows.with_columns(sequence=c.id + 1))
    yield "log", one("log", partial(logged, path=folder / "log.txt"), message="Seen", level="error")
    yield "limit", one("limit", lambda rows: rows.slice(10), count=10, gate="rest")
    yield "sample: fraction", one("sample", lambda rows: rows.filter(c.id.hash() < 2**60).select(), fraction=1 / 16)
    yield "sample: count", one("sample", lambda rows: rows.filter(c.id.shuffle() < 50).select(), count=50)
    for by in (["shop"], ["code"], ["shop", "day"], FLAT):
        for keep in ("first", "last"):
            unique = partial(pl.DataFrame.unique, subset=by, keep=keep, maintain_order=True)
            yield f"distinct: {keep} of {', '.join(by)}", one("distinct", unique, by=by, keep=keep)
    yield "explode", one("explode", lambda rows: rows.explode("words"), [*FLAT, "words"], field="words")
    yield "flatten", one("flatten", lambda rows: rows.unnest("pair", separator="_"), [*FLAT, "pair"])
    yield "unpivot", one("unpivot", unpivoted, ["code", "id", "shop", "k"], keep=["code"])
    for key in ("shop", "code"):
        pivot = partial(pl.DataFrame.pivot, on="k", index=key, values="id", aggregate_function="max")
        yield f"pivot: by {key}", one("pivot", pivot, field="k", by=[key], aggregates={"most": "max(in.id)"})
    by_day = {"by": ["shop"], "order": ["day"]}
    yield "window: row_number", window("row_number()", pl.int_range(1, pl.len() + 1), **by_day)
    yield "window: rank", window("rank()", c.day.rank("min"), **by_day)
    yield "window: lag", window("lag(in.code)", c.code.shift(), **by_day)
    yield "window: running_sum", window("running_sum(in.k)", c.k.cum_sum(), by=["shop"])
    yield "window: running_sum of all", window("running_sum(in.k)", c.k.cum_sum())
    yield "window: running_max", window("running_max(in.x)", c.x.cum_max(), **by_day)
    yield "window: fill_down", window("fill_down(in.code)", c.code.forward_fill(), by=["shop"])
    yield "window: sum", window("sum(in.k)", c.k.sum(), by=["shop"])
    yield "window: count by code", window("count()", pl.len(), by=["code"])
    edit = {"edit": {"type": "calculate", "fields": {"k": "in.k % 9"}}}
    steps = {**edit, "step": {"type": "diff", "keys": ["id"]}}
    yield "diff", Case(FLAT, steps, "in step.old, in edit step.new, step.changed out", changed)
    code = "def transform(rows, context):\n    return rows.reverse()"
    yield "python", one("python", lambda rows: rows.reverse(), code=code)
    yield "sql, beside DuckDB", one("sql", queried, sql=QUERY)
    steps = {"fork": {"type": "fork_enrichment"}, **edit, "step": {"type": "join_enrichment"}}
    hops = "in fork, fork.original step.original, fork.enrichment edit step.enrichment, step out"
    yield "fork_ and join_enrichment", Case(FLAT, steps, hops, enriched)
    put, get = ({"type": f"{verb}_metro", "line": "line", "key": "in.id"} for verb in ("put", "get"))
    yield "put_ and get_metro", Case(FLAT, {"put": put, **edit, "step": get}, "in put edit step out", self_joined)
    yield "merge_content", one("merge_content", partial(merged, by=c.id // 1000), field="code")
    yield "merge_content: by shop", one("merge_content", partial(merged, by=c.shop), field="code", by=["shop"])
    members = c.body.str.json_decode(ORDER).struct.unnest()
    yield "parse: JSON", one("parse", lambda rows: rows.select(members), ["body"], format="json", field="body")
    yield "serialize: CSV", one("serialize", lambda rows: pl.DataFrame({"content": [rows.write_csv()]}), format="csv")
    generate = {"type": "generate", "count": "$(rows)", "fields": {"square": "in.index * in.index"}}
    yield "generate", Case([], {"step": generate}, "step out", lambda rows: rows.select(square=c.id**2))
    path = folder / "fixed.txt"
    written = partial(fixed_lines, path=folder / "peer.txt")
    yield "write_fixed_width", one("write_fixed_width", written, path=str(folder / "own.txt"), fields=WIDTHS)
    types = dict(zip(WIDTHS, ("long", "long", "long", "double", "string", "date"), strict=True))
    fields = {name: {"type": types[name], "width": width} for name, width in WIDTHS.items()}
    reader = {"type": "read_fixed_width", "path": str(path), "fields": fields}
    yield "read_fixed_width", Case(FLAT, {"step": reader}, "step out", partial(read_fixed, path=path))
    reader = {"type": "read_cef", "path": str(folder / "events.cef")}
    yield "read_cef", Case([], {"step": reader}, "step out", lambda _: read_events(folder / "events.cef"))


def self_joined(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select("id").join(rows, "id", maintain_order="left")


def flow_of(case: Case, folder: Path) -> Flow:
    flow = Flow(folder / "case.flow.yaml").parameter("rows", type="long", default=0)
    flow.service("line", "metro_line", max_rows=10**9)
    flow.add("out", "output")
    if case.hops.startswith("in "):
        flow.add("in", "input")
    for name, settings in case.steps.items():
        flow.add(name, settings["type"], **{key: value for key, value in settings.items() if key != "type"})
    for chain in case.hops.split(","):
        flow.connect(*chain.split())
    return flow


def run(flow: Flow, rows: pl.DataFrame | list[dict[str, Any]]) -> pl.DataFrame:
    inputs = {"in": rows} if "in" in flow.steps else {}
    return flow.run({"rows": len(rows)}, inputs=inputs, log_level="error", log=len).outputs["out"]


def with_files(rows: pl.DataFrame, folder: Path) -> pl.DataFrame:
    fixed_lines(rows, folder / "fixed.txt")
    events = rows.select(pl.format(EVENT, c.shop, c.k, c.k, c.shop, c.code))
    events.write_csv(folder / "events.cef", include_header=False, quote_style="never")
    return rows


def timings(title: str, case: Case, rows: pl.DataFrame, folder: Path, rounds: int) -> list[float]:
    """The median seconds by hand and by a flow. The fields that the peer gives must be the same in the flow's rows."""
    frame = rows.select(case.fields or "id")
    given = frame.head(frame.height // 10).to_dicts() if case.as_dicts else frame
    variants = [partial(case.by_hand, given), partial(run, flow_of(case, folder), given)]
    expected, found = (variant() for variant in variants)
    if expected.width and not expected.equals(found.select(expected.columns).cast(expected.schema)):
        sys.exit(f"{title}: the results differ")
    measured = [[seconds(variant) for variant in variants] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*measured, strict=True)]


def orders(rows: int) -> pl.DataFrame:
    return samples(rows).with_columns(id=np.arange(rows), shop=c.n % 20_000).rechunk()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="A regex for the cases to measure.")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        large, small = Path(scratch, "large"), Path(scratch, "small")
        os.environ["HEADRACE_HOME"] = str(Path(scratch, "state"))
        large.mkdir()
        small.mkdir()
        rows, few_rows = with_files(orders(options.rows), large), with_files(orders(FEW_ROWS), small)
        print(f"\n| {options.rows:,} rows | Polars, ms | Headrace, ms | {FEW_ROWS} rows, ms | Ratio, less that |")
        print("|---|--:|--:|--:|--:|")
        for (title, case), (_, small_case) in zip(cases(large), cases(small), strict=True):
            if re.search(options.only, title):
                hand, own = timings(title, case, rows, large, options.rounds)
                few = timings(title, small_case, few_rows, small, options.rounds)[1]
                cells = f"{hand * 1e3:.0f} | {own * 1e3:.0f} | {few * 1e3:.0f} | {(own - few) / hand:.1f}"
                print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

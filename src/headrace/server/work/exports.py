"""Exports or profiles a run's captured rows, by running a small flow of ordinary steps."""

import json
from pathlib import Path
from typing import Literal

import polars as pl

from headrace.data.errors import HeadraceError, Place
from headrace.plan.call import Call, SubstituteRows
from headrace.plan.called_flow import CalledFlow
from headrace.plan.flow_file import FlowFile
from headrace.profiler.reports import report
from headrace.runners.batch.runner import RunOptions, run_flow
from headrace.server.work.rows import SortAndSearch, matching_rows
from headrace.state.run_summary import Status

Suffix = Literal["xlsx", "csv", "jsonl", "parquet"]

_WRITERS: dict[Suffix, dict[str, str]] = {
    "xlsx": {"type": "write_excel"},
    # What a browser downloads is opened in a spreadsheet.
    "csv": {"type": "write_csv", "escape_formulas": "true"},
    "jsonl": {"type": "write_json"},
    "parquet": {"type": "write_parquet"},
}


class ExportQuery(SortAndSearch):
    """The query for a download of captured rows: file format, sort and search."""

    format: Suffix = "xlsx"


def export(rows: Path, query: ExportQuery, scratch: Path) -> Path:
    name = f"rows.{query.format}"
    _run(matching_rows(rows, query), {**_WRITERS[query.format], "path": f"./{name}"}, scratch)
    return scratch / name


def profile(rows: Path, title: str, passed: int, target: Path, scratch: Path) -> None:
    frame = matching_rows(rows, SortAndSearch())
    if frame.height < passed:
        title = f"The {frame.height:,} rows that were kept of {passed:,} at {title}"
    _run(frame, {"type": "profile", "title": title, "report": "./profile.json"}, scratch)
    (scratch / "profile.json").replace(target)


def page_of(profile: Path) -> bytes:
    return report(json.loads(profile.read_bytes()), Path("profile.html"))


def _run(frame: pl.DataFrame, last: dict[str, str], scratch: Path) -> None:
    text = json.dumps({"headrace": 1, "steps": {"rows": {"type": "input"}, "last": last}, "hops": ["rows -> last"]})
    # The project's own file need not be readable.
    (scratch / "headrace.yaml").write_text("headrace: 1\n")
    call = Call(given=[SubstituteRows("rows", Place("rows"), lambda _: frame)])
    flow = CalledFlow(FlowFile(scratch / "rows.flow.json", text, is_untrusted=False), call)
    if (run := run_flow(flow, RunOptions(0, None, "error", state=scratch / "state"))).status != Status.FINISHED_OK:
        raise HeadraceError((run.error_message or run.status).partition("\nConnect last.error")[0])

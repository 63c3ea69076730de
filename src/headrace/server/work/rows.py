"""Pages, sorts and searches rows, and writes them as JSON without passing any number through a double."""

from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel, Field, JsonValue

from headrace.compute.spill.frames import concatenated, size_of
from headrace.data.errors import HeadraceError, quoted, suggest
from headrace.data.frames import columns, frame_of, repeated
from headrace.data.text import json_lines, texts
from headrace.data.types import BOOLEAN, NIL
from headrace.server.models import MAX_ID
from headrace.server.work.checking import Column, columns_of
from headrace.storage.frame_file import count_rows, read_frames

AS_TEXT = "Whether each value is to be text, for readers of JSON that would round a long."

_MAX_PAGE_BYTES = 32 * 10**6
_MAX_LOADED_BYTES = 10**9


class Page(BaseModel):
    """One page of rows, with their fields."""

    fields: list[Column]
    total: int = Field(description="How many rows there are to page through.")
    rows: list[dict[str, JsonValue]] = Field(description="Fewer than were asked for, if they would take over 32 MB.")


class CapturedPage(Page):
    """One page of the rows that a run captured at a gate."""

    passed: int = Field(description="How many left by the gate, of which only some may have been kept.")
    kept: int = Field(description="How many of those were kept. Only these are searched and sorted.")


class PageQuery(BaseModel):
    """The query for one page of rows: offset, limit and form of the values."""

    offset: int = Field(default=0, ge=0, le=MAX_ID)
    limit: int = Field(default=100, ge=1, le=10_000)
    as_text: bool = Field(default=False, description=AS_TEXT)


class SortAndSearch(BaseModel):
    """The part of a query that sorts and searches rows."""

    sort: str | None = Field(default=None, description="A field. Nil comes last.")
    descending: bool = False
    search: str = Field(default="", max_length=1000, description="Text that any field has, in any letter case.")


class RowsQuery(PageQuery, SortAndSearch):
    """The query for one page of sorted and searched rows."""


def as_json(frames: Iterable[pl.DataFrame], limit: int, as_text: bool, kind: type[Page] = Page, **more: Any) -> bytes:
    """A page of rows as JSON. `more` has the page's keys other than `fields` and `rows`."""
    schema: dict[str, pl.DataType] = {}
    lines, bytes_left = list[str](), _MAX_PAGE_BYTES
    for frame in frames:
        schema |= {name: dtype for name, dtype in frame.schema.items() if schema.get(name, NIL) == NIL}
        frame = frame.head(limit - len(lines))
        if as_text:
            frame = frame_of({name: texts(values) for name, values in columns(frame).items()}, frame.height)
        own = json_lines(frame)
        sizes = own.str.len_bytes().cast(pl.Int64)
        lines += own.filter(sizes.cum_sum() <= bytes_left).to_list()
        if (bytes_left := bytes_left - int(sizes.sum())) < 0 and not lines:
            raise HeadraceError(f"the first row is larger than the {_MAX_PAGE_BYTES // 10**6} MB that a page may have")
        if bytes_left < 0 or len(lines) == limit:
            break
    head = kind(fields=columns_of(schema), rows=[], **more).model_dump_json(exclude={"rows"})
    return f'{head[:-1]},"rows":[{",".join(lines)}]}}'.encode()


def captured_page(path: Path, query: RowsQuery, passed: int) -> bytes:
    kept = count_rows(path)
    page = partial(as_json, limit=query.limit, as_text=query.as_text, kind=CapturedPage, passed=passed, kept=kept)
    if not path.exists():
        return page((), total=0)
    if query.sort is None and not query.search:
        return page(read_frames(path, query.offset), total=kept)
    positions, total = _page_positions(path, query)
    rows: dict[int, pl.DataFrame] = {}
    for number, frame in enumerate(read_frames(path) if len(positions) else ()):
        own = positions.with_row_index("rank").filter(pl.col("frame") == number)
        picked = frame[own["row"]] if len(own) else frame.clear()
        rows |= {rank: picked.slice(at, 1) for at, rank in enumerate(own["rank"])}
    return page((rows[rank] for rank in sorted(rows)), total=total)


def matching_rows(path: Path, query: SortAndSearch) -> pl.DataFrame:
    """All the captured rows that match the search, sorted, as one frame in memory."""
    frames, size = [], 0
    for frame in read_frames(path) if path.exists() else ():
        frames.append(frame.filter(_search_mask(frame, query.search)))
        if (size := size + size_of(frames[-1])) > _MAX_LOADED_BYTES:
            raise HeadraceError("these rows take over 1 GB\nAdd a step to the flow that writes or profiles them.")
    if not frames:
        raise HeadraceError("no rows were kept at this gate")
    try:
        whole = concatenated(frames)
    except pl.exceptions.PolarsError:
        raise HeadraceError("these rows have a field with values of unlike types") from None
    if query.sort is None:
        return whole
    _check_field(query.sort, whole.columns)
    return whole[_in_order(_keys(whole, query), query)["row"]]


def _search_mask(frame: pl.DataFrame, search: str) -> pl.Series:
    is_found = repeated(not search, BOOLEAN, frame.height)
    for values in columns(frame).values() if search else ():
        is_found |= texts(values).str.to_lowercase().str.contains(search.lower(), literal=True)
    return is_found


def _keys(frame: pl.DataFrame, query: SortAndSearch) -> pl.DataFrame:
    key = columns(frame).get(query.sort or "", repeated(None, NIL, frame.height))
    return pl.DataFrame({"key": texts(key) if key.dtype.is_nested() else key}).with_row_index("row")


def _in_order(keys: pl.DataFrame, query: SortAndSearch) -> pl.DataFrame:
    if keys["key"].dtype == NIL:
        return keys
    return keys.sort("key", descending=query.descending, nulls_last=True, maintain_order=True)


def _check_field(name: str | None, names: Collection[str]) -> None:
    if name is not None and names and name not in names:
        raise HeadraceError(f"there is no field {quoted(name)}\n{suggest(name, names)}")


def _page_positions(path: Path, query: RowsQuery) -> tuple[pl.DataFrame, int]:
    """The frame and row number of each row on the page, and the total. Few keys past the page's end are held."""
    best, total, names = pl.DataFrame(), 0, dict[str, None]()
    for number, frame in enumerate(read_frames(path)):
        names |= dict.fromkeys(frame.columns)
        own = _keys(frame, query).with_columns(frame=number).filter(_search_mask(frame, query.search))
        total += own.height
        try:
            best = pl.concat([best, own], how="diagonal_relaxed")
        except pl.exceptions.PolarsError:
            raise HeadraceError(f"the field {quoted(str(query.sort))} has values that cannot be compared") from None
        if best.height > 2 * (end := query.offset + query.limit):
            best = _in_order(best, query).head(end)
    _check_field(query.sort, names)
    best = _in_order(best, query) if best.width else best
    return best.slice(min(query.offset, best.height), query.limit), total

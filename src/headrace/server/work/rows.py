"""Rows as a page of JSON, in which no number has passed through a double."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel, Field, JsonValue

from headrace.data.errors import HeadraceError, quoted, suggest
from headrace.data.frames import columns, repeated
from headrace.data.text import json_lines, texts
from headrace.data.types import BOOLEAN, NIL
from headrace.server.answers import MOST_ID
from headrace.server.work.checking import Column, columns_of
from headrace.store.frame_file import count_rows, read_frames

_MOST_BYTES = 32 * 10**6


class Page(BaseModel):
    fields: list[Column]
    total: int = Field(description="How many rows there are to page through.")
    rows: list[dict[str, JsonValue]] = Field(description="Fewer than were asked for, if they would take over 32 MB.")


class KeptPage(Page):
    passed: int = Field(description="How many left by the gate, of which only some may have been kept.")


class Wanted(BaseModel):
    offset: int = Field(default=0, ge=0, le=MOST_ID)
    limit: int = Field(default=100, ge=1, le=10_000)


class Sifted(Wanted):
    sort: str | None = Field(default=None, description="A field. Nil comes last.")
    descending: bool = False
    search: str = Field(default="", max_length=1000, description="Text that any field has, in any letter case.")


def as_json(frames: Iterable[pl.DataFrame], limit: int, kind: type[Page] = Page, **more: Any) -> bytes:
    """`more` is what the page has beside its fields and rows."""
    schema: dict[str, pl.DataType] = {}
    lines, room = list[str](), _MOST_BYTES
    for frame in frames:
        schema |= {name: dtype for name, dtype in frame.schema.items() if schema.get(name, NIL) == NIL}
        own = json_lines(frame.head(limit - len(lines)))
        sizes = own.str.len_bytes().cast(pl.Int64)
        lines += own.filter(sizes.cum_sum() <= room).to_list()
        if (room := room - int(sizes.sum())) < 0 and not lines:
            raise HeadraceError(f"the first row is larger than the {_MOST_BYTES // 10**6} MB that a page may have")
        if room < 0 or len(lines) == limit:
            break
    head = kind(fields=columns_of(schema), rows=[], **more).model_dump_json(exclude={"rows"})
    return f'{head[:-1]},"rows":[{",".join(lines)}]}}'.encode()


def skipped(frames: Iterable[pl.DataFrame], count: int) -> Iterator[pl.DataFrame]:
    for frame in frames:
        yield frame.slice(min(count, frame.height))
        count = max(0, count - frame.height)


def kept_page(path: Path, wanted: Sifted, passed: int) -> bytes:
    page = partial(as_json, limit=wanted.limit, kind=KeptPage, passed=passed)
    if not path.exists():
        return page((), total=0)
    if wanted.sort is None and not wanted.search:
        return page(read_frames(path, wanted.offset), total=count_rows(path))
    places, total = _places(path, wanted)
    rows: dict[int, pl.DataFrame] = {}
    for number, frame in enumerate(read_frames(path) if len(places) else ()):
        own = places.with_row_index("rank").filter(pl.col("frame") == number)
        picked = frame[own["row"]] if len(own) else frame.clear()
        rows |= {rank: picked.slice(at, 1) for at, rank in enumerate(own["rank"])}
    return page((rows[rank] for rank in sorted(rows)), total=total)


def _places(path: Path, wanted: Sifted) -> tuple[pl.DataFrame, int]:
    """The frame and the row of each that is on the page. Only the keys up to the page's end are ever held."""
    best, total, names = pl.DataFrame(), 0, dict[str, None]()
    for number, frame in enumerate(read_frames(path)):
        fields, is_found = columns(frame), repeated(not wanted.search, BOOLEAN, frame.height)
        names |= dict.fromkeys(fields)
        for values in fields.values() if wanted.search else ():
            is_found |= texts(values).str.to_lowercase().str.contains(wanted.search.lower(), literal=True)
        key = fields.get(wanted.sort or "", repeated(None, NIL, frame.height))
        own = pl.DataFrame({"key": texts(key) if key.dtype.is_nested() else key}).with_row_index("row")
        own = own.with_columns(frame=number).filter(is_found)
        total += own.height
        try:
            best = pl.concat([best, own], how="diagonal_relaxed")
        except pl.exceptions.PolarsError:
            raise HeadraceError(f"the field {quoted(str(wanted.sort))} has values that cannot be compared") from None
        if best["key"].dtype != NIL:
            best = best.sort("key", descending=wanted.descending, nulls_last=True, maintain_order=True)
        best = best.head(min(total, wanted.offset + wanted.limit))
    if wanted.sort is not None and names and wanted.sort not in names:
        raise HeadraceError(f"there is no field {quoted(wanted.sort)}\n{suggest(wanted.sort, names)}")
    return best.slice(min(wanted.offset, best.height)), total

"""Finds what Calamine does not tell of an xlsx workbook: formulas with no result, and formats with leading zeros."""

import posixpath
import re
from collections.abc import Iterator
from zipfile import ZipFile

import polars as pl
from lxml import etree

from headrace.data.types import LONG
from headrace.formats.core.document import FormatError

# A formula cell with no cached value, as written by programs that cannot calculate formulas.
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+[0-9]+)"(?![^>]*t="str")[^>]*><f[ >][^<]*' + _NO_RESULT.pattern)
_CHUNK = 2**22


def require_saved_results(archive: ZipFile) -> None:
    for name in archive.namelist():
        for chunk in _chunks(archive, name) if name.startswith("xl/worksheets/") else ():
            if _NO_RESULT.search(chunk) and (found := _UNCALCULATED.search(chunk)):
                raise FormatError(
                    f"cell {found[1].decode()} has a formula that was never worked out; "
                    "open the workbook in a spreadsheet program and save it"
                )


def padded_cells(archive: ZipFile, sheet: str) -> pl.DataFrame | None:
    """The `column` letters, `row` number and `width` of each cell with a format such as 00000. None if no format is."""
    if not (widths := _widths(archive)):
        return None
    style = rf"""\ss\s*=\s*["']({"|".join(widths)})["']"""
    tags = pl.col("xml").str.extract_all(rf"<(?:[^\s<>:]+:)?c(?:\s[^<>]*)?{style}[^<>]*>").explode()
    place = pl.col("xml").str.extract_groups(r"""\sr\s*=\s*["'](?<column>[A-Z]+)(?<row>[0-9]+)["']""").struct.unnest()
    width = pl.col("xml").str.extract(style).replace_strict(widths, default=None, return_dtype=LONG)
    chunks = (
        pl.DataFrame({"xml": [each.decode(errors="replace")]}) for each in _chunks(archive, _part_of(archive, sheet))
    )
    cells = pl.concat(chunk.select(tags).select(place, width=width) for chunk in chunks)
    return cells.cast({"row": LONG}, strict=False).drop_nulls().unique(["column", "row"], keep="last")


def column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _chunks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """A sheet's XML in pieces that end before a cell, or else before a tag."""
    rest = b""
    with archive.open(part) as content:
        while more := content.read(_CHUNK):
            chunk = rest + more
            cut = next((at for start in (b"<c ", b"<") if (at := chunk.rfind(start)) > 0), len(chunk))
            yield chunk[:cut]
            rest = chunk[cut:]
    yield rest


def _widths(archive: ZipFile) -> dict[str, int]:
    """The number of digits of each zero-padded style, by the style's index."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _root(archive, "xl/styles.xml")
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(at): len(code) for at, code in enumerate(used) if re.fullmatch("00+", code)}


def _part_of(archive: ZipFile, name: str) -> str:
    [sheet] = (each for each in _root(archive, "xl/workbook.xml").iter("{*}sheet") if each.get("name") == name)
    [link] = (value for key, value in sheet.items() if str(key).endswith("}id"))
    relations = _root(archive, "xl/_rels/workbook.xml.rels")
    [target] = (each.get("Target", "") for each in relations if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target))[1:]


def _root(archive: ZipFile, part: str) -> "etree._Element":
    return etree.fromstring(archive.read(part), etree.XMLParser(resolve_entities=False, no_network=True))

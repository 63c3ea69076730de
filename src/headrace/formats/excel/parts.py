"""Finds what Calamine does not tell of an xlsx workbook: formulas with no result, and formats with leading zeros."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from zipfile import ZipFile

import polars as pl
from lxml import etree

from headrace.data.types import LONG
from headrace.formats.core.document import FormatError

# A formula cell with no cached value, as written by programs that cannot calculate formulas.
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+[0-9]+)"(?![^>]*t="str")[^>]*><f[ >][^<]*' + _NO_RESULT.pattern)
_CHUNK = 2**21


def check_formulas(archive: ZipFile, parts: Iterable[str]) -> None:
    for part in parts:
        for chunk in chunks(archive, part):
            require_saved_results(chunk)


def require_saved_results(xml: bytes) -> None:
    if _NO_RESULT.search(xml) and (found := _UNCALCULATED.search(xml)):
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
    pieces = (
        pl.DataFrame({"xml": [each.decode(errors="replace")]}) for each in chunks(archive, part_of(archive, sheet))
    )
    cells = pl.concat(piece.select(tags).select(place, width=width) for piece in pieces)
    return cells.cast({"row": LONG}, strict=False).drop_nulls().unique(["column", "row"], keep="last")


def column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def chunks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """A sheet's XML in pieces that end before a cell, or else before a tag."""
    rest = b""
    with archive.open(part) as content:
        while more := content.read(_CHUNK):
            chunk = rest + more
            cut = next((at for start in (b"<c ", b"<") if (at := chunk.rfind(start)) > 0), len(chunk))
            yield chunk[:cut]
            rest = chunk[cut:]
    yield rest


def style_count(archive: ZipFile) -> int:
    return len(_format_codes(archive))


def _widths(archive: ZipFile) -> dict[str, int]:
    """The number of digits of each zero-padded style, by the style's index."""
    return {str(at): len(code) for at, code in enumerate(_format_codes(archive)) if re.fullmatch("00+", code)}


def _format_codes(archive: ZipFile) -> list[str]:
    """Each style's number format, or empty text where that is built in."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = _root(archive, "xl/styles.xml")
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    return [codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf")]


def part_of(archive: ZipFile, name: str) -> str:
    [sheet] = (each for each in _root(archive, "xl/workbook.xml").iter("{*}sheet") if each.get("name") == name)
    [link] = (value for key, value in sheet.items() if str(key).endswith("}id"))
    relations = _root(archive, "xl/_rels/workbook.xml.rels")
    [target] = (each.get("Target", "") for each in relations if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target))[1:]


def _root(archive: ZipFile, part: str) -> "etree._Element":
    return etree.fromstring(archive.read(part), etree.XMLParser(resolve_entities=False, no_network=True))

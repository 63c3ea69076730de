"""Writes sheets as an xlsx package: a zip of the XML parts that ECMA-376 requires of a workbook."""

import shutil
from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile
from typing import IO, NamedTuple, cast
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl

from headrace.data.frames import columns
from headrace.data.text import texts
from headrace.data.types import DATE, LOCAL_DATETIME, LONG, STRING, Schema
from headrace.formats.core.writer import WriteTarget
from headrace.formats.excel.rows_xml import RowEncoder, column_letters, escaped

_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_FROZEN_HEADER = (
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/><selection pane="bottomLeft"/>'
)

_BOLD_STYLE, _FIRST_NUMBER_STYLE = 1, 2
_FIRST_FORMAT_ID = 164
"""Lower numbers are those of the built-in formats."""
_WIDTHS = (10, 60)
_PADDING = 0.7109375
"""The five pixels that a column's width includes, in digits of the default font."""
_ROWS_TO_MEASURE = 200
_CELLS_AT_ONCE = 2**17
_LEVEL = 5
"""Deflate's default of 6 takes 70% longer to make a sheet 2% smaller."""
_ZIP64_BYTES = 2_000_000_000
"""A little less than the most that a zip's member may have without the Zip64 extension."""


class SheetRows(NamedTuple):
    """The name, schema and rows of one sheet to write."""

    name: str
    has_header: bool
    schema: Schema
    frames: Iterable[pl.DataFrame]


def write_workbook(target: WriteTarget, sheets: Sequence[SheetRows]) -> None:
    codes = list(
        dict.fromkeys(filter(None, (_format_code(dtype) for each in sheets for dtype in each.schema.values())))
    )
    styles = {code: at for at, code in enumerate(codes, _FIRST_NUMBER_STYLE)}
    names = [f"worksheets/sheet{number}.xml" for number in range(1, len(sheets) + 1)]
    parts = {
        "[Content_Types].xml": _content_types(names),
        "_rels/.rels": _relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/_rels/workbook.xml.rels": _relationships(dict.fromkeys(names, "worksheet") | {"styles.xml": "styles"}),
        "xl/workbook.xml": _workbook([sheet.name for sheet in sheets]),
        "xl/styles.xml": _styles(codes),
    }
    target.start()
    with ZipFile(cast("IO[bytes]", target), "w", ZIP_DEFLATED, compresslevel=_LEVEL) as archive:
        for name, xml in parts.items():
            # Unlike `writestr`, this gives a member a fixed time, so that files are reproducible.
            with archive.open(name, "w") as part:
                part.write((_DECLARATION + xml).encode())
        for name, sheet in zip(names, sheets, strict=True):
            # The sheet's size and its columns' widths come before its rows.
            with TemporaryFile(dir=target.scratch) as rows:
                height, widths = _write_rows(rows, sheet, styles)
                head = _sheet_head(sheet, height, widths, is_first=name == names[0]).encode()
                rows.write(b"</sheetData></worksheet>")
                with archive.open(f"xl/{name}", "w", force_zip64=len(head) + rows.tell() > _ZIP64_BYTES) as part:
                    part.write(head)
                    rows.seek(0)
                    shutil.copyfileobj(rows, part, 2**20)


def _write_rows(file: IO[bytes], sheet: SheetRows, styles: dict[str, int]) -> tuple[int, list[int]]:
    """Returns the number of rows, header included, and the length of each column's longest text near the top."""
    if not (types := list(sheet.schema.values())):
        return 0, []
    height, widths = 0, [0] * len(types)
    if sheet.has_header:
        names = [pl.Series([name]) for name in sheet.schema]
        file.write(RowEncoder([STRING] * len(types), [0] * len(types), _BOLD_STYLE).xml(names, 1))
        height, widths = 1, list(map(len, sheet.schema))
    encoder = RowEncoder(types, [styles.get(_format_code(dtype), 0) for dtype in types])
    for frame in sheet.frames:
        if (unmeasured := _ROWS_TO_MEASURE + sheet.has_header - height) > 0:
            lengths = (texts(top).str.len_chars().fill_null(0) for top in columns(frame.head(unmeasured)).values())
            widths = [max([width, *more]) for width, more in zip(widths, lengths, strict=True)]
        for some in frame.iter_slices(_CELLS_AT_ONCE // len(types)):
            file.write(encoder.xml(list(columns(some).values()), height + 1))
            height += some.height
    return height, widths


def _sheet_head(sheet: SheetRows, height: int, widths: list[int], is_first: bool) -> str:
    corner = f":{column_letters(len(widths) - 1)}{height}" if height else ""
    sized = "".join(
        f'<col min="{at}" max="{at}" width="{min(max(width + 2, _WIDTHS[0]), _WIDTHS[1]) + _PADDING}" customWidth="1"/>'
        for at, width in enumerate(widths, 1)
    )
    return (
        f'{_DECLARATION}<worksheet xmlns="{_MAIN}"><dimension ref="A1{corner}"/>'
        f'<sheetViews><sheetView tabSelected="{int(is_first)}" workbookViewId="0">'
        f"{_FROZEN_HEADER if sheet.has_header else ''}</sheetView></sheetViews>"
        f'<sheetFormatPr defaultRowHeight="15"/>{sized and f"<cols>{sized}</cols>"}<sheetData>'
    )


def _content_types(sheets: list[str]) -> str:
    kinds = {"workbook.xml": "sheet.main", "styles.xml": "styles"} | dict.fromkeys(sheets, "worksheet")
    return (
        f'<Types xmlns="{_PACKAGE}/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        + "".join(
            f'<Override PartName="/xl/{name}" ContentType="{_CONTENT_TYPE}.{kinds[name]}+xml"/>' for name in kinds
        )
        + "</Types>"
    )


def _relationships(kinds: dict[str, str]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for number, (target, kind) in enumerate(kinds.items(), 1)
    )
    return f'<Relationships xmlns="{_PACKAGE}/relationships">{links}</Relationships>'


def _workbook(names: list[str]) -> str:
    in_quotes = escaped(pl.Series(names)).str.replace_all('"', "&quot;", literal=True)
    sheets = "".join(f'<sheet name="{name}" sheetId="{at}" r:id="rId{at}"/>' for at, name in enumerate(in_quotes, 1))
    return (
        f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONSHIPS}">'
        f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>"
    )


def _styles(codes: list[str]) -> str:
    """The default style, the header's, and one for each number format. Excel reserves the first two fills."""
    ids = range(_FIRST_FORMAT_ID, _FIRST_FORMAT_ID + len(codes))
    formats = "".join(f'<numFmt numFmtId="{at}" formatCode="{code}"/>' for at, code in zip(ids, codes, strict=True))
    font, plain = '<sz val="11"/><name val="Calibri"/><family val="2"/>', 'fillId="0" borderId="0"'
    return (
        f'<styleSheet xmlns="{_MAIN}">'
        + (f'<numFmts count="{len(codes)}">{formats}</numFmts>' if codes else "")
        + f'<fonts count="2"><font>{font}</font><font><b/>{font}</font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        f'<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" {plain}/></cellStyleXfs>'
        f'<cellXfs count="{_FIRST_NUMBER_STYLE + len(codes)}"><xf numFmtId="0" fontId="0" {plain} xfId="0"/>'
        f'<xf numFmtId="0" fontId="1" {plain} xfId="0" applyFont="1"/>'
        + "".join(f'<xf numFmtId="{at}" fontId="0" {plain} xfId="0" applyNumberFormat="1"/>' for at in ids)
        + '</cellXfs><cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )


def _format_code(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Decimal):
        return "0." + "0" * min(dtype.scale, 30) if dtype.scale else "0"
    return {LONG: "0", DATE: "yyyy-mm-dd", LOCAL_DATETIME: "yyyy-mm-dd hh:mm:ss"}.get(dtype, "")

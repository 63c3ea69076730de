"""The worksheet kernel gives the cells that Calamine gives, or else leaves the sheet to it."""

import io
import random
import zipfile
from datetime import date, timedelta
from functools import cache

import pytest
import xlsxwriter
from csv_fuzzing import guard_pages

from headrace.formats.core.document import Document, FormatError
from headrace.formats.excel import compiled_reading, parts, workbook
from headrace.formats.excel.kernels import LIBRARY

PART = "xl/worksheets/sheet1.xml"
NUMBERS = [
    "0",
    "-0",
    "7",
    "-12.5",
    "45000.75",
    "48396.129999999997",
    "1E-3",
    "1e-300",
    "1E5",
    "0.1",
    "007",
    "." + "1" * 25,
]
STYLES = ["", "", *(f' s="{style}"' for style in (0, 1, 2, 3, 4, 5, 99))]
FORMULAS = ["", "", "", "<f>A1&amp;B1</f>", '<f t="shared" si="0"/>', '<f t="array" ref="A1">1>0</f>']
OTHERS = [
    "/>",
    "></c>",
    ' t="s"/>',
    "><v/></c>",
    ' t="s"><v>0</v></c>',
    ' t="s"><v>1</v></c>',
    ' t="b"><v>1</v></c>',
    ' t="e"><f>1/0</f><v>#DIV/0!</v></c>',
    ' t="d"><v>2024-01-31T10:30:00</v></c>',
    ' t="str"><f>A1</f><v>12</v></c>',
    ' t="str"><f>A1</f><v></v></c>',
    ' t="inlineStr"><is><t xml:space="preserve"> é&lt;_x000D_ </t></is></c>',
    ' t="inlineStr"><is><r><rPr><color rgb="FF000000"/></rPr><t>a</t></r><r><t>b</t></r></is></c>',
    ">\n  <v>5</v>\n</c>",
]
NOISE = ["<", ">", '"', "/", "<!-- </c> -->", "<![CDATA[</c>]]>", "\0", "9", "<c>", '<c r="A1"><v>1</v></c>', ""]


@cache
def members(is_1904):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"date_1904": is_1904, "in_memory": True}) as book:
        sheet = book.add_worksheet("data")
        sheet.write_row(0, 0, ["shared", " & "])
        for at, code in enumerate(["0.00", "yyyy-mm-dd", "[h]:mm", "h:mm", "00000"]):
            sheet.write(1, at, 1, book.add_format({"num_format": code}))
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def book_of(rows, is_1904=False):
    own = members(is_1904)
    xml = own[PART].partition(b"<sheetData>")[0] + f"<sheetData>{rows}</sheetData></worksheet>".encode()
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in (own | {PART: xml}).items():
            archive.writestr(name, content)
    return file.getvalue()


def some_rows(chance):
    def cell(reference):
        kind = chance.choice(["", "", ' t="n"'])
        number = f"{kind}>{chance.choice(FORMULAS)}<v>{chance.choice(NUMBERS)}</v></c>"
        return f'<c r="{reference}"{chance.choice(STYLES)}{chance.choice([number, chance.choice(OTHERS)])}'

    letters = chance.choice([["A", "B", "C"], ["Y", "Z", "AB"], ["XFC", "XFD"]])
    rows = (
        f'<row r="{row}">' + "".join(cell(f"{each}{row}") for each in letters if chance.random() < 0.8) + "</row>"
        for row in sorted(chance.sample(range(1, 30), 12))
    )
    return chance.choice(["", "\r\n "]).join(rows)


@pytest.fixture
def read(monkeypatch):
    """Gives a sheet's cells or its error, and whether the kernel has read it."""
    LIBRARY.load()
    monkeypatch.setattr(parts, "_CHUNK", 700)
    laid_out, scans = compiled_reading._laid_out, []
    monkeypatch.setattr(compiled_reading, "_laid_out", lambda *given: scans.append(sheet := laid_out(*given)) or sheet)

    def read(content, may_scan):
        monkeypatch.setattr(workbook, "LEAST_SCANNED_BYTES", 0 if may_scan else 2**30)
        scans.clear()
        try:
            with workbook.opened(Document.of(content)) as book:
                sheet = book.sheet("data")
        except FormatError as error:
            return error.message, bool(scans)
        columns = [[cells.kinds.to_list(), *map(list, cells.split(False))] for cells in sheet.columns]
        return (sheet.left, sheet.numbers.to_list(), columns), bool(scans)

    return read


def test_the_kernel_reads_what_calamine_reads(read):
    for seed in range(30):
        content = book_of(some_rows(random.Random(seed)), is_1904=seed % 3 == 0)
        with guard_pages(is_at_end=seed % 2):
            assert read(content, True) == (read(content, False)[0], True), seed


def test_damaged_sheets_are_left_to_calamine_or_read_alike(read):
    for seed in range(60):
        rows = some_rows(chance := random.Random(seed))
        at = chance.randrange(len(rows))
        content = book_of(rows[:at] + chance.choice(NOISE) + rows[at + chance.choice([0, 1, 5000]) :])
        with guard_pages(is_at_end=seed % 2):
            assert read(content, True)[0] == read(content, False)[0], seed


def test_values_are_as_the_format_defines_them(read):
    cells = '<c r="B3" s="2"><v>45322</v></c><c r="C3"><f>1+1</f><v>2</v></c><c r="D3" s="5"><v>12</v></c>'
    (left, numbers, columns), is_scanned = read(book_of(f'<row r="3">{cells}</row>'), True)
    found = [text[0] or typed[0] for _, text, typed, _ in columns]
    assert (left, numbers, found, is_scanned) == (1, [3], [date(1899, 12, 30) + timedelta(45322), 2, "00012"], True)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ('<c r="B2"><f>1+1</f></c>', "cell B2 has a formula that was never worked out"),
        ('<c r="XFD9999"><v>1</v></c>', "a sheet spans more than 100,000,000 cells"),
    ],
)
def test_a_large_sheet_is_refused_for_what_a_small_one_is(read, cell, words):
    assert words in read(book_of(f'<row r="1"><c r="A1"><v>1</v></c></row><row r="2">{cell}</row>'), True)[0]


def test_a_sheet_that_does_not_match_its_checksum_is_refused(read):
    content = book_of(some_rows(random.Random(0)) + '<row r="50"><c r="A50"><v>123456</v></c></row>')
    assert "damaged" in read(content.replace(b"123456", b"123457"), True)[0]

"""Workbooks are made and looked into with other libraries than the ones under test."""

import io
import zipfile
from datetime import date, datetime, time, timedelta
from functools import partial

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text
from python_calamine import CalamineWorkbook
from support import numbers, rows, step, values

from headrace.formats.excel import parts, writer

CELLS = [["id", "name", "price", "day"], [1, "Café", 12.5, date(2024, 1, 31)], [2, "007", 3, date(2024, 2, 1)]]
TWO = [
    {"id": 1, "name": "Café", "price": 12.5, "day": "2024-01-31"},
    {"id": 2, "name": "007", "price": 3.0, "day": "2024-02-01"},
]


def xlsx(cells=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, lines in (sheets or {"data": cells}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for line in lines:
            sheet.append(line)
    book.save(content := io.BytesIO())
    return content.getvalue()


def xls(cells):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, line in enumerate(cells):
        for column, cell in enumerate(line):
            sheet.write(
                row, column, cell, xlwt.easyxf(num_format_str="DD.MM.YY" if isinstance(cell, date) else "General")
            )
    book.save(content := io.BytesIO())
    return content.getvalue()


def ods(cells):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    for line in cells:
        sheet.addElement(row := table.TableRow())
        for cell in line:
            typed = (
                {"valuetype": "date", "datevalue": cell}
                if isinstance(cell, date)
                else {"valuetype": "float", "value": cell}
            )
            row.addElement(element := table.TableCell(**({"valuetype": "string"} if isinstance(cell, str) else typed)))
            element.addElement(text.P(text=str(cell)))
    book.spreadsheet.addElement(sheet)
    book.write(content := io.BytesIO())
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, part in members.items():
            archive.writestr(name, part)
    return content.getvalue()


def with_other_times(content):
    """The header before each member of the zip differs from the zip's directory in its time and its date."""
    data = bytearray(content)
    for entry in zipfile.ZipFile(io.BytesIO(content)).infolist():
        data[entry.header_offset + 10] ^= 1
        data[entry.header_offset + 13] ^= 2
    return bytes(data)


LOCKED_ODS = {
    "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
    "content.xml": "scrambled",
    "META-INF/manifest.xml": "<manifest:file-entry><manifest:encryption-data/></manifest:file-entry>",
}
SAVED = {
    "zip headers with other times": lambda: with_other_times(xlsx(CELLS)),
    "xlsx": lambda: xlsx(CELLS),
    "xls": lambda: xls(CELLS),
    "ods": lambda: ods(CELLS),
    "title": lambda: xlsx([["Prices"], [], *CELLS]),
    "offset": lambda: xlsx([[], *([None, *line] for line in CELLS)]),
    "blank row": lambda: xlsx([*CELLS[:2], [], CELLS[2]]),
    "all as text": lambda: xlsx([[str(cell) for cell in line] for line in CELLS]),
    "some as text": lambda: xlsx([CELLS[0], ["1", "Café", "12,5", "31.01.2024"], CELLS[2]]),
    "empty and hidden sheets": lambda: xlsx(empty=[], data=CELLS, hidden=CELLS),
}


@pytest.fixture
def read(project):
    return partial(project.read, kind="read_excel", name="in.xlsx")


@pytest.fixture
def refusal(project):
    return partial(project.refusal, kind="read_excel", name="in.xlsx")


@pytest.mark.parametrize("fields", [None, {"id": "long", "name": "string", "price": "double", "day": "date"}])
@pytest.mark.parametrize("form", SAVED)
def test_the_same_rows_however_the_workbook_was_saved(read, form, fields):
    assert read(SAVED[form](), fields=fields) == (TWO, [])


def test_a_sheet_is_needed_where_several_hold_data(read, refusal):
    assert read(xlsx(notes=[["Read me"]], data=CELLS, other=[["All prices are in euros."]])) == (TWO, [])
    content = xlsx(towns=[["town"], ["New York"]], data=CELLS)
    assert refusal(content) == 'the sheets "towns", "data" all hold data; set `sheet` to one of them'
    assert read(content, sheet="Data") == read(content, sheet=1) == (TWO, [])
    assert read(content, fields={"id": "long"})[0] == [{"id": 1}, {"id": 2}]
    assert refusal(content, sheet="date") == 'there is no sheet "date". Did you mean "data"?'


def test_a_range_picks_the_cells(read):
    content = xlsx([["other", "table"], [1, 2], *([None, *line] for line in CELLS)])
    assert read(content, range="B3:C4", line_field="row")[0] == [{"id": 1, "name": "Café", "row": 4}]
    assert read(content, range="b3") == (TWO, [])


def test_an_error_in_a_cell_is_an_error_row(read):
    good, [bad] = read(xlsx([*CELLS, [3, "x", "#DIV/0!"]]))
    assert (good, bad["error_line"], bad["error_field"]) == (TWO, 4, "price")
    assert (bad["error_message"], bad["error_text"]) == ("the cell has the error #DIV/0!", "3\tx\t#DIV/0!\t")


def test_units_and_totals_are_not_read_as_data(read):
    content = xlsx([CELLS[0], [None, None, "EUR"], CELLS[1], CELLS[0], CELLS[2], ["Total", None, 15.5]])
    good, bad = read(content, engine=["batch_rows=1"])
    assert (good, values(bad, "error_line")) == (TWO, [2, 4, 6])
    assert read(content, extra_rows="skip") == (TWO, [])


def test_cells_of_every_kind_keep_their_values(read):
    first = [True, datetime(2024, 1, 31, 10, 30), time(9, 5), timedelta(hours=26, minutes=3), 1.5]
    good, _ = read(xlsx([list("btclm"), first, [False, datetime(2024, 2, 1), None, None, "x"]]))
    assert good == [
        {"b": True, "t": "2024-01-31T10:30:00", "c": "09:05:00", "l": "26:03:00", "m": "1.5"},
        {"b": False, "t": "2024-02-01T00:00:00", "c": None, "l": None, "m": "x"},
    ]


def test_a_decimal_is_what_the_sheet_shows(read):
    assert read(xls([["n"], [1.1 * 3]]), fields={"n": "decimal(4,2)"}) == ([{"n": "3.30"}], [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: xlsx([["n"], ["=1+1"]]), "cell A2 has a formula that was never worked out"),
        (lambda: xlsx(CELLS)[:-50], "damaged"),
        (lambda: "a,b\n", "not a workbook"),
        (lambda: "", "it is empty"),
        (lambda: xls(CELLS)[:600], "damaged or incomplete workbook (Cfb error"),
        (lambda: zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "a zip with no sheets"),
        (lambda: zipped(LOCKED_ODS), "it has a password"),
    ],
)
def test_what_is_no_readable_workbook_gives_no_rows(refusal, content, words):
    assert words in refusal(content())


def test_what_a_cell_cannot_hold_is_text_and_the_header_stands_out(project):
    record = {
        "n": 123456789012345,
        "large": 1234567890123456789,
        "x": 0.30000000000000004,
        "c": "1234567890.123456",
        "day": "2024-01-31",
        "old": "1850-01-01",
        "t": "2024-01-31T10:30:00",
        "utc": "2024-01-31T10:30:00Z",
        "s": "=1+1",
    }
    types = {"c": "decimal(20,6)", "day": "date", "old": "date", "t": "datetime", "utc": "datetime"}
    [bad] = project.written([record, {"s": "x" * 40_000}], "write_excel", "out.xlsx", types)
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert dict(zip(*sheet.values, strict=True)) == record | {
        "large": "1234567890123456789",
        "day": datetime(2024, 1, 31),
        "t": datetime(2024, 1, 31, 10, 30),
    }
    assert (sheet["A1"].font.bold, sheet.freeze_panes, sheet["I2"].data_type, bad["error_field"]) == (
        True,
        "A2",
        "s",
        "s",
    )


def two_writers(project, **second):
    first = step("write_excel", path="./out.xlsx", sheet="One")
    return project.flow({"a": rows({"n": 1}), "b": first, "c": first | second}, "a -> b", "a -> c")


def test_writers_of_one_phase_share_a_workbook(project):
    project.run(two_writers(project, sheet="Two"))
    sheets = [(sheet.title, *sheet.values) for sheet in openpyxl.load_workbook("out.xlsx")]
    assert sheets == [("One", ("n",), (1,)), ("Two", ("n",), (1,))]
    assert "its own sheet" in project.faults(two_writers(project, sheet="one"))[0]
    assert "one would replace the other" in project.faults(two_writers(project, sheet="Two", phase=1))[0]


def test_more_rows_than_a_sheet_holds_are_refused(project):
    flow = project.flow({"a": numbers(writer.MOST_ROWS), "b": step("write_excel", path="./out.xlsx")}, "a -> b")
    assert ("more rows than the 1,048,575" in project.fail(flow, capture=1), project.files()) == (True, set())


def test_a_day_before_1900_is_not_read_as_midnight(read):
    good, [bad] = read(xlsx([["id", "born"], [1, date(1950, 5, 1)], [2, date(1885, 3, 2)]]))
    assert (good, "before 1900" in bad["error_message"]) == ([{"id": 1, "born": "1950-05-01"}], True)


def test_zeros_that_a_cells_format_shows_are_kept(read):
    book = openpyxl.load_workbook(
        io.BytesIO(xlsx(notes=[], data=[[], [None, "zip", "n"], [None, 1067, 7], [None, 80331, 8]]))
    )
    for cell in ("B3", "B4", "B9"):
        book["data"][cell].number_format = "00000"
    book.save(content := io.BytesIO())
    assert read(content.getvalue()) == ([{"zip": "01067", "n": 7}, {"zip": "80331", "n": 8}], [])
    assert values(read(content.getvalue(), fields={"zip": "long"})[0], "zip") == [1067, 80331]


def test_real_numbers_do_not_say_what_a_point_means_in_text(read):
    content = xlsx([["id", "n"], ["a", 10.5], ["b", "1.250"]])
    good, [bad] = read(content, fields={"n": "double"})
    assert (good, "set `decimal`" in bad["error_message"]) == ([{"n": 10.5}], True)
    assert values(read(content, fields={"n": "double"}, decimal=",", thousands=".")[0], "n") == [10.5, 1250]


def test_subtotals_and_totals_above_notes_are_not_read_as_data(read):
    cells = [["name", "n"], ["Total", 1], ["b", 2], ["Subtotal", 3], ["c", 4], ["Total", 7], [], ["Exported on Monday"]]
    good, bad = read(xlsx(cells))
    assert (values(good, "n"), values(bad, "error_line")) == ([1, 2, 4], [4, 6, 8])


def test_text_that_xml_or_a_spreadsheet_would_change_is_read_back_as_it_was(project):
    texts = [" a ", "a\r\nb\t", "<b>&amp;</b>", "\x00\x1f\uffff", "_x0041_", "_x0041_x0042_", "_x0041\x01", "@SUM(A1)"]
    project.written([{"<&>": text} for text in texts], "write_excel", "out.xlsx", sheet='"R&D" <1>')
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_name('"R&D" <1>', load_merged_cells=False)
    assert sheet.to_python() == [["<&>"], *([text] for text in texts)]
    assert {cell.data_type for [cell] in openpyxl.load_workbook("out.xlsx").active} == {"s"}


def test_cells_of_a_wide_sheet_are_in_their_places_with_their_formats(project):
    kinds = [7, "x" * 30, 1.5, True, None, "2024-01-31"]
    records = [{f"f{at}": None if at == row else kinds[at % 6] for at in range(720)} for row in range(3)]
    project.written(records, "write_excel", "out.xlsx", {f"f{at}": "date" for at in range(5, 720, 6)}, header=False)
    sheet = openpyxl.load_workbook("out.xlsx").active
    day = {"2024-01-31": datetime(2024, 1, 31)}
    assert list(sheet.values) == [tuple(day.get(cell, cell) for cell in record.values()) for record in records]
    assert [sheet[cell].number_format for cell in ("A2", "C1", "AAR3")] == ["0", "General", "yyyy-mm-dd"]
    assert ([int(sheet.column_dimensions[letter].width) for letter in "AB"], sheet.freeze_panes) == ([10, 32], None)


def test_a_name_that_no_cell_holds_is_refused_rather_than_cut(project):
    flow = project.flow({"a": rows({"x" * 40_000: 1}), "b": step("write_excel", path="./out.xlsx")}, "a -> b")
    assert "a field's name is longer than the 32,767 characters" in project.faults(flow)[0]


@pytest.mark.parametrize("chunk", range(40, 60, 4))
def test_formulas_and_zeros_are_found_wherever_a_sheet_is_cut_into_chunks(read, refusal, monkeypatch, chunk):
    monkeypatch.setattr(parts, "_CHUNK", chunk)
    assert "cell A2 has a formula" in refusal(xlsx([["n"], ["=1+1"]]))
    book = openpyxl.load_workbook(io.BytesIO(xlsx([["zip"], [1067]])))
    book.active["A2"].number_format = "00000"
    book.save(content := io.BytesIO())
    assert read(content.getvalue()) == ([{"zip": "01067"}], [])

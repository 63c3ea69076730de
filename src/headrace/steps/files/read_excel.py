from headrace.connectors.files.reader import FileReader
from headrace.formats.excel.reader import ExcelReader


class ReadExcel(ExcelReader, FileReader):
    """Read a sheet of an xlsx, xlsb, xls or ods workbook. A row with an error in a cell leaves by `error`."""

    icon = "file-spreadsheet"
    keywords = ("excel", "xlsx", "xls", "ods", "spreadsheet", "workbook", "sheet", "import")
    shown_first = ("sheet", "fields")

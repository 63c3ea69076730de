from headrace.connectors.files.reader import FileReader
from headrace.formats.cef import CefReader


class ReadCef(CefReader, FileReader):
    """Read a log in the Common Event Format. Fields have the standard's names and types."""

    icon = "shield-search"
    keywords = ("syslog", "arcsight", "security log", "siem")
    shown_first = ("fields",)

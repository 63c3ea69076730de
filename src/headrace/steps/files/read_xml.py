from headrace.formats.xml.reader import XmlReader
from headrace.steps.files._reader import FileReader


class ReadXml(XmlReader, FileReader):
    """Read XML. Each `record` element is a row, and its attributes and children are fields."""

    icon = "file-type-xml"
    shown_first = ("record", "fields")

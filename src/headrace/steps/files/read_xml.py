from headrace.connectors.files.reader import FileReader
from headrace.formats.xml.reader import XmlReader


class ReadXml(XmlReader, FileReader):
    """Read XML. Each `record` element is a row, and its attributes and children are fields."""

    icon = "file-type-xml"
    keywords = ("xml", "import")
    shown_first = ("record", "fields")

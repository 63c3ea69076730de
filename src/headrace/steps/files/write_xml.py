from headrace.connectors.files.writer import FileWriter
from headrace.formats.xml.writer import XmlWriter


class WriteXml(XmlWriter, FileWriter):
    """Write rows as XML, and pass them on."""

    icon = "file-type-xml"
    keywords = ("output file", "xml", "export", "save")

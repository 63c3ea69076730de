from headrace.formats.xml.writer import XmlWriter
from headrace.steps.files._writer import FileWriter


class WriteXml(XmlWriter, FileWriter):
    """Write rows as XML, and pass them on."""

    icon = "file-type-xml"

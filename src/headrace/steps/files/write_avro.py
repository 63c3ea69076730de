from headrace.connectors.files.writer import FileWriter
from headrace.formats.avro.writer import AvroWriter


class WriteAvro(AvroWriter, FileWriter):
    """Write rows as an Avro container file, and pass them on."""

    icon = "file-database"
    keywords = ("output file", "save", "export")

from headrace.formats.avro.writer import AvroWriter
from headrace.steps.files._writer import FileWriter


class WriteAvro(AvroWriter, FileWriter):
    """Write rows as an Avro container file, and pass them on."""

    icon = "file-database"

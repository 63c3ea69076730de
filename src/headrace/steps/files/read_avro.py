from headrace.connectors.files.reader import FileReader
from headrace.formats.avro.reader import AvroReader


class ReadAvro(AvroReader, FileReader):
    """Read an Avro container file."""

    icon = "file-database"
    keywords = ("import", "input file")
    shown_first = ("fields",)

from headrace.formats.avro.reader import AvroReader
from headrace.steps.files._reader import FileReader


class ReadAvro(AvroReader, FileReader):
    """Read an Avro container file."""

    icon = "file-database"
    shown_first = ("fields",)

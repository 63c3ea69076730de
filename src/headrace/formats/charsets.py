"""Any file as one that holds UTF-8 and can be read at any offset."""

import codecs
import os
import shutil
from pathlib import Path
from tempfile import NamedTemporaryFile


def is_ready(path: Path, charset: str) -> bool:
    return codecs.lookup(charset).name in ("utf-8", "utf-8-sig") and os.path.isfile(path)  # noqa: PTH113 - Path.is_file can raise


def as_utf8(path: Path, charset: str, scratch: Path | None) -> Path:
    """The file itself, or a copy in the scratch folder: of one in another charset, or of a pipe."""
    if is_ready(path, charset):
        return path
    with (
        path.open(encoding=charset, newline="") as source,
        NamedTemporaryFile("w", encoding="utf-8", newline="", dir=scratch, delete=False) as copy,
    ):
        shutil.copyfileobj(source, copy)
    return Path(copy.name)

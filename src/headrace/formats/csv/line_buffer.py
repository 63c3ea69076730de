"""A buffer over whole lines of a document."""

from headrace.formats.core.document import Document

_LEAST_GROWTH = 2**12
_TAIL_BYTES = 2**16


class LineBuffer:
    """A buffer, `data`, of a file's lines from `start` to `stop`. It grows when a quoted value runs past them."""

    def __init__(self, file: Document, start: int, stop: int, eol: bytes, ahead: int = 0) -> None:
        """If the file has them, whole lines of at least `ahead` bytes more are read from the start."""
        self.file = file
        self.start = start
        self._eol = eol
        self.data = self._lines(start, file.line_start(stop + ahead, eol) if ahead else stop)
        self.length = stop - start if ahead and stop < file.size else len(self.data)
        """The size of the lines that were asked for, before any growth."""

    def offset(self, at: int) -> int:
        """Converts an index in `data` to a file offset. The file's last line may lack the line end it has here."""
        return min(self.start + at, max(self.start, self.file.size))

    def grow(self) -> bool:
        end = self.start + len(self.data)
        if end >= self.file.size:
            return False
        more = max(_LEAST_GROWTH, 3 * (len(self.data) - self.length))
        self.data += self._lines(end, self.file.line_start(end + more, self._eol))
        return True

    def _lines(self, start: int, stop: int) -> bytes:
        data = self.file.read(start, stop)
        return data + self._eol if data and not data.endswith(self._eol) else data


def without_trailing_blanks(file: Document, start: int, eol: bytes, separator: bytes = b"") -> tuple[Document, int]:
    """The file up to its last line with a value, and how many lines follow that. It keeps all before `start`."""
    end, blanks = file.size, 0
    while end > start:
        tail = file.read(max(start, end - _TAIL_BYTES), end)
        kept = len(tail.rstrip(b" \r" + eol + separator))
        end, blanks = end - len(tail) + kept, blanks + tail.count(eol, kept)
        if kept:
            return file._replace(size=file.line_start(end + 1, eol)), max(0, blanks - 1)
    return file._replace(size=end), blanks

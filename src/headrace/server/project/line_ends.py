"""Keeps a text file's line ends and byte order mark when it is rewritten."""

from codecs import BOM_UTF8


def encoded_like(old: bytes, text: str) -> bytes:
    """A file's new text, with the line ends and the BOM of its old content."""
    bom = BOM_UTF8 if old.startswith(BOM_UTF8) else b""
    line_end = "\r\n" if b"\r\n" in old else "\n"
    return bom + text.replace("\r\n", "\n").replace("\n", line_end).encode()

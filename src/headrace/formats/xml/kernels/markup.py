"""Finds the parts of XML's markup. Zeros follow the block, and a part that runs into a zero ends at -1.

Nothing here checks that the markup is well-formed: libxml2 does that.
"""

from headrace.formats.json.kernels.keys import first_bytes
from headrace.formats.json.kernels.strings import CR, LF, QUOTE, SPACE, TAB, past_blanks
from headrace.kernels.intrinsics import Bits, Memory, called, copy_bytes, first_match, inlined, load_word

LESS, GREATER, SLASH, BANG, QUESTION, OPEN_BRACKET = b"<>/!?["

_EQUALS, _APOSTROPHE, _DASH, _CLOSE_BRACKET, _COLON = b"='-]:"
_XMLNS = Bits(int.from_bytes(b"xmlns", "little"))


@called
def find(data: Memory, at: int, wanted: int) -> int:
    at = first_match(data, at, (wanted, 0))
    return at if data[at] else -1


@inlined
def is_special(data: Memory, at: int) -> bool:
    """Whether the `<` here starts a comment, a CDATA section, a processing instruction or the document type."""
    return (data[at + 1] == BANG) | (data[at + 1] == QUESTION)


@called
def past_special(data: Memory, start: int) -> int:
    """The end of what `is_special` has found. A document type that has declarations of its own has no end."""
    sign, count, at = QUESTION, 1, start + len("<??")
    if data[start + 1] == BANG:
        if data[start + 2] == _DASH:
            sign, count, at = _DASH, 2, start + len("<!----")
        elif data[start + 2] == OPEN_BRACKET:
            sign, count, at = _CLOSE_BRACKET, 2, start + len("<![CDATA[]]")
        else:
            return _past_document_type(data, start)
    while True:
        at = find(data, at, GREATER)
        if at < 0 or (data[at - 1] == sign and data[at - count] == sign):
            return at + (at >= 0)
        at += 1


@inlined
def _past_document_type(data: Memory, at: int) -> int:
    while at >= 0 and data[at] and data[at] != OPEN_BRACKET:
        if data[at] == GREATER:
            return at + 1
        if (data[at] == QUOTE) | (data[at] == _APOSTROPHE):
            at = find(data, at + 1, data[at] + 0)
        at += at >= 0
    return -1


@inlined
def name_end(data: Memory, at: int) -> int:
    return first_match(data, at, (GREATER, SPACE, SLASH, _EQUALS, LF, TAB, CR, 0))


@called
def read_attribute(data: Memory, at: int) -> tuple[int, int, int]:
    """Reads the attribute that starts here. Returns the end of its name, and the bounds of its value."""
    stop = name_end(data, at)
    at = past_blanks(data, stop)
    if data[at] != _EQUALS:
        return stop, 0, -1
    at = past_blanks(data, at + 1)
    return stop, at + 1, find(data, at + 1, data[at] + 0) if data[at] else -1


@inlined
def is_declaration(data: Memory, start: int, stop: int) -> bool:
    """Whether an attribute's name is that of a namespace declaration."""
    return first_bytes(load_word(data, start), 5) == _XMLNS and (stop == start + 5 or data[start + 5] == _COLON)


@inlined
def read_start_tag(data: Memory, start: int, scratch: Memory) -> tuple[int, int, int]:
    """Puts an element's key into `scratch`. Returns the tag's end, the key's size and the number of attributes."""
    at, count = name_end(data, start + 1), 0
    size = copy_bytes(scratch, 0, data, start + 1, at)
    while True:
        first = past_blanks(data, at)
        end = first + (data[first] == SLASH)
        if data[end] == GREATER:
            return end + 1, size, count
        name_stop, _, stop = read_attribute(data, first)
        if stop < 0:
            return -1, 0, 0
        if is_declaration(data, first, name_stop):
            size = copy_bytes(scratch, size, data, at, stop + 1)
        else:
            count += 1
        at = stop + 1


@called
def past_element(data: Memory, at: int, scratch: Memory) -> int:
    """The end of the element that starts here."""
    depth = 0
    while at >= 0:
        if is_special(data, at):
            at = past_special(data, at)
        elif data[at + 1] == SLASH:
            at, depth = find(data, at, GREATER), depth - 1
            at += at >= 0
        else:
            at, _, _ = read_start_tag(data, at, scratch)
            depth += at > 0 and data[at - 2] != SLASH
        if at < 0 or depth == 0:
            break
        at = find(data, at, LESS)
    return at

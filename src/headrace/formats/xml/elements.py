"""Streams an XML document's record elements, and converts them to plain values. No entity or DTD is ever loaded."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from html import escape
from typing import Any

from lxml import etree

from headrace.data.errors import quoted, suggest
from headrace.formats.core.document import (
    MOST_DEPTH,
    MOST_RECORD_BYTES,
    AmbiguousFormatError,
    Document,
    FormatError,
    too_long_error,
)
from headrace.formats.core.names import unescaped, xml_name
from headrace.formats.core.table import SAMPLE_BYTES
from headrace.formats.json.shape import TEXT_KEY
from headrace.formats.xml.keys import KeyTree

Element = Any
"""An lxml element. lxml's own types allow a tag to be many things that it never is here."""

_FEED_BYTES = 2**16
_PROLOG_FEED_BYTES = 2**10
_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"
NIL_TAG = _INSTANCE + "nil"
_NILS = ((NIL_TAG, "true"), (NIL_TAG, "1"))
SPACE_TAG = "{http://www.w3.org/XML/1998/namespace}space"
_PAST_A_LIMIT = re.compile(r"(?i)limit exceeded|excessive depth|huge ")
_INDENT = re.compile(r"\A[ \t]*\n[ \t\n]*|\n[ \t\n]*\Z")


class AmbiguousRecordError(AmbiguousFormatError):
    """An XML document has data in several kinds of element, so `record` must say which is a row."""

    def __init__(self, likeliest: str) -> None:
        super().__init__(
            f"it has data in elements of several names; set `record` to the one that is a row, such as {likeliest}"
        )
        self.likeliest = {"record": likeliest}
        self.note = f"{quoted(likeliest)} is the likeliest `record`, and what lies outside those elements is not read"


def records_of(document: Document, name: str, only: Collection[str] | None) -> Iterator[tuple[int, Element]]:
    """Yields the outermost elements with this name, and their lines. Each is cleared soon after it is yielded.

    With `only`, an element outside the records that has none of those names raises AmbiguousRecordError.
    """
    top = root_of(document, 0)
    if top is None:
        return
    spellings = spellings_of(name)
    wanted = unescaped(spellings[-1])
    parser = _parser(document, [*(f"{{*}}{each}" for each in spellings), top.tag])
    root, depth, fed, count, first_line = None, 0, 0, 0, 0
    tags = "|".join(map(re.escape, spellings))
    for size, line in _feed(document, parser, re.compile(rf"(?=<(?:[^\s<>:/]+:)?(?:{tags})[\s/>])".encode())):
        fed += size
        for event, element in parser.read_events():
            root = element if root is None else root
            if _name(element.tag) == wanted:
                first_line = first_line if depth else line or element.sourceline
                depth += 1 if event == "start" else -1
                if not depth:
                    fed, count = 0, count + 1
                    yield first_line, element
        if not depth:
            fed = 0
        elif fed > MOST_RECORD_BYTES:
            raise too_long_error("record")
        if root is not None and (size or not line):
            _prune(root, wanted, only)
    if not count and (sample := root_of(document, SAMPLE_BYTES)) is not None and len(sample):
        names = dict.fromkeys(local_name(each.tag) for each in sample.iter(etree.Element))
        raise FormatError(f"it has no element {quoted(name)}. {suggest(name, names)}")


def spellings_of(name: str) -> tuple[str, str]:
    """The local names that the `record` setting stands for: as `write_xml` would spell it, and as it is."""
    local = name.rpartition(":")[2]
    return xml_name(unescaped(local)), local


def _prune(element: Element, record: str, only: Collection[str] | None) -> None:
    """Frees finished elements, leaving only those that may still be open, and any open record whole."""
    while len(element) and _name(element.tag) != record:
        if only is not None and any(local_name(child.tag) not in only for child in element):
            raise AmbiguousRecordError(record)
        del element[:-1]
        element = element[0]


def find_records(document: Document) -> list[str]:
    """The names from the root down to the records. Raises AmbiguousRecordError if data lies outside them."""
    element = root_of(document, SAMPLE_BYTES)
    if element is None or not (len(element) or element.attrib or (element.text or "").strip()):
        return []
    path = [local_name(element.tag)]
    while len(names := {local_name(child.tag) for child in element}) == 1 and (len(path) == 1 or not element.attrib):
        [name] = names
        is_plural = path[-1].lower() in (f"{name.lower()}{ending}" for ending in ("s", "es", "list", "set"))
        if len(element) > 1 or is_plural:
            return [*path, name]
        if not (len(element[0]) or element[0].attrib):
            break
        element, path = element[0], [*path, name]
    level = [element]
    while level:
        counts = [Counter(local_name(child.tag) for child in each) for each in level]
        if repeated := [pair for count in counts for pair in count.items() if pair[1] > 1]:
            raise AmbiguousRecordError(max(repeated, key=lambda pair: pair[1])[0])
        level = [child for each in level for child in each]
    return path


def fields_of(record: Element, keys: KeyTree) -> dict[str, Any]:
    """A record element's values, by their full keys."""
    value = _value(record, 1, keys)
    return value if isinstance(value, dict) else {TEXT_KEY: value} if value else {}


def markup_of(element: Element) -> str:
    return etree.tostring(element, encoding="unicode", with_tail=False)


def parsed_within(parent: str, markup: str | bytes) -> Element:
    """Parses a piece of a document as the content of an element, which `parent_tag` opens."""
    content = markup if isinstance(markup, bytes) else markup.encode()
    return etree.fromstring(parent.encode() + content + b"</_>", etree.XMLParser(**parser_options(is_utf8=True)))


def parent_tag(element: Element) -> str:
    """A start tag that declares the namespaces that an element's children may use."""
    names = {f"xmlns:{prefix}" if prefix else "xmlns": escape(uri) for prefix, uri in element.nsmap.items()}
    return "<_" + "".join(f' {name}="{uri}"' for name, uri in names.items()) + ">"


def shown_markup(stored: str) -> str:
    """A record's markup as an error row shows it, however it was spelled. What is stored starts with a `parent_tag`."""
    record = parsed_within("", stored)[0]
    for element in record.iter():
        element.text = element.text or None
    return markup_of(record)


def _value(element: Element, depth: int, keys: KeyTree) -> Any:
    """Text, or a dict of attributes and children in which those that repeat are lists."""
    text, attributes = element.text or "", element.items()
    if not attributes and not len(element):
        return _INDENT.sub("", text) if "\n" in text else text
    if depth * 2 > MOST_DEPTH:
        message = f"a record is nested more than {MOST_DEPTH // 2} deep, which is the limit"
        raise FormatError(message, element.sourceline)
    children: dict[str, Any] = {}
    members = {keys.attribute(element, tag): value for tag, value in attributes if is_data(tag)} if attributes else {}
    is_mixed, known = bool(text.strip()), keys.children
    for child in element:
        name, inside = known.get(child.tag) or _new_key(element, child, keys)
        value = _value(child, depth + 1, inside)
        if name not in children:
            children[name] = value
        elif type(children[name]) is list:
            children[name].append(value)
        else:
            children[name] = [children[name], value]
        if (tail := child.tail) and not tail.isspace():
            is_mixed = True
    if children and is_mixed:
        # Prose with markup in it keeps its order only as it was written.
        whole = markup_of(element)
        text = whole[whole.index(">") + 1 : whole.rindex("<")]
        children = children if depth == 1 else {}
    elif children:
        text = ""
    if "\n" in text and (SPACE_TAG, "preserve") not in attributes:
        text = _INDENT.sub("", text)
    if len(attributes) == 1 and attributes[0] in _NILS:
        return None
    members = members | children if members else children
    if not members:
        return text
    return members | {TEXT_KEY: text} if text else members


def _new_key(parent: Element, child: Element, keys: KeyTree) -> tuple[str, KeyTree]:
    if child.tag is etree.Entity:
        raise FormatError(f"it uses the entity {child.text}, and entities are never loaded", child.sourceline)
    return keys.add_child(parent, child)


def is_data(attribute: str) -> bool:
    """False for the tag of an attribute that is meant only for a parser."""
    return attribute != SPACE_TAG and not (attribute.startswith(_INSTANCE) and attribute != _INSTANCE + "type")


def root_of(document: Document, least_bytes: int) -> Element | None:
    """The root element, parsed from at least the first `least_bytes`. None for an empty document."""
    if not document.read(0, _FEED_BYTES).strip(b"\xef\xbb\xbf \t\r\n") and document.size <= _FEED_BYTES:
        return None
    root = _parsed_root(document, None, 0, _PROLOG_FEED_BYTES)
    definitions = None if root is None else root.getroottree().docinfo.internalDTD
    if definitions is not None and (entities := definitions.entities()):
        raise FormatError(f"it defines the entity {quoted(str(entities[0].name))}, and entities are never loaded")
    # Once its tag is known, the parser need not report any other element, which takes longer than parsing it.
    return root if root is None or not least_bytes else _parsed_root(document, [root.tag], least_bytes, _FEED_BYTES)


def _parsed_root(document: Document, tags: list[Any] | None, least_bytes: int, block_bytes: int) -> Element | None:
    parser, root, fed = _parser(document, tags), None, 0
    for size, _ in _feed(document, parser, block_bytes=block_bytes):
        fed += size
        for _, element in parser.read_events():
            root = element if root is None else root
        if root is not None and fed >= least_bytes:
            break
        if fed > MOST_RECORD_BYTES:
            raise too_long_error("prolog")
    return root


def _parser(document: Document, tags: list[Any] | None) -> Any:
    return etree.XMLPullParser(("start", "end"), tag=tags, **parser_options(document.is_decoded))


def parser_options(is_utf8: bool) -> dict[str, Any]:
    # `collect_ids=False` would save a little, but with it libxml2 loads the DTD.
    safe = {"resolve_entities": False, "load_dtd": False, "no_network": True}
    return {"encoding": "utf-8" if is_utf8 else None, "remove_comments": True, "remove_pis": True, **safe}


def declaration_start(head: bytes) -> int:
    """Where to start parsing. People leave blank lines above the declaration."""
    found = re.match(rb"[ \t\r\n]*(?=<\?xml)", head)
    return found.end() if found else 0


def _feed(
    document: Document, parser: Any, starts: re.Pattern[bytes] | None = None, block_bytes: int = _FEED_BYTES
) -> Iterator[tuple[int, int]]:
    """Feeds the parser in blocks, yielding each one's size. It also stops at each match of `starts`, and yields the
    line of what it fed last: libxml2 counts only to 65,535, and gives the line on which a tag ends.
    """
    head = document.read(0, _FEED_BYTES)
    at = declaration_start(head)
    line = 1 + head.count(b"\n", 0, at)
    try:
        while data := document.read(at, at + block_bytes):
            # A tag is fed in one piece if it can be.
            if at + len(data) < document.size and (last_tag := data.rfind(b"<")) > 0:
                data = data[:last_tag]
            at += len(data)
            *pieces, last = starts.split(data) if starts else [data]
            for piece in pieces:
                parser.feed(piece)
                yield 0, line
                line += piece.count(b"\n")
            parser.feed(last)
            refuse_entities(parser)
            yield len(data), line if pieces else 0
            line += last.count(b"\n")
        parser.close()
        yield 0, 0
    except etree.XMLSyntaxError as error:
        message = re.sub(r",? line \d+, column \d+$", "", error.msg).strip()
        if _PAST_A_LIMIT.search(message):
            why = re.sub(r",? (?:try|use) XML_PARSE_HUGE.*", "", message)
            raise FormatError(f"it is past a limit of the XML parser: {why}", error.lineno or None) from None
        advice = "; set `charset`" if re.search("(?i)encoding|UTF-8", message) else ""
        raise FormatError(f"it is not well-formed XML: {message}{advice}", error.lineno or None) from None


def refuse_entities(parser: Any) -> None:
    for entry in parser.feed_error_log:
        if entry.type in (etree.ErrorTypes.WAR_UNDECLARED_ENTITY, etree.ErrorTypes.ERR_UNDECLARED_ENTITY):
            raise FormatError(f"it uses an entity, and those are never loaded: {entry.message}", entry.line)


def local_name(tag: Any) -> str:
    return str(tag).rpartition("}")[2]


@lru_cache(maxsize=2**15)
def _name(tag: Any) -> str:
    return unescaped(local_name(tag))

"""Holds the XML kernel to lxml, on random and damaged documents, with each buffer against a guard page.

python tests/xml_fuzzing.py [--cases 20000] [--seed 0]
"""

import json
import random
from unittest.mock import patch

import json_fuzzing
from csv_fuzzing import guard_pages

from headrace.formats.core.document import Document, FormatError
from headrace.formats.core.table import DetectionReport
from headrace.formats.xml import compiled, reader
from headrace.formats.xml.kernels import LIBRARY

NAMES = ["a", "b", "c"] * 4 + ["A", "p:a", "q:a", "q:b", "é", "_x0061_", "o", "xmlnsx", "a_name_of_over_sixteen_bytes"]
ATTRIBUTES = [*NAMES, "xml:lang", "xml:space", "xsi:nil", "xsi:type", "xsi:schemaLocation"]
DECLARATIONS = ['xmlns="urn:d"', 'xmlns=""', 'xmlns:p="urn:q"', "xmlns:q = 'urn:p'", 'xmlns:r="urn:a&amp;b"']
ROOT = 'xmlns:p="urn:p" xmlns:q="urn:q" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
BLANKS = [" ", "\n", "\r\n", "\r", "\t", "\n  "]
WORDS = ["x", "7", "1.5", "é", "\xa0", "\\", ">", "/>", "a text that is longer than two vectors are", "2024-01-31"]
WORDS += ["&lt;", "&gt;", "&amp;", "&quot;", "&apos;", "&#10;", "&#13;", "&#x9;", "&#x1F600;", "&#0000233;", "&#x20aC;"]
SPECIALS = ["<!-- <o> -->", "<!---->", "<?p <o>?>", "<![CDATA[<o>&amp;]]]>", "<![CDATA[]]>", "<![CDATA[\r\n ]]>"]
PROLOGS = ["", "", '<?xml version="1.0"?>\n', '\n\n<?xml version="1.0" encoding="UTF-8"?>', "\ufeff", "<!-- c -->\n"]
PROLOGS += ['<!DOCTYPE r SYSTEM "a>b.dtd">', '<!DOCTYPE r [<!ATTLIST o a NMTOKENS "d">]>']
PLAIN_TYPE = "<!DOCTYPE r [\n<!-- ] -->\n<!ELEMENT r ANY>\n<!ATTLIST o\n a CDATA #IMPLIED\n b CDATA #REQUIRED\n>\n]>"
LATIN = '<?xml version="1.0" encoding="ISO-8859-1"?>'
DAMAGE = [*"<>/&\"'= \0\x01", "", "&x;", "&#0;", "&#xD800;", "<!--", "<![CDATA[", "<?", "<!", "</o>", "<o>", "z:"]
COLUMNS = ["a", "a", "b", "A", "a/b", "a/a", "a/A", "b/a", "p:a", "@a", "text"]


def some(chance, pieces):
    return "".join(chance.choices(pieces, k=chance.choice([0, 1, 1, 1, 2, 5])))


def gap(chance):
    return some(chance, BLANKS * 4 + SPECIALS[:3]) if chance.random() < 0.98 else some(chance, WORDS + SPECIALS)


def an_element(chance, name, depth):
    attributes = chance.sample(DECLARATIONS, 1) if chance.random() < 0.05 else []
    for key in dict.fromkeys(chance.choices(ATTRIBUTES, k=chance.choice([0, 0, 0, 1, 1, 3]))):
        usual = {"xml:space": ["preserve", "default"], "xsi:nil": ["true", "1", "false"]}.get(key)
        quote, other = chance.sample("\"'", 2)
        value = chance.choice(usual) if usual else some(chance, [*WORDS, *BLANKS, other])
        attributes.append(f"{key}{chance.choice(['=', '=', ' = '])}{quote}{value}{quote}")
    chance.shuffle(attributes)
    start = name + "".join(chance.choice(BLANKS) + each for each in attributes) + chance.choice(["", "", " "])
    if chance.random() < 0.1:
        return f"<{start}/>"
    if chance.random() < [0.9, 0.3, 0.2, 0][depth]:
        names = [
            each for each in chance.choices(NAMES, k=chance.randint(1, 3)) for _ in range(chance.choice([1, 1, 3]))
        ]
        content = "".join(gap(chance) + an_element(chance, each, depth + 1) for each in names) + gap(chance)
    elif chance.random() < 0.005:
        content = "<a>" * (levels := chance.randint(16, 22)) + "</a>" * levels
    else:
        content = some(chance, chance.choice([["7"], WORDS, [*WORDS, *BLANKS * 3, *SPECIALS, '"']]))
    return f"<{start}>{content}</{name}{chance.choice(['', '', ' '])}>"


def a_document(chance):
    parts = []
    for _ in range(chance.randint(1, 8)):
        record = an_element(chance, chance.choice(["o", "o", "o", "p:o"]), 0)
        other = chance.choice([f"<all {chance.choice(DECLARATIONS)}>{record}</all>", an_element(chance, "b", 2)])
        parts.append(gap(chance) + (record if chance.random() < 0.9 else other))
    prolog = chance.choice([*PROLOGS, PLAIN_TYPE, LATIN])
    text = f"{prolog}<r {ROOT}>{''.join(parts)}</r>{chance.choice(['', *BLANKS, SPECIALS[0]])}"
    for _ in range(chance.choice([0, 0, 0, 0, 1, 5])):
        at = chance.randint(0, len(text))
        text = text[:at] + chance.choice(DAMAGE) + text[at + chance.choice([0, 1, 9, 9999]) :]
    return text.encode("latin-1" if prolog == LATIN or chance.random() < 0.02 else "utf-8", "replace")


def records(xml, content):
    """The line and the JSON of each record, with its keys in order, or the document's error."""
    try:
        stored = xml.records(Document.of(content), None, DetectionReport())
    except FormatError as error:
        return [(error.line, error.message)]
    rows = (row for frame in stored.frames for row in frame.select("line", "json").rows())
    return [(line, json.loads(text, object_pairs_hook=tuple)) for line, text in rows]


def check(seed):
    chance = random.Random(seed)
    content = a_document(chance)
    fields = json_fuzzing.some_fields(chance, COLUMNS)
    xml = reader.XmlReader(record=chance.choice(["o", "o", "o", None]), fields=fields)
    reads_rows = seed % 4 == 0
    with patch.object(reader, "LEAST_COMPILED_BYTES", 2**40), json_fuzzing.kernels(are_used=False):
        expected = records(xml, content), reads_rows and json_fuzzing.outcome(xml, content)
    with (
        patch.object(reader, "LEAST_COMPILED_BYTES", 1),
        json_fuzzing.kernels(are_used=True),
        guard_pages(is_at_end=seed % 5 != 0),
    ):
        rows = reads_rows and json_fuzzing.outcome(xml, content)
        with patch.object(compiled, "BLOCK_BYTES", chance.choice([2**20, chance.randint(60, 400)])):
            found = records(xml, content), rows
    assert found == expected


if __name__ == "__main__":
    LIBRARY.load()
    json_fuzzing.main(check)

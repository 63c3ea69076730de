"""The numbers by which the JSON kernels and their callers name buffers, and the words within them."""

from typing import Final

SLACK: Final = 64
"""How many bytes a buffer of text needs after its content, as whole vectors are read and written."""

# The reading kernel's buffers. The texts of the records follow, and then the buffers of the columns.
# WORK has room for the current record, and after that for the texts that are read from all the records.
STATE, RECORDS, WORK, NODES, KEYS, KEY_BYTES, STAMPS, SEEN_KEYS, STACK, PROVEN, READ_BUFFERS = range(11)

# The words of its STATE.
ROOT, IS_MARKUP, MOST_KEYS, FIRST_TEXT, FIRST_COLUMN, STATE_WORDS = range(6)

# The kinds of value, as bits. NEUTRAL is a string that fits other kinds too, and ODD_NUMBER is a number that is not
# proven to fit a long or a double.
NULL, BOOLEAN, LONG, LARGE, DOUBLE, ODD_NUMBER, STRING, NEUTRAL, LIST, DICT = (1 << bit for bit in range(10))
ANY_KIND: Final = 2 * DICT - 1

# The words of each entry of NODES. A node stands for one place in a record, and is named by its first word's index.
(
    ACCEPTS,  # The kinds of value that may be here. Any other leaves the record to the exact parser.
    FORM,
    COLUMN,  # How far its column's buffers are from FIRST_COLUMN.
    ITEM,  # The node of a list's items.
    ENTRY,  # The node of the values whose keys are not in KEYS.
    ENTRY_KEY,  # The node that takes a map's keys.
    HAS_KEYS,  # Whether it owns any of KEYS.
    HAS_LOOSE_KEYS,  # Whether some keys must not come in another spelling. They are in KEYS, owned by `~node`.
    AS_ITEM,  # The kinds that stand for a list of one item, as in XML.
    AS_MEMBER,  # The kinds that stand for a dict of one member, whose node is MEMBER.
    MEMBER,
    CAPACITY,  # How many items its column has room for, besides a spare one that takes all the others.
    COUNT,  # How many items, or bytes of long texts, the kernel has found.
    NODE_WORDS,
) = range(14)

# The first two nodes: one that accepts nothing, and one that accepts and skips anything.
REFUSED, SKIPPED = 0, NODE_WORDS

# The forms of column. TO_TEXT takes a string's text and any other value's JSON.
NO_COLUMN, TO_BOOLEAN, TO_LONG, TO_DOUBLE, TO_TEXT, TO_JSON, TO_STRUCT, TO_LIST, TO_MAP = range(9)

# A column's buffers. The values of a list or a map are where each ends, or 0 for one with no items.
VALIDITY, VALUES, TEXTS, COLUMN_BUFFERS = range(4)

# The words of each slot of KEYS, a hash table whose size is a power of two. A slot with no OWNER is free.
# Two keys that have one STAMP may not be in the same dict, so neither may one key twice.
OWNER, KEY_START, KEY_SIZE, KEY_NODE, STAMP, KEY_WORDS = range(6)
MULTIPLIER: Final = 0x9E3779B97F4A7C15
"""Mixes the words of a key into its hash."""

# The words of each entry of STACK, for a list or a dict that is open.
OPEN_NODE, OPEN_ROW, OPEN_START, OPEN_SERIAL, OPEN_WORDS = range(5)

# The buffers of the kernel that finds tokens. DEPTH is one word: the depth at the start of the block.
DEPTH, BLOCK, OFFSETS, DEPTHS, TOKEN_BUFFERS = range(5)

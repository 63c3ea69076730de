"""The numbers by which the Avro kernel and its caller name buffers, and the words within them."""

from typing import Final

SLACK: Final = 64
"""How many bytes DATA and TEXTS need after their content, as whole vectors are read and written."""

DAMAGED: Final = -1
"""What the kernel returns if it cannot prove the blocks valid. Otherwise it returns how much of TEXTS it filled."""

# The buffers. BLOCKS has each block's end in DATA and its number of records. TEXTS takes the texts too long for a view.
# Two buffers follow for each node: its values, and its validity bits.
DATA, BLOCKS, NODES, BRANCHES, TEXTS, NODE_BUFFERS = range(6)

# The words of each entry of NODES, which is the schema's tree with each node before its children.
# NEXT is the node that follows a whole value of this one. NULL_BRANCH is set if the node is in a union with just null.
# The kernel sets the words from COUNT on. It counts all of a node's values, but stores only the first CAPACITY.
KIND, NEXT, NULL_BRANCH, SIZE, LINK, CAPACITY, COUNT, NIL_COUNT, LEFT, ITEMS, NODE_WORDS = range(11)

NONE: Final = -1
"""The NEXT of a record's last value, the NULL_BRANCH of a node in no such union, and the SIZE of bytes that vary."""

# The kinds of node, with what is stored for each value:
# LONG, BOOLEAN, DOUBLE: the value. FLOAT: its 32 bits. ENUM: the index of one of SIZE symbols.
# BYTES: an Arrow view of SIZE bytes. DECIMAL: those bytes as a number of 128 bits.
# UNION: the index of one of SIZE branches, whose nodes are listed in BRANCHES from LINK on.
# ARRAY: its number of items. LINK is its NEXT_ITEM node, which links back, and runs before each item and at the end.
# NULL and RECORD: nothing.
LONG, BYTES, DOUBLE, FLOAT, BOOLEAN, ENUM, DECIMAL, NULL, RECORD, UNION, ARRAY, NEXT_ITEM = range(12)

"""The numbers by which the XML kernel and its caller name buffers, and the words within them."""

# What the kernel returns. It carries on from before the tag or the record that it could not finish.
NEEDS_DATA, NEEDS_NODE, NEEDS_ROOM, NEEDS_ROWS = range(4)

# Its buffers. SCRATCH is as large as BLOCK. KEYS and KEY_BYTES are a hash table of nodes, as the JSON kernel has.
# ANCESTORS has the nodes of the open elements outside any record, and STACK an entry for each one within a record.
STATE, BLOCK, SCRATCH, KEYS, KEY_BYTES, NODES, ANCESTORS, STACK, ROWS, OUT, BUFFERS = range(11)

# The words of its STATE. A missing node's key is at the start of SCRATCH.
AT, DEPTH, ROW_COUNT, OUT_SIZE, SERIAL, MISSING_OWNER, MISSING_SIZE, STATE_WORDS = range(8)

# The words of each entry of NODES. A node is an element or an attribute at one place, and is named by its index.
# An element's key is its name with its namespace declarations, and is owned by its parent's node. An attribute's key is
# its name, and is owned by `~node`. A label is a JSON key with a colon and a space after it, and lies in KEY_BYTES.
ROLE, LABEL_START, LABEL_SIZE, LAST_SERIAL, NODE_WORDS = range(5)

# The roles of a node: an element outside the records, a record, a part of one, or an attribute meant for the parser.
OUTSIDE, RECORD, MEMBER, IGNORED, NIL, SPACE = range(6)

# The words of each entry of STACK. OWN_SERIAL is 0 until the element has a member.
OWN_NODE, OWN_SERIAL, IS_NIL, KEEPS_SPACE, LAST_STAMP, LAST_VALUE, IS_IN_LIST, STACK_WORDS = range(8)

# The words of each entry of ROWS. A record that is left to the exact parser has no JSON.
START, STOP, PARENT, JSON_STOP, ROW_WORDS = range(5)

"""The numbers by which the worksheet kernel and its caller name buffers, and the words within them."""

from typing import Final

SLACK: Final = 64
"""How many bytes XML and MARKUP need after their content, as whole vectors are read and written. XML's are 0."""
LEAST_CELL_BYTES: Final = len('<c r="A1"/>')
COLUMN_BITS: Final = 14
"""A cell's place is its row's index, followed by this many bits of its column's index."""

# What the kernel returns: it has reached the end of XML, the end of the sheet's data, or markup that it does not know.
NEEDS_MORE, DONE, IRREGULAR = range(3)

# The buffers. NUMBER_STYLES has a byte for cells with no style and then one for each style, set if it shows no date.
# PLACES and NUMBERS take a value for each cell. A cell that is not a plain number has NaN, and all of its markup that
# follows its reference is put in MARKUP, with its end in MARKUP_ENDS, which starts with 0.
STATE, XML, NUMBER_STYLES, PLACES, NUMBERS, MARKUP, MARKUP_ENDS, BUFFERS = range(8)

# The words of STATE: the size of XML without its slack, and the counts that the kernel sets.
STOP, CELL_COUNT, MARKUP_COUNT = range(3)

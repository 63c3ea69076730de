"""The numbers by which the CSV kernels and their callers name buffers, and the words within them."""

from typing import Final

SLACK: Final = 64
"""How many bytes a buffer of text needs after its content, as whole vectors are read and written."""
NO_SIGN: Final = -1
"""Stands for a quote, an escape or a decimal separator that there is none of."""

# What a kernel returns.
DONE, NEEDS_ROWS, NEEDS_ROOM, NEEDS_EXACT_PARSER = range(4)

# The reading kernel's buffers. REWRITTEN takes texts, and records unlike their lines. Its outputs' buffers follow.
STATE, BLOCK, REWRITTEN, COLUMNS, OUTPUTS, RECORD_COLUMNS, NIL_WORDS, LINES, IRREGULAR, READ_BUFFERS = range(10)

# The words of its STATE. It sets those from AT on, and carries on from them when it is called again.
(
    SEPARATOR,
    QUOTE,
    EOL,
    ESCAPE,
    OUTPUT_SEPARATOR,
    LEAST_WIDTH,
    KEEPS_BLANK,
    MOST_BYTES,
    STOP,
    REWRITTEN_NUMBER,
    AT,
    LINE,
    ROW,
    IRREGULAR_COUNT,
    BLANK_COUNT,
    REWRITTEN_SIZE,
    ROOM_NEEDED,
    STATE_WORDS,
) = range(18)

# The words of each entry of COLUMNS. There is one entry for each column, and a last one for any surplus values.
# The kernel counts the values that it could not prove valid in MISSES, and keeps the current value in the rest.
KIND, POINT, BARE_POINT, IS_INFERRED, SCALE, LIMIT, MISSES, START, END, FLAGS, VALUE, COLUMN_WORDS = range(12)

# The kinds of column.
TEXT, LONG, DOUBLE, DECIMAL, DATE, LOCAL_DATETIME, DATETIME, BOOLEAN, NIL = range(9)

# The words of each entry of OUTPUTS. Its validity bits are in the buffer after that of its values.
OUTPUT_FORM, OUTPUT_COLUMN, OUTPUT_BUFFER, NIL_COUNT, OUTPUT_WORDS = range(5)

# The forms of output: a column's values, its text, or the record as `write_csv` would write it.
AS_VALUE, AS_TEXT, AS_RECORD = range(3)

# The writing kernel's buffers. The buffers of its columns follow.
# ROWS has the index of each row in the selected columns, and ENDS, unless it is empty, is set to where each line ends.
PROGRESS, PARTS, ROWS, OUT, SCRATCH, BOUNDS, ENDS, WRITE_BUFFERS = range(8)

# The words of its PROGRESS. It sets those from NEXT_ROW on.
WRITTEN_SEPARATOR, LINE_END_SIZE, ROW_COUNT, NEXT_ROW, OUT_SIZE = range(5)

# The words of each entry of PARTS. A column's buffers are its validity bits, its values, and then its texts.
ACTION, FIRST_BUFFER, ROW_OFFSET, IS_SELECTED, FIRST_BOUND, FIELD_COUNT, PART_WORDS = range(7)

# The actions. SPLIT_RECORD finds the bounds of a record's first fields, between some of which COPY_FIELDS then copies.
WRITE_TEXT, WRITE_LONG, COPY_RECORD, SPLIT_RECORD, COPY_FIELDS = range(5)

"""Optional capabilities of the steps between which numbers and times keep their spelling. See `Batch.spellings`."""


class ReadsSpelling:
    """Capability of a step that parses text. It gives its batches spellings if `context.plan.keeps_spelling`."""


class WritesSpelling:
    """Capability of a step that uses the spellings of values, to write them as text or to compare them with text."""

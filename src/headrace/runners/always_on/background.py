"""Work that a micro-batch overlaps with its own: decoding or encoding one large batch."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Result = TypeVar("Result")

LARGE_BATCH_ROWS = 10_000
"""For fewer rows than this, starting a thread costs more than it saves."""


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Starts the work on a thread of its own. It must change nothing, as its result may never be asked for."""
    thread = ThreadPoolExecutor(1)
    result = thread.submit(copy_context().run, work)
    thread.shutdown(wait=False)
    return result

"""Finds the rows that a database refuses, while all others are still written in bulk."""

from collections.abc import Callable

from headrace.sdk import Refusals, RefusedError

# Once a row has been refused more are likely, and each wastes the work on its chunk.
_CHUNK_AFTER_ERROR = 16_384
# Where one row in so many is refused, trying each row alone is cheaper than bisecting.
_DENSE = 32
_FEW, _MOST_TRIED_ALONE = 8, 1024


class BadRowFinder:
    """Runs an operation on ranges of rows, and bisects a range that fails to find its bad rows."""

    def __init__(self, most_errors: float) -> None:
        self._most_errors = most_errors
        self._refused = 0
        self._largest: int | None = None

    @property
    def has_given_up(self) -> bool:
        """True once so many rows have failed that the run must fail. Later rows are left untried."""
        return self._refused > self._most_errors

    def count(self, refusals: Refusals) -> None:
        """Counts rows that failed elsewhere towards the error limit."""
        self._refused += len(refusals)

    def run(
        self,
        count: int,
        attempt: Callable[[int, int], object],
        attempt_each: Callable[[int, int], Refusals] | None = None,
    ) -> Refusals:
        """`attempt(start, stop)` does those rows, or none of them and raises RefusedError. Rows are done in order.

        `attempt_each(start, stop)` does each of them alone, and gives the refusals by their distance from `start`.
        """
        refusals = Refusals()
        at, suspects_end, size = 0, 0, self._largest or count
        while at < count and not self.has_given_up:
            stop = min(at + size, count)
            try:
                attempt(at, stop)
                at = stop
            except RefusedError as error:
                self._largest, suspects_end = _CHUNK_AFTER_ERROR, stop
                if attempt_each is not None and stop - at <= _FEW < count:
                    at, size = self._each_while_dense(at, count, attempt_each, refusals), _DENSE
                    continue
                if stop - at == 1:
                    refusals[at] = error.refusal
                    self._refused += 1
                    at, size = stop, 1
                    continue
            size = min(max(1, (suspects_end - at) // 2) if at < suspects_end else size * 2, self._largest or count)
        return refusals

    def _each_while_dense(
        self, at: int, count: int, attempt_each: Callable[[int, int], Refusals], refusals: Refusals
    ) -> int:
        """Tries rows alone until few are refused, and adds to `refusals`. Returns the index of the next row."""
        size = _FEW
        while True:
            found = attempt_each(at, stop := min(at + size, count))
            for offset, refusal in found.items():
                if not self.has_given_up:
                    refusals[at + offset] = refusal
                    self._refused += 1
            if stop == count or self.has_given_up or len(found) * _DENSE < size:
                return stop
            at, size = stop, min(2 * size, _MOST_TRIED_ALONE)

import math

from hypothesis import given
from hypothesis import strategies as st

from headrace.connectors.database.bad_rows import BadRowFinder
from headrace.sdk.rejections import Refusal, RefusedError


def load(count, bad, most_errors=math.inf, tries_alone=False):
    done, tried = [], []

    def attempt(start, stop):
        tried.append(stop - start)
        if any(start <= row < stop for row in bad):
            raise RefusedError("no")
        done.extend(range(start, stop))

    def attempt_each(start, stop):
        tried.append(stop - start)
        done.extend(row for row in range(start, stop) if row not in bad)
        return {row - start: Refusal(None, "no") for row in range(start, stop) if row in bad}

    return list(BadRowFinder(most_errors).run(count, attempt, attempt_each if tries_alone else None)), done, tried


@given(st.sets(st.integers(0, 99)), st.booleans())
def test_each_row_is_done_once_and_in_order_or_refused(bad, tries_alone):
    refused, done, _ = load(100, bad, tries_alone=tries_alone)
    assert (refused, done) == (sorted(bad), sorted(set(range(100)) - bad))


def test_a_few_refused_rows_cost_little():
    _, _, tried = load(250_000, {50_000, 150_000, 249_999})
    assert len(tried) < 120
    assert sum(tried) < 2.5 * 250_000


def test_rows_that_are_all_refused_are_tried_once_each_and_those_after_them_in_bulk():
    refused, _, tried = load(250_000, range(20_000), tries_alone=True)
    assert (len(refused), len(tried) < 100) == (20_000, True)
    assert load(250_000, range(20), most_errors=2, tries_alone=True)[0] == [0, 1, 2]


def test_it_stops_once_the_run_is_sure_to_fail():
    refused, _, tried = load(250_000, range(20), most_errors=2)
    assert (refused, len(tried) < 25) == ([0, 1, 2], True)

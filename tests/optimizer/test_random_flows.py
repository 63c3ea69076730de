"""A random flow gives the same with the optimiser on and off."""

from collections import Counter

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from optimizer_support import agreed, explained
from random_flows import RandomFlow, RandomTextFlow
from support import Project

from headrace.formats.csv import blocks, encoding

pytestmark = pytest.mark.slow


# A smaller seed makes no simpler flow, so there is nothing to shrink.
@settings(max_examples=settings.default.max_examples // 10, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_outputs_counts_kept_rows_and_messages_are_those_of_the_flow_as_drawn(tmp_path_factory, seed):
    project = Project(tmp_path_factory.mktemp("p"))
    note(str(flow := RandomFlow(project, seed)))
    found = agreed(project, flow.path, **flow.options)
    assert "Traceback" not in project.log, found["message"]


@settings(max_examples=settings.default.max_examples // 10, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_copying_records_writes_what_decoding_them_does(tmp_path_factory, seed):
    project = Project(tmp_path_factory.mktemp("p"))
    note(str(flow := RandomTextFlow(project, seed)))
    with pytest.MonkeyPatch.context() as patch:
        if seed % 4:
            patch.setattr(blocks, "LEAST_COMPILED_BYTES", 1)
            patch.setattr(encoding, "LEAST_COMPILED_ROWS", 1)
        found = agreed(project, flow.path, **flow.options)
    assert "Traceback" not in project.log, found["message"]


def test_every_rule_applies_to_a_good_share_of_the_flows(tmp_path_factory):
    applied = Counter()
    for seed in range(20):
        flow = RandomFlow(Project(tmp_path_factory.mktemp("p")), seed)
        plans = explained(flow.path, flow.options["capture"]).values()
        applied.update({rule for rule in ("unread", "filter", "streams", "top") for p in plans if getattr(p, rule)})
    assert min(applied[rule] for rule in ("unread", "filter", "streams", "top")) >= 3, applied

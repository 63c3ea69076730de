"""The optimiser's rules, and the order in which they are applied."""

from headrace.optimizer.column_pruning import prune_columns
from headrace.optimizer.early_termination import plan_early_stops
from headrace.optimizer.filter_pushdown import push_down_filters
from headrace.optimizer.logical import LogicalPlan
from headrace.optimizer.physical import PhysicalPlan
from headrace.optimizer.record_copying import choose_copying_sinks
from headrace.optimizer.run_order import run_build_sides_first
from headrace.optimizer.streaming import stream_inputs
from headrace.optimizer.top_n import keep_top_rows

RULES = (keep_top_rows, push_down_filters, choose_copying_sinks, prune_columns)
"""Each rule adds its decisions to the physical plan, and sees those of the rules before it."""
ONE_PROCESS_RULES = (stream_inputs, run_build_sides_first)
"""The rules that need a step's whole state in one process. A cluster shuffles those steps' rows instead."""


def optimize(logical: LogicalPlan, is_distributed: bool = False) -> PhysicalPlan:
    physical = PhysicalPlan(list(logical.steps), logical.schemas)
    plan_early_stops(logical, physical)
    if logical.plan.engine.optimize:
        for rule in RULES if is_distributed else (*RULES, *ONE_PROCESS_RULES):
            rule(logical, physical)
    return physical

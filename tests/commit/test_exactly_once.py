"""Flows and faults are drawn at random. Each source row must end in each target once, or at a connected gate.

HYPOTHESIS_PROFILE=thorough draws many more.
"""

import os
import random
from dataclasses import dataclass

import pytest
from commit_support import (
    FILES,
    LOAD,
    MOVE,
    NEW_FILES,
    NEW_ROWS,
    READ,
    STUMBLE,
    attempt,
    flow_of,
    ids,
    names_in,
    supply,
    with_fault,
)
from support import step

SEEDS = range(150 if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else 10)
TARGETS = {
    "mart": LOAD,
    "copy": LOAD | {"database": "copy"},
    "out.csv": step("write_csv", path="./out.csv", mode="append"),
    "archive": step("archive", path="./archive.db"),
}
FAULTS = ["kill"] * 5 + ["full"] * 2 + ["missing files", "disabled", "later phase"]
LIMIT = 3


@dataclass
class Design:
    source: dict
    remover: dict | None
    targets: dict[str, int]
    """Each with its phase."""
    limit: str | None
    catches_errors: bool
    stumbles_with_rows: bool

    @classmethod
    def drawn(cls, draw):
        removers = [each | {"phase": draw.choice([0, 1, 2])} for each in (MOVE, step("delete_files"))]
        source, remover = draw.choice(
            [(NEW_ROWS, None), (NEW_FILES, None), (NEW_FILES, removers[0]), *((FILES, each) for each in removers)]
        )
        targets = {name: draw.choice([0, 0, 1]) for name in draw.sample(sorted(TARGETS), draw.randint(1, 3))}
        limit = draw.choice([None] * 5 + ["connected"] * 2 + ["loose"])
        return cls(source, remover, targets, limit, draw.random() < 0.6, draw.random() < 0.5)

    def write(self, project):
        steps = {"source": self.source, "check": step("calculate", fields={"m": "1 // in.n"}), "later": STUMBLE}
        steps |= {} if self.source is NEW_ROWS else {"read": READ}
        hops, last = ["source -> check" if self.source is NEW_ROWS else "source -> read -> check"], "check"
        if self.remover:
            steps["remove"], hops = self.remover, [*hops, "source -> remove"]
        if self.limit:
            steps["limit"], hops, last = step("limit", count=LIMIT), [*hops, "check -> limit"], "limit"
        if self.limit == "connected":
            steps["rest"], hops = step("write_csv", path="./rest.csv", mode="append"), [*hops, "limit.rest -> rest"]
        if self.catches_errors:
            steps["bad"], hops = step("write_csv", path="./bad.csv", mode="append"), [*hops, "check.error -> bad"]
        for name, phase in self.targets.items():
            steps[name_of(name)], hops = TARGETS[name] | {"phase": phase}, [*hops, f"{last} -> {name_of(name)}"]
        steps |= {} if self.stumbles_with_rows else {"one": step("generate", phase=1)}
        return flow_of(project, steps, *hops, f"{last if self.stumbles_with_rows else 'one'} -> later")


def name_of(target):
    return target.removesuffix(".csv")


def suffer(project, fault, design, command, draw):
    if fault in ("kill", "full"):
        with_fault(project, fault, draw.randint(1, 16 if fault == "kill" else 14), *command)
    elif fault == "disabled":
        attempt(project, *command, "--set", f"{name_of(draw.choice(sorted(design.targets)))}.enabled=false")
    elif fault == "later phase":
        project.write("obstacle", "")
        attempt(project, *command)
        (project.folder / "obstacle").unlink()
    else:
        (project.folder / "in").rename(project.folder / "away")
        attempt(project, *command)
        (project.folder / "away").rename(project.folder / "in")


@pytest.mark.parametrize("seed", SEEDS)
def test_every_row_arrives_once_whatever_goes_wrong(project, runner, seed):
    draw = random.Random(f"{seed} {runner('')[0]} {len(runner(''))}")
    design, supplied, bad = Design.drawn(draw), [], []
    command = runner(flow := design.write(project))
    for fault in draw.choices(FAULTS, k=3):
        new = range(len(supplied) + 1, len(supplied) + draw.randint(2, 6))
        bad += [each for each in new if draw.random() < 0.15]
        supplied += new
        supply(project, *new, bad=bad)
        if design.limit == "loose":
            assert "the rows that it leaves out would be lost" in attempt(project, *command).stderr
            return
        suffer(project, fault, design, command, draw)

    design.catches_errors = True
    design.write(project)
    if command[0] == "start" and (project.state / "queues").exists():
        attempt(project, *command)
        attempt(project, "queues", "retry", flow)
    for _ in range(2):
        assert (done := attempt(project, *command)).returncode == 0, (design, done.stderr)
    assert ids(project, "bad.csv") == bad, design
    for target in design.targets:
        assert sorted([*ids(project, target), *ids(project, "rest.csv"), *bad]) == supplied, (design, target)
    assert len(names_in(project, "in")) == (0 if design.remover else 3)
    assert list(project.folder.glob("**/.headrace-*")) == []

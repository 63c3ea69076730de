"""Fields that are inferred together must come out as they would one by one."""

import random

import polars as pl
from support import step

from headrace.formats.core.table import DetectionReport
from headrace.formats.inference import schema
from headrace.formats.inference.numbers import NumberSettings

KINDS = [
    ["1", "-20", "300"],
    ["1.5", "2", "0.25", "1234.567"],
    ["2024-01-31", "1999-12-01"],
    ["2024-01-31 12:00", "2024-01-31T12:00:01"],
    ["true", "False"],
    ["Ada", "Bo", "Cy 2"],
]
ODD = [
    None,
    "N/A",
    "007",
    "1.50",
    "1.234",
    "1,5",
    "1,234.5",
    "9" * 17,
    "x",
    "12",
    "2024-02-30",
    "31.01.2024",
    "$5",
    "nan",
]


def inferred(texts, dot_may_group):
    inference, found = schema.SchemaInference({}, NumberSettings(), dot_may_group), DetectionReport()
    inference.observe(texts)
    return inference.conversions(True, found), found, inference.inferred_formats()


def test_types_formats_notes_and_hazards_are_those_of_each_field_alone(monkeypatch):
    for seed in range(25):
        chance, texts = random.Random(seed), {}
        for at in range(30):
            usual, odd = chance.choice(KINDS[seed % 4 :][:3]), chance.choice(ODD)
            share = chance.choice([0, 0, 0, 0.1, 0.8])
            values = [odd if chance.random() < share else chance.choice(usual) for _ in range(15)]
            texts[f"f{at}"] = pl.Series("value", values, pl.String)
        together = inferred(texts, seed % 2)
        with monkeypatch.context() as patch:
            patch.setattr(schema, "groups_by_evident_type", lambda texts: ())
            assert together == inferred(texts, seed % 2), f"seed {seed}"


def test_the_columns_of_a_wide_file_that_share_memory_keep_their_own_values_and_nils(project):
    def value(row, at):
        forms = (row * at, f"a text of some length {row} {at}", row + at + 0.5, f"2024-01-{1 + (row + at) % 28:02}")
        return None if row and (row + at) % 7 == 0 and at % 3 else forms[at % 4]

    rows = [{f"f{at}": value(row, at) for at in range(150)} for row in range(21)]
    pl.DataFrame(rows).write_csv(project.write("in.csv", ""))
    project.run(project.flow({"read": step("read_csv", path="./in.csv")}))
    assert project.rows("read") == rows

"""The shortcuts that only large batches take give the values that plain Python does."""

import random
from collections import defaultdict
from decimal import Decimal
from itertools import accumulate

import polars as pl
import pytest
from support import step

from headrace.compute import window_partitions
from headrace.compute.spill.frames import compacted
from headrace.data import text_views
from headrace.data.text_buffers import buffer_bytes
from headrace.data.text_views import repeated_texts

ROWS = 6000
KEYS = {
    "few longs": lambda at, pick: pick.randrange(-3, 4),
    "a late long": lambda at, pick: 9 if at == ROWS - 1 else at % 2,
    "longs in order": lambda at, pick: at // 3 * 10**9,
    "flags": lambda at, pick: pick.choice("ANR"),
    "codes of two lengths": lambda at, pick: pick.choice(["DE", "FR", "é", "A"]),
    "long texts and nil": lambda at, pick: pick.choice(
        [None, "", "a text of more than twelve bytes", "another long text"]
    ),
    "sparse longs": lambda at, pick: pick.randrange(40) * 10**12,
}


def run_on(project, frame, it, engine=()):
    frame.write_parquet(project.folder / "in.parquet", row_group_size=2500)
    steps = {
        "a": step("read_parquet", path="./in.parquet"),
        "it": it,
        "out": step("write_parquet", path="./out.parquet"),
    }
    project.run(project.flow(steps, "a -> it -> out"), engine=engine, capture=3)
    return pl.read_parquet(project.folder / "out.parquet")


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("engine", [[], ["batch_rows=2500"]])
def test_groups_have_their_sums_and_come_in_order_of_first_appearance(project, kind, engine):
    pick = random.Random(1)
    rows = [(KEYS[kind](at, pick), pick.choice([None, -(2**62), 2**62, at]), pick.randrange(5)) for at in range(ROWS)]
    groups = defaultdict(list)
    for key, *values in rows:
        groups[key].append(values)
    frame = pl.DataFrame(rows, ["k", "n", "small"], orient="row", infer_schema_length=None)
    sums = {"rows": "count()", "given": "count(in.n)", "wide": "sum(in.n as decimal(38,0))", "small": "sum(in.small)"}

    def expected(own):
        given = [n for n, _ in own if n is not None]
        return len(own), len(given), sum(given) if given else None, sum(small for _, small in own)

    found = run_on(project, frame, step("group", by=["k"], aggregates=sums), engine)
    assert found.rows() == [(key, *expected(own)) for key, own in groups.items()]
    distinct = {"n": "count_distinct(if in.small == 0 then nil else in.small - 2)"}
    found = run_on(project, frame, step("group", by=["k"], aggregates=distinct), engine)
    assert found.rows() == [(key, len({small for _, small in own} - {0})) for key, own in groups.items()]


@pytest.mark.parametrize("largest", [10**6, 10**13, 10**17], ids=["in 64 bits", "one product is wide", "all are wide"])
def test_decimal_arithmetic_is_exact_on_both_sides_of_64_bits(project, largest):
    pick = random.Random(2)
    prices = [None if at % 97 == 0 else Decimal(pick.randrange(-largest, largest)) / 100 for at in range(ROWS)]
    rates = [Decimal(pick.randrange(100)) / 100 for _ in range(ROWS)]
    frame = pl.DataFrame({"p": prices, "r": rates}, dict.fromkeys("pr", pl.Decimal(18, 2)))
    formula = "in.p * (1 - in.r) * (1.5 + in.r) - in.p"
    values = [None if p is None else p * (1 - r) * (Decimal("1.5") + r) - p for p, r in zip(prices, rates, strict=True)]
    assert run_on(project, frame, step("calculate", fields={"x": formula}))["x"].to_list() == values
    aggregates = {"x": f"sum({formula})", "p": "sum(in.p)", "mean": "mean(in.p)", "most": "max(in.p)"}
    [(x, total, mean, most)] = run_on(project, frame, step("group", aggregates=aggregates)).rows()
    given = [price for price in prices if price is not None]
    assert (x, total, most) == (sum(filter(None, values)), sum(given), max(given))
    assert mean == pytest.approx(float(sum(given) / len(given)), rel=1e-15)


@pytest.mark.parametrize("order", ["n", "n desc", "n nil first", "n desc nil first"])
def test_the_top_rows_are_the_first_of_a_stable_sort(project, order):
    pick = random.Random(3)
    numbers = [None if pick.random() < 0.001 else pick.randrange(500) for _ in range(ROWS)]
    pl.DataFrame({"id": range(ROWS), "n": numbers}).write_parquet(project.folder / "in.parquet")
    steps = {
        "a": step("read_parquet", path="./in.parquet"),
        "it": step("sort", by=[order]),
        "top": step("limit", count=20),
    }
    project.run(project.flow(steps, "a -> it -> top"), capture=20)
    sign, nil = -1 if "desc" in order else 1, -1000 if "first" in order else 1000
    expected = sorted(range(ROWS), key=lambda at: nil if numbers[at] is None else sign * numbers[at])
    assert [row["id"] for gate in ("top", "top.rest") for row in project.rows(gate)] == expected[:40]


@pytest.mark.parametrize(
    ("order", "sort_key"),
    [
        (["id desc"], lambda at: -at),
        (["id"], lambda at: at),
        (["batch", "id"], lambda at: (at % 1100, at)),
    ],
    ids=["reversed", "in order already", "in order only within each batch"],
)
def test_a_window_in_buckets_gives_each_row_its_own_value(project, monkeypatch, order, sort_key):
    monkeypatch.setattr(window_partitions, "_BUCKET_ROWS", 300)
    pick = random.Random(4)
    keys = [pick.choice([None, 1, 2, 3, at]) for at in range(ROWS)]
    fields = {"so_far": "running_sum(in.id)", "all": "count()"}
    it = step("window", by=["k"], order=order, fields=fields)
    frame = pl.DataFrame({"id": range(ROWS), "k": keys}).with_columns(batch=pl.col("id") % 1100)
    found = run_on(project, frame, it, ["batch_rows=1100"]).drop("batch")
    partitions, expected = defaultdict(list), {}
    for at in sorted(range(ROWS), key=sort_key):
        partitions[keys[at]].append(at)
    for own in partitions.values():
        expected |= {at: (total, len(own)) for at, total in zip(own, accumulate(own), strict=True)}
    assert found.rows() == [(at, keys[at], *expected[at]) for at in range(ROWS)]


@pytest.mark.parametrize("slot_bits", [16, 2])
def test_repeated_texts_are_decoded_to_what_they_were(monkeypatch, slot_bits):
    monkeypatch.setattr(text_views, "_SLOT_BITS", slot_bits)
    words = pl.Series([None, "", "a", "a\0", *(f"a text that differs only at its end, {at}" for at in range(30))])
    texts = words.sample(ROWS, with_replacement=True, seed=5)[7:]
    examples, numbers = repeated_texts(texts)
    assert texts.gather(examples).gather(numbers).to_list() == texts.to_list()
    assert (len(examples) == len(words)) == (slot_bits == 16)


@pytest.mark.parametrize("dtype", [pl.String, pl.Binary])
@pytest.mark.parametrize("stride", [4, 500])
def test_compacted_rows_hold_only_their_own_text(dtype, stride):
    texts = [None if at % 7 == 0 else f"a text of more than twelve bytes, {at}" for at in range(4 * ROWS)]
    few = pl.DataFrame({"*": pl.Series(texts).cast(dtype)}).gather_every(stride)
    own = sum(len(text or "") for text in texts[::stride])
    assert buffer_bytes(few.to_series()) > 3 * own
    assert buffer_bytes((compact := compacted(few)).to_series()) == own
    assert compact.equals(few)


def test_compacted_rows_hold_no_text_under_a_nil():
    texts = pl.DataFrame({"text": [f"{at:100}" for at in range(ROWS)]})
    few = texts.select(pl.when(pl.int_range(ROWS) % 50 == 0).then("text"))
    assert buffer_bytes((compact := compacted(few)).to_series()) == 100 * ROWS // 50
    assert compact.equals(few)


@pytest.mark.parametrize("count", [100, ROWS])
def test_texts_that_share_their_bytes_are_not_copied_apart(count):
    word = "a long text" * 100
    shared = pl.Series([word]).gather([0] * count).to_frame()
    assert buffer_bytes(compacted(shared).to_series()) == len(word)


def test_texts_that_do_not_repeat_are_not_encoded():
    assert repeated_texts(pl.Series([str(at) for at in range(ROWS)])) is None

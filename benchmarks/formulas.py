"""Measures formulas beside hand-written Polars expressions that check nothing, and prints a table."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from formula_cases import CASES, samples

from headrace.formula.calculation import Calculation
from headrace.formula.compilation.names import Scope

Formulas = Mapping[str, tuple[str, pl.Expr]]

FEW_ROWS = 100


class Timings(NamedTuple):
    hand: float
    own: float
    ratio: float


quantity, cents, price, score, name, code, ordered, shipped = (
    pl.col(field) for field in ("quantity", "cents", "price", "score", "name", "code", "ordered", "shipped")
)
NUMERIC: Formulas = {
    "total": ("in.quantity * in.cents + 499", quantity * cents + 499),
    "net": ("in.price * in.quantity * (1 - 0.19)", price * quantity * (1 - 0.19)),
    "each": (
        "if in.quantity == 0 then 0 else in.cents // in.quantity",
        pl.when(quantity == 0).then(0).otherwise(cents // quantity),
    ),
    "valid": (
        "in.score >= 0 && in.score <= 100 && in.price < 500",
        ((score >= 0) & (score <= 100) & (price < 500)).fill_null(False),
    ),
    "gap": ("math.abs((in.score default 0) - 50) % 7", (score.fill_null(0) - 50).abs() % 7),
    "rounded": ("math.round(math.sqrt(in.price) * 100)", (price.sqrt() * 100 + 0.5).floor().cast(pl.Int64)),
}
TEXT_AND_DATES: Formulas = {
    "label": (
        '"#{strings.upper_case(strings.trim(in.name))}-#{in.quantity}"',
        pl.concat_str(name.str.strip_chars().str.to_uppercase(), pl.lit("-"), quantity),
    ),
    "is_code": (r"regex.matching('[A-Z]{2}-\d{4}')(in.code)", code.str.contains(r"^[A-Z]{2}-[0-9]{4}$")),
    "days": (
        "time.days_between(time.add_period(in.ordered, months: 1), in.shipped)",
        (shipped - ordered.dt.offset_by("1mo")).dt.total_days(),
    ),
    "day": ('time.formatter("dd.MM.uuuu")(in.ordered)', ordered.dt.to_string("%d.%m.%Y")),
}


def orders(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(1)
    frame = pl.DataFrame(
        {
            "quantity": random.integers(0, 50, rows),
            "cents": random.integers(1, 100_000, rows),
            "price": random.random(rows) * 1000,
            "score": random.integers(-10, 120, rows),
            "ordered": random.integers(10_000, 20_000, rows),
        }
    )
    return frame.with_columns(
        score=pl.when(score < 115).then(score),
        name=pl.format(" customer {} ", cents),
        code=pl.format("AB-{}", cents // 8),
        ordered=ordered.cast(pl.Date),
        shipped=(ordered + quantity).cast(pl.Date),
    )


def by_hand(formulas: Formulas, batches: Sequence[pl.DataFrame], pool: Executor) -> list[pl.DataFrame]:
    exprs = {field: expr for field, (_, expr) in formulas.items()}
    return list(pool.map(lambda batch: batch.select(**exprs), batches))


def compiled(formulas: Formulas, schema: pl.Schema) -> Calculation:
    return Calculation({field: text for field, (text, _) in formulas.items()}, Scope({}, schema))


def by_formula(
    formulas: Formulas, batches: Sequence[pl.DataFrame], pool: Executor, ready: Calculation | None = None
) -> list[pl.DataFrame]:
    calculation = ready or compiled(formulas, batches[0].schema)
    return list(pool.map(lambda batch: pl.DataFrame(calculation.run(batch).values), batches))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def timings(
    formulas: Formulas, batches: Sequence[pl.DataFrame], pool: Executor, rounds: int, with_compiling: bool = True
) -> Timings:
    ready = None if with_compiling else compiled(formulas, batches[0].schema)
    variants = [partial(by_hand, formulas, batches, pool), partial(by_formula, formulas, batches, pool, ready)]
    expected, found = (pl.concat(variant()) for variant in variants)
    if not expected.cast(found.schema).equals(found):
        sys.exit(f"the results differ: {', '.join(text for text, _ in formulas.values())}")
    measured = [[seconds(variant) for variant in variants] for _ in range(rounds)]
    hand, own = (statistics.median(column) for column in zip(*measured, strict=True))
    return Timings(hand, own, statistics.median(second / first for first, second in measured))


def mixed(batches: Sequence[pl.DataFrame], pool: Executor, rounds: int) -> None:
    mix = {**NUMERIC, **TEXT_AND_DATES}
    groups = {"All ten": mix, "The six on numbers": NUMERIC, "The four on text and dates": TEXT_AND_DATES}
    print(f"\n| {sum(map(len, batches)):,} rows | Polars, seconds | Headrace, seconds | Ratio |\n|---|--:|--:|--:|")
    for title, formulas in groups.items():
        hand, own, ratio = timings(formulas, batches, pool, rounds)
        print(f"| {title} | {hand:.3f} | {own:.3f} | {ratio:.2f} |", flush=True)


def each(only: str, batches: Sequence[pl.DataFrame], pool: Executor, rounds: int) -> None:
    rows = sum(map(len, batches))
    print(f"\n| {rows:,} rows | By hand, ns a row | Headrace, ns a row | Ratio | Compiling and {FEW_ROWS} rows, ms |")
    print("|---|--:|--:|--:|--:|")
    for text, expr in CASES.items():
        if re.search(only, text):
            hand, own, ratio = timings({"result": (text, expr)}, batches, pool, rounds, with_compiling=False)
            few = timings({"result": (text, expr)}, [batches[0].head(FEW_ROWS)], pool, rounds).own
            cells = f"{hand / rows * 1e9:.1f} | {own / rows * 1e9:.1f} | {ratio:.1f} | {few * 1e3:.1f}"
            print(f"| `{text}` | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="By default 10 million, or one million with --each.")
    parser.add_argument("--batch", type=int, default=250_000, help="Rows at a time, for both.")
    parser.add_argument("--threads", type=int, default=pl.thread_pool_size(), help="Batches at a time, as in a run.")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--each", nargs="?", const="", metavar="REGEX", help="Measure the libraries' functions, or those that match."
    )
    options = parser.parse_args()
    frame = orders(options.rows or 10_000_000) if options.each is None else samples(options.rows or 1_000_000)
    batches = [batch.rechunk() for batch in frame.iter_slices(options.batch)]
    with ThreadPoolExecutor(options.threads) as pool:
        (mixed if options.each is None else partial(each, options.each))(batches, pool, options.rounds)


if __name__ == "__main__":
    main()

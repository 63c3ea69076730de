"""Measures `headrace profile`, and prints those tables of docs/performance.md."""

import argparse
import filecmp
import sys
import tempfile
from pathlib import Path

from run import HEADRACE, Command, compare, make_input, measure

WIDE_ROWS = 10_000
WIDTHS = (200, 2000)


def profile(source: Path, report: Path, *options: str) -> Command:
    return [HEADRACE, "profile", source, "--out", report, *options]


def by_hand(source: Path) -> None:
    """Frequent values, moments, percentiles, histograms and rough patterns. It checks no record and writes nothing."""
    import polars as pl

    dates = ["released", *(f"field{at}" for at in range(3, max(WIDTHS), 5))]
    names = pl.scan_csv(source, infer_schema=False).collect_schema()
    for column in pl.read_csv(source, schema_overrides={name: pl.Date for name in dates if name in names}):
        values = column.drop_nulls().alias("value")
        counts = values.value_counts()
        print(counts.top_k(10, by="count"))
        if values.dtype.is_numeric():
            through = counts.sort("value")["count"].cum_sum()
            print(through.search_sorted(pl.Series([5, 25, 50, 75, 95]) * len(values) // 100))
            print(values.mean(), values.std(), values.skew(), values.kurtosis(), values.hist(bin_count=20))
        elif values.dtype == pl.String:
            shapes = counts["value"].str.replace_all(r"\p{L}", "a").str.replace_all("[0-9]", "9")
            print(counts.group_by(shapes).agg(pl.sum("count")))


def write_wide(width: int, path: Path) -> None:
    """Writes a wide file whose columns cycle through longs, doubles, a few words, dates and codes."""
    import polars as pl

    def field(at: int) -> pl.Expr:
        draw = ((pl.int_range(WIDE_ROWS) + at * WIDE_ROWS).hash() % 90_000).cast(pl.Int64)
        words = pl.lit(pl.Series(["Harbour", "Mill", "Weir", "Sluice"])).gather(draw % 4)
        kinds = [draw % 1000, draw / 8, words, (draw % 5000 + 15_000).cast(pl.Date), pl.format("K-{}", draw)]
        return kinds[at % len(kinds)].alias(f"field{at}")

    pl.select(map(field, range(width))).write_csv(path)


def write_texts(rows: int, path: Path) -> None:
    """Writes a file of text in which nearly every value differs: UUIDs, addresses, names, sentences and codes."""
    import polars as pl

    def draw(seed: int, count: int) -> pl.Expr:
        return (pl.int_range(rows) + seed * rows).hash() % count

    def pick(seed: int, words: str) -> pl.Expr:
        return pl.lit(pl.Series(words.split())).gather(draw(seed, len(words.split())))

    names = "Anna Ben Carla David Émile Fatima Georg Hana Ivan Julia Kofi Lena Mateo Nora Omar Priya Rosa Sven Tara"
    words = "the order arrived late but well packed and we would buy again from this shop great price poor quality"
    quads = [pick(20 + at, " ".join(f"{number:04x}" for number in range(2**16))) for at in range(8)]
    pl.select(
        uuid=pl.format("{}{}-{}-{}-{}-{}{}{}", *quads),
        email=pl.format("{}.{}@{}", pick(1, words), draw(2, 10**7), pick(3, "example.com mail.example.org")),
        name=pl.format("{} {} {}", pick(4, names), pick(5, names), draw(6, 10**5)),
        note=pl.concat_str([pick(10 + at, words) for at in range(7)], separator=" "),
        code=pl.format("K-{}", draw(7, 10**8)),
    ).write_csv(path)


def against_polars(title: str, source: Path, rounds: int, memory: str | None = None) -> None:
    """Times a profile of `source`, and then deletes it. A limit on `memory` must not change the report."""
    reports = [source.with_name(f"{name}.html") for name in ("roomy", "tight")]
    commands = {"Polars": [sys.executable, __file__, "--by-hand", source], "Headrace": profile(source, reports[0])}
    if memory:
        commands[f"Headrace with `memory={memory}`"] = profile(source, reports[1], "--engine", f"memory={memory}")
    compare(title, commands, rounds)
    if memory and not filecmp.cmp(*reports, shallow=False):
        sys.exit("`memory` changed the report")
    source.unlink()


def written(kind: str, size: int, scratch: Path) -> Path:
    measure([sys.executable, __file__, "--write", kind, str(size), path := scratch / f"{kind}.csv"])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="Rows of films. The text has a fifth as many.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("films", "text", "wide"))
    parser.add_argument("--by-hand", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.by_hand:
        by_hand(options.by_hand)
        return
    if options.write:
        kind, size, path = options.write
        (write_wide if kind == "wide" else write_texts)(int(size), Path(path))
        return
    with tempfile.TemporaryDirectory() as folder:
        scratch, rows, rounds = Path(folder), options.rows, options.rounds
        if options.only in (None, "films"):
            against_polars(f"{rows:,} films", make_input(rows, scratch), rounds, "1GB")
            against_polars(f"{5 * rows:,} films", make_input(5 * rows, scratch), 1, "1GB")
        if options.only in (None, "text"):
            against_polars(f"{rows // 5:,} rows of text", written("text", rows // 5, scratch), rounds, "500MB")
        for width in WIDTHS if options.only in (None, "wide") else ():
            against_polars(f"{WIDE_ROWS:,} rows of {width:,} fields", written("wide", width, scratch), rounds)


if __name__ == "__main__":
    main()

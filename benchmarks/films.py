"""Makes the benchmark's input: python films.py ROWS FILE.

About 65 bytes a row, in eight fields. One title in eight needs quotes, 2% of years and 1% of scores are out of range,
and one studio in twenty is missing. Every value is a hash of its row's number, so a size always gives the same file.
"""

import sys
from pathlib import Path

import polars as pl

WORDS = "Harbour Último Falcon Winter Café Mirror Engine Dusk Orchard Zero Paper Signal"
ROWS_AT_ONCE = 1_000_000


def films(first: int, stop: int) -> pl.DataFrame:
    number = pl.col("id")

    def draw(salt: int, choices: int) -> pl.Expr:
        mixed = (number * 48_271 + salt * 7_919_993) % 2_147_483_647
        return (mixed * mixed + salt) % 2_147_483_629 % choices

    words = pl.Series(WORDS.split())
    joint = pl.when(draw(1, 8) == 0).then(pl.lit(", ")).otherwise(pl.lit(" "))
    return pl.select(id=pl.int_range(first, stop)).with_columns(
        year=pl.when(draw(2, 50) == 0).then(1850).otherwise(1960 + draw(3, 65)),
        score=pl.when(draw(4, 100) == 0).then(140).otherwise(draw(5, 101)),
        title=pl.lit(words).gather(draw(6, len(words))) + joint + pl.lit(words).gather(draw(7, len(words))),
        votes=draw(8, 1_000_000),
        gross=pl.format("{}.{}", draw(9, 2_000_000), draw(10, 100)).cast(pl.Float64),
        released=draw(11, 20_000).cast(pl.Date),
        studio=pl.when(draw(12, 20) > 0).then(pl.format("Studio {}", draw(13, 200))),
    )


def write(rows: int, path: Path) -> None:
    with path.open("wb") as file:
        for first in range(0, rows, ROWS_AT_ONCE):
            films(first, min(rows, first + ROWS_AT_ONCE)).write_csv(file, include_header=first == 0)


if __name__ == "__main__":
    write(int(sys.argv[1]), Path(sys.argv[2]))

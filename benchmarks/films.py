"""Makes the benchmark's input: python films.py ROWS FILE.

About 65 bytes a row, in eight fields. One title in eight needs quotes, 2% of years and 1% of scores are out of range,
and one studio in twenty is missing. Every value is a hash of its row's number, so a size always gives the same file.
What follows the first point in the file's name says how it is saved: see `write`.
"""

import gzip
import io
import json
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fastavro
import polars as pl
from polars.io.plugins import register_io_source

WORDS = "Harbour Último Falcon Winter Café Mirror Engine Dusk Orchard Zero Paper Signal"
ROWS_AT_ONCE = 1_000_000
SMALL_FILE_ROWS = {"csv": 1000, "jsonl": 1000, "parquet": 5000, "json": 200, "avro": 200, "xml": 20}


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


def lines(frame: pl.DataFrame, **options: object) -> pl.Series:
    frame.write_csv(text := io.BytesIO(), include_header=False, **options)
    return pl.read_lines(text.getvalue()).to_series()


def with_bad_rows(frame: pl.DataFrame) -> pl.Series:
    """Lines with some bad rows among them: too few values, too many, a word for a number, or an unclosed quote."""
    faults = ["1,2", "1,2,3,4,5,6,7,8,9", "1,abc,3,x,5,6.5,2024-01-31,", '1,1999,3,"x,5,6.5,2024-01-31,']
    at = (frame["id"] % 100_000 == 99_999).arg_true()
    return (
        lines(frame).scatter(at, [faults[index % len(faults)] for index in range(len(at))]) if len(at) else lines(frame)
    )


def spaced(frame: pl.DataFrame) -> pl.Series:
    title = pl.when(pl.col("title").str.contains(",")).then('"' + pl.col("title") + '"').otherwise("title")
    return lines(frame.with_columns(title=title), separator="|", quote_style="never").str.replace_all(
        "|", ", ", literal=True
    )


def as_xml(frame: pl.DataFrame) -> pl.Series:
    fields = (pl.format(f"<{name}>{{}}</{name}>", name).fill_null("") for name in frame.columns)
    return frame.select(pl.concat_str(pl.lit("<film>"), *fields, pl.lit("</film>"))).to_series()


def as_events(frame: pl.DataFrame) -> Iterator[str]:
    """JSON Lines in which each record has a few of many keys, in an order of its own."""
    chance = random.Random(len(frame))
    for number, title, votes in frame.select("id", "title", "votes").iter_rows():
        pairs = [("id", number), ("title", title), ("votes", votes)]
        pairs += [(f"tag{key}", votes % (key + 2)) for key in chance.sample(range(40), 5)]
        chance.shuffle(pairs)
        yield json.dumps(dict(pairs)) + "\n"


def write_small_files(rows: int, folder: Path, form: str) -> None:
    folder.mkdir()
    for first in range(0, rows, size := SMALL_FILE_ROWS[form]):
        frame = films(first, min(rows, first + size))
        writers = {"csv": frame.write_csv, "jsonl": frame.write_ndjson, "parquet": frame.write_parquet}
        writers |= {"json": frame.write_json, "avro": partial(frame.write_avro, name="Film")}
        if form == "xml":
            (folder / f"{first:09}.xml").write_text("\n".join(["<films>", *as_xml(frame), "</films>"]), "utf-8")
        else:
            writers[form](folder / f"{first:09}.{form}")


def write(rows: int, path: Path) -> None:
    form = path.name.partition(".")[2]
    if form.startswith("many."):
        write_small_files(rows, path, form.removeprefix("many."))
        return
    frames = (films(first, min(rows, first + ROWS_AT_ONCE)) for first in range(0, rows, ROWS_AT_ONCE))
    none = films(0, 0)
    with gzip.open(path, "wb", 1) if form.endswith(".gz") else path.open("wb") as file:
        form = form.removesuffix(".gz")
        if form == "xlsx":
            pl.concat(frames).write_excel(file)
        elif form == "events.jsonl":
            file.writelines(line.encode() for frame in frames for line in as_events(frame))
        elif form == "parquet":
            register_io_source(lambda *_: frames, schema=none.schema).sink_parquet(file)
        elif form == "avro":
            types = {"title": "string", "gross": "double", "released": {"type": "int", "logicalType": "date"}}
            types["studio"] = ["null", "string"]
            schema = {
                "type": "record",
                "name": "Film",
                "fields": [{"name": n, "type": types.get(n, "long")} for n in none.columns],
            }
            fastavro.writer(file, schema, (row for frame in frames for row in frame.iter_rows(named=True)), "deflate")
        elif form == "jsonl":
            for frame in frames:
                frame.write_ndjson(file)
        else:
            top, encode, bottom = {
                "csv": (",".join(none.columns), lines, ""),
                "bad.csv": (",".join(none.columns), with_bad_rows, ""),
                "german.csv": (";".join(none.columns), partial(lines, separator=";", decimal_comma=True), ""),
                "spaced.csv": (", ".join(none.columns), spaced, ""),
                "xml": ("<films>", as_xml, "</films>\n"),
            }[form]
            file.write(f"{top}\n".encode())
            for frame in frames:
                file.write(encode(frame).to_frame().write_csv(include_header=False, quote_style="never").encode())
            file.write(bottom.encode())


if __name__ == "__main__":
    write(int(sys.argv[1]), Path(sys.argv[2]))

"""A call of each formula library's functions, beside a hand-written expression that gives the same result.

Where Polars has no such function, the peer calls Python's own library for each value.
"""

import hashlib
import html
import json
import math
import urllib.parse
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

c, item, lit, when = pl.col, pl.element(), pl.lit, pl.when
LONG, TEXT = pl.Int64, pl.String
WORDS = ["the", "order", "arrived", "late", "but", "well", "packed", "and", "we", "would", "buy", "Zoë's", "café"]
BERLIN = "Europe/Berlin"
ORDER = pl.Struct({"id": LONG, "tags": pl.List(TEXT), "buyer": pl.Struct({"name": TEXT})})


def samples(rows: int) -> pl.DataFrame:
    """Rows with a field of each type. Nearly all the text and the times differ, and the lists have 1 to 9 items."""
    random = np.random.default_rng(1)
    words = pl.Series(WORDS)
    frame = pl.DataFrame({"n": random.integers(1, 10**7, rows), "k": random.integers(1, 10, rows)}).with_columns(
        x=random.random(rows) * 1000, at=pl.Series(random.integers(10**9, 2 * 10**9, rows) * 10**6)
    )
    frame = frame.with_columns(
        at=c.at.cast(pl.Datetime("us", "UTC")),
        ns=pl.int_ranges(c.n, c.n + c.k).list.eval((item.hash() % 100).cast(LONG)),
        money=c.x.round(2).cast(pl.Decimal(12, 2)),
        code=pl.format("AB-{}", c.n),
    ).with_columns(
        words=c.ns.list.eval(lit(words).gather(item % len(words))),
        later=c.at + pl.duration(seconds=c.n * 9),
        local=c.at.dt.convert_time_zone(BERLIN),
        day=c.at.dt.date(),
        pair=pl.struct(a=c.n, b=c.k),
    )
    return frame.with_columns(
        s=pl.format("{} {}", c.words.list.join(" "), c.n),
        xs=c.ns.list.eval(item / 8),
        flag=(c.k > 4).cast(TEXT),
        iso_day=c.day.cast(TEXT),
        dotted_day=c.day.dt.to_string("%d.%m.%Y"),
        price=c.money.cast(pl.Float64),
        bytes=c.code.cast(pl.Binary),
        hex=c.code.str.encode("hex"),
        base64=c.code.str.encode("base64"),
        escaped=pl.format("a%20b%2F{}", c.n),
        digits=c.n.cast(TEXT),
        amount=c.money.cast(TEXT),
        iso=c.at.dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
        stamp=c.at.dt.to_string("%d.%m.%Y %H:%M:%S"),
        named=c.at.dt.to_string("%d %b %Y %H:%M"),
        items=c.ns.list.eval(pl.struct(id=item, size=item % 7)),
        body=pl.struct(id=c.n, tags=c.words, buyer=pl.struct(name=c.code)).struct.json_encode(),
    )


def python(function: Callable[[Any], object], values: pl.Expr, dtype: Any = TEXT) -> pl.Expr:
    return values.map_batches(lambda each: pl.Series(list(map(function, each.to_list())), dtype=dtype), dtype)


def sign(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return (a > b).cast(LONG) - (a < b).cast(LONG)


def months(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    end = end - pl.duration(days=(end.dt.time() < start.dt.time()).cast(LONG))
    whole = (end.dt.year() - start.dt.year()) * 12 + end.dt.month() - start.dt.month()
    return (whole - (end.dt.day() < start.dt.day()).cast(LONG)).clip(0)


def first_index(lists: pl.Expr, test: pl.Expr) -> pl.Expr:
    holds = lists.list.eval(test)
    return when(holds.list.any()).then(holds.list.arg_max().cast(LONG))


def folded(lists: pl.Expr, step: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> pl.Expr:
    """A fold by any function, which Polars lacks, over lists of up to 9 items."""

    def fold(values: pl.Series) -> pl.Series:
        frame = values.to_frame("items").with_columns(result=lit(0, LONG), size=c.items.list.len())
        for at in range(9):
            following = step(c.result, c.items.list.get(at, null_on_oob=True))
            frame = frame.with_columns(result=when(c.size > at).then(following).otherwise(c.result))
        return frame["result"]

    return lists.map_batches(fold, LONG)


def word_groups(words: pl.Series) -> pl.Series:
    items = words.to_frame("key").with_row_index().explode("key")
    groups = items.group_by("index", "key", maintain_order=True).agg(value=c.key)
    return groups.group_by("index", maintain_order=True).agg(pl.struct("key", "value"))["key"].list.to_map()


CASES: dict[str, pl.Expr] = {
    # Operators and casts
    "in.n * in.k + 1": c.n * c.k + 1,
    "in.x / in.k": c.x / c.k,
    "in.n % in.k": c.n % c.k,
    "in.x ** 2.5": c.x**2.5,
    "(in.n << 3) ^ in.k": (c.n * 8) ^ c.k,
    "in.n > in.x": c.n > c.x,
    "in.money * in.k + in.money": c.money * c.k + c.money,
    "in.money / in.k > 100": c.money.cast(pl.Decimal(38, 20)) / c.k > 100,
    'in.code .. "/" .. in.n': pl.format("{}/{}", c.code, c.n),
    'match in.k 1 -> "one", 2 -> "two", default -> "more"': c.k.replace_strict({1: "one", 2: "two"}, default="more"),
    "try in.code as long catch nil": c.code.str.strip_chars().cast(LONG, strict=False),
    "in.digits as long": c.digits.cast(LONG),
    "in.amount as double": c.amount.cast(pl.Float64),
    "in.amount as decimal(12,2)": c.amount.cast(pl.Decimal(12, 2)),
    "in.price as decimal(12,2)": c.price.cast(pl.Decimal(12, 2)),
    "in.money as decimal(18,4)": c.money.cast(pl.Decimal(18, 4)),
    "in.money as double": c.money.cast(pl.Float64),
    "in.x as long": c.x.cast(LONG),
    "in.x as string": c.x.cast(TEXT),
    "in.at as string": c.at.dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
    "in.iso as datetime": c.iso.str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC"),
    "in.iso_day as date": c.iso_day.str.to_date("%Y-%m-%d"),
    "in.flag as boolean": c.flag.str.to_lowercase().replace_strict({"true": True, "false": False}),
    "in.price as decimal": c.price.cast(TEXT).cast(pl.Decimal(38, 18)),
    "(in.digits as long) * in.k": c.digits.cast(LONG) * c.k,
    "in.pair[:a] + in.pair[:b]": c.pair.struct.field("a") + c.pair.struct.field("b"),
    "in.local as date": c.local.dt.date(),
    "[in.n, in.k]": pl.concat_list(c.n, c.k),
    "{:a in.n, :b in.s}": pl.struct(a=c.n, b=c.s),
    "in.ns[1]": c.ns.list.get(1, null_on_oob=True),
    "in.ns == [1]": c.ns == lit([1], pl.List(LONG)),
    "for n <- in.ns, n > 50, n * 2": c.ns.list.eval(item.filter(item > 50) * 2),
    "core.nil?(in.s)": c.s.is_null(),
    "core.hash(in.code)": python(
        lambda text: (sum(ord(each) * 31**at for at, each in enumerate(text[::-1])) + 2**31) % 2**32 - 2**31,
        c.code,
        LONG,
    ),
    "core.inspect(in.ns)": pl.format("[{}]", c.ns.cast(pl.List(TEXT)).list.join(", ")),
    # Text
    "strings.length(in.s)": c.s.str.len_chars(),
    "strings.substring(in.s, 2, 9)": c.s.str.slice(2, 7),
    "strings.char_at(in.s, 2)": c.s.str.slice(2, 1),
    "strings.chars(in.code)": c.code.str.split(""),
    "strings.code_point_at(in.code, 3)": python(lambda text: ord(text[3]), c.code, LONG),
    "strings.code_points(in.code)": c.bytes.cast(pl.List(pl.UInt8)).cast(pl.List(LONG)),
    "strings.of_code_points(in.ns)": python(lambda codes: "".join(map(chr, codes)), c.ns),
    'strings.join(in.words, ", ")': c.words.list.join(", "),
    "strings.split(in.s)": c.s.str.split(" "),
    'strings.replace(in.s, "a", "o")': c.s.str.replace_all("a", "o", literal=True),
    "strings.trim(in.s)": c.s.str.strip_chars(),
    'strings.pad_left(in.digits, 10, "0")': c.digits.str.pad_start(10, "0"),
    "strings.lower_case(in.s)": c.s.str.to_lowercase(),
    "strings.upper_case(in.s)": c.s.str.to_uppercase(),
    'strings.starts_with?(in.s, "the")': c.s.str.starts_with("the"),
    'strings.contains?(in.s, "late")': c.s.str.contains("late", literal=True),
    'strings.index_of(in.code, "7")': c.code.str.find("7", literal=True).cast(LONG).fill_null(-1),
    'strings.last_index_of(in.code, "7")': python(lambda text: text.rfind("7"), c.code, LONG),
    "strings.compare(in.s, in.code)": sign(c.s, c.code),
    "strings.concat([in.code, in.s])": c.code + c.s,
    "regex.quote(in.code)": pl.format(r"\Q{}\E", c.code),
    "strings.to_bytes(in.s)": c.s.cast(pl.Binary),
    'strings.to_bytes(in.s, "ISO-8859-1")': python(lambda text: text.encode("latin-1"), c.s, pl.Binary),
    "strings.from_bytes(in.bytes)": c.bytes.cast(TEXT),
    "strings.escape_html(in.code)": c.code.str.replace_many({each: html.escape(each) for each in "&<>\"'"}),
    r"regex.matching('[A-Z]+-\d{7}')(in.code)": c.code.str.contains("^[A-Z]+-[0-9]{7}$"),
    r"regex.capturing('(\w+)-(\d+)')(in.code)[2]": c.code.str.extract(r"^(\w+)-([0-9]+)$", 2),
    r"regex.scanning('\d+')(in.s)": c.s.str.extract_all("[0-9]+").list.eval(pl.concat_list(item)),
    r"regex.splitting('\s+')(in.s)": c.s.str.split(r"\s+", literal=False),
    r"regex.replacing('(\d)(\d)', '$2$1')(in.s)": c.s.str.replace_all("([0-9])([0-9])", "${2}${1}"),
    r"regex.replacing('\s*$', '')(in.s)": c.s.str.replace_all(r"\s*$", ""),
    # Numbers
    "math.abs(in.n)": c.n.abs(),
    "math.compare(in.x, 500.0)": sign(c.x, lit(500.0)),
    "math.min(in.ns)": c.ns.list.min(),
    "math.max([in.n, in.k])": pl.max_horizontal(c.n, c.k),
    "math.sum(in.ns)": c.ns.list.sum(),
    "math.sum(in.xs)": c.xs.list.sum(),
    "math.max(in.xs)": c.xs.list.max(),
    "math.max([in.x, 0])": pl.max_horizontal(c.x, 0),
    "math.round(in.money)": c.money.round(0, "half_away_from_zero").cast(LONG),
    "math.round(in.x)": (c.x + 0.5).floor().cast(LONG),
    "math.floor(in.x)": c.x.floor(),
    "math.sqrt(in.x) + math.log(in.x) + math.sin(in.x)": c.x.sqrt() + c.x.log() + c.x.sin(),
    "math.factorial(in.k)": c.k.replace_strict({k: math.factorial(k) for k in range(10)}),
    "math.bit_count(in.n)": c.n.bitwise_count_ones(),
    "math.rand(in.n) < 1": c.n.hash() / 2**64 < 1,
    'math.formatter("0.00")(in.x)': c.x.round(2).cast(pl.Decimal(12, 2)).cast(TEXT),
    'math.formatter("0.00")(in.x - 600)': (c.x - 600).pipe(
        lambda x: pl.format("{}{}", when(x < 0).then(lit("-")).otherwise(lit("")), x.abs().cast(pl.Decimal(12, 2)))
    ),
    'math.formatter("#,##0.00")(in.x * 100)': python("{:,.2f}".format, c.x * 100),
    'math.formatter("0.00")(in.money)': c.money.cast(TEXT),
    'math.formatter("#,##0")(in.n)': python("{:,}".format, c.n),
    'math.parser("#,##0.00")(in.amount)': c.amount.str.replace_all(",", "", literal=True).cast(pl.Float64),
    "decimals.with_scale(in.money, 1)": c.money.round(1, "half_away_from_zero"),
    "decimals.with_scale(in.x, 2)": c.x.round(2).cast(pl.Decimal(12, 2)),
    "decimals.with_scale(in.amount, 2)": c.amount.cast(pl.Decimal(38, 2)),
    "decimals.divide(in.price, 8, 5)": (c.price / 8).cast(pl.Decimal(38, 5)),
    "decimals.round(in.x, digits: 4) as double": c.x.round_sig_figs(4),
    "decimals.strip_trailing_zeros(in.money) as string": c.money.cast(TEXT)
    .str.strip_chars_end("0")
    .str.strip_suffix("."),
    "decimals.round(in.money, 9)": c.money.round_sig_figs(9),
    'decimals.divide(in.money, in.k, 2, "half_even")': c.money / c.k,
    "decimals.plain(in.money)": c.money.cast(TEXT),
    # Dates and times
    "time.of(2000 + in.k, in.k, in.k)": pl.datetime(2000 + c.k, c.k, c.k, time_zone="UTC"),
    "time.at(in.at)": c.at.dt.truncate("1d"),
    "time.year(in.day)": c.day.dt.year(),
    "time.month(in.at)": c.at.dt.month(),
    "time.hour(in.local)": c.local.dt.hour(),
    "time.week_of_year(in.day)": c.day.dt.week(),
    "time.day_of_week(in.at)": c.at.dt.weekday(),
    "time.with_day_of_month(in.day, 1)": c.day.dt.month_start(),
    "time.with_hour(in.at, 9)": c.at.dt.replace(hour=9),
    "time.offset_seconds(in.local)": (c.local.dt.base_utc_offset() + c.local.dt.dst_offset()).dt.total_seconds(),
    'time.with_zone(in.at, "Asia/Tokyo")': c.at.dt.replace_time_zone("Asia/Tokyo"),
    f'time.same_instant_at_zone(in.at, "{BERLIN}")': c.at.dt.convert_time_zone(BERLIN),
    "time.unix_timestamp(in.at)": c.at.dt.epoch("s"),
    "time.of_unix_timestamp(in.n)": pl.from_epoch(c.n).dt.replace_time_zone("UTC"),
    "time.hours_between(in.at, in.later)": (c.later - c.at).dt.total_hours(),
    "time.days_between(in.at, in.later)": (c.later - c.at).dt.total_days(),
    "time.months_between(in.at, in.later)": months(c.at, c.later),
    "time.add_period(in.day, days: in.k)": c.day + pl.duration(days=c.k),
    "time.add_period(in.at, months: 1)": c.at.dt.offset_by("1mo"),
    "time.end_of_month(in.day)": c.day.dt.month_end(),
    "time.add_duration(in.at, in.n)": c.at + pl.duration(seconds=c.n),
    "time.compare(in.at, in.later)": sign(c.at, c.later),
    'time.formatter("dd.MM.uuuu HH:mm:ss")(in.local)': c.local.dt.to_string("%d.%m.%Y %H:%M:%S"),
    'time.formatter("EEEE d MMMM uuuu")(in.at)': c.at.dt.to_string("%A %-d %B %Y"),
    'time.parser("dd.MM.uuuu HH:mm:ss")(in.stamp)': c.stamp.str.to_datetime("%d.%m.%Y %H:%M:%S", time_zone="UTC"),
    'time.parser("dd MMM uuuu HH:mm")(in.named)': c.named.str.to_datetime("%d %b %Y %H:%M", time_zone="UTC"),
    'time.parser("dd.MM.uuuu")(in.dotted_day) as date': c.dotted_day.str.to_date("%d.%m.%Y"),
    'time.parser("d.M.uuuu H:mm:ss")(in.stamp)': c.stamp.str.to_datetime("%d.%m.%Y %H:%M:%S", time_zone="UTC"),
    "time.parser()(in.iso)": c.iso.str.to_datetime("%Y-%m-%dT%H:%M:%S%#z", time_zone="UTC"),
    "time.years_between(in.at, in.later)": months(c.at, c.later) // 12,
    "time.with_year(in.day, 2024)": c.day.dt.replace(year=2024),
    # Lists and dicts
    "data.size(in.ns)": c.ns.list.len(),
    'data.get({:1 "a", :2 "b"}, in.k, "c")': c.k.replace_strict({1: "a", 2: "b"}, default="c"),
    "data.put(in.pair, :c, in.x)": c.pair.struct.with_fields(c=c.x),
    "data.values(in.pair)": pl.concat_list(c.pair.struct.unnest()),
    "data.range(1, in.k)": pl.int_ranges(1, c.k + 1),
    "data.repeat(in.k, in.n)": c.n.repeat_by(c.k),
    "data.append(in.ns, in.n)": pl.concat_list(c.ns, c.n),
    "data.concat([in.words, in.words])": pl.concat_list(c.words, c.words),
    "data.head(in.words)": c.words.list.first(),
    "data.last(in.ns)": c.ns.list.last(),
    "data.tail(in.ns)": c.ns.list.slice(1),
    "data.take(3, in.words)": c.words.list.head(3),
    "data.reverse(in.ns)": c.ns.list.reverse(),
    "data.unique(in.words)": c.words.list.unique(maintain_order=True),
    "data.sort(in.ns)": c.ns.list.eval(item.sort()),
    "data.sort(in.xs)": c.xs.list.eval(item.sort()),
    "data.unique(in.xs)": c.xs.list.unique(maintain_order=True),
    "data.all?(in.ns, (n) -> n < 90)": c.ns.list.eval(item < 90).list.all(),
    "data.drop(2, in.items)": c.items.list.slice(2),
    "data.head(in.items)": c.items.list.first(),
    "data.insert(in.ns, 1, in.n)": pl.concat_list(c.ns.list.head(1), c.n, c.ns.list.slice(1)),
    "data.delete(in.ns, 1)": pl.concat_list(c.ns.list.head(1), c.ns.list.slice(2)),
    "data.prepend(in.n, in.ns)": pl.concat_list(c.n, c.ns),
    "data.keys(in.ns)": pl.int_ranges(c.ns.list.len()),
    "data.merge([in.pair, {:c in.x}])": c.pair.struct.with_fields(c=c.x),
    "data.index_by(in.words, (word) -> word)": c.words.list.eval(pl.struct(key=item, value=item)).list.to_map(),
    '["a", "b", "c"][in.k]': lit(pl.Series(["a", "b", "c"])).gather(when(c.k < 3).then(c.k)),
    "data.sort(in.words, strings.compare)": c.words.list.eval(item.sort()),
    "data.sort(in.ns, (a, b) -> b - a)": c.ns.list.eval(item.sort(descending=True)),
    "data.find(in.ns, (n) -> n > 50)": c.ns.list.filter(item > 50).list.first(),
    "data.any?(in.ns, (n) -> n > 90)": c.ns.list.eval(item > 90).list.any(),
    "data.take_while((n) -> n < 90, in.ns)": c.ns.list.head(first_index(c.ns, item >= 90).fill_null(c.ns.list.len())),
    'data.contains?(in.words, "late")': c.words.list.contains("late"),
    "data.contains?([1, 3, 5], in.k)": c.k.is_in([1, 3, 5]),
    "data.index_of(in.ns, 7)": first_index(c.ns, item == 7).fill_null(-1),
    "data.map(in.ns, (n) -> n * 2)": c.ns.list.eval(item * 2),
    "data.map(in.ns, (n) -> n * in.k)": c.ns * c.k,
    "data.map(in.words, strings.length)": c.words.list.eval(item.str.len_chars()),
    "data.pluck(in.items, :size)": c.items.list.eval(item.struct.field("size")),
    "data.filter(in.items, (each) -> each[:size] > 3)": c.items.list.filter(item.struct.field("size") > 3),
    "data.flatmap(in.ns, (n) -> [n, n])": c.ns.list.eval(item.repeat_by(2).explode()),
    "data.group_by(in.words, (word) -> word)": c.words.map_batches(word_groups, pl.Map(TEXT, pl.List(TEXT))),
    "data.reduce(in.ns, 0, (sum, n) -> sum + n)": c.ns.list.sum(),
    "data.reduce(in.ns, 0, (code, n) -> code * 31 + n)": folded(c.ns, lambda code, n: code * 31 + n),
    "data.size(data.shuffle(in.ns, 7))": c.ns.list.sample(fraction=1, shuffle=True, seed=7).list.len(),
    # Bytes, JSON, URLs and hashes
    "bin.size(in.bytes)": c.bytes.bin.size(),
    "bin.concat([in.bytes, in.bytes])": c.bytes + c.bytes,
    "bin.slice(in.bytes, 1, 4)": c.bytes.bin.slice(1, 3),
    "bin.to_hex(in.bytes)": c.bytes.bin.encode("hex"),
    "bin.from_hex(in.hex)": c.hex.str.decode("hex"),
    "bin.base64_encode(in.bytes)": c.bytes.bin.encode("base64"),
    "bin.base64_decode(in.base64)": c.base64.str.decode("base64"),
    "json.parse(in.body)[:id] as long": c.body.str.json_path_match("$.id").cast(LONG),
    'json.path(in.body, "$.buyer.name") as string': c.body.str.json_path_match("$.buyer.name"),
    'json.parse(in.body, like: {:id 0, :tags [""], :buyer {:name ""}})': c.body.str.json_decode(ORDER),
    "json.write({:id in.n, :tags in.words})": pl.struct(id=c.n, tags=c.words).struct.json_encode(),
    "json.write(in.s)": python(lambda text: json.dumps(text, ensure_ascii=False), c.s),
    "url.encode(in.s)": python(lambda text: urllib.parse.quote(text, safe=""), c.s),
    "url.decode(in.escaped)": python(urllib.parse.unquote, c.escaped),
    "url.query(in.pair)": python(urllib.parse.urlencode, c.pair),
    "hash.sha256(in.s)": python(lambda text: hashlib.sha256(text.encode()).hexdigest(), c.s),
    "strings.length(uuid.v4())": python(lambda _: str(uuid.uuid4()), c.n).str.len_chars(),
    "uuid.v5(in.code)": python(lambda text: str(uuid.uuid5(uuid.NAMESPACE_URL, text)), c.code),
    "sql.identifier(in.code)": pl.format('"{}"', c.code.str.replace_all('"', '""', literal=True)),
}

"""Makes a random flow, with its input files, from a seed. The flow has at most one cause to fail."""

import math
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl
from optimizer_support import explained, plan_of
from support import step

from headrace.data.errors import FlowError
from headrace.data.types import kind

COLUMNS = {
    "k": (pl.Int64, [0, 1, 2, 3, 4, 7]),
    "n": (pl.Int32, range(-3, 20)),
    "far": (pl.Int64, [-(2**63), -1, 0, 5, 2**40, 2**63 - 1]),
    "x": (pl.Float64, [0.0, -0.0, 0.5, -2.25, 3.0, math.nan, math.inf]),
    "s": (pl.String, ["", "a", "b", "B", "é", "a text that is longer than twelve bytes"]),
    "ok": (pl.Boolean, [True, False]),
    "day": (pl.Date, [date(2024, 1, day) for day in range(1, 6)]),
    "at": (pl.Datetime("ms", "Europe/Paris"), [datetime(2024, 1, day, 12) for day in range(1, 6)]),
    "price": (pl.Decimal(9, 2), [Decimal(text) for text in ("0", "1.5", "2", "2.01", "-7.25")]),
    "tags": (pl.List(pl.Int64), [[], [1], [2, None, 3]]),
    "place": (pl.Struct({"city": pl.String, "zip": pl.Int64}), [{"city": "a", "zip": 1}, {"city": None, "zip": 2}]),
    "blob": (pl.Binary, [b"", b"\xff\x00"]),
    "label": (pl.Categorical, ["a", "b", "c"]),
    "took": (pl.Duration("us"), [timedelta(0), timedelta(seconds=90)]),
    "huge": (pl.UInt64, [0, 3, 2**64 - 1]),
    "nothing": (pl.Null, [None]),
    "k_right": (pl.Int64, [1, 2]),
    "a b": (pl.Int64, [1, 2, 3]),
    "*": (pl.Int64, [1, 2, 3]),
    "^k.*$": (pl.String, ["a", "b"]),
    "row": (pl.Int64, [1, 2, 3]),
    "match": (pl.Int64, [1, 2, 3]),
    "value": (pl.Int64, [1, 2, 3]),
    "error_message": (pl.String, ["old"]),
}
CONSTANTS = {
    "long": ["0", "2", "3", "11", "2.5", "-1", "5000000000"],
    "decimal": ["2", "1.5", "2.005"],
    "double": ["0", "0.5"],
    "string": ['"a"', '"b"', '""'],
    "boolean": ["true", "false"],
    "date": ['("2024-01-03" as date)', "2024-01-03T"],
    "datetime": ["2024-01-03T11:00:00Z"],
}
FLAT = tuple(CONSTANTS)
HOWS = ("inner", "inner", "left", "right", "full", "semi", "anti", "cross")
STEPS = (
    *("filter", "calculate", "select", "join", "join", "join") * 3,
    *("sort", "top", "distinct", "group", "limit", "union") * 2,
    *("route", "validate", "pivot", "window", "explode", "unpivot", "flatten", "sample", "sequence", "subflow"),
)
CAN_FAIL = (
    "read_csv",
    "read_parquet",
    "filter",
    "route",
    "validate",
    "calculate",
    "group",
    "pivot",
    "window",
    "explode",
    "unpivot",
)
_MOST_ROWS = 30_000


def ref(name):
    return f"in.{name}" if name.isidentifier() else f'in["{name}"]'


class RandomFlow:
    """`path` is the flow's file, and `options` has the `capture`, `engine` and `taps` to run it with."""

    SHARE_SELECTED = 0.85

    def __init__(self, project, seed):
        self._project, self._random = project, random.Random(seed)
        self._steps, self._hops, self._frames = {}, [], {}
        self._schemas, self._ends, self._most_rows, self._fieldless = {}, [], {}, set()
        self._may_fail = self._chance(0.3)
        for _ in range(self._pick([1, 2, 2, 3])):
            self._add_source()
        for _ in range(self._random.randint(2, 6)):
            # The planner refuses some steps, such as a union of types that do not mix.
            any(self._try(self._pick(STEPS), self._gate()) for _ in range(5))
        taps = [self._gate()] if self._chance(0.15) else []
        self._add_sinks()
        self.path = project.flow(self._steps, *self._hops)
        engine = [f"batch_rows={self._pick([3, 7, 20, 1000])}", f"parallelism={self._pick([1, 3])}"]
        engine += [f"memory={self._pick(['0.05KB', '4KB'])}"] if self._chance(0.2) else []
        self.options = {"capture": self._pick([0, 2, 2, 5, 1000]), "engine": engine, "taps": taps}
        if not taps and self._chance(0.5):
            self._spoil_dates()

    def __str__(self):
        return "\n".join([*(f"{name}: {each}" for name, each in self._steps.items()), *self._hops, str(self.options)])

    def _chance(self, share):
        return self._random.random() < share

    def _pick(self, choices):
        return self._random.choice(list(choices))

    def _some(self, choices, most=2):
        choices = list(choices)
        return self._random.sample(choices, self._random.randint(1, max(1, min(most, len(choices)))))

    def _gate(self):
        """Mostly a gate that no hop leaves yet, so that flows grow long rather than wide."""
        return self._pick(self._ends if self._ends and self._chance(0.75) else self._schemas)

    def _named(self, schema, *kinds):
        return [name for name, dtype in schema.items() if kind(dtype) in kinds]

    def _frame(self, names, first):
        height = self._pick([0, 1, 9, 25, 25, 40])
        columns = {"id": pl.int_range(first, first + height, eager=True)}
        for name in names:
            dtype, choices = COLUMNS[name]
            nil = self._pick([0, 0.2, 0.2, 0.9])
            found = [None if self._chance(nil) else self._pick(choices) for _ in range(height)]
            columns[name] = pl.Series(found, dtype=dtype)
        return pl.DataFrame(columns)

    def _add_source(self):
        name = f"in{len(self._steps)}"
        if self._chance(0.15):
            self._frame(["k", "n", "s"], 0).write_csv(self._project.write(f"{name}.csv", b""))
            fields = {"id": "long", "k": "long", "n": "long", "s": "string"}
            source = step("read_csv", path=f"./{name}.csv", fields=fields)
        else:
            source = self._parquet_source(name)
        source |= {setting: f"{setting}_{name}" for setting in ("file_field", "line_field") if self._chance(0.2)}
        assert self._accept({name: source}, [], [f"{name}.out"], 120)
        if self._chance(0.4):
            self._try("filter", f"{name}.out")

    def _parquet_source(self, name):
        names = list(dict.fromkeys(["k", "s", *self._some(["day", "tags", "place", "x"], 3), *self._some(COLUMNS, 5)]))
        is_partitioned, is_mixed, is_declared = self._chance(0.25), self._chance(0.25), self._chance(0.15)
        for at in range(self._pick([1, 1, 2, 3])):
            own = [each for each in names if not at or is_declared or self._chance(0.8)]
            frame = self._frame(self._random.sample(own, len(own)), 10 * at)
            if at and is_mixed and "k" in own:
                frame = frame.with_columns(pl.col("k").cast(self._pick([pl.Int8, pl.Float64, pl.Decimal(5, 1)])))
            if at and is_mixed and not is_declared and "s" in own and self._chance(0.3):
                frame = pl.DataFrame([each.alias("S") if each.name == "s" else each for each in frame])
            path = self._project.write(f"{name}/{f'part={at}/' if is_partitioned else ''}{at}.parquet", b"")
            frame.write_parquet(path, row_group_size=self._pick([2, 5, 100]))
            self._frames[name, path] = frame
        declared = {"fields": {"s": "string", "id": self._pick(["long", "string", "double"]), "k": "long"}}
        return step("read_parquet", path=f"./{name}/**/*.parquet", **(declared if is_declared else {}))

    def _spoil_dates(self):
        """Puts dates that are out of range into fields that are decoded, where they must be reported."""
        plans = explained(self.path, self.options["capture"])
        for (name, path), frame in self._frames.items():
            if "day" in frame.columns and "day" in (plans[name].reads or ()):
                days = [10**7 if self._chance(0.15) else day for day in frame["day"].to_physical()]
                spoilt = pl.Series("day", days, pl.Int32).cast(pl.Date)
                pl.DataFrame([spoilt if each.name == "day" else each for each in frame]).write_parquet(
                    path, row_group_size=4
                )

    def _try(self, what, gate):
        name = f"{what}{len(self._steps)}"
        try:
            made, gates = getattr(self, f"_{what}")(self._schemas[gate])
        except (IndexError, ValueError):
            return False  # It needs a kind of field that is not there.
        steps, hops, most = {name: made}, [f"{gate} -> {name}"], self._most_rows[gate]
        if what == "join":
            other = self._gate()
            made |= self._join_keys(made["how"], self._schemas[gate], self._schemas[other])
            hops = [f"{gate} -> {name}.left", f"{other} -> {name}.right"]
            most = most * self._most_rows[other] // (1 if made["how"] == "cross" else 20)
        elif what == "union":
            siblings = [each for each in self._schemas if each != gate and each.split(".")[0] == gate.split(".")[0]]
            other = self._pick(siblings) if siblings and self._chance(0.6) else self._gate()
            hops = list(dict.fromkeys([*hops, f"{other} -> {name}"]))
        elif what == "top":
            steps = {f"{name}_sort": self._sort(self._schemas[gate])[0], **steps}
            hops = [f"{gate} -> {name}_sort", f"{name}_sort.out -> {name}"]
        phase = max(self._steps[hop.split(".")[0]].get("phase", 0) for hop in hops if hop.split(".")[0] in self._steps)
        phase += self._chance(0.07)
        steps = {name: each | {"phase": phase} for name, each in steps.items()}
        return most < _MOST_ROWS and self._accept(steps, hops, [f"{name}.{each}" for each in gates], most)

    def _accept(self, steps, hops, gates, most_rows):
        """Adds steps, unless the planner refuses them. The first of `gates` is their main output."""
        name = gates[0].split(".")[0]
        can_fail = steps[name]["type"] in CAN_FAIL
        is_cause = can_fail and self._may_fail and self._chance(0.5 if hops else 0.1)
        if can_fail and not is_cause:
            gates = [*gates, f"{name}.error"] if hops and self._chance(0.3) else gates
            end = self._writer(f"{name}_errors") if self._chance(0.5) else step("dummy")
            steps = steps | {f"{name}_errors": end | {"phase": steps[name].get("phase", 0)}}
            hops = [*hops, f"{name}.error -> {name}_errors"]
        try:
            plan = plan_of(self._project.flow(self._steps | steps, *self._hops, *hops))
        except FlowError:
            return False
        self._steps |= steps
        self._hops += hops
        self._may_fail &= not is_cause
        self._ends = [gate for gate in self._ends if not any(hop.startswith(f"{gate} ") for hop in hops)]
        self._ends.append(gates[0])
        known = {str(plan.label(gate)): schema for gate, schema in plan.schemas.items()}
        self._fieldless = {gate for gate, schema in known.items() if not schema}
        for gate in gates:
            self._schemas[gate] = known.get(gate, {})
            self._most_rows[gate] = max(120, most_rows)
        return True

    def _writer(self, name):
        return step("write_json", path=f"./out/{name}.jsonl")

    def _add_end(self, name, end, gate):
        self._steps[name] = end | {"phase": self._steps[gate.split(".")[0]].get("phase", 0)}
        self._hops.append(f"{gate} -> {name}")

    def _add_sinks(self):
        """Most sinks take only a few fields, which leaves the others to be pruned."""
        for at, gate in enumerate(dict.fromkeys([*self._ends, *[self._gate()] * self._chance(0.3)])):
            if gate in self._fieldless or self._chance(0.15):
                continue
            if self._chance(0.1):
                self._add_end(f"first{at}", self._limit({})[0], gate)
                gate, self._schemas[f"first{at}.out"] = f"first{at}.out", self._schemas[gate]
            if self._schemas[gate] and self._chance(self.SHARE_SELECTED):
                self._add_end(f"few{at}", step("select", fields=self._some(self._schemas[gate])), gate)
                gate = f"few{at}.out"
            self._add_end(f"sink{at}", self._writer(at), gate)

    def _comparison(self, schema):
        name = self._pick(self._named(schema, *FLAT))
        sign = self._pick(["==", "!="] if kind(schema[name]) == "boolean" else ["<", "<=", ">", ">=", "==", "!="])
        sides = [ref(name), self._pick(CONSTANTS[kind(schema[name])])]
        return f" {sign} ".join(sides if self._chance(0.8) else reversed(sides))

    def _fallible(self, schema):
        return f"12 // ({ref(self._pick(self._named(schema, 'long')))} % 5)"

    def _condition(self, schema):
        one, other, third = (self._comparison(schema) for _ in range(3))
        if self._chance(0.15):
            return f"{one} && {self._fallible(schema)} > 3"
        is_nil = f"{ref(self._pick(schema))} == nil"
        joined = [f"{one} && {other}", f"{one} || {other}", f"{one} && {other} || {third}", f"{one} || {is_nil}"]
        joined += [f"{one} && in != nil"]
        return self._pick([one, one, one, f"!({one})", *joined])

    def _filter(self, schema):
        return step("filter", condition=self._condition(schema)), ["true", "false"]

    def _route(self, schema):
        return step("route", routes={name: self._condition(schema) for name in "ab"}), ["a", "b", "other"]

    def _validate(self, schema):
        return step("validate", rules={"rule": self._condition(schema)}), ["valid", "invalid"]

    def _calculate(self, schema):
        formulas = [lambda: self._fallible(schema), lambda: ref(self._pick(schema)), lambda: self._condition(schema)]
        formulas += [lambda: self._pick(["1", "in", "[1, 2]"])]
        names = self._some(["new", "k", *self._some(schema)])
        return step("calculate", fields={name: self._pick(formulas)() for name in names}), ["out"]

    def _select(self, schema):
        one, other = self._pick(schema), self._pick(schema)
        choices = [
            {"fields": self._some(schema, 5)},
            {"drop": self._some(schema)},
            {"rename": {one: self._pick(["renamed", "s_right"])}},
            {"rename": {one: other, other: one}},
            {"drop": [one], "rename": {other: one}},
        ]
        return step("select", **self._pick(choices)), ["out"]

    def _orders(self, schema):
        names = self._some(self._named(schema, *FLAT))
        return [name + self._pick(["", " desc"]) + self._pick(["", " nil first"]) for name in names]

    def _sort(self, schema):
        return step("sort", by=self._orders(schema)), ["out"]

    def _limit(self, schema):
        return step("limit", count=self._pick([0, 1, 4, 15]), skip=self._pick([0, 0, 3])), ["out", "rest"]

    def _top(self, schema):
        self._orders(schema)
        return self._limit(schema)

    def _distinct(self, schema):
        by = {"by": self._some(schema)} if self._chance(0.85) else {}
        return step("distinct", keep=self._pick(["first", "first", "last"]), **by), ["out", "duplicates"]

    def _aggregate(self, schema):
        name = ref(self._pick(self._named(schema, *FLAT)))
        return self._pick(["count()", f"max({name})", f"list({name})", f"sum({self._fallible(schema)})"])

    def _group(self, schema):
        by = self._some(self._named(schema, *FLAT)) if self._chance(0.8) else []
        return step("group", by=by, aggregates={"total": self._aggregate(schema)}), ["out"]

    def _pivot(self, schema):
        known = {"values": ["a", "b"]} if self._chance(0.6) else {}
        by, field = [self._pick(self._named(schema, "long"))], self._pick(self._named(schema, "string"))
        return step("pivot", by=by, field=field, prefix="p", aggregates={"all": "count()"}, **known), ["out"]

    def _window(self, schema):
        call = self._pick(["row_number()", f"lag({ref(self._pick(schema))})", self._aggregate(schema)])
        by, name = self._some(self._named(schema, *FLAT), 1), self._pick(["windowed", self._pick(schema)])
        return step("window", by=by, order=self._orders(schema), fields={name: call}), ["out"]

    def _join(self, schema):
        made = step("join", how=self._pick(HOWS))
        if self._may_fail and self._chance(0.2):
            self._may_fail, made["single_match"] = False, True
        return made, ["out", "unmatched", "unmatched_right"]

    def _join_keys(self, how, left, right):
        pairs = [(a, b) for a in self._named(left, *FLAT) for b in right if kind(left[a]) == kind(right[b])]
        shared = [(a, b) for a, b in pairs if a == b]
        if how == "cross" or not pairs:
            return {}
        return {"keys": dict(self._some(shared if shared and self._chance(0.7) else pairs, self._pick([1, 1, 2])))}

    def _union(self, schema):
        return step("dummy"), ["out"]

    def _explode(self, schema):
        more = self._pick([{}, {"into": "item"}, {"index_field": "index"}])
        field, if_none = self._pick(self._named(schema, "list")), self._pick(["error", "keep", "drop"])
        return step("explode", field=field, if_none=if_none, **more), ["out"]

    def _unpivot(self, schema):
        names = self._some(self._named(schema, self._pick(["long", "string"])))
        which = {"fields": names} if self._chance(0.5) else {"keep": [name for name in schema if name not in names]}
        return step("unpivot", value_field="cell", **which), ["out"]

    def _flatten(self, schema):
        which = {"fields": [self._pick(self._named(schema, "dict"))]} if self._chance(0.5) else {}
        return step("flatten", keep_names=self._chance(0.7), **which), ["out"]

    def _sample(self, schema):
        return step("sample", **self._pick([{"count": 6}, {"fraction": 0.5}])), ["out", "rest"]

    def _sequence(self, schema):
        return step("sequence"), ["out"]

    def _subflow(self, schema):
        file = f"part{len(self._steps)}.flow.json"
        inner = self._pick([self._select, self._sort, self._distinct, self._limit])(schema)[0]
        self._project.flow({"in": step("input"), "it": inner, "out": step("output")}, "in -> it -> out", file=file)
        return step("subflow", flow=f"./{file}"), ["out"]


TEXTS = {
    "k": ["0", "1", "2", "3", "7"],
    "n": ["-3", "5", "19", "NA"],
    "x": ["0.50", "-2.250", "3", "3.0", "1.5e-30", "123456789012345", "inf"],
    "s": ['""', "a", '"b"', '"a, ""b"""', "é", "a text that is longer than twelve bytes"],
    "ok": ["true", "FALSE"],
    "day": ["2024-01-01", "2024-01-03", "2024-01-05"],
    "at": ["2024-01-02 12:00:00Z", "2024-01-03T11:00Z", "2024-01-04T12:00:00.500+00:00"],
    "local": ["31.01.2024", "13.02.2024"],
    "k_right": ["1", "2"],
    "*": ["1.0", "2.50"],
}


class RandomTextFlow(RandomFlow):
    """A flow from delimited text to delimited text, whose values are spelled in many ways."""

    SHARE_SELECTED = 0.3

    def _add_source(self):
        if self._steps and self._chance(0.2):
            return super()._add_source()
        name, names = f"in{len(self._steps)}", list(dict.fromkeys(["k", "s", "x", *self._some(TEXTS, 6)]))
        for at in range(self._pick([1, 1, 2])):
            own = names if not at or self._chance(0.5) else self._random.sample(names, len(names) - 1)
            separator = self._pick(",,;")
            lines = [
                [str(10 * at + row), *(self._pick([*TEXTS[each], "" if row else TEXTS[each][0]]) for each in own)]
                for row in range(self._pick([1, 9, 25, 40]))
            ]
            self._project.write(
                f"{name}/{at}.csv", "".join(separator.join(each) + "\n" for each in [["id", *own], *lines])
            )
        source = step("read_csv", path=f"./{name}/*.csv", header=True, skip_rows=0, extra_rows="keep")
        source |= {setting: f"{setting}_{name}" for setting in ("file_field", "line_field") if self._chance(0.2)}
        assert self._accept({name: source}, [], [f"{name}.out"], 120)
        return None

    def _writer(self, name):
        settings = self._pick([{}, {}, {}, {"separator": ";"}, {"line_end": "crlf"}, {"escape_formulas": True}])
        return step("write_csv", path=f"./out/{name}.csv", **settings)

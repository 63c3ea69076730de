"""Steps of the kinds that no built-in one is yet, added through an entry point as another package would."""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl

from headrace.data.batch import Batch, Origin
from headrace.data.errors import RunError
from headrace.flow.sink import ExactlyOnceSink, Sink, Transaction
from headrace.flow.step import BatchStep, OrderedStep, WholeInputStep


class Total(WholeInputStep):
    """Sum the field `n`."""

    can_fail = False

    def schemas(self, inputs, context):
        return {"out": {"total": pl.Int64()}}

    def reduce(self, gate, batch, context):
        return {gate: Batch.numbered(batch.frame.select(pl.col("n").sum()), batch.origin)}

    def merge(self, partials, context):
        total = sum(batch.frame["n"].sum() for batch in partials["in"])
        yield {"out": Batch.numbered(pl.DataFrame({"total": [total]}), Origin(context.step))}


class HoldLast(OrderedStep):
    """Pass each batch on when the next arrives."""

    can_fail = False

    def process(self, gate, batch, state, context):
        held, state["held"] = state.get("held"), batch.frame
        return {} if held is None else {"out": Batch.numbered(held, batch.origin)}

    def finish(self, state, context):
        yield {"out": Batch.numbered(state["held"], Origin(context.step))}


class Surprise(BatchStep):
    """Add a field that is not known until rows arrive."""

    can_fail = False

    def schemas(self, inputs, context):
        return {}

    def process(self, batch, context):
        return {"out": batch.with_frame(batch.frame.with_columns(surprise=pl.lit("boo")))}


class Broken(BatchStep):
    """Fail as a bug would."""

    def process(self, batch, context):
        return {"out": batch.filter(pl.Series([None] * len(batch), dtype=pl.Boolean))}


class Ledger(Sink):
    """Note each call to its transaction in a file."""

    path: Path
    refuse: bool = False

    def encode(self, batch, context):
        return len(batch)

    def begin(self, files, context):
        return _Entries(self)


class _Entries(Transaction):
    def __init__(self, step):
        self._step = step

    def _note(self, text):
        with self._step.path.open("a") as file:
            print(text, file=file)

    def stage(self, batch, encoded):
        self._note(f"stage:{encoded}")
        return {"out": batch}

    def prepare(self):
        self._note("prepare")
        if self._step.refuse:
            raise RunError("refused")

    def commit(self):
        self._note("commit")

    def abort(self):
        self._note("abort")


class Archive(ExactlyOnceSink):
    """Add the field `id` to a SQLite file, through a connection of its own."""

    path: Path

    def encode(self, batch, context):
        return batch.frame["id"].to_list()

    def begin(self, files, context):
        return _Archiving(self)

    def has_committed(self, token, context):
        with closing(self.connect()) as db:
            return bool(db.execute("SELECT 1 FROM tokens WHERE key = ? AND value = ?", token).fetchall())

    def connect(self):
        db = sqlite3.connect(self.path)
        db.executescript(
            "CREATE TABLE IF NOT EXISTS t (id); CREATE TABLE IF NOT EXISTS tokens (key PRIMARY KEY, value)"
        )
        return db


class _Archiving(Transaction):
    def __init__(self, step):
        self._step, self._ids, self._tokens = step, [], []

    def stage(self, batch, encoded):
        self._ids += encoded
        return {"out": batch}

    def record_token(self, token):
        self._tokens.append(token)

    def commit(self):
        with closing(self._step.connect()) as db, db:
            db.executemany("INSERT INTO t VALUES (?)", [(each,) for each in self._ids])
            db.executemany("INSERT OR REPLACE INTO tokens VALUES (?, ?)", self._tokens)

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Self, get_args

import polars as pl
from pydantic import Field, model_validator

from headrace.connectors.files.format_settings import all_format_settings, settings_for_format
from headrace.connectors.files.writer import check_fields, split_unwritable
from headrace.formats.catalog import WrittenFormat, writer_class
from headrace.formats.core.document import MOST_VALUE_BYTES
from headrace.formats.core.writer import Writer, WriteTarget
from headrace.sdk import (
    Batch,
    BufferedInput,
    Comparing,
    Comparison,
    Context,
    FieldName,
    FieldUsage,
    Origin,
    Outputs,
    RunContext,
    RunError,
    Schema,
    Schemas,
    Settings,
    WholeInputStep,
    WritesSpelling,
    as_keys,
    passing_through,
    quoted,
)
from headrace.sdk.data import BINARY, STRING, frame_of

if TYPE_CHECKING:

    class _FormatSettings(Settings): ...

else:
    _FormatSettings = all_format_settings(get_args(WrittenFormat), writer_class, ())


class _SerializeSettings(WholeInputStep, Comparing, WritesSpelling):
    format: WrittenFormat = Field(description="The document's format.")
    into: str = Field(
        default="content", min_length=1, description="The field for the document, which is text or binary by format."
    )
    by: list[FieldName] = Field(
        default_factory=list, description="Make a document, and a row, for each value of these fields."
    )

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(None, {self.into: None})

    def comparisons(self, gate: str, context: Context) -> list[Comparison]:
        return as_keys(self.by)


class Serialize(_FormatSettings, _SerializeSettings):
    """Turn the rows into one row that holds them as a document, such as the body of a request."""

    icon = "file-code"
    keywords = ("encode", "to json", "stringify", "payload")
    shown_first = ("by", "into")

    @model_validator(mode="after")
    def _suits_the_format(self) -> Self:
        if self.into in self.by:
            raise ValueError(f"there already is a field {quoted(self.into)}, in `by`\nSet `into` to another name.")
        self._writer()
        return self

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        schema, writer = inputs["in"], self._writer()
        check_fields(writer, schema, context)
        keys = {name: schema[name] for at, name in enumerate(self.by) if context.has_field(schema, name, ("by", at))}
        return {"out": keys | {self.into: STRING if writer.is_text else BINARY}}

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        writer, batches = self._writer(), []
        for batch in partials["in"]:
            result = self.schemas({"in": batch.schema}, context)["out"]
            good, errors = split_unwritable(writer, batch, context)
            batches.append(good)
            yield {"error": errors}
        if not batches:
            return
        schema = batches[0].schema
        if self.by:
            rows = pl.concat([batch.pack_spellings() for batch in batches], how="diagonal")
            keys = pl.DataFrame([rows.get_column(name).alias(str(at)) for at, name in enumerate(self.by)])
            groups = keys.with_row_index("rows").group_by(keys.columns, maintain_order=True).agg("rows")
            documents = [_document(writer, schema, [rows[indexes]], context) for indexes in groups["rows"]]
            fields = dict(zip(self.by, groups.get_columns(), strict=False))
        else:
            documents, fields = [_document(writer, schema, (batch.pack_spellings() for batch in batches), context)], {}
        content = pl.Series(documents, dtype=BINARY).cast(result[self.into])
        yield {"out": Batch.numbered(frame_of(fields | {self.into: content}, len(content)), Origin(context.step))}

    def _writer(self) -> Writer:
        return settings_for_format(writer_class(self.format), self.format, self, _FormatSettings.model_fields)


def _document(writer: Writer, schema: Schema, frames: Iterable[pl.DataFrame], context: RunContext) -> bytes:
    target = WriteTarget(scratch=context.scratch, engine=context.engine)
    writer.fill(writer.output(target, schema), frames)
    if sum(map(len, target.parts)) > MOST_VALUE_BYTES:
        raise RunError(f"the document is larger than {MOST_VALUE_BYTES // 2**30} GB, which is the limit for one value")
    return b"".join(target.parts)

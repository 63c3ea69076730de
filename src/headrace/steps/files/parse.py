from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Self, get_args

import polars as pl
from pydantic import Field, model_validator

from headrace.connectors.files.format_settings import all_format_settings, settings_for_format
from headrace.formats.catalog import ReadFormat, reader_class
from headrace.formats.core.contents import ParsedDocuments, parse_all
from headrace.formats.core.document import FormatError
from headrace.formats.core.reader import Reader
from headrace.formats.core.table import DetectionReport, level_of
from headrace.formats.inference.hazards import refuse_wrong_comparisons
from headrace.sdk import (
    AddsFields,
    Batch,
    Batching,
    BufferedInput,
    Context,
    Derived,
    FieldName,
    FieldUsage,
    Grain,
    IfNone,
    MicroBatched,
    Outputs,
    ReadsSpelling,
    RunContext,
    RunError,
    Schema,
    Schemas,
    Settings,
    WholeInputStep,
    passing_through,
    refused,
)
from headrace.sdk.data import BINARY, NIL, STRING, columns, counting, frame_of, placed, type_name, unpack_spellings

_JSON_TEXT = r'"(?:[^"\\]|\\.)*"'

if TYPE_CHECKING:

    class _FormatSettings(Settings): ...

else:
    _FormatSettings = all_format_settings(get_args(ReadFormat), reader_class, ["infer"])


class _ParseSettings(WholeInputStep):
    field: FieldName = Field(
        default="content", description="The text or binary field that holds the document. It is not passed on."
    )
    format: ReadFormat = Field(description="The document's format.")
    if_none: IfNone = Field(
        default="error", description="What to do with a row whose document has no records: `keep` gives it nils."
    )


class Parse(_FormatSettings, AddsFields, _ParseSettings, MicroBatched, ReadsSpelling):
    """Turn each record of a document in a field into a row, with the input's other fields."""

    icon = "code-dots"
    keywords = ("decode", "deserialize", "from json", "json", "xml", "extract records")
    shown_first = ("field", "record", "fields", "if_none")

    @model_validator(mode="after")
    def _suits_the_format(self) -> Self:
        self._reader()
        return self

    def schemas(self, inputs: Schemas, context: Context) -> Schemas:
        schema, reader = inputs["in"], self._reader()
        is_check_only = context.findings and context.findings.is_for_no_run
        read = reader.declared_schema() if is_check_only else reader.certain_schema()
        if not self._has_documents(schema, context) or read is None:
            return {}
        return {"out": self._joined(Batch.empty(schema), Batch.empty(read).frame, None, context).schema}

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return passing_through(None, {self.field: Derived([self.field])})

    def batching(self) -> Batching:
        if self._reader().certain_schema():
            return Batching(Grain.ROWS, group_key=self._json_shapes)
        return Batching(Grain.PARCELS if self.format == "json" else Grain.PARCEL, group_key=self._json_shapes)

    def _json_shapes(self, batch: Batch) -> pl.Series:
        """Each document's shape. Only alike ones are parsed together, so a parcel's schema never depends on others."""
        if batch.schema.get(self.field) != STRING:
            return counting(len(batch))
        documents = batch.frame.get_column(self.field)
        keys = documents.str.extract_all(rf"{_JSON_TEXT}\s*:").list.join("")
        rest = documents.str.replace_all(_JSON_TEXT, "s")
        # Whether a long number is a long, a double or text depends on its very digits.
        has_long_number = rest.str.contains("[0-9.]{16}|[0-9][eE]")
        return documents.zip_with(has_long_number, keys + rest.str.replace_all("-?[0-9]+", "0"))

    def merge(self, partials: Mapping[str, BufferedInput], context: RunContext) -> Iterator[Outputs]:
        batches, found = partials["in"], DetectionReport()
        contents = (each.frame.get_column(self.field) for each in batches if self._has_documents(each.schema, context))
        keeps_spelling = self.format == "csv" and context.plan.keeps_spelling
        try:
            results = parse_all(self._reader(), contents, context.engine, context.scratch, found, keeps_spelling)
        except FormatError as error:
            raise RunError(f"its documents cannot be read together: {error.message}") from None
        refuse_wrong_comparisons([found], context)
        for note in dict.fromkeys(found.notes):
            context.say(level_of(note), note)
        for batch, parsed in zip(batches, results, strict=True):
            yield self._outputs(batch, parsed, context)

    def _outputs(self, batch: Batch, parsed: ParsedDocuments, context: Context) -> Outputs:
        rows, parents, failures = parsed
        indexes = counting(len(batch))
        childless = indexes.filter(~indexes.is_in(pl.concat([parents, failures["row"]]).implode()))
        is_record = None
        if self.if_none == "keep" and len(childless):
            both = pl.concat([parents, childless]).to_frame("row").with_row_index("at").sort("row", maintain_order=True)
            parents, is_record = both["row"], both["at"] < rows.height
            at = is_record.arg_true()
            rows = frame_of(
                {name: placed(each, at, len(parents)) for name, each in columns(rows).items()}, len(parents)
            )
        elif self.if_none == "error":
            why = "it has no records; `if_none` can keep or drop such a row"
            empty = childless.to_frame("row").with_columns(field=pl.lit(self.field), message=pl.lit(why))
            failures = pl.concat([failures, empty]).sort("row", maintain_order=True)
        outputs = {"error": refused(batch.gather(failures["row"]), context, failures["field"], failures["message"])}
        # With no record anywhere, the fields are not known.
        if rows.width or len(parents):
            outputs = {"out": self._joined(batch.gather(parents), rows, is_record, context), **outputs}
        return outputs

    def _joined(self, batch: Batch, rows: pl.DataFrame, is_record: pl.Series | None, context: Context) -> Batch:
        others = {name: values for name, values in columns(batch.frame).items() if name != self.field}
        rows, spellings = unpack_spellings(rows)
        joined = self.with_added(batch.with_frame(frame_of(others, len(batch))), columns(rows), context, is_record)
        return (
            joined
            if self.into
            else joined.with_spellings({self.prefix + name: each for name, each in spellings.items()})
        )

    def _has_documents(self, schema: Schema, context: Context) -> bool:
        if not context.has_field(schema, self.field, ("field",)):
            return False
        if (dtype := schema[self.field]) not in (STRING, BINARY, NIL):
            context.refuse(context.fault(("field",), f"it is a {type_name(dtype)}, and a string or binary is needed"))
        return True

    def _reader(self) -> Reader:
        reader = settings_for_format(reader_class(self.format), self.format, self, _FormatSettings.model_fields)
        return reader.model_copy(update={"infer": "all"}) if "infer" in type(reader).model_fields else reader

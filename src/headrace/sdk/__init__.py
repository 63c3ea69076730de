"""The SDK: what the author of a step or a service imports. Headrace's own steps and connectors use it too.

Three modules add helpers: `headrace.sdk.data` for columns and types, `headrace.sdk.files` for paths, and
`headrace.sdk.formulas` for looking inside formulas and settings. The other modules of this package hold the
definitions, and are not to be imported directly. docs/plugins.md is the manual.
"""

from headrace.compute.shuffle import NotDistributableError, RemotePartitions, ShuffleContext
from headrace.compute.spill.batches import BufferedInput
from headrace.data.batch import Batch, Origin, renumbered, unite, unite_schemas_in_run
from headrace.data.errors import (
    CancelledError,
    Fault,
    FlowError,
    HeadraceError,
    Place,
    RunError,
    TransientError,
    class_name,
    counted,
    exit_in_words,
    quoted,
    reason,
    shown,
    suggest,
)
from headrace.data.types import Schema
from headrace.sdk.adding import AddsFields, IfNone
from headrace.sdk.always_on import (
    RECORD_SOURCE,
    AlwaysOnAware,
    Batching,
    CorrectsRecords,
    Grain,
    Intake,
    KeyedStateStep,
    MicroBatched,
    ReadsManyParcels,
    StreamingSource,
)
from headrace.sdk.comparisons import Comparison, ComparisonKind, as_keys, as_sort_keys
from headrace.sdk.context import Context, Level
from headrace.sdk.distributed import (
    DescribedPart,
    Distributed,
    DistributedMerge,
    DistributedSink,
    DistributedTransaction,
    OutputTask,
    Site,
)
from headrace.sdk.effects import CompleteInput, Effects, IncompleteCause, Writes
from headrace.sdk.fields import Copied, Derived, FieldUsage, Lineage, derived_from, keeping_values, passing_through
from headrace.sdk.jobs import CLASS_NAME, FAILED, Command, JobError, JobOutcome, JobRequest, Process, SettingError
from headrace.sdk.optimizable import Filtering, InputStream, Limiting, Predicate, Sorting, StreamingMerge
from headrace.sdk.rejections import (
    Refusal,
    Refusals,
    RefusedError,
    calculated,
    other_rows,
    refuse_error_clash,
    refused,
    refused_rows,
    united,
    without_refused,
)
from headrace.sdk.run_context import InputQueue, RunContext
from headrace.sdk.scans import (
    FilteredBatch,
    RecordCopying,
    RecordScannable,
    Scannable,
    ScannableReading,
    ScanRequest,
    SkippedRows,
)
from headrace.sdk.sink import ExactlyOnceSink, Sink, Transaction
from headrace.sdk.sort_keys import sort_fields, sort_keys_in
from headrace.sdk.sources import (
    DistributedReading,
    FedSource,
    IndependentReading,
    Reading,
    Slices,
    Source,
    WrongGuessError,
)
from headrace.sdk.spelling import ReadsSpelling, WritesSpelling
from headrace.sdk.step import (
    Comparing,
    DynamicGates,
    Outputs,
    RunsJobs,
    Schemas,
    Step,
    check_gate_names,
    fixed_outputs,
    recast,
)
from headrace.sdk.subflows import FlowInput, FlowOutput, SubflowStep, with_declared
from headrace.sdk.tables import TableUsage
from headrace.sdk.transforms import BatchStep, CallingStep, OptionalInputsStep, OrderedStep, State, WholeInputStep
from headrace.settings.engine import Engine
from headrace.settings.form_marks import (
    ColumnName,
    ColumnOf,
    FieldName,
    FieldOf,
    FormulaRow,
    Functions,
    SheetOf,
    SortKeyOf,
    SortKeyText,
    Suggested,
    TableName,
    TableOf,
)
from headrace.settings.reader import Key, key_name, place_of
from headrace.settings.service import OpenServices, Service, ServiceHandle
from headrace.settings.types import (
    STANDARD_STREAM,
    Cell,
    Charset,
    Code,
    Duration,
    FieldType,
    Formula,
    Mark,
    RowPath,
    RowPathOrFolder,
    Settings,
    Size,
    Template,
    TemplatePart,
)
from headrace.storage.participant import CommitRefusedError, CommitToken
from headrace.storage.staged import Files, StagedFile

__all__ = [
    "AddsFields", "AlwaysOnAware", "Batch", "BatchStep", "Batching", "BufferedInput", "CLASS_NAME", "CallingStep",
    "CancelledError", "Cell", "Charset", "Code", "ColumnName", "ColumnOf", "Command", "CommitRefusedError",
    "CommitToken", "Comparing", "Comparison", "ComparisonKind", "CompleteInput", "Context", "Copied", "CorrectsRecords",
    "Derived", "DescribedPart", "Distributed", "DistributedMerge", "DistributedReading", "DistributedSink",
    "DistributedTransaction", "Duration", "DynamicGates", "Effects", "Engine", "ExactlyOnceSink", "FAILED", "Fault",
    "FedSource", "FieldName", "FieldOf", "FieldType", "FieldUsage", "Files", "FilteredBatch", "Filtering", "FlowError",
    "FlowInput", "FlowOutput", "Formula", "FormulaRow", "Functions", "Grain", "HeadraceError", "IfNone",
    "IncompleteCause", "IndependentReading", "InputQueue", "InputStream", "Intake", "JobError", "JobOutcome",
    "JobRequest", "Key", "KeyedStateStep", "Level", "Limiting", "Lineage", "Mark", "MicroBatched",
    "NotDistributableError", "OpenServices", "OptionalInputsStep", "OrderedStep", "Origin", "OutputTask", "Outputs",
    "Place", "Predicate", "Process", "RECORD_SOURCE", "Reading", "ReadsManyParcels", "ReadsSpelling", "RecordCopying",
    "RecordScannable", "Refusal", "Refusals", "RefusedError", "RemotePartitions", "RowPath", "RowPathOrFolder",
    "RunContext", "RunError", "RunsJobs", "STANDARD_STREAM", "ScanRequest", "Scannable", "ScannableReading", "Schema",
    "Schemas", "Service", "ServiceHandle", "SettingError", "Settings", "SheetOf", "ShuffleContext", "Sink", "Site",
    "Size", "SkippedRows", "Slices", "SortKeyOf", "SortKeyText", "Sorting", "Source", "StagedFile", "State", "Step",
    "StreamingMerge", "StreamingSource", "SubflowStep", "Suggested", "TableName", "TableOf", "TableUsage", "Template",
    "TemplatePart", "Transaction", "TransientError", "WholeInputStep", "Writes", "WritesSpelling", "WrongGuessError",
    "as_keys", "as_sort_keys", "calculated", "check_gate_names", "class_name", "counted", "derived_from",
    "exit_in_words", "fixed_outputs", "keeping_values", "key_name", "other_rows", "passing_through", "place_of",
    "quoted", "reason", "recast", "refuse_error_clash", "refused", "refused_rows", "renumbered", "shown", "sort_fields",
    "sort_keys_in", "suggest", "unite", "unite_schemas_in_run", "united", "with_declared", "without_refused",
]  # fmt: skip

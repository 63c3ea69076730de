import re
from contextlib import closing
from pathlib import Path
from typing import Annotated

from pydantic import Field

from headrace.jobs.steps.per_row import PerRowStep, RowTask
from headrace.sdk import (
    AddsFields,
    Batch,
    Charset,
    Command,
    Context,
    Duration,
    FieldUsage,
    JobError,
    Mark,
    Outputs,
    Process,
    RunContext,
    RunsJobs,
    Schemas,
    Size,
    exit_in_words,
    place_of,
    refuse_error_clash,
    refused,
)
from headrace.sdk.data import LONG, STRING, repeated
from headrace.sdk.files import folder_of

_FIELDS = {"stdout": STRING, "stderr": STRING, "exit_code": LONG}
_MOST_QUOTED = 300


class RunCommand(AddsFields, PerRowStep, RunsJobs):
    """Run a program, with no shell: once, or once for each input row. It adds `stdout`, `stderr` and `exit_code`."""

    icon = "terminal-2"
    keywords = ("shell", "exec", "bash", "program", "process", "command line")
    shown_first = ("stdin", "timeout")

    command: Annotated[list[str], Mark.CODE, Mark.PART] = Field(
        min_length=1,
        description="The program and its arguments. Each of them, and any other setting, may be a formula over the "
        "row.",
        examples=["[gzip, --test, {formula: in.path}]"],
    )
    stdin: str = Field(default="", description="The text to give the program as its standard input.")
    env: dict[str, str] = Field(
        default_factory=dict,
        description="More environment variables. Unlike arguments, other users cannot see them.",
        examples=["{TOKEN: {secret: API_TOKEN}}"],
    )
    workdir: Path | None = Field(default=None, description="The program's working directory, if not this run's.")
    timeout: Duration | None = Field(default=None, gt=0, description="Stop the program after this time, as an error.")
    ok_codes: list[int] = Field(default=[0], min_length=1, description="The exit codes that count as success.")
    charset: Charset = Field(default="utf-8", description="The encoding of the program's input and output.")
    max_output: Size = Field(default=64 * 10**6, description="Stop the program, as an error, if it prints more.")
    executors: int = Field(default=1, ge=1, le=1024, description="How many programs run at once.")

    def field_usage(self, inputs: Schemas) -> FieldUsage:
        return FieldUsage(copies_others=True, has_own_error_schema=True)

    def concurrency(self) -> int:
        return self.executors

    def check(self, context: Context) -> None:
        [program, *rest] = self.fixed("command") or [""]
        if not rest and re.search(r"\s", program) and not self._program(program, context).exists():
            message = "this would be the name of one program, as there is no shell"
            hint = "Write it as a list, such as [ls, -l]. For a shell, name it: [sh, -c, ...]."
            context.refuse(context.fault(("command",), message, hint))

    def empty_outputs(self, empty: Batch, context: Context) -> dict[str, Batch]:
        super().empty_outputs(empty, context)
        if "error" in context.plan.connected:
            refuse_error_clash(empty.schema, context)
        out = self._with_result(empty, (None, None, None), context)
        return {"out": out, "error": refused(out, context, None, "")}

    def as_error(self, row: Batch, error: JobError, context: RunContext) -> Outputs:
        return super().as_error(self._with_result(row, (None, None, None), context), error, context)

    def handle(self, row: Batch, context: RunContext) -> RowTask:
        try:
            stdin = self.stdin.encode(self.charset)
        except UnicodeError:
            raise JobError(f"it cannot be written in {self.charset}", "stdin") from None
        program, *arguments = self.command
        if not program:
            raise JobError("the program's name is empty", "command")
        argv = [str(self._program(program, context)) if "/" in program else program, *arguments]
        with closing(context.jobs.execute(Command(argv, self.workdir, self.env, stdin, self.timeout))) as process:
            context.services.note_irreversible(f"What the commands of step {context.step} did cannot be taken back.")
            while not process.has_ended():
                self._check_size(process)
                yield
            self._check_size(process)
            code, why = process.exit_code(), process.why_stopped()
            stdout, stderr = process.stdout.read_bytes(), process.stderr.read_bytes().decode(self.charset, "replace")
        if why is None and code not in self.ok_codes:
            # What is left of a secret after the cut would no longer be recognised.
            tail = context.services.secrets.mask(stderr).strip()[-_MOST_QUOTED:]
            why = exit_in_words(code or 0) + (f": {tail}" if tail else "")
        try:
            text = stdout.decode(self.charset)
        except UnicodeError:
            text, why = None, why or f"what it printed is not {self.charset} text; set `charset`"
        result = self._with_result(row, (text, stderr, code), context)
        return {"out": result} if why is None else {"error": refused(result, context, None, f"{program}: {why}")}

    def _check_size(self, process: Process) -> None:
        if process.stdout.stat().st_size + process.stderr.stat().st_size > self.max_output:
            raise JobError(f"it printed more than {self.max_output:,} bytes", "max_output")

    def _program(self, name: str, context: Context) -> Path:
        return folder_of(name, place_of(("command",), context.places)) / name

    def _with_result(self, rows: Batch, values: tuple[str | None, str | None, int | None], context: Context) -> Batch:
        pairs = zip(_FIELDS.items(), values, strict=True)
        fields = {name: repeated(value, dtype, len(rows)) for (name, dtype), value in pairs}
        return self.with_added(rows, fields, context)

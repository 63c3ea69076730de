"""`headrace eval`."""

import gc
import sys
from typing import Annotated

import typer

from headrace.cli.output import EXIT_FAILED, EXIT_INVALID, AsJson, complain, print_json, print_utf8
from headrace.data.errors import FlowError


def evaluate(
    formula: Annotated[str | None, typer.Argument(help="With none, each line of standard input is one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Evaluate a formula, with the compiler that flows use."""
    from headrace.data.text import json_texts, texts
    from headrace.data.types import STRING, kind
    from headrace.flow.resolver import EvaluationError, evaluate
    from headrace.flow.settings import Formula

    gc.freeze()
    gc.enable()
    lines = (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer if line.strip())
    status = 0
    for text in lines if formula is None else [formula]:
        try:
            value = evaluate(Formula(text), {})
        except FlowError as error:
            status = max(status, EXIT_FAILED if isinstance(error, EvaluationError) else EXIT_INVALID)
            if as_json:
                print_json({"error": str(error)})
            else:
                complain(str(error))
            continue
        if as_json:
            name = "void" if value.has_nulls() else kind(value.dtype)
            print_utf8(f'{{"type": "{name}", "value": {json_texts(value)[0]}}}')
        else:
            print_utf8("nil" if value.has_nulls() else (json_texts if value.dtype == STRING else texts)(value)[0])
    raise typer.Exit(status)

"""Records what a run was called with and the subflows that it read, without any secret."""

import os
from pathlib import Path

from headrace.data.credentials import MASK, is_credential_name
from headrace.document.nodes import Node, Scalar, secrets_named, sole_entry
from headrace.jobs.arguments import SECRET_VARIABLE_PREFIX
from headrace.plan.call import Assignment
from headrace.plan.called_flow import CalledFlow
from headrace.plan.plan import Plan, RunIdentity
from headrace.state.run_folder import RunFolder
from headrace.state.run_records import RecordedCall, RunRecords, SubflowText
from headrace.state.saved_run import SavedRun


def record_flow(folder: RunFolder, flow: CalledFlow, identity: RunIdentity, plan: Plan | None) -> None:
    """Writes the records of a flow that has just been planned. A flow that was refused has no `plan`."""
    records = RunRecords(folder)
    records.write_subflows([SubflowText(*each) for each in flow.masked_subflows()])
    if (command := flow.call.command) is None:
        return
    saved, project = _without_secrets(SavedRun.of(identity, flow, plan), flow), flow.project.folder
    if command.has_other_targets:
        saved = _only_own(saved, flow)
    if (workdir := Path(saved.workdir)).is_relative_to(project):
        saved = saved._replace(workdir=str(workdir.relative_to(project)))
    options = command.capture, command.timeout, command.placement
    call = RecordedCall(saved, os.path.relpath(project, folder.state.resolve()), *options)
    if (policy := command.policy) is not None:
        call = call._replace(
            is_confined=bool(policy.why_confined),
            withheld=policy.withheld,
            has_untrusted_caller=policy.has_untrusted_caller,
        )
    records.write_call(call)


def _without_secrets(saved: SavedRun, flow: CalledFlow) -> SavedRun:
    """Also leaves out a secret that only this job's environment holds, and a password that is only passed on."""

    def is_secret(kind: str, name: str, value: Node) -> bool:
        is_passed_on = kind == "parameters" and name not in flow.parameters_used and not sole_entry(value, "secret")
        is_of_parent = any(each.startswith(SECRET_VARIABLE_PREFIX) for each in secrets_named(value))
        return is_of_parent or (is_passed_on and isinstance(value, Scalar) and is_credential_name(name))

    assignments = {}
    for kind, stored in saved.assignments.items():
        given: list[Assignment] = getattr(flow.call, kind)
        assignments[kind] = [
            [name, MASK if is_secret(kind, name, value) else kept]
            for (name, value), (_, kept) in zip(given, stored, strict=True)
        ]
    return saved._replace(assignments=assignments)


def _only_own(saved: SavedRun, flow: CalledFlow) -> SavedRun:
    """Leaves out the arguments that were meant for the other flows and scripts of the same command."""
    parameters, given = {*flow.parameters_used, *flow.project.parameter_names}, saved.assignments
    own = {
        "parameters": [each for each in given["parameters"] if each[0] in parameters],
        "overrides": [each for each in given["overrides"] if each[0].partition(".")[0] in flow.step_names],
    }
    return saved._replace(assignments=given | own)

from headrace.sdk import DynamicGates, SubflowStep


class Subflow(SubflowStep, DynamicGates):
    """Run another flow as one step. Its inner steps are counted too, as `STEP/INNER`."""

    icon = "sitemap"
    keywords = ("sub-flow", "reuse", "include", "macro", "process group")
    more_inputs = "one for each `input` step of the flow"
    more_outputs = "one for each `output` step of the flow"

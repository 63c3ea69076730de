"""The flow model, its file, parameters, checking, and the kinds of step."""

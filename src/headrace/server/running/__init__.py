"""The processes that run flows: by request, on a schedule, or for good."""

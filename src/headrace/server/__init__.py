"""The REST API, with sign-in, roles and metrics."""

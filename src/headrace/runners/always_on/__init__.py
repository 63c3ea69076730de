"""Keeps a flow running, with a durable queue on every hop."""

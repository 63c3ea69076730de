"""Runs a flow to its end on this machine."""

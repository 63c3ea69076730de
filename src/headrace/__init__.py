"""Write a dataflow as YAML, run it at Polars speed, and never lose a row."""

__version__ = "0.1.0"

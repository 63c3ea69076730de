"""The formula language and its compiler to Polars expressions."""

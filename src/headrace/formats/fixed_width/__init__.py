"""Text in which each field has its place on the line."""

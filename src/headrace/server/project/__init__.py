"""The files that the API reads and changes."""

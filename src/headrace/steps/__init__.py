"""The built-in steps: one module per step, named for its type, in a folder per palette group."""

"""The Python API. The package `headrace` lists its names, and `steps` what a package needs to add a step."""

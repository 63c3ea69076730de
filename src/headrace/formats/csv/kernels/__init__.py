"""The kernels that read and write delimited text. Only `interface` may be imported by a run: the rest import Numba."""

from headrace.kernels.library import KernelLibrary

KERNELS = ("reading.read_records", "writing.write_records")
LIBRARY = KernelLibrary(__name__)

"""The kernel that reads Avro's records. Only `interface` may be imported by a run: the rest import Numba."""

from headrace.kernels.library import KernelLibrary

KERNELS = ("reading.read_blocks",)
LIBRARY = KernelLibrary(__name__)

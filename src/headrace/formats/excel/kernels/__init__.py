"""The kernel that finds a worksheet's cells. Only `interface` may be imported by a run: the rest import Numba."""

from headrace.kernels.library import KernelLibrary

KERNELS = ("scanning.scan_cells",)
LIBRARY = KernelLibrary(__name__, uses=["headrace.formats.csv.kernels"])

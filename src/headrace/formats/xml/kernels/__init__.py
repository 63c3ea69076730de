"""The kernel that converts XML records to JSON. Only `interface` may be imported by a run: the rest import Numba."""

from headrace.kernels.library import KernelLibrary

KERNELS = ("converting.convert_records",)
LIBRARY = KernelLibrary(__name__, uses=["headrace.formats.json.kernels"])

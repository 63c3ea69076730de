"""The kernels that find and read JSON records. Only `interface` may be imported by a run: the rest import Numba."""

from headrace.kernels.library import KernelLibrary

KERNELS = ("reading.read_records", "columns.gather_texts", "tokens.find_tokens")
LIBRARY = KernelLibrary(__name__, uses=["headrace.formats.csv.kernels"])

"""Kernels: loops over raw memory that are written in Python, compiled by Numba, and cached as machine code.

Numba takes longer to import than many runs take in all, so only a child process imports it, and only once for each
user. A run loads the cached machine code with llvmlite, and calls it through ctypes, which releases the GIL.
"""

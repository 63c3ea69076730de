"""The processor that kernels are compiled for, and the loading of its machine code."""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite
import llvmlite.binding as llvm

EntryPoint = Callable[[int, int], int]

_ENTRY_POINT = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_engines: list[Any] = []
"""Each of these owns the memory of some machine code."""


def host_description() -> str:
    """Differs between any two machines that cannot run the same machine code."""
    return f"{llvmlite.__version__} {llvm.get_process_triple()} {llvm.get_host_cpu_name()} {_features()}"


def host_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), _features(), opt=3, jit=True)


def load_object_code(code: bytes, names: Iterable[str]) -> dict[str, EntryPoint]:
    _engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_machine()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return {name: _ENTRY_POINT(engine.get_function_address(name)) for name in names}


def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:
        # LLVM cannot list them on some systems, and then goes by the processor's name.
        return ""

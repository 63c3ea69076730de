"""Compiles a package's kernels: `python -m headrace.kernels.compiler PACKAGE` prints an object file in hex."""

import gc
import sys
from collections.abc import Callable
from importlib import import_module

import llvmlite.binding as llvm
import numba

from headrace.kernels.library import OUTPUT_LABEL
from headrace.kernels.machine import host_machine


def kernels_of(package: str) -> list[Callable[[int, int], int]]:
    """The functions that a package lists as `KERNELS`, each in its own module and named as `module.function`."""
    names = (name.split(".") for name in import_module(package).KERNELS)
    return [getattr(import_module(f"{package}.{module}"), function) for module, function in names]


def object_code(package: str) -> bytes:
    machine, linked = host_machine(), None
    for kernel in kernels_of(package):
        compiled = numba.cfunc("int64(int64, int64)", error_model="numpy")(kernel)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        for symbol in (*module.functions, *module.global_variables):
            if symbol.name == compiled.native_name:
                symbol.name = kernel.__name__
            elif not symbol.is_declaration:
                symbol.linkage = llvm.Linkage.internal
        if linked is None:
            linked = module
        else:
            linked.link_in(module)
    assert linked is not None, "a package has at least one kernel"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(linked, builder)
    # Code that can raise or allocate calls into Numba's runtime, which a run does not load.
    if needed := [each.name for each in linked.functions if each.is_declaration and not each.name.startswith("llvm.")]:
        raise RuntimeError(f"the kernels of {package} need {', '.join(needed)}")
    return bytes(machine.emit_object(linked))


if __name__ == "__main__":
    gc.disable()
    print(f"\n{OUTPUT_LABEL}{object_code(sys.argv[1]).hex()}")

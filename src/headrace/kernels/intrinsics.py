"""What a kernel is written with: its decorator, access to its buffers, and portable vector instructions.

Importing this module imports Numba. Memory is a raw pointer, unless `NUMBA_BOUNDSCHECK` is set: then it is an array,
and every access is checked. Numba makes a float of any mix of signed and unsigned numbers, so all numbers here are
signed, except those of the type `Bits`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import carray, config, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")
Bits = np.uint64

VECTOR = 16
"""The bytes that one vector instruction handles, on x86-64 and on Arm alike."""
MOST_INLINE = 12
"""The longest text that an Arrow view holds in itself."""

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IS_CHECKED = bool(config.BOUNDSCHECK)
_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, VECTOR)


class Memory(Protocol):
    """A buffer of bytes or of larger numbers."""

    def __getitem__(self, index: int | Bits) -> int: ...

    def __setitem__(self, index: int, value: int) -> None: ...


def inlined(function: Function) -> Function:
    """Marks a part of a kernel that is compiled into each of its callers."""
    return cast("Function", register_jitable(**_OPTIONS, forceinline=not _IS_CHECKED)(function))


def called(function: Function) -> Function:
    """Marks a part of a kernel that is compiled once, as it is large or seldom used."""
    return cast("Function", register_jitable(**_OPTIONS)(function))


def _instruction(result: type[Result]) -> Callable[[object], Callable[..., Result]]:
    """Numba's `intrinsic`, with the type of its result for mypy. Callers leave out the first parameter."""
    return cast("Callable[[object], Callable[..., Result]]", intrinsic)


@_instruction(object)
def _pointer(_typing: Any, address: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(dtype.dtype)(types.int64, dtype), generate


def _checked_memory(address: int, size: int, dtype: Any) -> Any:
    return carray(_pointer(address, dtype), size // carray(_pointer(address, dtype), 0).itemsize)


def _raw_memory(address: int, size: int, dtype: Any) -> Any:
    return _pointer(address, dtype)


memory_at: Callable[[int, int, Any], Memory] = inlined(_checked_memory if _IS_CHECKED else _raw_memory)


@inlined
def buffer(buffers: Memory, index: int, dtype: Any) -> Memory:
    """One of the buffers that the kernel was called with. `buffers` has the address and the size of each."""
    return memory_at(buffers[2 * index], buffers[2 * index + 1], dtype)


@inlined
def size_of(buffers: Memory, index: int) -> int:
    """The size of a buffer, in bytes."""
    return buffers[2 * index + 1]


def _address(context: Any, builder: Any, memory_type: Any, place: Sequence[Any], target: Any, size: int) -> Any:
    """A pointer to a `target` of `size` bytes, at a place: a buffer of bytes, and an offset in it."""
    memory, at = place
    if isinstance(memory_type, types.Array):
        array = context.make_array(memory_type)(context, builder, memory)
        for offset in (at, builder.add(at, _WORD(size - 1))):
            cgutils.do_boundscheck(context, builder, offset, array.nitems)
        memory = array.data
    return builder.bitcast(builder.gep(memory, [at]), target.as_pointer())


@_instruction(Bits)
def load_word(_typing: Any, data: Any, at: Any) -> Any:
    """Eight bytes as `Bits`, with the first byte lowest."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Sequence[Any]) -> Any:
        return builder.load(_address(context, builder, data, arguments, _WORD, 8), align=1)

    return types.uint64(data, types.int64), generate


@_instruction(object)
def store_word(_typing: Any, data: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Sequence[Any]) -> None:
        builder.store(arguments[2], _address(context, builder, data, arguments[:2], _WORD, 8), align=1)

    return types.void(data, types.int64, types.uint64), generate


@_instruction(object)
def copy_vector(_typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """Copies `VECTOR` bytes."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Sequence[Any]) -> None:
        vector = builder.load(_address(context, builder, source, arguments[2:], _BYTES, VECTOR), align=1)
        builder.store(vector, _address(context, builder, target, arguments[:2], _BYTES, VECTOR), align=1)

    return types.void(target, types.int64, source, types.int64), generate


@_instruction(Bits)
def matches(_typing: Any, data: Any, at: Any, wanted: Any) -> Any:
    """Compares `VECTOR` bytes with a tuple of byte values. The result has four bits set for each byte that is one.

    Arm has no instruction that gives one bit for each byte, and both kinds of processor can narrow bytes to half.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Sequence[Any]) -> Any:
        vector = builder.load(_address(context, builder, data, arguments[:2], _BYTES, VECTOR), align=1)
        found = ir.Constant(ir.VectorType(ir.IntType(1), VECTOR), None)
        for value in cgutils.unpack_tuple(builder, arguments[2]):
            first = builder.insert_element(ir.Constant(_BYTES, None), builder.trunc(value, _BYTE), _INT(0))
            everywhere = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, VECTOR), None))
            found = builder.or_(found, builder.icmp_unsigned("==", vector, everywhere))
        pairs = builder.bitcast(builder.sext(found, _BYTES), ir.VectorType(ir.IntType(16), VECTOR // 2))
        halves = builder.lshr(pairs, ir.Constant(pairs.type, [4] * (VECTOR // 2)))
        return builder.bitcast(builder.trunc(halves, ir.VectorType(_BYTE, VECTOR // 2)), _WORD)

    return types.uint64(data, types.int64, types.UniTuple(types.int64, len(wanted))), generate


@_instruction(int)
def trailing_zeros(_typing: Any, bits: Any) -> Any:
    """How many of the lowest bits are 0, up to 64."""
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.false_bit)


@_instruction(float)
def fused_multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded only once."""
    return types.float64(*[types.float64] * 3), lambda _, builder, __, arguments: builder.fma(*arguments)


@_instruction(int)
def bits_of(_typing: Any, number: Any) -> Any:
    """A double's 64 bits, as a signed number."""
    return types.int64(types.float64), lambda _, builder, __, arguments: builder.bitcast(arguments[0], _WORD)


@_instruction(float)
def double_of(_typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, arguments: builder.bitcast(arguments[0], ir.DoubleType())


@_instruction(object)
def prefetch(_typing: Any, address: Any) -> Any:
    """Starts to load an address into the processor's cache. The address need not be valid."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Sequence[Any]) -> None:
        signature = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], _BYTE.as_pointer()), _INT(0), _INT(3), _INT(1)])

    return types.void(types.int64), generate


@inlined
def first_match(data: Memory, at: int, wanted: tuple[int, ...]) -> int:
    """The offset of the next byte that is one of `wanted`. There must be one, with `VECTOR` bytes after it."""
    while True:
        found = matches(data, at, wanted)
        if found:
            return at + (trailing_zeros(found) >> 2)
        at += VECTOR


@inlined
def copy_bytes(target: Memory, at: int, source: Memory, start: int, stop: int) -> int:
    """Copies `source[start:stop]`, and returns where it ends. Both buffers need `2 * VECTOR` bytes to spare."""
    done = 0
    while True:
        copy_vector(target, at + done, source, start + done)
        copy_vector(target, at + done + VECTOR, source, start + done + VECTOR)
        done += 2 * VECTOR
        if done >= stop - start:
            return at + stop - start


@inlined
def view_words(text: Memory, start: int, size: int, number: int, offset: int) -> tuple[int, int]:
    """A text's Arrow view: its length and four bytes, then eight more or else its buffer's number and its offset."""
    # Two shifts, as one of 64 bits is undefined.
    first, second = Bits(4 * min(size, 4)), Bits(4 * min(max(size - 4, 0), 8))
    prefix = int(np.int64(load_word(text, start) & ~(~Bits(0) << first << first)))
    rest = int(np.int64(load_word(text, start + 4) & ~(~Bits(0) << second << second)))
    return size | prefix << 32, rest if size <= MOST_INLINE else number | offset << 32

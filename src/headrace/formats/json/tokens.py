"""Finds the brackets and commas that lie between JSON records."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.formats.json.kernels import LIBRARY
from headrace.formats.json.kernels import interface as api
from headrace.kernels.library import Kernels

Offsets = NDArray[np.int64]

_IS_TOKEN = np.zeros(256, np.bool_)
_IS_TOKEN[list(b'"[]{},')] = True
_STEPS = np.zeros(256, np.int64)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1

LEAST_COMPILED_BYTES = 2**12


class Tokens(NamedTuple):
    """The brackets and commas outside strings. Of those that leave a depth above 1, only the last is certain."""

    offsets: Offsets
    depths: Offsets
    """The nesting depth after each token."""
    is_comma: NDArray[np.bool_]

    def up_to_close(self) -> "Tokens":
        """The tokens up to and including the first that returns to depth 0."""
        closers = np.flatnonzero(self.depths <= 0)
        stop = closers[0] + 1 if len(closers) else None
        return Tokens(self.offsets[:stop], self.depths[:stop], self.is_comma[:stop])


def tokens_in(data: bytes, offset: int, depth: int) -> Tokens:
    """The tokens of a block that starts outside any string, at this offset and this depth."""
    kernels = LIBRARY.for_work(len(data)) if len(data) >= LEAST_COMPILED_BYTES else None
    places, depths = _all_tokens(data, depth) if kernels is None else _outer_tokens(data, depth, kernels)
    return Tokens(places + offset, depths, np.frombuffer(data, np.uint8)[places] == ord(","))


def _all_tokens(data: bytes, depth: int) -> tuple[Offsets, Offsets]:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(data, np.uint8)
    places = np.flatnonzero(_IS_TOKEN.take(codes))
    is_quote = codes[places] == ord('"')
    places = places[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    return places, np.cumsum(_STEPS[codes[places]]) + depth


def _outer_tokens(data: bytes, depth: int, kernels: Kernels) -> tuple[Offsets, Offsets]:
    from headrace.kernels import buffers

    arguments, room = buffers.Buffers(api.TOKEN_BUFFERS), len(data) // 16
    arguments[api.DEPTH], arguments[api.BLOCK] = buffers.words([depth]), buffers.with_slack(data, len(data), api.SLACK)
    while True:
        arguments[api.OFFSETS] = places = buffers.allocate(room + 1, np.int64)
        arguments[api.DEPTHS] = depths = buffers.allocate(room + 1, np.int64)
        if (count := arguments.call(kernels["find_tokens"])) <= room:
            return places[:count], depths[:count]
        room = count

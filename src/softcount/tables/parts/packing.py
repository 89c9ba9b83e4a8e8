"""Encoded rows as bytes and back, without copying a cell. Only for what this program made."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from softcount.threads import SERIAL, Threads


class _Packer(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return "threads" if isinstance(value, Threads) and value is not SERIAL else None

    def reducer_override(self, value: Any) -> Any:
        """Keep a view a view. Blocks are views of their rows, which pickle would store again."""
        if type(value) is not np.ndarray or type(value.base) is not np.ndarray:
            return NotImplemented
        base = value.base
        if not (value.size and base.flags.c_contiguous) or base.dtype.kind not in "biuf":
            return NotImplemented
        offset = value.ctypes.data - base.ctypes.data
        return _view, (base, offset, value.shape, value.strides, value.dtype, value.flags.writeable)


def _view(base: Any, offset: int, shape: Any, strides: Any, dtype: Any, writeable: bool) -> Any:
    view = np.ndarray(shape, dtype, base, offset, strides)
    view.flags.writeable &= writeable
    return view


def packed(value: Any) -> list[memoryview]:
    """Give a description of the value, and then the memory of each of its arrays."""
    head = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _Packer(head, 5, buffer_callback=buffers.append).dump(value)
    return [head.getbuffer(), *(buffer.raw() for buffer in buffers)]


class _Unpacker(pickle.Unpickler):
    threads: Threads

    def persistent_load(self, _: Any) -> Threads:
        return self.threads


def unpacked(buffers: Sequence[Any], threads: Threads = SERIAL) -> Any:
    """Rebuild a value on its buffers, with these threads in place of those that it had."""
    unpacker = _Unpacker(io.BytesIO(buffers[0]), buffers=buffers[1:])
    unpacker.threads = threads
    return unpacker.load()

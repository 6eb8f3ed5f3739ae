"""The one pool of native threads, which serves every caller."""

from __future__ import annotations

import ctypes
import os
import signal
import threading
from functools import cache

import numpy as np

from tensorlet.compiler.native import code, frames
from tensorlet.compiler.target import Target
from tensorlet.core import errors

MOST_THREADS = 256
_STACK_BYTES = 8 << 20


def _driver_text(target: Target) -> str:
    from tensorlet.compiler.native import driver

    return driver.text(target)


def _check_object_layout() -> None:
    array = np.zeros(2)
    holder = (array,)

    def word(address: int, index: int) -> int:
        return ctypes.c_int64.from_address(address + 8 * index).value

    found = (
        word(id(holder), frames.TUPLE_ITEMS),
        word(id(array), frames.ARRAY_DATA),
        word(id(array), frames.ARRAY_FLAGS) & 0xFFFF,
    )
    if found != (id(array), array.ctypes.data, array.flags.num & 0xFFFF):
        raise errors.UnimplementedError(
            "Compiled kernels need CPython's and NumPy's usual object layout. Call tf.config.optimizer.set_jit(False)."
        )


class Pool:
    def __init__(self, target: Target) -> None:
        _check_object_layout()
        self._libc = ctypes.CDLL(None)
        name = code.name_of("driver", target)
        [library] = (
            code.load([name], {name: lambda: _driver_text(target)}, target, 1, ("run", "worker")) or {}
        ).values()
        library.keep_for_ever()
        self._library = library
        #: Takes a tuple of the frame and the arguments, and releases the GIL.
        self.run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object)(library["run"])
        # Never freed, since the threads are never joined.
        count = frames.SLOTS + MOST_THREADS * frames.LINE
        self._libc.aligned_alloc.restype = ctypes.c_void_p
        self.address: int = self._libc.aligned_alloc(ctypes.c_size_t(128), ctypes.c_size_t(count * 8))
        self._words = np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(self.address))
        self._reset()
        os.register_at_fork(after_in_child=self._restart)

    def _at(self, word: int) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.address + 8 * word)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._words[:] = 0
        self._words[frames.THREADS] = 1
        self._libc.pthread_mutex_init(self._at(frames.MUTEX), None)
        self._libc.pthread_cond_init(self._at(frames.CONDITION), None)

    def _restart(self) -> None:
        threads = int(self._words[frames.THREADS])
        self._reset()
        self.grow(threads)

    def grow(self, threads: int) -> None:
        """Starts threads until there are this many, counting the caller. If the system refuses, fewer do."""
        with self._lock:
            attributes = (ctypes.c_int64 * 16)()
            self._libc.pthread_attr_init(attributes)
            self._libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_STACK_BYTES))
            # Signals are for the program's own threads.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                for number in range(self._words[frames.THREADS], min(threads, MOST_THREADS)):
                    slot = frames.SLOTS + number * frames.LINE
                    self._words[[slot + frames.SLOT_POOL, slot + frames.SLOT_NUMBER]] = self.address, number
                    worker = ctypes.c_void_p(self._library["worker"])
                    if self._libc.pthread_create(
                        ctypes.byref(ctypes.c_void_p()), attributes, worker, self._at(slot)
                    ):
                        break
                    self._words[frames.THREADS] = number + 1
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                self._libc.pthread_attr_destroy(attributes)


_making = threading.Lock()
_pools: list[Pool] = []


def pool(target: Target) -> Pool:
    with _making:
        if not _pools:
            _pools.append(Pool(target))
    return _pools[0]


def _quota() -> float:
    """The CPUs' worth of time that the cgroup allows."""
    for paths in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            fields = []
            for path in paths:
                with open(os.path.join("/sys/fs/cgroup", path), encoding="ascii") as file:
                    fields += file.read().split()
            quota, period = map(int, fields)
        except (OSError, ValueError):
            continue
        if quota > 0:
            return quota / period
    return MOST_THREADS


@cache
def available_threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(allowed, _quota())))

"""Graph optimizers that are written in C."""

from __future__ import annotations

import ctypes
from typing import Any

from tensorlet.capi import callbacks, values
from tensorlet.capi.callbacks import STATUS
from tensorlet.core import errors
from tensorlet.extend.graph_optimizers import register_graph_optimizer

_VERSION = (0, 0, 1)
_OFF = 1
#: The places, among TP_OptimizerConfigs' switches, of the passes that tensorlet has.
_SWITCHES = {"constant_folding": 6, "remapping": 13}
_HEAD = (("struct_size", ctypes.c_size_t), ("extension", ctypes.c_void_p))


class _Configs(ctypes.Structure):
    _fields_ = (*_HEAD, ("switches", ctypes.c_int * 19))


class _Optimizer(ctypes.Structure):
    _fields_ = (*_HEAD, *callbacks.pointers("create optimize destroy"))


class _Registration(ctypes.Structure):
    _fields_ = (
        *_HEAD,
        ("version", ctypes.c_int32 * 3),
        ("device_type", ctypes.c_char_p),
        ("configs", ctypes.POINTER(_Configs)),
        ("optimizer", ctypes.POINTER(_Optimizer)),
    )


def register(entry: int, name: str) -> None:
    """Calls a plug-in's TF_InitGraph, and registers what it describes."""
    configs, optimizer = _Configs(ctypes.sizeof(_Configs)), _Optimizer(ctypes.sizeof(_Optimizer))
    pointers = ctypes.pointer(configs), ctypes.pointer(optimizer)
    params = _Registration(ctypes.sizeof(_Registration), None, _VERSION, None, *pointers)
    callbacks.call(entry, ctypes.byref(params), STATUS)
    needed = {
        "struct_size": params.struct_size and configs.struct_size and optimizer.struct_size,
        "device_type": params.device_type,
        "optimize_func": optimizer.optimize,
    }
    if missing := [field for field, value in needed.items() if not value]:
        raise errors.FailedPreconditionError(f"The graph optimizer {name} must set '{missing[0]}'.")

    def optimize(item: Any) -> bytes:
        state = callbacks.call(optimizer.create, result=ctypes.c_void_p) if optimizer.create else None
        try:
            with callbacks.buffer(item.graph_def.SerializeToString()) as given, callbacks.buffer() as result:
                callbacks.call(
                    optimizer.optimize, state, ctypes.byref(given), id(item), ctypes.byref(result), STATUS
                )
                return values.bytes_at(result.data, result.length)
        finally:
            if optimizer.destroy:
                callbacks.call(optimizer.destroy, state)

    switched_off = [option for option, place in _SWITCHES.items() if configs.switches[place] == _OFF]
    register_graph_optimizer(values.text_of(params.device_type), optimize, name=name, switch_off=switched_off)

"""The CuPy adapter's own logic, on NumPy dressed as CuPy. This says nothing of CuPy itself or of a card."""

import runpy
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from oracle import rand

import tensorlet as tf
from tensorlet.formats.dlpack import Memory
from tensorlet.ops.array.scattering import scatter_combine


class CudaError(RuntimeError):
    def __init__(self, status):
        self.status = status


def no_driver():
    raise CudaError(35)


def atomic(ufunc):
    def at(array, rows, updates):
        assert array.dtype.name in ("int32", "uint32", "uint64", "float32", "float64")
        ufunc.at(array, rows, updates)

    return SimpleNamespace(at=at)


@pytest.fixture
def backend(monkeypatch):
    cuda = SimpleNamespace(
        runtime=SimpleNamespace(CUDARuntimeError=CudaError, is_hip=False, getDeviceCount=no_driver),
        driver=SimpleNamespace(CUDADriverError=CudaError),
        Device=nullcontext,
        Stream=SimpleNamespace(null=nullcontext()),
        UnownedMemory=lambda *arguments: arguments,
        MemoryPointer=lambda *arguments: arguments,
    )
    changed = {"add": atomic(np.add), "minimum": atomic(np.fmin), "maximum": atomic(np.fmax), "cuda": cuda}
    monkeypatch.setitem(
        sys.modules, "cupy", SimpleNamespace(**vars(np) | changed | {"ndarray": lambda *a: a})
    )
    monkeypatch.delitem(sys.modules, name := "tensorlet.runtime.devices.gpu.cupy_backend", raising=False)
    return runpy.run_module(name)["CupyBackend"](0)


def test_no_driver_means_no_cards(backend):
    assert backend.count() == 0


@pytest.mark.parametrize(("status", "kind"), [(2, MemoryError), (700, tf.errors.InternalError)])
def test_cuda_errors(backend, status, kind):
    with pytest.raises(kind), backend.activated():
        raise CudaError(status)


@pytest.mark.parametrize("how", ["add", "min", "max"])
def test_scatter_takes_every_dtype(backend, how):
    for dtype in ["bool", "int8", "uint16", "int32", "int64", "float32", *["complex64"] * (how == "add")]:
        target, rows, updates = rand(3, 2, dtype=dtype), np.array([2, 0, 2, 2]), rand(4, 2, dtype=dtype)
        if dtype == "float32":
            updates[2, 1] = np.nan
        with np.errstate(invalid="ignore"):
            wanted = scatter_combine(how, target, rows, updates)
        np.testing.assert_array_equal(backend.scatter(how, target, rows, updates), wanted, strict=True)


def test_running_products(backend):
    x = rand(2, 3)
    got = backend.library.cumulative_prod(x, axis=1, include_initial=True)
    np.testing.assert_array_equal(got, np.cumulative_prod(x, axis=1, include_initial=True), strict=True)


def test_a_view_spans_memory_that_runs_backwards(backend):
    _, _, pointer, strides = backend.view(Memory(1000, (2, 3), tf.float32, "owner", (-3, 1)))
    assert (pointer, strides) == (((988, 24, "owner", 0), 12), (-12, 4))

"""The short way into a graph function, for an eager call whose arguments are all tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.core.tensor import EagerTensor

_CACHE_LIMIT = 1024


class QuickCalls:
    """Remembers, by the dtypes, shapes and keywords of a call, how to run it on bare arrays.

    A subclass says which `ConcreteFunction` a call means, and with which flat tensors, in `_resolve`.
    """

    #: Set to send every call to `_call`.
    _bypass = False
    _quick: dict[tuple[Any, ...], Callable[..., Any]]

    def _resolve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
        raise NotImplementedError

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        concrete, tensors = self._resolve(args, kwargs)
        return concrete.call_flat(tensors)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.handler is not None or state.recorders or self._bypass:
            return self._call(args, kwargs)
        key: tuple[Any, ...] = (*kwargs,)
        arrays = []
        for tensor in (*args, *kwargs.values()) if key else args:
            if type(tensor) is not EagerTensor:
                return self._call(args, kwargs)
            array = tensor._array
            arrays.append(array)
            key += (tensor.dtype, array.shape)
        run = self._quick.get(key)
        return self._learn(key, args, kwargs) if run is None else run(*arrays)

    def _learn(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Fresh tensors show where each argument goes, even if one was passed twice.
        given = [EagerTensor(tensor._array, tensor.dtype) for tensor in (*args, *kwargs.values())]
        concrete, tensors = self._resolve(tuple(given[: len(args)]), dict(zip(kwargs, given[len(args) :])))
        places = {id(tensor): index for index, tensor in enumerate(given)}
        order = [places.get(id(tensor)) for tensor in tensors]
        if None not in order and concrete.on_arrays is not None:
            if len(self._quick) >= _CACHE_LIMIT:
                self._quick.clear()
            self._quick[key] = _reordered(concrete.on_arrays, order, len(given))
        return concrete.call_flat(tensors)


def _reordered(run: Callable[..., Any], order: Sequence[Any], count: int) -> Callable[..., Any]:
    if order == list(range(count)):
        return run
    return lambda *arrays: run(*map(arrays.__getitem__, order))

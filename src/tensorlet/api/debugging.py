"""`tf.debugging`: checks that run with the program, and sooner where the answer is known while tracing."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_matching, convert_to_tensor
from tensorlet.core.dispatch import executing_eagerly, using
from tensorlet.core.registry import raw
from tensorlet.core.tensor import EagerTensor, Tensor
from tensorlet.graph import scopes


def Assert(condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None) -> Any:
    """Raises InvalidArgumentError, with the first `summarize` elements of each item of `data`, unless it holds."""
    return raw.Assert(condition, list(data) or [""], summarize=summarize, name=name)


def _all(condition: Any) -> Any:
    return condition if condition._shape == () else raw.All(raw.Reshape(condition, (-1,)), 0)


def _check(condition: Any, data: Sequence[Any], summarize: int | None, name: str | None) -> Any:
    """Asserts every element. What is known to fail fails now, even while tracing."""
    known = condition._fact.value
    if known is None:
        return Assert(_all(condition), data, summarize, name)
    if known.all():
        return None if executing_eagerly() else raw.NoOp(name=name)
    shown = [EagerTensor(item._fact.value, item.dtype) if _is_known(item) else item for item in data]
    with using(handler=None, recorders=()):
        return Assert(False, [item for item in shown if not hasattr(item, "op")], summarize)


def _is_known(item: Any) -> bool:
    return isinstance(item, Tensor) and item._fact.value is not None


def _heading(message: Any, text: str) -> list[Any]:
    return [text] if message is None else [message, text]


def _comparison(symbol: str, op: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A check of two tensors, in its present form and in TF1's."""

    def legacy(
        x: Any, y: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
    ) -> Any:
        x, y = convert_matching([x, y])
        shown = ["x =", x, "y =", y] if data is None else data
        heading = _heading(message, f"Condition x {symbol} y did not hold element-wise:")
        return _check(getattr(raw, op)(x, y), [*heading, *shown], summarize, name)

    def check(
        x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
    ) -> Any:
        return legacy(x, y, None, summarize, message, name)

    check.__doc__ = legacy.__doc__ = f"Raises InvalidArgumentError unless `x {symbol} y` for every element."
    return check, legacy


def _sign(symbol: str, op: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def legacy(x: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None) -> Any:
        x = convert_to_tensor(x)
        heading = _heading(message, f"Condition x {symbol} 0 did not hold element-wise:")
        return _check(
            getattr(raw, op)(x, 0), [*heading, *(["x =", x] if data is None else data)], summarize, name
        )

    def check(x: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> Any:
        return legacy(x, None, summarize, message, name)

    check.__doc__ = legacy.__doc__ = f"Raises InvalidArgumentError unless `x {symbol} 0` for every element."
    return check, legacy


assert_equal, legacy_assert_equal = _comparison("==", "Equal")
assert_less, legacy_assert_less = _comparison("<", "Less")
assert_less_equal, legacy_assert_less_equal = _comparison("<=", "LessEqual")
assert_greater, legacy_assert_greater = _comparison(">", "Greater")
assert_greater_equal, legacy_assert_greater_equal = _comparison(">=", "GreaterEqual")
_, legacy_assert_none_equal = _comparison("!=", "NotEqual")
assert_positive, legacy_assert_positive = _sign(">", "Greater")
assert_negative, legacy_assert_negative = _sign("<", "Less")
assert_non_negative, legacy_assert_non_negative = _sign(">=", "GreaterEqual")
assert_non_positive, legacy_assert_non_positive = _sign("<=", "LessEqual")


def assert_none_equal(
    x: Any, y: Any, summarize: Any = None, message: Any = None, name: str | None = None
) -> Any:
    """Raises InvalidArgumentError unless `x != y` for every element."""
    return legacy_assert_none_equal(x, y, None, summarize, message, name)


def legacy_assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """`tf.debugging.assert_near`, with the data to show."""
    x, y = convert_matching([x, y])
    if x.dtype.kind not in ("float", "complex"):
        raise ValueError(f"assert_near compares floating and complex tensors, not {x.dtype.name}.")
    real = x.dtype.real_dtype
    usual = 10 * float(real.float_info.eps)
    rtol, atol = (convert_to_tensor(usual if given is None else given, real) for given in (rtol, atol))
    heading = _heading(message, "x and y are not equal to the tolerance:")
    shown = ["rtol =", rtol, "atol =", atol, "x =", x, "y =", y] if data is None else data
    return _check(abs(x - y) <= atol + rtol * abs(y), [*heading, *shown], summarize, name)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: Any = None,
    name: Any = None,
) -> Any:
    """Raises InvalidArgumentError unless `|x - y| <= atol + rtol * |y|`. Both default to ten epsilons."""
    return legacy_assert_near(x, y, rtol, atol, None, summarize, message, name)


def _prefix(message: Any) -> str:
    return f"{message}. " if message else ""


def _as_shaped(x: Any) -> Any:
    return x if hasattr(x, "dense_shape") else convert_to_tensor(x)


def _shape_of(x: Any) -> Any:
    return raw.Cast(x.dense_shape, DstT=dtypes.int32) if hasattr(x, "dense_shape") else raw.Shape(x)


def _check_rank(x: Any, ranks: Iterable[Any], relation: Any, wording: str, *options: Any) -> Any:
    data, summarize, message, name = options
    x, ranks = _as_shaped(x), [convert_to_tensor(rank, dtype_hint=dtypes.int32) for rank in ranks]
    if any(rank.dtype is not dtypes.int32 for rank in ranks):
        raise TypeError("A rank must be an int32.")
    if any(rank._shape not in ((), None) for rank in ranks):
        raise ValueError("A rank must be a scalar.")
    known = [rank._fact.value for rank in ranks]
    if x.shape.rank is not None and all(rank is not None for rank in known):
        if not any(relation(x.shape.rank, rank) for rank in known):
            raise ValueError(
                f"{_prefix(message)}The tensor must have rank {wording}{' or '.join(map(str, known))}. "
                f"Received rank {x.shape.rank}, shape {x.shape}."
            )
        return raw.NoOp(name=name)
    shape = _shape_of(x)
    holds = raw.Any(relation(raw.Size(shape), raw.Pack(ranks)), 0)
    shown = [f"{_prefix(message)}The tensor must have rank {wording}", *ranks, "Received shape:", shape]
    return Assert(holds, shown if data is None else data, summarize, name)


def legacy_assert_rank(
    x: Any, rank: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> Any:
    """`tf.debugging.assert_rank`, with the data to show."""
    return _check_rank(x, [rank], _equal, "", data, summarize, message, name)


def legacy_assert_rank_at_least(
    x: Any, rank: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> Any:
    """`tf.debugging.assert_rank_at_least`, with the data to show."""
    return _check_rank(x, [rank], operator.ge, "at least ", data, summarize, message, name)


def legacy_assert_rank_in(
    x: Any, ranks: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> Any:
    """`tf.debugging.assert_rank_in`, with the data to show."""
    return _check_rank(x, ranks, _equal, "", data, summarize, message, name)


def _equal(first: Any, second: Any) -> Any:
    return raw.Equal(first, second) if isinstance(first, Tensor) else first == second


def assert_rank(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    """Checks a tensor's rank. Raises ValueError if it is known to be wrong, and else checks as the graph runs."""
    return legacy_assert_rank(x, rank, message=message, name=name)


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    """Like `assert_rank`, for this rank or a higher one."""
    return legacy_assert_rank_at_least(x, rank, message=message, name=name)


def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: str | None = None) -> Any:
    """Like `assert_rank`, for any of these ranks."""
    return legacy_assert_rank_in(x, ranks, message=message, name=name)


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> Any:
    """Checks (tensor, sizes) pairs. A size is a number, a name that must mean one number throughout, or None.

    `...` or "*" first stands for any leading axes, and a scalar counts as having the shape (1,).
    """
    named: dict[Any, Any] = {}
    checks = []
    for index, (x, wanted) in enumerate(shapes.items() if isinstance(shapes, dict) else shapes):
        if wanted is None:
            continue
        x, sizes = _as_shaped(x), list(wanted)
        is_open = [size is ... or (isinstance(size, str) and size == "*") for size in sizes]
        if any(is_open[1:]):
            raise ValueError(
                f"{_prefix(message)}`...` and '*' can only come first in a shape, not in {wanted}."
            )
        sizes = sizes[1:] if any(is_open) else sizes or [1]
        ranks = [len(sizes)] if len(sizes) > 1 else [0] if any(is_open) else [0, 1]
        relation, wording = (operator.ge, "at least ") if any(is_open) else (_equal, "")
        checks.append(_check_rank(x, ranks, relation, wording, data, summarize, message, None))
        static = x.shape.plain if x.shape.rank != 0 else (1,)
        for axis, size in enumerate(sizes, -len(sizes)):
            if size is None or (isinstance(size, str) and size == "."):
                continue
            actual = static[axis] if static else None
            with scopes.control_dependencies(checks[-1:]):
                actual = raw.ConcatV2([[1], _shape_of(x)], 0)[axis] if actual is None else actual
            if isinstance(size, int | np.integer | Tensor) or (isinstance(size, str) and size.isdigit()):
                expected = size if isinstance(size, Tensor) else int(size)
            else:
                expected = named.setdefault(size, actual)
            text = f"{_prefix(message)}Axis {axis % len(sizes)} of tensor {index} ({size!r}) must have size"
            if not isinstance(actual, int) or not isinstance(expected, int):
                shown = [text, expected, "Received shape:", _shape_of(x)] if data is None else data
                checks.append(Assert(raw.Equal(actual, expected), shown, summarize))
            elif actual != expected:
                raise ValueError(f"{text} {expected}. Received size {actual}, shape {x.shape}.")
    with scopes.control_dependencies(checks):
        return raw.NoOp(name=name)


def legacy_assert_scalar(tensor: Any, name: str | None = None, message: Any = None) -> Any:
    """Gives the tensor, or raises ValueError unless it is known to be a scalar."""
    tensor = convert_to_tensor(tensor, name=name)
    if tensor._shape != ():
        raise ValueError(f"{_prefix(message)}Expected a scalar, but the shape is {tensor.shape}.")
    return tensor


def assert_scalar(tensor: Any, message: Any = None, name: str | None = None) -> None:
    """Raises ValueError unless a tensor is known to be a scalar."""
    legacy_assert_scalar(tensor, name, message)


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> Any:
    """Raises TypeError unless a tensor has this dtype."""
    found = (tensor if hasattr(tensor, "_type_spec") else convert_to_tensor(tensor)).dtype
    if found.base_dtype is not dtypes.as_dtype(tf_type):
        raise TypeError(
            f"{_prefix(message)}The tensor must be of type {dtypes.as_dtype(tf_type)!r}, not {found!r}."
        )
    return raw.NoOp(name=name)


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> Any:
    """Raises TypeError unless a tensor has an integer dtype."""
    found = convert_to_tensor(x).dtype
    if not found.is_integer:
        raise TypeError(f"{_prefix(message)}The tensor must be of an integer type, not {found!r}.")
    return raw.NoOp(name=name)


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> Any:
    """The floating dtype that all the tensors share, float32 if there is none. Raises ValueError otherwise."""
    found = {tensor.dtype.base_dtype for tensor in tensors or () if tensor is not None}
    found = (found | {dtypes.as_dtype(dtype)} if dtype else found) or {dtypes.float32}
    if len(found) > 1 or not next(iter(found)).is_floating:
        raise ValueError(
            f"Expected one floating dtype, but got {', '.join(sorted(item.name for item in found))}."
        )
    return found.pop()


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError for what is not iterable, and for a tensor, an array or a string."""
    if (
        isinstance(values, Tensor | np.ndarray | str | bytes)
        or hasattr(values, "dense_shape")
        or not hasattr(values, "__iter__")
    ):
        raise TypeError(f"Expected a list or another plain iterable, not a {type(values).__name__}.")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether a value is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.kind in (
        "float",
        "complex",
        "int",
        "uint",
        "quantized",
    )


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Any:
    """Gives the tensor, or raises InvalidArgumentError if it holds a NaN or an infinity."""
    return raw.CheckNumerics(x, message=message, name=name)


def verify_tensor_all_finite(
    t: Any = None, msg: Any = None, name: Any = None, x: Any = None, message: Any = None
) -> Any:
    """`assert_all_finite`, under TF1's argument names."""
    return assert_all_finite(t if x is None else x, msg if message is None else message, name)


def disable_traceback_filtering() -> None:
    """Does nothing, as tracebacks are always shown whole."""


def enable_traceback_filtering() -> None:
    """Does nothing, as tracebacks are always shown whole."""


def is_traceback_filtering_enabled() -> bool:
    """False: tracebacks are always shown whole."""
    return False

"""TensorFlow 1's initializers, which hold a dtype and whose seed is an op seed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.api.random import initializers
from tensorlet.core import dtypes
from tensorlet.core.conversion import constant
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import raw


class _Legacy(initializers.Initializer):
    _repeats = False

    def __init__(self, dtype: Any = dtypes.float32, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Any:
        if partition_info is None:
            return super().__call__(shape, dtype)
        dtype = dtypes.as_dtype(self.dtype if dtype is None else dtype).base_dtype
        return self._make_part(
            tuple(shape), dtype, tuple(partition_info.full_shape), partition_info.var_offset
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "dtype": self.dtype.name}


class Zeros(_Legacy, initializers.Zeros):
    """All zeros."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)


class Ones(_Legacy, initializers.Ones):
    """All ones."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)


class Constant(_Legacy, initializers.Constant):
    """One value everywhere, or as many values as the shape holds."""

    def __init__(self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False) -> None:
        super().__init__(dtype, value)
        self._verify_shape = verify_shape

    def _make(self, shape: Any, dtype: DType) -> Any:
        if self._verify_shape and (own := constant(self.value, dtype).shape) != shape:
            raise TypeError(f"Expected a value of shape {shape}, not {own}.")
        return super()._make(shape, dtype)

    def _make_part(self, shape: Any, dtype: DType, whole: Any, offset: Any) -> Any:
        if np.size(self.value) == math.prod(whole):
            return raw.Slice(self._make(whole, dtype), offset, shape)
        return self._make(shape, dtype)


class RandomUniform(_Legacy, initializers.RandomUniform):
    """Values spread evenly over `[minval, maxval)`."""

    def __init__(
        self, minval: Any = 0.0, maxval: Any = None, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype, minval, maxval, seed)


class RandomNormal(_Legacy, initializers.RandomNormal):
    """Normally distributed values."""

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype, mean, stddev, seed)


class TruncatedNormal(RandomNormal):
    """Normally distributed values within two deviations of the mean."""

    _distribution = "truncated_normal"


class VarianceScaling(_Legacy, initializers.VarianceScaling):
    """Values whose variance is `scale` over a kernel's number of inputs, of outputs, or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(dtype, scale, mode, distribution, seed)


class GlorotUniform(_Legacy, initializers.GlorotUniform):
    """Uniform, with a variance of 2 / (inputs + outputs)."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype, seed)


class GlorotNormal(GlorotUniform):
    """Truncated normal, with a variance of 2 / (inputs + outputs)."""

    _settings = initializers.GlorotNormal._settings


class UniformUnitScaling(_Legacy):
    """Uniform, with a variance of `factor` squared over the number of inputs."""

    _arguments = ("factor", "seed")

    def __init__(self, factor: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)
        self.factor, self.seed = factor, seed

    def _make(self, shape: Any, dtype: DType) -> Any:
        return self._make_part(shape, dtype, shape, ())

    def _make_part(self, shape: Any, dtype: DType, whole: Any, offset: Any) -> Any:
        limit = self.factor * math.sqrt(3 / max(math.prod(whole[:-1]), 1))
        return self._draw("uniform", shape, -limit, limit, dtype)


class Orthogonal(_Legacy, initializers.Orthogonal):
    """A random matrix with orthonormal rows or columns, times `gain`."""

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype, gain, seed)


class Identity(_Legacy, initializers.Identity):
    """The identity matrix, times `gain`."""

    def __init__(self, gain: float = 1.0, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype, gain)

    def _make_part(self, shape: Any, dtype: DType, whole: Any, offset: Any) -> Any:
        return raw.Slice(self._make(whole, dtype), offset, shape)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform, with a variance of 2 / inputs."""
    return VarianceScaling(*initializers.HeUniform._settings, seed)


def he_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal, with a variance of 2 / inputs."""
    return VarianceScaling(*initializers.HeNormal._settings, seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform, with a variance of 1 / inputs."""
    return VarianceScaling(*initializers.LecunUniform._settings, seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal, with a variance of 1 / inputs."""
    return VarianceScaling(*initializers.LecunNormal._settings, seed)

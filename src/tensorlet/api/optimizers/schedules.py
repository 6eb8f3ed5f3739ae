"""Learning rates that depend on the step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw


def _float(value: Any) -> Any:
    return raw.Cast(value, DstT=dtypes.float32)


class LearningRateSchedule:
    """A subclass is called with the optimizer's number of iterations, and returns the learning rate."""

    def __call__(self, step: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, step).")

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> LearningRateSchedule:
        return cls(**config)


class _Decay(LearningRateSchedule):
    def __init__(self, initial_learning_rate: float, decay_steps: int, name: str) -> None:
        if decay_steps <= 0:
            raise ValueError(f"`decay_steps` must be positive, but is {decay_steps}.")
        self.initial_learning_rate, self.decay_steps, self.name = initial_learning_rate, decay_steps, name


class ExponentialDecay(_Decay):
    """Multiplies the rate by `decay_rate` over every `decay_steps`: smoothly, or with `staircase` at once."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int,
        decay_rate: float,
        staircase: bool = False,
        name: str = "ExponentialDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.decay_rate, self.staircase = decay_rate, staircase

    def _periods(self, step: Any) -> Any:
        periods = _float(step) / self.decay_steps
        return raw.Floor(periods) if self.staircase else periods

    def __call__(self, step: Any) -> Any:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step)


class InverseTimeDecay(ExponentialDecay):
    """Divides the rate by one plus `decay_rate` for every `decay_steps`."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int,
        decay_rate: float,
        staircase: bool = False,
        name: str = "InverseTimeDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, decay_rate, staircase, name)

    def __call__(self, step: Any) -> Any:
        return self.initial_learning_rate / (1 + self.decay_rate * self._periods(step))


class PolynomialDecay(_Decay):
    """Falls to `end_learning_rate` over `decay_steps`. With `cycle`, the end moves on whenever it is reached."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        name: str = "PolynomialDecay",
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.end_learning_rate, self.power, self.cycle = end_learning_rate, power, cycle

    def __call__(self, step: Any) -> Any:
        done = _float(step) / self.decay_steps
        done = done / raw.Maximum(raw.Ceil(done), 1) if self.cycle else raw.Minimum(done, 1)
        return (self.initial_learning_rate - self.end_learning_rate) * (
            1 - done
        ) ** self.power + self.end_learning_rate


class CosineDecay(_Decay):
    """Rises in a line to `warmup_target`, if there is one, and then falls along half a cosine to `alpha` of it."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int,
        alpha: float = 0.0,
        name: str = "CosineDecay",
        warmup_target: float | None = None,
        warmup_steps: int = 0,
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, name)
        self.alpha, self.warmup_target, self.warmup_steps = alpha, warmup_target, warmup_steps

    def __call__(self, step: Any) -> Any:
        step, start = _float(step), self.initial_learning_rate
        peak, warmup = (start, 0) if self.warmup_target is None else (self.warmup_target, self.warmup_steps)
        cosine = raw.Cos(math.pi * raw.Minimum((step - warmup) / self.decay_steps, 1))
        falling = peak * ((1 - self.alpha) * 0.5 * (1 + cosine) + self.alpha)
        return (
            raw.SelectV2(step < warmup, start + (peak - start) * step / warmup, falling)
            if warmup
            else falling
        )


class CosineDecayRestarts(LearningRateSchedule):
    """Falls along half a cosine, again and again: each time for `t_mul` times as long, from `m_mul` times as high."""

    def __init__(
        self,
        initial_learning_rate: float,
        first_decay_steps: int,
        t_mul: float = 2.0,
        m_mul: float = 1.0,
        alpha: float = 0.0,
        name: str = "SGDRDecay",
    ) -> None:
        if first_decay_steps <= 0:
            raise ValueError(f"`first_decay_steps` must be positive, but is {first_decay_steps}.")
        self.initial_learning_rate, self.first_decay_steps = initial_learning_rate, first_decay_steps
        self.t_mul, self.m_mul, self.alpha, self.name = t_mul, m_mul, alpha, name

    def __call__(self, step: Any) -> Any:
        done, growth = _float(step) / self.first_decay_steps, _float(self.t_mul)
        if self.t_mul == 1:
            restarts = raw.Floor(done)
            done -= restarts
        else:
            # The lengths of the finished rounds are a geometric series.
            restarts = raw.Floor(raw.Log(1 + done * (growth - 1)) / raw.Log(growth))
            done = (done - (growth**restarts - 1) / (growth - 1)) / growth**restarts
        height = 0.5 * self.m_mul**restarts * (1 + raw.Cos(math.pi * done))
        return self.initial_learning_rate * ((1 - self.alpha) * height + self.alpha)


class PiecewiseConstantDecay(LearningRateSchedule):
    """Gives `values[i]` up to and including the step `boundaries[i]`, and the last value afterwards."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], name: str = "PiecewiseConstant"
    ) -> None:
        if len(boundaries) != len(values) - 1:
            raise ValueError(
                f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}."
            )
        self.boundaries, self.values, self.name = boundaries, values, name

    def __call__(self, step: Any) -> Any:
        passed = raw.Cast(step, DstT=dtypes.float64) > convert_to_tensor(
            list(self.boundaries), dtypes.float64
        )
        return raw.GatherV2(list(self.values), raw.Sum(raw.Cast(passed, DstT=dtypes.int32), 0), 0)

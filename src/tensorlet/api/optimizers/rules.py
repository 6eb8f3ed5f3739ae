"""The optimizers. A sparse gradient gives the same result as its dense form."""

from __future__ import annotations

from typing import Any

from tensorlet.api.optimizers.base import Optimizer, cast, without_repeats
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.registry import raw
from tensorlet.core.specs import IndexedSlices
from tensorlet.runtime.variables import Variable


def _dense(gradient: Any, variable: Variable) -> Any:
    if isinstance(gradient, IndexedSlices):
        return raw.UnsortedSegmentSum(gradient.values, gradient.indices, variable.shape[0])
    return convert_to_tensor(gradient)


class SGD(Optimizer):
    """Gradient descent, with optional momentum. The other arguments are `Optimizer`'s."""

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        if not 0 <= momentum <= 1:
            raise ValueError(f"`momentum` must be between 0 and 1, but is {momentum}.")
        self.momentum, self.nesterov = momentum, nesterov

    def _slots(self) -> list[dict[str, float]]:
        return [{"momentum": 0}] if self.momentum else []

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        if self.momentum:
            velocity = self._state_of(variable)["momentum"].handle
            step = (learning_rate, _dense(gradient, variable), self.momentum)
            raw.ResourceApplyKerasMomentum(variable.handle, velocity, *step, use_nesterov=self.nesterov)
        elif isinstance(gradient, IndexedSlices):
            raw.ResourceScatterSub(variable.handle, gradient.indices, gradient.values * learning_rate)
        else:
            raw.ResourceApplyGradientDescent(variable.handle, learning_rate, gradient)


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of that of its square."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.beta_1, self.beta_2, self.epsilon, self.amsgrad = beta_1, beta_2, epsilon, amsgrad

    def _slots(self) -> list[dict[str, float]]:
        return [{"momentum": 0.0, "velocity": 0.0}, {"velocity_hat": 0.0}][: 1 + self.amsgrad]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        step = cast(self._iterations + 1, variable.dtype)
        (raw.ResourceApplyAdamWithAmsgrad if self.amsgrad else raw.ResourceApplyAdam)(
            variable.handle,
            *(slot.handle for slot in self._state_of(variable).values()),
            *(self.beta_1**step, self.beta_2**step, learning_rate, self.beta_1, self.beta_2, self.epsilon),
            _dense(gradient, variable),
        )


class AdamW(Adam):
    """Adam, with weight decay that is separate from the gradient."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if weight_decay is None:
            raise ValueError("`weight_decay` must be a float.")
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, weight_decay, *args, **kwargs)


class RMSprop(Optimizer):
    """Divides the gradient by the root of the running mean of its square, or if `centered` of its variance."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.rho, self.momentum, self.epsilon, self.centered = rho, momentum, epsilon, centered

    def _slots(self) -> list[dict[str, float]]:
        used = {"velocity": True, "momentum": self.momentum > 0, "average_gradient": self.centered}
        return [{name: 0} for name in used if used[name]]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        state, gradient, rho = self._state_of(variable), _dense(gradient, variable), self.rho
        spread = rho * state["velocity"] + (1 - rho) * raw.Square(gradient)
        state["velocity"].assign(spread)
        if self.centered:
            mean = rho * state["average_gradient"] + (1 - rho) * gradient
            state["average_gradient"].assign(mean)
            spread -= raw.Square(mean)
        step = learning_rate * gradient / raw.Sqrt(spread + self.epsilon)
        if self.momentum > 0:
            step += self.momentum * state["momentum"]
            state["momentum"].assign(step)
        variable.assign_sub(step)


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.initial_accumulator_value, self.epsilon = initial_accumulator_value, epsilon

    def _slots(self) -> list[dict[str, float]]:
        return [{"accumulator": self.initial_accumulator_value}]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        accumulator = self._state_of(variable)["accumulator"]
        if isinstance(gradient, IndexedSlices):
            gradient = without_repeats(gradient)
            values, rows = gradient.values, gradient.indices
            squares = accumulator.scatter_add(IndexedSlices(raw.Square(values), rows)).sparse_read(rows)
            variable.scatter_sub(
                IndexedSlices(learning_rate * values / raw.Sqrt(squares + self.epsilon), rows)
            )
        else:
            squares = accumulator.assign_add(raw.Square(gradient))
            variable.assign_sub(learning_rate * gradient / raw.Sqrt(squares + self.epsilon))

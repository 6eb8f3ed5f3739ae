"""The optimizers. A sparse gradient gives the same result as its dense form."""

from __future__ import annotations

from collections.abc import Iterable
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


class _TwoMoments(Optimizer):
    """Keeps running means of the gradient and of its size."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def _slots(self) -> list[dict[str, float]]:
        return [{"momentum": 0.0, "velocity": 0.0}]

    def _step_number(self, dtype: Any) -> Any:
        return cast(self._iterations + 1, dtype)

    def _moments(self, gradient: Any, variable: Variable) -> tuple[Any, Any]:
        """Updates both means. Gives the first, and the root of the second without its bias."""
        state = self._state_of(variable)
        mean = state["momentum"].assign_add((gradient - state["momentum"]) * (1 - self.beta_1))
        squares = state["velocity"].assign_add((raw.Square(gradient) - state["velocity"]) * (1 - self.beta_2))
        return mean, raw.Sqrt(squares / (1 - self.beta_2 ** self._step_number(variable.dtype))) + self.epsilon


class Adam(_TwoMoments):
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
        super().__init__(learning_rate, beta_1, beta_2, epsilon, *args, **kwargs)
        self.amsgrad = amsgrad

    def _slots(self) -> list[dict[str, float]]:
        return [{"momentum": 0.0, "velocity": 0.0}, {"velocity_hat": 0.0}][: 1 + self.amsgrad]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        step = self._step_number(variable.dtype)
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


class Adamax(_TwoMoments):
    """Adam, with a decaying maximum of the gradient's size in place of its root mean square."""

    def _slots(self) -> list[dict[str, float]]:
        return [{"momentum": 0.0, "norm": 0.0}]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        raw.ResourceApplyAdaMax(
            variable.handle,
            *(slot.handle for slot in self._state_of(variable).values()),
            self.beta_1 ** self._step_number(variable.dtype),
            *(learning_rate, self.beta_1, self.beta_2, self.epsilon, _dense(gradient, variable)),
        )


class Nadam(_TwoMoments):
    """Adam, with Nesterov momentum that warms up."""

    def build(self, variables: Iterable[Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._u_product = self.add_variable((), "ones", self._trainable_variables[0].dtype)

    def _momentum(self, ahead: int, dtype: Any) -> Any:
        return self.beta_1 * (1 - 0.5 * 0.96 ** (self._step_number(dtype) + ahead))

    def _begin_step(self) -> None:
        self._u_product.assign(self._u_product * self._momentum(0, self._u_product.dtype))

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        gradient, product = _dense(gradient, variable), cast(self._u_product, variable.dtype)
        now, later = self._momentum(0, variable.dtype), self._momentum(1, variable.dtype)
        mean, spread = self._moments(gradient, variable)
        direction = later * mean / (1 - product * later) + (1 - now) * gradient / (1 - product)
        variable.assign_sub(learning_rate * direction / spread)


class Lamb(_TwoMoments):
    """Adam, with each variable's step scaled to that variable's norm."""

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        mean, spread = self._moments(_dense(gradient, variable), variable)
        step = mean / (1 - self.beta_1 ** self._step_number(variable.dtype)) / spread
        size, length = (raw.EuclideanNorm(raw.Reshape(x, (-1,)), 0) for x in (variable, step))
        variable.assign_sub(raw.SelectV2((size > 0) & (length > 0), size / length, 1) * learning_rate * step)


class Lion(Optimizer):
    """Steps by the sign of a blend of the gradient and its running mean."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        if not 0 < beta_1 <= 1:
            raise ValueError(f"`beta_1` must be above 0 and at most 1, but is {beta_1}.")
        self.beta_1, self.beta_2 = beta_1, beta_2

    def _slots(self) -> list[dict[str, float]]:
        return [{"momentum": 0.0}]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        mean, gradient = self._state_of(variable)["momentum"], _dense(gradient, variable)
        variable.assign_sub(learning_rate * raw.Sign(self.beta_1 * mean + (1 - self.beta_1) * gradient))
        mean.assign(self.beta_2 * mean + (1 - self.beta_2) * gradient)


class Adadelta(Optimizer):
    """Scales the gradient by the root mean square of past steps over that of past gradients."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.95,
        epsilon: float = 1e-7,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _slots(self) -> list[dict[str, float]]:
        return [{"accumulated_grad": 0.0, "accumulated_delta_var": 0.0}]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        slots = (slot.handle for slot in self._state_of(variable).values())
        raw.ResourceApplyAdadelta(
            variable.handle, *slots, learning_rate, self.rho, self.epsilon, _dense(gradient, variable)
        )


class Ftrl(Optimizer):
    """Follow the regularized leader, which can make weights exactly zero."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float = 0.0,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.learning_rate_power, self.initial_accumulator_value = (
            learning_rate_power,
            initial_accumulator_value,
        )
        self.l1_regularization_strength = l1_regularization_strength
        self.l2_regularization_strength = l2_regularization_strength
        self.l2_shrinkage_regularization_strength, self.beta = l2_shrinkage_regularization_strength, beta
        if learning_rate_power > 0 or min(initial_accumulator_value, *self._strengths()) < 0:
            raise ValueError(
                "`learning_rate_power` cannot be positive, nor `initial_accumulator_value` or a strength negative."
            )

    def _strengths(self) -> list[float]:
        return [getattr(self, f"{kind}_regularization_strength") for kind in ("l1", "l2", "l2_shrinkage")]

    def _slots(self) -> list[dict[str, float]]:
        return [{"accumulator": self.initial_accumulator_value, "linear": 0.0}]

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        l1, l2, shrinkage = self._strengths()
        raw.ResourceApplyFtrlV2(
            variable.handle,
            *(slot.handle for slot in self._state_of(variable).values()),
            _dense(gradient, variable),
            *(learning_rate, l1, l2 + self.beta / (2 * learning_rate), shrinkage, self.learning_rate_power),
        )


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

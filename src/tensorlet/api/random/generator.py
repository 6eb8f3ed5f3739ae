"""`tf.random.Generator`: a stream of random numbers whose state is a variable."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.api.array.arguments import as_type
from tensorlet.api.array.creation import is_tensor
from tensorlet.api.random import draws
from tensorlet.api.random.draws import Algorithm, algorithm_number
from tensorlet.core import dispatch, dtypes
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.dispatch import using
from tensorlet.core.registry import raw
from tensorlet.ops.array.support import product
from tensorlet.runtime.variables import Variable
from tensorlet.saving.trackable import AutoTrackable

#: The two halves of Philox's counter, then its key.
_STATE_SIZE = 3


def _philox(alg: Any) -> int:
    number = Algorithm.PHILOX.value if alg is None else int(algorithm_number(alg))
    if number == Algorithm.THREEFRY.value:
        raise NotImplementedError("The ThreeFry generator is not supported. Use Philox.")
    return number


def _as_state(items: Any) -> Any:
    """An int64 vector, from integers that may be written as unsigned."""
    if is_tensor(items):
        return as_type(convert_to_tensor(items), dtypes.int64)
    if any(map(is_tensor, items)):
        return raw.Pack([_as_state(item) if is_tensor(item) else _as_state([item])[0] for item in items])
    return np.array([int(item) % 2**64 for item in items], np.uint64).view(np.int64)


def create_rng_state(seed: Any, alg: Any) -> Any:
    """A generator's state, from an integer of up to 192 bits or from a vector."""
    _philox(alg)
    if isinstance(seed, int):
        seed = [seed >> 64 * index for index in range(_STATE_SIZE)]
    state = convert_to_tensor(_as_state(seed if np.ndim(seed) or is_tensor(seed) else [seed]))
    state = raw.Reshape(state, (-1,))[:_STATE_SIZE]
    return raw.Pad(state, [[_STATE_SIZE - len(state), 0]])


class Generator(AutoTrackable):
    """Draws from its own state, which a checkpoint or a SavedModel keeps."""

    def __init__(self, copy_from: Generator | None = None, state: Any = None, alg: Any = None) -> None:
        if (copy_from is None) == (state is None) or (copy_from is None) == (alg is None):
            raise ValueError("A Generator needs either copy_from, or both state and alg.")
        if copy_from is not None:
            state, alg = convert_to_tensor(copy_from.state), copy_from.algorithm
        self._alg = _philox(alg)
        if not isinstance(state, Variable):
            state = Variable(_as_state(state), dtype=dtypes.int64, trainable=False, name="StateVar")
        state.shape.assert_is_compatible_with([_STATE_SIZE])
        self._state_var = state

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Generator:
        """A generator with the given state, which is shared if it is a variable."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Generator:
        """A generator whose numbers depend only on `seed`."""
        return cls(state=create_rng_state(seed, alg), alg=_philox(alg))

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        """A generator whose numbers differ from run to run."""
        return cls(state=raw.NonDeterministicInts((_STATE_SIZE,)), alg=_philox(alg))

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Generator:
        """A generator with a scalar key and a counter of two integers."""
        return cls(state=[counter[0], counter[1], key], alg=alg)

    @property
    def state(self) -> Any:
        return self._state_var

    @property
    def algorithm(self) -> int:
        return self._alg

    @property
    def key(self) -> Any:
        return self._state_var[-1]

    def reset(self, state: Any) -> None:
        """Sets the state."""
        self._state_var.assign(_as_state(state))

    def reset_from_seed(self, seed: Any) -> None:
        """Starts again as `from_seed` would."""
        self.reset(create_rng_state(seed, self._alg))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        """Starts again as `from_key_counter` would."""
        self.reset([counter[0], counter[1], key])

    def skip(self, delta: Any) -> Any:
        """Moves on as if `delta` values had been drawn, and gives the state before that."""
        variable, delta = self._state_var, as_type(delta, dtypes.uint64)
        is_shared = variable._distribute_strategy is not None and dispatch.state.replica is None
        copies = variable.values if is_shared else [variable]
        return [raw.RngReadAndSkip(copy.handle, self._alg, delta) for copy in copies][0]  # noqa: RUF015

    def _key_for_replica(self, key: Any) -> Any:
        """The replicas' copies of the state are equal, but their numbers must differ."""
        replica = dispatch.state.replica
        if replica is None or replica.is_updating or self._state_var._distribute_strategy is None:
            return key
        counter = as_type([replica.strategy._first_replica + replica.number, 0], dtypes.uint64)
        return raw.StatelessRandomUniformFullIntV2((1,), key, counter, self._alg, dtype=dtypes.uint64)

    def _source(self, op: Any, shape: Any, *rest: Any, **attrs: Any) -> Any:
        count = product(shape if isinstance(shape, list | tuple) else convert_to_tensor(shape))
        state = raw.Cast(self.skip(count), DstT=dtypes.uint64)
        return op(shape, self._key_for_replica(state[2:]), state[:2], self._alg, *rest, **attrs)

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Any:
        """See `tf.random.normal`."""
        return draws.normal_from(self._source, raw.StatelessRandomNormalV2, shape, mean, stddev, dtype, name)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Any:
        """See `tf.random.truncated_normal`."""
        return draws.normal_from(
            self._source, raw.StatelessTruncatedNormalV2, shape, mean, stddev, dtype, name
        )

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Any:
        """See `tf.random.stateless_uniform`."""
        return draws.uniform_from(self._source, shape, minval, maxval, dtype, name)

    def uniform_full_int(self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None) -> Any:
        """Integers with every bit random."""
        return self.uniform(shape, None, None, dtype, name)

    def binomial(
        self, shape: Any, counts: Any, probs: Any, dtype: Any = dtypes.int32, name: str | None = None
    ) -> Any:
        """See `tf.random.stateless_binomial`."""
        parameters = draws.binomial_parameters(counts, probs)
        return raw.StatefulRandomBinomial(
            self._state_var.handle, self._alg, shape, *parameters, dtype=dtype, name=name
        )

    def make_seeds(self, count: Any = 1) -> Any:
        """Seeds for the stateless functions, as the columns of a matrix."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return raw.Pack([keys, raw.ZerosLike(keys)])

    def split(self, count: int = 1) -> list[Generator]:
        """New generators, independent of this one and of each other."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return [Generator(state=[0, 0, key], alg=self._alg) for key in keys]


_global_generator: Generator | None = None


def get_global_generator() -> Generator:
    """The process's shared generator, which starts from an unrepeatable state."""
    global _global_generator
    if _global_generator is None:
        with using(handler=None, recorders=()):
            _global_generator = Generator.from_non_deterministic_state()
    return _global_generator


def set_global_generator(generator: Generator) -> None:
    """Replaces the shared generator. Functions that were already traced keep the old one."""
    global _global_generator
    _global_generator = generator

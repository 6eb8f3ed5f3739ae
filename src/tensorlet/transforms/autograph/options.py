"""What a user can say about source conversion."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorlet.core import nest


class Feature(enum.Enum):
    """Optional conversions. BUILTIN_FUNCTIONS makes `print` run with the graph, and LISTS is not supported."""

    ALL = "ALL"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"


def feature_names(features: Any) -> frozenset[str]:
    names = frozenset(Feature(feature).name for feature in nest.flatten(features) if feature is not None)
    if refused := names & {"ALL", "LISTS", "NAME_SCOPES"}:
        raise NotImplementedError(f"The autograph feature {min(refused)} is not supported.")
    return names


class LoopOptions(NamedTuple):
    parallel_iterations: int = 10
    swap_memory: bool = False
    maximum_iterations: Any = None
    #: (variable's value, shape) pairs.
    shape_invariants: Any = ()


def set_loop_options(
    parallel_iterations: int = 10,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    shape_invariants: Any = (),
) -> None:
    """As the first statement of a loop's body, gives the graph loop these arguments of `tf.while_loop`.

    Source conversion reads the call. It does nothing when it runs.
    """


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Does nothing, as conversion writes no log. `tf.autograph.to_code` shows its result."""


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that is to be traced as it is written, with all that it calls."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    return unconverted

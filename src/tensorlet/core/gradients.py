"""Gradient rules, and what has to be kept of an op in order to apply them.

A rule's first parameter is the gradient of the op's output. For an op with several outputs it is a list
with one item for each declared output, and None where no gradient arrived. Its other parameters say by
name what it needs, and nothing else is kept:

- an input, an output or an attribute, under its own name;
- `<input or output>_like`: only the dtype and shape, as a `Like`;
- `wanted`: for each flat input of the op, whether its gradient will be used;
- `bound`: the op with its attributes.

A rule returns one gradient for each input that it was registered for, bare if that is one, and a list
for a list. It is written in ordinary ops. An input that no rule names has no gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.core import dtypes, shapes
from tensorlet.core.registry import raw
from tensorlet.core.specs import IndexedSlices

if TYPE_CHECKING:
    from tensorlet.core.binding import Bound

#: The key, in a bound op's cache, of the function that replaces the op's own gradient.
SAVED_GRADIENT = "saved_gradient"


class GradientRule(NamedTuple):
    inputs: tuple[str, ...]
    function: Callable[..., Any]


class Like:
    """A tensor's dtype and shape, without its memory."""

    __slots__ = ("_tensor", "dtype", "shape")

    def __init__(self, tensor: Any) -> None:
        self.dtype: dtypes.DType = tensor.dtype.base_dtype
        self.shape: shapes.Shape = tensor._shape
        self._tensor = None if shapes.is_known(self.shape) else tensor

    @property
    def is_known(self) -> bool:
        return self._tensor is None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def sizes(self) -> Any:
        """The shape as an op's input: a tuple if it is known, and otherwise an int32 tensor."""
        return self.shape if self._tensor is None else raw.Shape(self._tensor)

    def zeros(self) -> Any:
        return raw.Fill(self.sizes(), raw.Cast(0, DstT=self.dtype))


_Take = Callable[[Sequence[Any], Sequence[Any], tuple[bool, ...]], Any]
#: A rule's function, the flat inputs that it answers for, and the values of its other parameters.
Saved = tuple[Callable[..., Any], list[int | slice], list[Any]]


def _places(arguments: Sequence[Any], groups: list[Any]) -> dict[str, int | slice]:
    return {
        argument.name: (slice(group[0], group[-1] + 1) if group else slice(0, 0))
        if argument.is_list
        else group
        for argument, group in zip(arguments, groups)
    }


def _taker(bound: Bound, name: str, inputs: dict[str, Any], outputs: dict[str, Any]) -> _Take:
    if name in bound.attrs or name == "bound":
        value = bound.attrs.get(name, bound)
        return lambda *_: value
    if name == "wanted":
        return lambda _, __, wanted: wanted
    whole = name in inputs or name in outputs
    argument = name if whole else name.removesuffix("_like")
    side, place = (0, inputs[argument]) if argument in inputs else (1, outputs[argument])
    if whole:
        return lambda *sides: sides[side][place]
    if isinstance(place, slice):
        return lambda *sides: [Like(tensor) for tensor in sides[side][place]]
    return lambda *sides: Like(sides[side][place])


def _recipe(bound: Bound, wanted: tuple[bool, ...]) -> list[tuple[Any, list[int | slice], list[_Take]]]:
    signature = bound.op.signature
    inputs = _places(signature.inputs, bound.group_inputs(range(len(bound.input_dtypes))))
    outputs = _places(signature.outputs, bound.group_outputs(range(len(bound.output_dtypes))))
    recipe = []
    for rule in bound.op.gradient_rules:
        places = [inputs[name] for name in rule.inputs]
        if any(any(wanted[p]) if isinstance(p, slice) else wanted[p] for p in places):
            code = rule.function.__code__
            takers = [_taker(bound, name, inputs, outputs) for name in code.co_varnames[1 : code.co_argcount]]
            recipe.append((rule.function, places, takers))
    return recipe


def save(
    bound: Bound, inputs: Sequence[Any], outputs: Sequence[Any], wanted: tuple[bool, ...]
) -> list[Saved]:
    """Keeps what the gradients of the wanted inputs need."""
    recipe = bound.cache.get(wanted)
    if recipe is None:
        recipe = bound.cache[wanted] = _recipe(bound, wanted)
    return [
        (rule, places, [take(inputs, outputs, wanted) for take in takers]) for rule, places, takers in recipe
    ]


def pull_back(bound: Bound, saved: list[Saved], grads: Sequence[Any]) -> list[Any]:
    """From the gradients of an op's flat outputs to those of its flat inputs."""
    if not saved and bound.op.differentiable and not bound.op.gradient_rules:
        raise LookupError(f"No gradient is defined for the op {bound.op.name}.")
    grads = [grad.dense() if type(grad) is IndexedSlices else grad for grad in grads]
    groups = grads if bound.has_one_output else bound.group_outputs(grads)
    upstream = groups[0] if len(groups) == 1 else groups
    results: list[Any] = [None] * len(bound.input_dtypes)
    for rule, places, arguments in saved:
        found = rule(upstream, *arguments)
        for place, grad in zip(places, [found] if len(places) == 1 else found, strict=True):
            if grad is not None:
                results[place] = grad
    return results

"""Graph functions, and the graphs in which they are traced."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tensorlet.core import errors, facts, limits, registry
from tensorlet.core.binding import Bound
from tensorlet.core.conversion import convert_to_tensor
from tensorlet.core.dispatch import dispatch, state
from tensorlet.core.facts import Fact
from tensorlet.core.sharing import is_shared
from tensorlet.core.tensor import EagerTensor, Tensor
from tensorlet.graph.ir import Graph, Node, Output, WatchedFact
from tensorlet.graph.ordering import needed_in_order

_serial = itertools.count(1)
_OLD_STYLE_OPS = frozenset(["Switch", "Merge", "RefSwitch", "Enter", "TemporaryVariable", "VariableV2"])


class Body(NamedTuple):
    graph: Graph
    #: Outputs of Placeholder nodes.
    inputs: list[Output]
    outputs: list[Output]
    #: Nodes that run for their effect.
    control_outputs: list[Node]


def without_old_style_ops(body: Body) -> Body:
    """A function that holds an imported TensorFlow 1 graph may have frames and references."""
    found = {node.type for node in body.graph.nodes}
    # The frames of one task's part of a function go on in other tasks.
    if found.isdisjoint(_OLD_STYLE_OPS) or not found.isdisjoint(("_Send", "_Recv")):
        return body
    from tensorlet.graph.passes.pipeline import modernized

    return modernized(body)


class FunctionName(NamedTuple):
    """A function attribute that names no known function, or names an op and gives it attributes."""

    name: str
    #: AttrValue protos.
    attrs: tuple[tuple[str, Any], ...] = ()


class Function:
    """A graph with inputs and outputs. A node's function attribute holds this object itself."""

    def __init__(self, name: str, body: Body | Callable[[], Body]) -> None:
        self.name = name
        self._body = body
        #: Argument names for a FunctionDef. None lets the exporter choose.
        self.input_names: list[str] | None = None
        self.output_names: list[str] | None = None
        #: AttrValue protos that are only carried along.
        self.extra_attrs: dict[str, Any] = {}
        #: The function that a library's GradientDef pairs with this one.
        self.gradient: Function | None = None
        #: A hash of a loaded function and of all that it calls, under which its plans are kept on disk.
        self.digest: str | None = None
        #: For higher layers to keep what they derive from this function, each under its own key.
        self.cache: dict[Any, Any] = {}

    @cached_property
    def body(self) -> Body:
        """Most functions of a file never run, so they are converted on first use."""
        return self._body if isinstance(self._body, Body) else self._body()

    @property
    def graph(self) -> Graph:
        return self.body.graph

    @property
    def inputs(self) -> list[Output]:
        return self.body.inputs

    @property
    def outputs(self) -> list[Output]:
        return self.body.outputs

    @property
    def control_outputs(self) -> list[Node]:
        return self.body.control_outputs

    @cached_property
    def input_dtypes(self) -> tuple[Any, ...]:
        """An importer sets this and `output_dtypes` ahead, so that a call does not convert the body."""
        return tuple(tensor.dtype.base_dtype for tensor in self.inputs)

    @cached_property
    def output_dtypes(self) -> tuple[Any, ...]:
        return tuple(tensor.dtype.base_dtype for tensor in self.outputs)

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes that a call runs, in an order that respects every edge. Inputs are left out."""
        roots = [*self.control_outputs, *(tensor.op for tensor in self.outputs)]
        inputs = {tensor.op for tensor in self.inputs}
        needed = set(needed_in_order(roots, inputs))
        return needed_in_order([node for node in self.graph.nodes if node in needed], inputs)

    @cached_property
    def state(self) -> str | None:
        """None, "reads" or "writes", as for an op."""
        # What a recursive call sees.
        self.__dict__["state"] = "writes"
        if limits.deeper.is_spent:
            return "writes"
        with limits.deeper:
            found = {bound.state if (bound := node.try_bind()) else "writes" for node in self.nodes}
        return next((state for state in ("writes", "reads") if state in found), None)

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        """Facts about the outputs, from facts about the inputs alone. Raises ValueError on a mismatch."""
        known = {id(tensor): fact for tensor, fact in zip(self.inputs, inputs, strict=True)}
        for node in self.nodes:
            bound = node.try_bind()
            found = facts.infer(bound, [known[id(source)] for source in node.inputs]) if bound else None
            known.update(zip(map(id, node.outputs), found or [Fact(output.dtype) for output in node.outputs]))
        return [known[id(tensor)] for tensor in self.outputs]

    @cached_property
    def _call(self) -> Bound:
        attrs = {"f": self, "Tin": self.input_dtypes, "Tout": self.output_dtypes}
        return Bound(registry.lookup("StatefulPartitionedCall"), attrs)

    def __call__(self, *inputs: Tensor, name: str | None = None) -> list[Any]:
        """Dispatches a call, on flat tensors of the right dtypes."""
        return dispatch(self._call, inputs, name)

    def __repr__(self) -> str:
        return f"<function {self.name}>"


class FunctionGraph(Graph):
    """The graph of a function being traced. Tensors from outside become extra inputs."""

    building_function = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        handler = state.handler
        self.outer_graph: Graph | None = handler if isinstance(handler, Graph) else None
        self.inputs: list[Output] = []
        #: Each outside tensor, and the placeholder that stands for it.
        self.captures: list[tuple[Tensor, Output]] = []
        self._captured: dict[int, Output] = {}
        self._last_write: list[Node] = []
        self._reads: list[Node] = []
        self.is_fed_anywhere = bool(self.outer_graph and self.outer_graph.is_fed_anywhere)
        if self.outer_graph:
            self.seed = self.outer_graph.seed

    def _placeholder(self, fact: Fact, name: str) -> Output:
        attrs = {"dtype": fact.dtype.base_dtype, "shape": fact.shape}
        with self.name_scope(None):
            [output] = self.add_node(self.unique_name(name), "Placeholder", (), attrs).outputs
        output._known = fact.fact if isinstance(fact, WatchedFact) else fact
        return output

    def add_input(self, fact: Fact, name: str = "input") -> Output:
        self.inputs.append(self._placeholder(fact, name))
        return self.inputs[-1]

    def is_inside(self, graph: Graph) -> bool:
        outer = self.outer_graph
        while outer is not None and outer is not graph:
            outer = getattr(outer, "outer_graph", None)
        return outer is not None

    def may_capture(self, tensor: Output) -> bool:
        return self.is_inside(tensor.graph) or not tensor.graph.building_function

    def adopt(self, tensor: Tensor) -> Output:
        if isinstance(tensor, Output) and tensor.graph is self:
            return tensor
        if id(tensor) in self._captured:
            return self._captured[id(tensor)]
        if isinstance(tensor, Output) and not self.may_capture(tensor):
            inner = isinstance(tensor.graph, FunctionGraph) and tensor.graph.is_inside(self)
            raise (errors.InaccessibleTensorError if inner else TypeError)(
                f"{tensor!r} is out of scope and cannot be used in {self.name}: it leaked from the trace of "
                f"{tensor.graph.name}. Return it from that function, or pass it as an argument."
            )
        # A small value that no tape follows is simply part of the function.
        is_plain = tensor.dtype.is_numpy_compatible and tensor._tracks is None
        if (
            is_plain
            and type(tensor) is EagerTensor
            and tensor._array.size <= 128
            and not is_shared(tensor._array)
        ):
            with self.control_dependencies(None):
                return self.constant(tensor, None)
        return self.capture(tensor)

    def capture(self, tensor: Tensor) -> Output:
        """The extra input that stands for an outside tensor."""
        if id(tensor) not in self._captured:
            self._captured[id(tensor)] = self._placeholder(tensor._fact, "capture")
            self.captures.append((tensor, self._captured[id(tensor)]))
        return self._captured[id(tensor)]

    def execute(self, bound: Bound, inputs: Sequence[Any], name: str | None) -> list[Any]:
        outputs = super().execute(bound, inputs, name)
        self.order_by_state(self.nodes[-1])
        return outputs

    def order_by_state(self, node: Node) -> None:
        """Stateful ops keep the order in which the program made them, though reads may pass each other."""
        bound = node.bound
        if bound.state:
            before = self._last_write + (self._reads if bound.state == "writes" else [])
            node.control_inputs = list(dict.fromkeys(node.control_inputs + before))
            if bound.state == "writes":
                self._last_write, self._reads = [node], []
            else:
                self._reads.append(node)

    @property
    def effects(self) -> tuple[list[Node], list[Node]]:
        """The stateful nodes that the next one will wait for. Setting an earlier value drops those since."""
        return list(self._last_write), list(self._reads)

    @effects.setter
    def effects(self, earlier: tuple[list[Node], list[Node]]) -> None:
        self._last_write, self._reads = earlier

    def finish(self, outputs: Sequence[Any]) -> Function:
        """The function, whose inputs are the declared ones and then the captures."""
        with self.as_default():
            own = [self.adopt(convert_to_tensor(output)) for output in outputs]
        inputs = self.inputs + [placeholder for _, placeholder in self.captures]
        body = without_old_style_ops(Body(self, inputs, own, list(self._last_write)))
        return Function(f"{self.name}_{next(_serial)}", body)

    @property
    def captured(self) -> list[Tensor]:
        return [tensor for tensor, _ in self.captures]

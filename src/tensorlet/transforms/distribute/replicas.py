"""Runs a function for each replica. They take turns, each on its own thread so that it can pause to meet the rest."""

from __future__ import annotations

import queue
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.core.dispatch import state, using
from tensorlet.graph.scopes import current_graph
from tensorlet.runtime import variables
from tensorlet.runtime.devices.cancellation import workers
from tensorlet.transforms.distribute.contexts import ReplicaContext

if TYPE_CHECKING:
    from tensorlet.transforms.distribute.strategy import Strategy

#: What `with` blocks change in a graph. The replicas share the graph, so each turn brings its own.
_GRAPH_SCOPES = ("current_device", "_prefix", "_control_inputs", "_gradient_overrides")


class _Abandoned(BaseException):
    """Unwinds a paused replica after another has failed."""


class _Meeting(NamedTuple):
    merge: Callable[[list[Any]], Sequence[Any]]
    contribution: Any


class _End(NamedTuple):
    result: Any = None
    error: BaseException | None = None


class _PausingContext(ReplicaContext):
    def __init__(self, strategy: Strategy, number: int, call: Callable[[], Any]) -> None:
        super().__init__(strategy, strategy._first_replica + number)
        self._graph = current_graph()
        self._graph_scopes = self._scopes_now()
        self._to_replica: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._to_caller: queue.SimpleQueue[_Meeting | _End] = queue.SimpleQueue()
        self._job = partial(self._live, number, call, dict(vars(state)), variables._creators.stack)
        self.is_paused = False

    def _scopes_now(self) -> dict[str, Any]:
        return {name: getattr(self._graph, name) for name in _GRAPH_SCOPES if self._graph is not None}

    def _live(self, number: int, call: Callable[[], Any], settings: Any, creators: Any) -> Callable[[], None]:
        variables._creators.stack = creators
        try:
            with using(**settings), self.strategy._in_replica(number, self):
                end = _End(call())
        except BaseException as error:
            end = _End(error=error)
        variables._creators.stack = ()
        return partial(self._to_caller.put, end)

    def _meet(self, merge: Callable[[list[Any]], Sequence[Any]], contribution: Any) -> Any:
        if current_graph() is not self._graph:
            raise RuntimeError(
                "Replicas cannot meet (merge_call, all_reduce, an optimizer's update) inside a tf.function, a "
                "conditional or a loop that is within the function given to strategy.run. Put that around the run."
            )
        self._to_caller.put(_Meeting(merge, contribution))
        answer = self._to_replica.get()
        if answer is _Abandoned:
            raise _Abandoned
        return answer

    def take_turn(self, answer: Any = None) -> _Meeting | _End:
        """Starts the replica, or resumes it with an answer, and waits until it pauses or ends."""
        outer, was_paused, self.is_paused = self._scopes_now(), self.is_paused, False
        if self._graph is not None:
            vars(self._graph).update(self._graph_scopes)
        try:
            if was_paused:
                self._to_replica.put(answer)
            else:
                workers.start(vars(self).pop("_job"))
            message = self._to_caller.get()
        except BaseException:
            self._to_replica.put(_Abandoned)
            raise
        finally:
            self._graph_scopes = self._scopes_now()
            if self._graph is not None:
                vars(self._graph).update(outer)
        self.is_paused = type(message) is _Meeting
        return message


def run_replicas(strategy: Strategy, calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """The result of each call, made as one of this process's replicas."""
    if len(calls) == 1:
        with strategy._in_replica(0, ReplicaContext(strategy, strategy._first_replica)):
            return [calls[0]()]
    replicas = [_PausingContext(strategy, number, call) for number, call in enumerate(calls)]
    for replica in replicas:
        replica.new_variables = replicas[0].new_variables
    answers: Sequence[Any] = [None] * len(calls)
    try:
        while True:
            messages: list[Any] = []
            for replica, answer in zip(replicas, answers):
                messages.append(message := replica.take_turn(answer))
                if type(message) is _End and message.error is not None:
                    raise message.error
            paused = sum(replica.is_paused for replica in replicas)
            if not paused:
                return [message.result for message in messages]
            if paused < len(replicas):
                raise RuntimeError(
                    "Some replicas made a different number of merge_call() or all_reduce() calls."
                )
            answers = messages[0].merge([message.contribution for message in messages])
    finally:
        for replica in replicas:
            while replica.is_paused:
                replica.take_turn(_Abandoned)

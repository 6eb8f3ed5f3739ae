"""Who sends what to whom. The chunks, routes and keys are TensorFlow's, so its workers can be members."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tensorlet.runtime.collectives.transport import MERGES, Request, finalize

_ALIGNMENT = 64


class Links(Protocol):
    """One member's connections for one collective."""

    rank: int
    #: The task of each rank.
    tasks: list[Any]

    def offer(self, key: str, part: Any) -> None: ...

    def pull(self, key: str, rank: int, count: int) -> Callable[[], Any]:
        """Asks for a part of `count` elements, and gives the function that waits for it. It may be unaligned."""

    def source_rank(self) -> int: ...


def _chunk_size(count: int, members: int, item_size: int) -> int:
    size = -(-count // members)
    # A size that is aligned already gains a whole unit.
    return size + (_ALIGNMENT - size * item_size % _ALIGNMENT) // item_size


def _circulate(
    links: Links, phase: int, chunks: Sequence[Any], first_hop: int, arrive: Callable[..., Any]
) -> None:
    """Chunk c goes once round the ring from rank `c + first_hop`. `arrive(c, part, is_last)` gives what goes on."""
    rank, size = links.rank, len(links.tasks)
    before = (rank - 1) % size
    order = [(rank - first_hop - hops) % size for hops in range(size)]
    pulls = {
        c: links.pull(f":{phase}:{c}:{before}", before, chunks[c].size) for c in order[1:] if chunks[c].size
    }
    for hops, c in enumerate(order):
        if chunks[c].size:
            part = arrive(c, pulls.pop(c)(), hops == size - 1) if hops else chunks[c]
            if hops < size - 1:
                links.offer(f":{phase}:{c}:{rank}", part)


def _storing(chunks: Sequence[Any]) -> Callable[..., Any]:
    def store(index: int, part: Any, is_last: bool) -> Any:
        chunks[index][...] = part
        return part

    return store


def reduce(links: Links, request: Request) -> Any:
    flat, size = request.value.reshape(-1), len(links.tasks)
    total = np.empty_like(flat)
    step = _chunk_size(flat.size, size, flat.itemsize)
    own, results = ([array[c * step : (c + 1) * step] for c in range(size)] for array in (flat, total))

    def merge(index: int, part: Any, is_last: bool) -> Any:
        merged = MERGES[request.merge_op](part, own[index], out=results[index] if is_last else None)
        if is_last and request.final_op != "Id":
            merged[...] = finalize(merged, request)
        return merged

    _circulate(links, 0, own, 0, merge)
    _circulate(links, 1, results, -1, _storing(results))
    return total.reshape(request.shape)


def reduce_scatter(links: Links, request: Request) -> Any:
    return np.split(reduce(links, request), len(links.tasks))[links.rank]


def gather(links: Links, request: Request) -> Any:
    size = len(links.tasks)
    rows = np.empty((size, request.value.size), request.value.dtype)
    rows[links.rank] = request.value.reshape(-1)
    _circulate(links, 0, list(rows), 0, _storing(rows))  # type: ignore[arg-type]
    return rows.reshape(size * request.shape[0], *request.shape[1:])


def all_to_all(links: Links, request: Request) -> Any:
    rank, size = links.rank, len(links.tasks)
    parts = request.value.reshape(size, request.value.size // size)
    for other, part in enumerate(parts):
        links.offer(f"{rank}{other}" if size <= 10 else f":{rank}:{other}", part)
    pulls = [
        links.pull(f"{o}{rank}" if size <= 10 else f":{o}:{rank}", o, parts.shape[1]) for o in range(size)
    ]
    return np.concatenate([wait() for wait in pulls]).reshape(request.shape)


def _parent(position: int, root: int) -> int:
    """In a binary tree over all positions, which hangs beneath the root unless that is 0."""
    if root == 0:
        return (position - 1) // 2
    return root if position < 2 else position // 2 - 1


def broadcast(links: Links, request: Request) -> Any:
    """Down a tree of tasks, and then down a tree of each task's devices."""
    source, value = links.source_rank(), request.value
    by_task = [
        [r for r, each in enumerate(links.tasks) if each == task] for task in dict.fromkeys(links.tasks)
    ]
    heads = [source if source in ranks else ranks[0] for ranks in by_task]
    for number, ranks in enumerate([heads, *by_task] if len(by_task) > 1 else by_task):
        if links.rank not in ranks:
            continue
        own, root = ranks.index(links.rank), ranks.index(source) if source in ranks else 0
        if own != root:
            parent = _parent(own, root)
            value = links.pull(f":{number}:{parent}:{own}", ranks[parent], int(np.prod(request.shape)))()
        for child in range(len(ranks)):
            if child != root and _parent(child, root) == own:
                links.offer(f":{number}:{own}:{child}", value)
    return np.require(value, requirements="A").reshape(request.shape)


ALGORITHMS = {
    function.__name__: function for function in (reduce, reduce_scatter, gather, all_to_all, broadcast)
}

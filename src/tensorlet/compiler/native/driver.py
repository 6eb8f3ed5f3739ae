"""The native code that runs a program's records, and the threads that share its steps.

The caller cuts a step into tasks and gives each thread a range of them. A thread that runs out takes from
the others' ranges, so a sleeping or delayed thread holds nothing up, and data tends to stay with one core.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorlet.compiler.codegen.builder import BYTE, I32, I64, Builder, Value, module_text
from tensorlet.compiler.native import frames as f
from tensorlet.compiler.program import (
    ACTION,
    CHECK,
    CYCLES,
    DOUBTFUL,
    END,
    FIRST_ARGUMENT,
    HEADER,
    JUMP_IF,
    KERNEL,
    LENGTH,
    TASKS,
    UNITS,
)
from tensorlet.compiler.target import Target

_WORDS = I64.pointer
#: A thread with nothing to do waits actively for about half a millisecond, and then sleeps.
_SPINS = 24_000
_YIELD_EVERY = 1024
_LOW_HALF = (1 << 32) - 1
#: MXCSR's flush-to-zero and denormals-are-zero bits.
_FLUSH_DENORMALS = 0x8040
_CONTIGUOUS_AND_ALIGNED = 0x101


def _pointer_at(k: Builder, place: Value) -> Value:
    return k.cast(k.load(place), _WORDS)


def _slot(pool: Value, thread: Value) -> Value:
    return pool + (thread * f.LINE + f.SLOTS)


def _has_task(word: Value) -> Value:
    """A slot's word has the next task in its low half and the end of the range in its high half."""
    return (word & _LOW_HALF) < (word >> 32)


def _call_kernel(k: Builder, record: Value, bases: Value, begin: Value, end: Value) -> None:
    k.call(_pointer_at(k, record + ACTION), None, record + HEADER, bases, begin, end)


def _spin_while(k: Builder, target: Target, waiting: Callable[[Value], Value]) -> None:
    turns = k.variable(1)
    with k.repeat() as go_on_if:
        go_on_if(waiting(turns.get()))
        if target.is_x86:
            k.call("llvm.x86.sse2.pause", None)
        elif target.triple.startswith(("aarch64", "arm64")):
            k.call("llvm.aarch64.isb", None, k.constant(15, I32))
        with k.when((turns.get() % _YIELD_EVERY).equals(0)):
            k.call("sched_yield", I32)
        turns.set(turns.get() + 1)


@contextmanager
def _flushing_denormals(k: Builder, target: Target) -> Iterator[None]:
    """As TensorFlow's kernels do: a denormal takes a hundred times as long."""
    if not target.is_x86:
        yield
        return
    before, during = k.scratch(I32, 1), k.scratch(I32, 1)
    k.call("llvm.x86.sse.stmxcsr", None, before)
    k.store(during, k.load(before) | _FLUSH_DENORMALS)
    k.call("llvm.x86.sse.ldmxcsr", None, during)
    yield
    k.call("llvm.x86.sse.ldmxcsr", None, before)


@contextmanager
def _holding_mutex(k: Builder, pool: Value) -> Iterator[None]:
    k.call("pthread_mutex_lock", I32, pool + f.MUTEX)
    yield
    k.call("pthread_mutex_unlock", I32, pool + f.MUTEX)


def _work() -> Builder:
    k = Builder("work", (_WORDS, I64))
    pool, me = k.parameters
    threads, done = k.load(pool + f.THREADS), k.variable(0)
    with k.loop(0, threads) as turn, k.repeat() as go_on_if:
        slot = _slot(pool, k.select(me + turn < threads, me + turn, me + turn - threads))
        go_on_if(_has_task(k.atomic_load(slot)))
        word = k.atomic("add", slot, 1)
        go_on_if(_has_task(word))
        # The step cannot end before this task does, so the slot still describes it.
        record, task = _pointer_at(k, slot + 1), word & _LOW_HALF
        units, tasks = k.load(record + UNITS), k.load(record + TASKS)
        _call_kernel(k, record, _pointer_at(k, slot + 2), task * units / tasks, (task + 1) * units / tasks)
        done.set(done.get() + 1)
    with k.when(done.get() > 0):
        k.atomic("add", pool + f.DONE, done.get())
    return k


def _worker(target: Target) -> Builder:
    k = Builder("worker", (_WORDS,))
    [slot] = k.parameters
    pool, me = _pointer_at(k, slot + f.SLOT_POOL), k.load(slot + f.SLOT_NUMBER)
    with _flushing_denormals(k, target), k.repeat():
        _spin_while(k, target, lambda turns: ~_has_task(k.atomic_load(slot)) & (turns < _SPINS))
        with k.when(~_has_task(k.atomic_load(slot))), _holding_mutex(k, pool):
            k.atomic("xchg", pool + f.ASLEEP, 1)
            with k.when(~_has_task(k.atomic_load(slot))):
                k.call("pthread_cond_wait", I32, pool + f.CONDITION, pool + f.MUTEX)
        with k.when(_has_task(k.atomic_load(slot))):
            k.call("work", None, pool, me)
    return k


def _share(target: Target) -> Builder:
    k = Builder("share", (_WORDS, _WORDS, _WORDS, I64))
    pool, record, bases, allowed = k.parameters
    tasks = k.load(record + TASKS)
    # While another caller has the threads, this one works alone.
    with k.when(k.atomic("xchg", pool + f.BUSY, 1).differs(0)):
        _call_kernel(k, record, bases, k.constant(0, I64), k.load(record + UNITS))
        k.leave()
    threads = k.lesser(k.lesser(k.load(pool + f.THREADS), allowed), tasks)
    goal = k.load(pool + f.GIVEN) + tasks
    k.store(pool + f.GIVEN, goal)
    with k.loop(0, threads) as turn:
        thread = threads - 1 - turn
        slot = _slot(pool, thread)
        k.store(slot + 1, k.cast(record, I64))
        k.store(slot + 2, k.cast(bases, I64))
        k.atomic_store(slot, (thread * tasks / threads) | ((thread + 1) * tasks / threads) << 32)
    with k.when(k.atomic_load(pool + f.ASLEEP).differs(0)), _holding_mutex(k, pool):
        k.atomic_store(pool + f.ASLEEP, 0)
        k.call("pthread_cond_broadcast", I32, pool + f.CONDITION)
    k.call("work", None, pool, k.constant(0, I64))
    _spin_while(k, target, lambda _: k.atomic_load(pool + f.DONE).differs(goal))
    k.atomic_store(pool + f.BUSY, 0)
    return k


def _run(target: Target) -> Builder:
    """Takes a Python tuple of arrays, the frame first. Reading their fields here saves microseconds."""
    k = Builder("run", (_WORDS,), I64)
    items = k.parameters[0] + f.TUPLE_ITEMS
    frame = _pointer_at(k, _pointer_at(k, items) + f.ARRAY_DATA)
    bases, words = frame + f.BASES, _pointer_at(k, frame + f.WORDS)
    with k.loop(0, k.load(frame + f.ARGUMENTS)) as number:
        array = _pointer_at(k, items + (number + 1))
        flags = k.load(k.cast(array + f.ARRAY_FLAGS, I32.pointer))
        with k.when((flags & _CONTIGUOUS_AND_ALIGNED).differs(_CONTIGUOUS_AND_ALIGNED)):
            k.leave(f.SCATTERED)
        k.store(bases + (number + FIRST_ARGUMENT), k.load(array + f.ARRAY_DATA))
    position, budget = k.variable(k.load(frame + f.POSITION)), k.variable(k.load(frame + f.BUDGET))
    status = k.variable(f.FINISHED)
    with _flushing_denormals(k, target), k.repeat() as go_on_if:
        record = words + position.get()
        action = k.load(record + ACTION)
        status.set(k.select(k.load(bases + DOUBTFUL).equals(0), f.FINISHED, f.FAILED))
        go_on_if(action.differs(END) & status.get().equals(f.FINISHED))
        status.set(f.PAUSED)
        go_on_if(budget.get() > 0)
        budget.set(budget.get() - k.load(record + CYCLES))
        position.set(position.get() + k.load(record + LENGTH))
        with k.when(action < KERNEL):
            address = k.load(bases + k.load(record + HEADER)) + k.load(record + (HEADER + 1))
            holds = k.load(k.cast(address, BYTE.pointer)).differs(0)
            with k.when(action.equals(CHECK) & ~holds):
                k.store(bases + DOUBTFUL, 1)
            with k.when(action.differs(CHECK) & holds.equals(action.equals(JUMP_IF))):
                position.set(k.load(record + (HEADER + 2)))
        tasks = k.load(record + TASKS)
        with k.when(tasks.equals(1)):
            _call_kernel(k, record, bases, k.constant(0, I64), k.load(record + UNITS))
        with k.when(tasks > 1):
            k.call("share", None, _pointer_at(k, frame + f.POOL), record, bases, k.load(frame + f.ALLOWED))
    k.store(frame + f.POSITION, k.select(status.get().equals(f.PAUSED), position.get(), 0))
    k.store(bases + DOUBTFUL, 0)
    k.leave(status.get())
    return k


def text(target: Target) -> str:
    return module_text(_work(), _worker(target), _share(target), _run(target))

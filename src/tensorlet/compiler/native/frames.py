"""The memory that Python and the driver share, as positions in arrays of 64-bit words."""

#: A call's frame. `BUDGET` is the cycles after which the driver comes back to Python, to go on from `POSITION`.
WORDS, POSITION, BUDGET, POOL, ALLOWED, ARGUMENTS = range(6)
#: Apart from what the driver writes, because other threads read these.
BASES = 16

#: What the driver returns. `SCATTERED`: an argument is not contiguous, and nothing has run.
FINISHED, PAUSED, FAILED, SCATTERED = range(4)

#: The pool. What different threads write lies on different pairs of cache lines.
LINE = 16
BUSY, DONE, ASLEEP, THREADS, MUTEX, CONDITION, SLOTS = range(0, 7 * LINE, LINE)
GIVEN = BUSY + 1
#: A thread's slot starts with its range of tasks, the record and the bases.
SLOT_POOL, SLOT_NUMBER = 3, 4

#: In CPython's tuple and NumPy's array objects.
TUPLE_ITEMS = tuple.__basicsize__ // 8
ARRAY_DATA = object.__basicsize__ // 8
ARRAY_FLAGS = ARRAY_DATA + 6

"""Python's operators and protocols on tensors."""

import copy
import operator
import pickle

import numpy as np
from oracle import Program, rand, table

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
ORDER = ["lt", "le", "gt", "ge", "eq", "ne"]
BITS = ["and_", "or_", "xor"]
FLOATS, INTEGERS = rand(2, 2, low=0.5, high=3), rand(2, 2, dtype="int32", low=1, high=5)
MASK, COMPLEX = rand(2, 2, dtype="bool"), rand(2, 2, dtype="complex64")


def applied(name, x, other, reflected=False, make="constant"):
    """`x` becomes a tensor, and `other` stays as it is unless it is a function of the library."""

    def run(tf):
        operands = [getattr(tf, make)(x), other(tf) if callable(other) else other]
        return getattr(operator, name)(*operands[:: -1 if reflected else 1])

    return Program(name, run)


def tensor(value):
    return lambda tf: tf.constant(value)


def of(function, value, dtype=None):
    return Program("protocol", lambda tf: function(tf.constant(value, dtype)))


test_binary = table(
    [
        *(
            applied(name, x, other, reflected)
            for name in ARITHMETIC + ORDER
            for x, others in (
                (FLOATS, (2, 1.5, [1, 2], np.float64(2), FLOATS.astype(float), tensor(FLOATS.T))),
                (INTEGERS, (2, [1, 2], np.int64(2), tensor(INTEGERS.T))),
            )
            for other in others
            for reflected in (False, True)
        ),
        *(
            applied(name, FLOATS, 2, reflected, "Variable")
            for name in ARITHMETIC
            for reflected in (False, True)
        ),
        *(
            applied(name, FLOATS, lambda tf: tf.Variable(FLOATS.T))
            for name in [*ARITHMETIC, *ORDER, "matmul"]
        ),
        *(
            applied(name, x, other)
            for name in BITS
            for x, other in ((MASK, True), (MASK, MASK.T), (INTEGERS, 6))
        ),
        *(
            applied(name, COMPLEX, other)
            for name in ("add", "mul", "truediv", "pow")
            for other in (2, 0.5, 1j)
        ),
        *(applied("truediv", INTEGERS.astype(dtype), 3) for dtype in ("uint8", "int16", "uint32", "int64")),
        *(
            applied("matmul", FLOATS, other, r)
            for other in (FLOATS, [[1, 2], [3, 4]], rand(3, 2, 2))
            for r in (0, 1)
        ),
        *(applied(name, ["a", "b"], "a", r) for name in ("add", "eq", "ne") for r in (False, True)),
        *(applied(name, FLOATS, other) for name in ("eq", "ne") for other in (None, [1.0, 2, 3])),
        applied("mul", FLOATS.astype(np.float16), 0.1),
        applied("mul", FLOATS.astype(float), 0.1),
        applied("add", INTEGERS.astype(np.int64), 2**40),
        applied("mul", FLOATS, True),
        applied("mul", FLOATS, MASK),
        applied("mul", FLOATS, INTEGERS),
        applied("add", FLOATS, lambda tf: [tf.constant(1.0), 2]),
        applied("mul", [2, 3], lambda tf: tf.TensorShape([4, 5])),
    ]
)

test_refusals = table(
    [
        case.fails()
        for case in (
            *(
                applied(name, FLOATS, tensor(INTEGERS))
                for name in ("add", "mul", "truediv", "lt", "eq", "matmul")
            ),
            *(
                applied(name, INTEGERS, 1.5, r)
                for name in ("sub", "mul", "truediv", "lt", "eq")
                for r in (0, 1)
            ),
            *(applied("mul", FLOATS, other) for other in ("a", None, [1.0, 2, 3], 1j)),
            applied("add", MASK, tensor(MASK)),
            applied("and_", FLOATS, 1),
            applied("floordiv", INTEGERS, 0),
            applied("matmul", FLOATS, [1.0, 2]),
            *(of(function, 1.0) for function in (len, iter, hash, operator.invert)),
            *(of(function, [1, 2]) for function in (bool, int, float, operator.index)),
            of(lambda x: operator.setitem(x, 0, 1), [1]),
        )
    ]
)

test_protocols = table(
    [
        *(
            of(function, x)
            for function in (abs, operator.neg, list, len)
            for x in (FLOATS, INTEGERS, COMPLEX)
        ),
        *(of(operator.invert, x) for x in (MASK, INTEGERS)),
        *(of(function, x) for function in (bool, int, float, complex) for x in (0, 2.5, True)),
        *(of(bool, x) for x in ("", "a", [0], [[2.0]])),
        *(
            of(function, FLOATS)
            for function in (np.asarray, np.sum, np.mean, np.shape, np.sin, sum, copy.deepcopy)
        ),
        *(of(lambda x: pickle.loads(pickle.dumps(x)), x) for x in (FLOATS, "a", 1)),
        *(of(lambda x: type(x.numpy()).__name__, x) for x in (1, 1.0, "a", True, ["a"])),
        of(lambda x: ["a", "b", "c"][x], 1),
        of(lambda x: list(range(x)), 3),
        of(lambda x: f"{x:.2f} {x}", 1.256),
        of(lambda x: f"{x}", [1, 2]),
        of(lambda x: "%d %.1f" % (x, x), 3),  # noqa: UP031
        of(lambda x: (2 in x, 5 in x), [1, 2]),
        of(lambda x: {x.ref(): 1}[x.ref()], 1),
        of(lambda x: (x.ndim, x.shape, x.dtype, x.device), FLOATS),
        of(lambda x: list(reversed(x)), [1, 2]),
        of(lambda x: np.array([x, x]), 1.5),
        *(
            of(show, *value)
            for show in (repr, str)
            for value in (
                *(
                    (x,)
                    for x in (
                        1,
                        0.1,
                        1e10,
                        True,
                        1j,
                        "a",
                        ["a", "b"],
                        [],
                        [1.5, 2],
                        INTEGERS,
                        FLOATS,
                        rand(2000),
                    )
                ),
                *(([1, 2], dtype) for dtype in ("int64", "uint8", "float16", "bfloat16", "float64")),
                (1.5, "bfloat16"),
            )
        ),
    ]
)


def node_names(tf):
    """Old programs look tensors up by these."""
    names = []

    def build(x):
        results = [x + x, 1 + x, x - x, x * x, x / x, x // x, x % x, x**x, x @ x, x < x, -x, abs(x)]
        results += [tf.add(x, x), tf.multiply(x, x), tf.matmul(x[None], x), tf.reduce_sum(x), tf.argmax(x)]
        names.extend(result.name for result in results)

    tf.function(build, autograph=False).get_concrete_function(tf.TensorSpec([2, 2]))
    return names


test_node_names = table([Program("names", node_names)])

import numpy as np
from oracle import SPECIAL, Op, rand, table

X, Y, IMAGES = rand(3, 5, low=-8, high=8), rand(3, 5, seed=1), rand(2, 3, 4, 5)
NAMES = ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
LABELS = np.array([4, 0, 2])

CASES = [
    *(
        Op(name, X.astype(dtype))
        for name in (*NAMES, "Softmax", "LogSoftmax", "L2Loss")
        for dtype in ("float32", "float64", "float16")
    ),
    *(Op(name, SPECIAL[:-3]) for name in NAMES),
    *(Op(name, SPECIAL[-3:-1]).no_gradient() for name in NAMES),
    *(Op(name + "Grad", Y, X) for name in NAMES),
    *(Op(name + "Grad", Y, X[:2]).fails() for name in ("Relu", "Elu")),
    *(
        Op(name, rand(9, dtype=dtype, low=-9, high=9))
        for name in NAMES[:2]
        for dtype in ("int8", "uint8", "int64")
    ),
    *(Op("LeakyRelu", X, alpha=alpha) for alpha in (0, -0.5, 3)),
    *(Op(name, x) for name in ("Softmax", "LogSoftmax") for x in (IMAGES * 100, X[0], X[:0], X[:, :0])),
    Op("Softmax", np.float32([[0, -np.inf, 1]])),
    Op("SoftmaxCrossEntropyWithLogits", X, np.abs(Y)),
    Op("SoftmaxCrossEntropyWithLogits", X, np.abs(Y[:1])).no_gradient(),
    Op("SoftmaxCrossEntropyWithLogits", X, Y[:2]).fails(),
    Op("SparseSoftmaxCrossEntropyWithLogits", X, LABELS),
    Op("SparseSoftmaxCrossEntropyWithLogits", np.float32([[0, -np.inf, 1]]), np.int32([0])),
    Op("SparseSoftmaxCrossEntropyWithLogits", X[:0], LABELS[:0]),
    *(
        Op("SparseSoftmaxCrossEntropyWithLogits", X, bad).fails()
        for bad in (LABELS + 1, LABELS - 1, LABELS[:1])
    ),
]
test_cases = table(CASES)

import numpy as np
from oracle import Op, rand, table

X, GRAD, MATRIX = rand(2, 3, 4, 3), rand(2, 3, 4, 3, seed=1), rand(4, 3)
SCALE, OFFSET, MEAN = (rand(3, seed=seed) for seed in range(3))
VARIANCE, NONE = rand(3, low=0.5, high=2), np.zeros(0, "float32")
STATISTICS = SCALE, OFFSET, MEAN, VARIANCE


class BatchNorm(Op):
    """TensorFlow leaves arbitrary values in the reserve spaces."""

    def __init__(self, *args, **attrs):
        super().__init__(*args, **attrs)
        self.whole = self.run
        self.run = lambda tf: self.whole(tf)[:3]


CASES = [
    *(Op("BiasAdd", x, SCALE) for x in (X, MATRIX, MATRIX[:0])),
    Op("BiasAdd", X, SCALE, data_format="NCHW"),
    Op("BiasAdd", rand(2, 3, 5), SCALE, data_format="NCHW"),
    Op("BiasAdd", X.astype("int32"), SCALE.astype("int32")),
    Op("BiasAdd", X, SCALE[:1]).fails(),
    Op("BiasAdd", SCALE, SCALE).fails(),
    Op("BiasAddV1", X, SCALE),
    *(Op("BiasAddGrad", rand(2, 3, 4, 5), data_format=data_format) for data_format in ("NHWC", "NCHW")),
    *(
        BatchNorm(
            "FusedBatchNorm" + version, X, *STATISTICS, is_training=is_training, data_format=data_format
        )
        for version in ("", "V2", "V3")
        for is_training in (False, True)
        for data_format in ("NHWC", "NCHW")
    ),
    BatchNorm("FusedBatchNormV3", X, SCALE, OFFSET, NONE, NONE, epsilon=0.1),
    BatchNorm("FusedBatchNormV3", X, *STATISTICS, exponential_avg_factor=0.25),
    BatchNorm("FusedBatchNormV3", X.astype("float16"), *STATISTICS).within(1e-2),
    BatchNorm("FusedBatchNormV3", rand(2, 3, 2, 2, 4), *STATISTICS, data_format="NCDHW"),
    BatchNorm("FusedBatchNormV3", X[:1, :1, :1], *STATISTICS, epsilon=0.1).no_gradient(),
    Op("FusedBatchNormV3", X, SCALE[:1], OFFSET, MEAN, VARIANCE).fails(),
    Op("FusedBatchNormV3", X, SCALE, OFFSET, NONE, NONE, is_training=False).fails(),
    BatchNorm(
        "FusedBatchNormGradV3", GRAD, X, SCALE, MEAN, VARIANCE, VARIANCE, is_training=False
    ).no_gradient(),
    Op("LRN", rand(2, 3, 2, 9), depth_radius=2, bias=2, alpha=0.3, beta=0.75),
    Op("LRN", X),
    Op("LRN", MATRIX).fails(),
]
test_cases = table(CASES)

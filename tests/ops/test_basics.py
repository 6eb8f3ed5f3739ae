import numpy as np
from oracle import Op, rand, table

CASES = [
    *(Op(name, x) for name in ("Identity", "Snapshot", "StopGradient") for x in (rand(2, 3), rand())),
    Op("Identity", np.array([b"a\0", b""], object)),
    Op("DebugGradientIdentity", rand(3)).no_gradient(),
    Op("GuaranteeConst", rand(3)),
    Op("PreventGradient", rand(3), message="no"),
    Op("PlaceholderWithDefault", rand(2), shape=[None]),
    Op("IdentityN", [rand(2), rand(3, dtype="int32"), rand(1, dtype="float64")]),
    Op("EnsureShape", rand(2, 3), shape=[None, 3]),
    Op("EnsureShape", rand(2, 3), shape=[3, None]).fails(),
    Op("Placeholder", dtype="float32").fails(),
    *(
        Op(name, np.array(a, np.int32), np.array(b, np.int32))
        for name in ("BroadcastArgs", "BroadcastGradientArgs")
        for a, b in [([2, 1, 3], [4, 1]), ([], [2]), ([1, 2], [1, 2]), ([1, 2], [1, 1]), ([0, 1], [1, 3])]
    ),
    Op("BroadcastArgs", np.int32([2]), np.int32([3])).fails(),
]

test_cases = table(CASES)

import numpy as np
from oracle import Op, Program, rand, table

X = rand(6, 20, 3, low=-7, high=7)
LOWS, HIGHS = np.float32([-3.3, 0.5, -6]), np.float32([4.1, 5, -1])
RANGES = [(np.array(low), np.array(high)) for low, high in zip(LOWS, HIGHS)]


def round_trip(dtype, low, high, **attrs):
    def run(tf):
        levels, *ends = tf.raw_ops.QuantizeV2(input=X, min_range=low, max_range=high, T=dtype, **attrs)
        restored = tf.raw_ops.Dequantize(input=levels, min_range=ends[0], max_range=ends[1], **attrs)
        return levels.numpy().astype(int), ends, restored

    return Program("QuantizeV2", run)


CASES = [
    Op("FakeQuantWithMinMaxArgs", X),
    Op("FakeQuantWithMinMaxArgs", X, min=-1, max=3, num_bits=3, narrow_range=True),
    Op("FakeQuantWithMinMaxArgs", X, min=3, max=3).fails(),
    Op("FakeQuantWithMinMaxArgs", X, num_bits=17).fails(),
    *(Op("FakeQuantWithMinMaxVars", X, *ends, num_bits=5) for ends in RANGES),
    Op("FakeQuantWithMinMaxVars", X, *[np.zeros((), "float32")] * 2),
    Op("FakeQuantWithMinMaxVarsPerChannel", X, LOWS, HIGHS),
    Op("FakeQuantWithMinMaxVarsPerChannel", X, LOWS[:1], HIGHS[:1]).fails(),
    *(
        Op("QuantizeAndDequantize" + version, X, *ends, range_given=given, signed_input=signed, num_bits=4)
        for version, ends in (("V2", RANGES[0]), ("V4", RANGES[1]))
        for given in (False, True)
        for signed in (False, True)
    ),
    Op(
        "QuantizeAndDequantizeV4",
        X,
        LOWS,
        HIGHS,
        range_given=False,
        axis=2,
        narrow_range=True,
        round_mode="HALF_UP",
    ),
    Op("QuantizeAndDequantizeV3", X, *RANGES[0], np.array(6, "int32")),
    Op("QuantizeAndDequantizeV2", X, *RANGES[0][::-1], range_given=True).fails(),
    *(
        round_trip(dtype, *ends, mode=mode)
        for dtype, ends in zip(("qint8", "quint8", "quint8", "qint8"), RANGES[:1] + RANGES)
        for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
        # oneDNN rounds this one in another way than TensorFlow's own kernel.
        if (dtype, mode) != ("quint8", "MIN_FIRST")
    ),
    round_trip("qint8", LOWS, HIGHS, mode="SCALED", axis=2, narrow_range=True),
    round_trip("quint8", LOWS, HIGHS, axis=2),
]
test_cases = table(CASES)

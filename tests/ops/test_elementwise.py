"""Arithmetic, comparisons, logic and casts."""

import numpy as np
import pytest
from oracle import SPECIAL, Op, rand, table

import tensorlet as tf

X, Y = rand(2, 3), rand(2, 3, seed=1)
POSITIVE = rand(2, 3, low=0.2, high=0.9)
Z, W = rand(2, 3, dtype="complex64"), rand(3, dtype="complex64")
MASK = rand(2, 3, dtype="bool")
ZEROS = np.array([0, 0, 2, -1.5], np.float32), np.array([0, 3, 0, 2], np.float32)
NUMERATORS, DIVISORS = np.array([[7], [-7], [0], [6]], np.int32), np.array([2, -2, 3, -1], np.int32)
WORDS = np.array([b"a", b"b\0", b""], object)

ANALYTIC = """Neg Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sigmoid Tanh
    Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh""".split()  # noqa: SIM905
STEPWISE = ["Abs", "Sign", "Floor", "Ceil", "Round", "Rint", "IsNan", "IsInf", "IsFinite"]
SMOOTH = [
    "Add",
    "AddV2",
    "Sub",
    "Mul",
    "Div",
    "RealDiv",
    "SquaredDifference",
    "DivNoNan",
    "MulNoNan",
    "Xdivy",
]
ORDERED = ["Maximum", "Minimum", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"]
DIVISIONS = ["Div", "FloorDiv", "TruncateDiv", "FloorMod", "Mod", "TruncateMod"]
BACKWARD = ["SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"]
CAST_TYPES = ["bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64", "complex64"]

test_unary = table(
    [
        *(Op(name, POSITIVE) for name in ANALYTIC + STEPWISE),
        *(
            Op(name, Z)
            for name in [*ANALYTIC, "Acosh", "Sign", "Conj", "Real", "Imag", "Angle", "ComplexAbs"]
        ),
        *(Op(name, SPECIAL.astype(float)).no_gradient() for name in [*ANALYTIC, *STEPWISE, "Acosh"]),
        *(
            Op(name, POSITIVE.astype(dtype.numpy))
            for name in ("Exp", "Sigmoid")
            for dtype in (tf.half, tf.bfloat16)
        ),
        *(
            Op(name, NUMERATORS)
            for name in ("Neg", "Abs", "Sign", "Square", "Round", "Invert", "PopulationCount")
        ),
        *(Op(name, value) for name in ("Tanh", "Rsqrt", "Sigmoid") for value in (0.5, rand(0, 2))),
        Op("Acosh", POSITIVE + 1),
        Op("Round", np.arange(-3, 3, dtype=np.float32) + 0.5),
        Op("LogicalNot", MASK),
        Op("ComplexAbs", np.zeros(2, np.complex128), Tout=tf.float64),
        Op("Exp", NUMERATORS).fails(),
    ]
)

test_binary = table(
    [
        *(
            Op(name, rand(2, 1, 3), rand(4, 1))
            for name in [*SMOOTH, *ORDERED, "Atan2", "FloorMod", "NextAfter"]
        ),
        *(Op(name, Z, W) for name in [*SMOOTH[:8], "Pow", "Equal"]),
        *(Op(name, Z, W).no_gradient() for name in ("MulNoNan", "Xdivy", "Xlogy", "Xlog1py")),
        *(
            Op(name, SPECIAL[:, None], SPECIAL).no_gradient()
            for name in [*SMOOTH[1:5], *ORDERED, "Atan2", "Pow"]
        ),
        *(
            Op(name, SPECIAL[:, None], SPECIAL).no_gradient()
            for name in ("MulNoNan", "Xdivy", "Xlogy", "Xlog1py")
        ),
        *(
            Op(name, NUMERATORS, DIVISORS)
            for name in [*DIVISIONS, *ORDERED, "AddV2", "Mul", "SquaredDifference"]
        ),
        *(Op(name, NUMERATORS, DIVISORS * 0).fails() for name in ("Div", "FloorDiv", "FloorMod", "Mod")),
        *(Op(name, NUMERATORS.astype("f") / 2, DIVISORS.astype("f")).no_gradient() for name in DIVISIONS),
        *(Op(name, *ZEROS) for name in ("DivNoNan", "MulNoNan", "Maximum", "Minimum")),
        *(Op(name, X, POSITIVE[0]) for name in ("Xlogy", "Xlog1py")),
        *(Op(name, POSITIVE, Y) for name in [*BACKWARD, "Pow"]),
        *(Op(name, Z, Z[::-1]) for name in BACKWARD),
        *(Op(name, MASK, MASK[0]) for name in ("LogicalAnd", "LogicalOr", "Equal")),
        *(Op(name, WORDS, WORDS[1:2]) for name in ("Add", "Equal", "NotEqual")),
        *(
            Op(
                name,
                np.array([[b"pad"] * 1100 + [b"dap"[::-1], b"word"]] * 2, object),
                np.array(text, object),
            )
            for name in ("Equal", "NotEqual")
            for text in (b"pad", b"word")
        ),
        *(Op(name, X, X.T, incompatible_shape_error=False) for name in ("Equal", "NotEqual")),
        *(Op(name, X, X.T).fails() for name in ("AddV2", "RealDiv", "Equal", "Less")),
        *(
            Op(name, rand(9, dtype=dtype, low=-100, high=100), rand(9, dtype=dtype, low=-3, high=12))
            for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift", "Mul", "Sub")
            for dtype in ("int8", "uint64")
        ),
        Op("Add", b"a\0", b"\0"),
        Op("Mul", rand(0, 3), X[0]),
        Op("Mul", X, 2.0),
        Op("Div", rand(4, dtype="uint8", low=0, high=255), np.array(7, np.uint8)),
        Op("FloorDiv", 1.0, 0.1),
        Op("FloorDiv", -(2**31), -1),
        Op("Pow", X, np.array([0, 2, 3], np.float32)),
        Op("Pow", NUMERATORS, np.array([0, 1, 13], np.int32)),
        Op("Pow", NUMERATORS, DIVISORS).fails(),
        Op("AddV2", X, NUMERATORS).fails(),
        Op("ApproximateEqual", X, Y, tolerance=1.0),
        Op("ApproximateEqual", X, Y[0]).fails(),
        Op("Complex", X, Y[0]),
        Op("Complex", SPECIAL, SPECIAL[::-1]).no_gradient(),
    ]
)

test_several_inputs = table(
    [
        *(Op("Select", condition, X, Y) for condition in (MASK, MASK[:, 0], True)),
        Op("Select", MASK[0], X, Y).fails(),
        Op("Select", MASK, X, Y[0]).fails(),
        Op("SelectV2", MASK[0], X[:, :1], 1.5),
        Op("SelectV2", MASK, WORDS, WORDS[:1]),
        Op("SelectV2", MASK.T, X, Y).fails(),
        Op("ClipByValue", X, -1.0, POSITIVE),
        Op("ClipByValue", SPECIAL, 3.0, 2.0).no_gradient(),
        Op("ClipByValue", X, Y[0], 2.0).fails(),
        Op("AddN", [X, Y, X]),
        Op("AddN", [NUMERATORS]),
        Op("AddN", [X, Y[0]]).fails(),
    ]
)

OUT_OF_RANGE = np.array([300.7, -300.7, -1.5, 7e4, 3e9, -3e9, np.inf, np.nan], np.float32)

test_casts = table(
    [
        *(
            Op("Cast", rand(4, dtype=source, low=0, high=3), DstT=tf.as_dtype(target)).no_gradient()
            for source in CAST_TYPES
            for target in CAST_TYPES
        ),
        *(Op("Cast", x, DstT=dtype) for x in (X, Z) for dtype in (tf.float64, tf.complex128)),
        *(
            Op("Cast", np.tile(OUT_OF_RANGE, copies), DstT=dtype)
            for copies in (1, 8)
            for dtype in (tf.int8, tf.uint8, tf.int16, tf.uint16, tf.int32, tf.int64, tf.bool)
        ),
        Op("Cast", OUT_OF_RANGE[:5], DstT=tf.uint32),
        Op("Cast", np.array([300, -1, 2**40]), DstT=tf.uint8),
        *(Op("Cast", X, DstT=d, Truncate=True).within(1e-12).no_gradient() for d in (tf.half, tf.bfloat16)),
        Op("Cast", rand(8, dtype="complex128"), DstT=tf.complex64, Truncate=True).within(1e-12).no_gradient(),
        Op("Cast", WORDS, DstT=tf.float32).fails(),
        *(Op("Bitcast", X.T, type=dtype) for dtype in (tf.int32, tf.uint8, tf.int64)),
        Op("Bitcast", 1.0, type=tf.int16),
        Op("Bitcast", X, type=tf.int64).fails(),
    ]
)


def test_accumulate_checks_its_shape():
    assert tf.raw_ops.AccumulateNV2(inputs=[X, Y], shape=[None, 3]).numpy() == pytest.approx(X + Y)
    with pytest.raises(tf.errors.InvalidArgumentError, match="incompatible"):
        tf.raw_ops.AccumulateNV2(inputs=[X, Y], shape=[3, 2])

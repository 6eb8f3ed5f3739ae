"""The functions of tf.linalg and tf.signal, run at once and traced for sizes that are not known."""

import functools

import numpy as np
import pytest
from oracle import Call, Program, assert_same, plain, rand, table

import tensorlet as tf

A = rand(2, 3, 3, dtype="float64") + 4 * np.eye(3)
B = rand(2, 3, 2, dtype="float64")
Z = rand(2, 3, 3, dtype="complex64")
POSITIVE = A @ A.mT
ORDER = np.array([[2, 0, 1], [0, 2, 1]], np.int32)
X = rand(2, 3, 4)
SIGNAL = rand(2, 50)
SPECTRA = rand(2, 5, 9, dtype="complex64")

#: A function's name, its arguments, and its keyword arguments.
FUNCTIONS = [
    *(
        ("matmul", (z, z), {flag: True})
        for z in (Z, Z[0])
        for flag in ("transpose_a", "transpose_b", "adjoint_a", "adjoint_b")
    ),
    ("matmul", (A, B[0]), {}),
    ("matmul", (np.full((2, 2), 99, np.int8),) * 2, {"output_type": tf.int32}),
    ("compat.v1.sparse_matmul", (X[0], X[1]), {"transpose_b": True}),
    ("linalg.matvec", (Z, Z[0, 0]), {"adjoint_a": True}),
    ("linalg.cross", (A, POSITIVE), {}),
    *(("tensordot", (X, X.T, axes), {}) for axes in (0, 1, [1, 1], [[0, -1], [2, 0]], [[], []])),
    ("einsum", ("bij, bkj", X, X), {}),
    ("einsum", ("...ij,jk", X, X[0].T), {}),
    ("einsum", ("ab,bc,cd,da->", A[0], B[0], B[1].T, A[1]), {"optimize": "optimal"}),
    ("einsum", ("...ab,...bc,c,i->i...a", A, B, B[0, 0], A[0, 0]), {}),
    *(("linalg." + name, (Z,), {}) for name in ("adjoint", "matrix_transpose", "trace", "diag", "diag_part")),
    ("linalg.diag", (B[0].T,), {"k": (-1, 0), "padding_value": 9, "align": "LEFT_RIGHT"}),
    ("linalg.set_diag", (A, B[:, 0]), {"k": 1}),
    ("linalg.band_part", (A, 1, 0), {}),
    ("linalg.tensor_diag", (B[0],), {}),
    ("linalg.tensor_diag_part", (A[0],), {}),
    *(
        ("linalg." + name, (POSITIVE,), {})
        for name in (
            "cholesky",
            "det",
            "slogdet",
            "logdet",
            "inv",
            "qr",
            "lu",
            "eigvalsh",
            "sqrtm",
            "matrix_rank",
        )
    ),
    *(("linalg.expm", (x,), {}) for x in (A, A / 100, Z, A[0] * 0)),
    ("linalg.logm", (A + 0j,), {}),
    ("linalg.svd", (Z,), {"compute_uv": False}),
    *(("linalg.pinv", (x,), {}) for x in (B, B.mT, np.ones((3, 3), np.float32))),
    *(("linalg." + name, (A, B), {}) for name in ("solve", "triangular_solve", "cholesky_solve")),
    ("linalg.banded_triangular_solve", (A[:, :2], B), {}),
    ("linalg.lstsq", (B, A, 0.5), {}),
    ("linalg.lstsq", (B.mT, A[:, :2]), {"fast": False}),
    *(("linalg." + name, (A, ORDER), {}) for name in ("lu_reconstruct", "lu_matrix_inverse")),
    ("linalg.lu_solve", (A, ORDER, B), {}),
    *(
        ("linalg.tridiagonal_" + name, (A, B), {"diagonals_format": form})
        for name in ("solve", "matmul")
        for form in ("compact", "matrix")
    ),
    ("linalg.tridiagonal_solve", (A, B[..., 0]), {}),
    ("linalg.tridiagonal_solve", (A, B.mT), {"transpose_rhs": True}),
    ("linalg.tridiagonal_solve", ([B[:, 0], A[:, 0], B[:, 1]], B, "sequence"), {}),
    ("linalg.eigh_tridiagonal", (A[0, 0], B[0, 0]), {}),
    ("linalg.eigh_tridiagonal", (A[0, 0], B[0, 0]), {"select": "i", "select_range": (1, 2)}),
    *(("norm", (X, order, axis), {}) for order in ("euclidean", 1, 2, np.inf) for axis in (None, 1, (-1, 0))),
    ("norm", (X, 3.5, -1, True), {}),
    ("norm", (X, "fro", [1, 2]), {}),
    *(("norm", (Z, order), {}) for order in (1, 2)),
    ("compat.v1.norm", (X,), {"keep_dims": True}),
    ("linalg.normalize", (X, 1, 1), {}),
    ("linspace", (X[0], X[1], 3), {"axis": -1}),
    ("reduce_logsumexp", (X,), {}),
    *(
        ("signal." + name, (SPECTRA,), {})
        for name in ("fft", "ifft2d", "fft3d", "irfft", "irfft2d", "irfft3d")
    ),
    *(("signal." + name, (X,), {}) for name in ("rfft", "rfft2d", "rfft3d", "fftshift", "ifftshift")),
    ("signal.rfft2d", (X, [2, 7]), {}),
    ("signal.irfft", (SPECTRA, [21]), {}),
    ("signal.fftshift", (X, [-2]), {}),
    ("signal.ifftshift", (X, 1), {}),
    *(("signal." + name, (X,), {"type": 1}) for name in ("dct", "idct")),
    *(
        ("signal." + name, (X, kind, n), {"norm": norm})
        for kind in (2, 3, 4)
        for name, n, norm in (
            ("dct", None, None),
            ("dct", 7, "ortho"),
            ("idct", 3, None),
            ("idct", None, "ortho"),
        )
    ),
    *(
        ("signal.frame", (SIGNAL, *sizes), {})
        for sizes in ((8, 3), (8, 3, True, -1.0), (60, 4), (4, 9, True))
    ),
    ("signal.frame", (X, 2, 1), {"axis": 1, "pad_end": True}),
    *(("signal.overlap_and_add", (X, step), {}) for step in (1, 3, 4)),
    ("signal.stft", (SIGNAL, 12, 5), {}),
    ("signal.stft", (SIGNAL, 12, 5, 10, None, True), {}),
    ("signal.inverse_stft", (SPECTRA, 12, 5), {}),
    ("signal.inverse_stft", (SPECTRA, 20, 5, 16, None), {}),
    *(("signal.mdct", (SIGNAL, 8), options) for options in ({}, {"window_fn": None, "norm": "ortho"})),
    *(("signal.inverse_mdct", (X,), options) for options in ({}, {"window_fn": None, "norm": "ortho"})),
    ("signal.mfccs_from_log_mel_spectrograms", (X,), {}),
]
WINDOWS = ["hann", "hamming", "kaiser", "kaiser_bessel_derived", "vorbis"]


def round_trip(tf):
    spectra = tf.signal.stft(SIGNAL, 16, 4)
    return tf.signal.inverse_stft(spectra, 16, 4, window_fn=tf.signal.inverse_stft_window_fn(4))


def gradient(function, x):
    def run(tf):
        source = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(source)
            y = tf.abs(function(tf, source))
            loss = tf.reduce_sum(y * rand(*y.shape, dtype=y.dtype.name))
        return tf.convert_to_tensor(tape.gradient(loss, source))

    return Program("gradient", run).within(1e-4)


test_cases = table(
    [
        *(Call(name, *args, **kwargs) for name, args, kwargs in FUNCTIONS),
        *(
            Call(f"signal.{name}_window", length)
            for name in WINDOWS
            for length in (2, 7, np.array(8, np.int32))
        ),
        *(Call(f"signal.{name}_window", 1) for name in WINDOWS[:3]),
        Call("signal.hann_window", 6, False, tf.float64),
        Call("signal.hann_window", 6, dtype=tf.int32).fails(),
        Call("signal.linear_to_mel_weight_matrix").within(1e-4),
        Call("signal.linear_to_mel_weight_matrix", 5, 17, 16000, 0.0, 8000.0, tf.float64),
        Call("signal.linear_to_mel_weight_matrix", upper_edge_hertz=5000.0).fails(),
        *(Call("signal.dct", X, **options).fails() for options in ({"type": 5}, {"axis": 0}, {"n": 0})),
        Call("signal.rfft", Z).fails(),
        Call("signal.frame", 1.0, 2, 1).fails(),
        Call("signal.mdct", SIGNAL, 6).fails(),
        Program("round trip", round_trip),
        *(
            Call("eye", *args)
            for args in ((3,), (0,), (2, 3), (3, 2, [2, 1], tf.bool), (np.array(2), None, [0]))
        ),
        Call("matmul", [[1, 2]], [[3], [4]]),
        Call("matmul", A, A, transpose_a=True, adjoint_a=True).fails(),
        Call("matmul", A[0], B[0].T).fails(),
        Call("tensordot", X, X.T, np.array([[2], [0]], np.int32)),
        *(Call("tensordot", X, X, axes).fails() for axes in (-1, 4, 1, [[0, 1], [0]], [0, 1, 2])),
        *(Call("einsum", equation, A[0]).fails() for equation in ("ij->k", "ij,jk", "ij->ii")),
        *(Call("norm", X, *args).fails() for args in (("fro",), (0,), (3, (0, 1)), (2, (0, 0)), (2, 1.5))),
        Call("linalg.matrix_transpose", X[0, 0]).fails(),
        Call("linalg.pinv", Z).fails(),
        Call("linalg.tridiagonal_solve", A[:, :2], B).fails(),
        gradient(lambda tf, x: tf.signal.stft(x, 16, 5), SIGNAL),
        gradient(lambda tf, x: tf.signal.inverse_stft(x, 16, 5), SPECTRA),
        gradient(lambda tf, x: tf.linalg.expm(x), A),
        gradient(lambda tf, x: tf.linalg.pinv(x), B),
        gradient(lambda tf, x: tf.clip_by_norm(x, 1.0), X),
    ]
)


@pytest.mark.parametrize("name, args, kwargs", FUNCTIONS, ids=[name for name, _, _ in FUNCTIONS])
def test_tracing_with_unknown_sizes_gives_the_same(name, args, kwargs):
    function = functools.reduce(getattr, name.split("."), tf)
    places = [index for index, value in enumerate(args) if isinstance(value, np.ndarray)]

    def call(*tensors):
        given = dict(zip(places, tensors))
        return function(*(given.get(index, value) for index, value in enumerate(args)), **kwargs)

    arrays = [args[index] for index in places]
    specs = [tf.TensorSpec([None] * array.ndim, array.dtype) for array in arrays]
    traced = tf.function(call, input_signature=specs, autograph=False)
    assert_same(plain(traced(*arrays)), plain(call(*map(tf.constant, arrays))))

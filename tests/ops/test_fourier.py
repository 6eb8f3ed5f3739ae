"""Fourier transforms."""

import numpy as np
import pytest
from oracle import Op, rand, table

import tensorlet as tf

REAL, COMPLEX = rand(2, 3, 4, 6), rand(2, 3, 4, 5, dtype="complex64")

test_cases = table(
    [
        *(Op(kind + suffix, COMPLEX) for kind in ("FFT", "IFFT") for suffix in ("", "2D", "3D")),
        Op("RFFT", REAL, [6]),
        *(Op("IRFFT", COMPLEX, [length]) for length in (8, 9)),
        Op("RFFT", rand(7), [7]),
        Op("RFFT2D", REAL, [4, 6]),
        Op("IRFFT2D", COMPLEX, [4, 8]),
        # TensorFlow has no gradient for a cropped input.
        Op("RFFT", REAL, [5]).no_gradient(),
        Op("IRFFT", COMPLEX, [5]).no_gradient(),
        Op("RFFT3D", REAL, [2, 4, 5]).no_gradient(),
        Op("IRFFT3D", COMPLEX, [3, 3, 7]).no_gradient(),
        Op("RFFT", REAL.astype(float), [6], Tcomplex=tf.complex128),
        Op("IRFFT", COMPLEX.astype(complex), [8], Treal=tf.float64),
        Op("FFT", rand(0, 4, dtype="complex128")).no_gradient(),
        Op("FFT2D", COMPLEX[0, 0, 0]).fails(),
        *(Op("RFFT", REAL, lengths).fails() for lengths in ([7], [-1], [2, 2], 4)),
        Op("IRFFT", COMPLEX, [10]).fails(),
    ]
)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_transforms_along_any_axes_match_numpy(name, norm):
    x = REAL if name == "rfftn" else COMPLEX
    for lengths, axes in ((None, None), ([5, 2], [2, 0])):
        found = getattr(tf.signal, name + "d")(x, lengths, axes, norm).numpy()
        np.testing.assert_allclose(found, getattr(np.fft, name)(x, lengths, axes, norm), atol=1e-4)
    np.testing.assert_allclose(
        getattr(tf, name + "d")(x, [4], [1]), getattr(np.fft, name)(x, [4], [1]), atol=1e-4
    )


@pytest.mark.parametrize(
    "name, lengths", [("rfft", [5]), ("irfft", [5]), ("irfft2d", [3, 8]), ("rfft3d", [2, 4, 5])]
)
def test_gradient_of_a_cropping_transform_is_its_adjoint(name, lengths):
    x = tf.constant(COMPLEX if name[0] == "i" else REAL)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = getattr(tf.signal, name)(x, lengths)
    seed = rand(*y.shape, dtype=y.dtype.name, seed=1)
    pulled = tape.gradient(y, x, tf.constant(seed)).numpy()
    assert np.vdot(pulled, x.numpy()).real == pytest.approx(np.vdot(seed, y.numpy()).real, rel=1e-4)

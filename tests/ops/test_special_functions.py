"""Special functions, across the ranges where their methods change."""

import math

import numpy as np
import pytest
from oracle import Op, rand, table

import tensorlet as tf

POSITIVE = np.concatenate([np.geomspace(1e-6, 300, 60), [2, 6.5, 25, 40]])
SIGNED = np.concatenate([-POSITIVE, [0], POSITIVE])
FEW = rand(2, 3, low=0.1, high=0.9)
EDGES = np.array([0, -1, 1, 2, np.inf, -np.inf, np.nan])
SHAPES = np.array([1e-3, 0.5, 1, 2, 7.3, 60, 250])

EVERYWHERE = "Erf Erfc Dawsn FresnelCos FresnelSin BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1"
HALF_LINE = "Lgamma Digamma Expint Spence BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1"

test_cases = table(
    [
        *(Op(name, SIGNED).no_gradient() for name in EVERYWHERE.split()),
        *(Op(name, POSITIVE).no_gradient() for name in HALF_LINE.split()),
        *(Op(name, FEW) for name in f"{EVERYWHERE} {HALF_LINE} Erfinv Ndtri".split()),
        *(Op(name, EDGES).no_gradient() for name in ("Erfinv", "Ndtri", "Lgamma", "Digamma")),
        *(Op(name, rand(20, dtype="float64", low=-30, high=0)) for name in ("Lgamma", "Digamma")),
        *(Op(name, value) for name in ("Erf", "Erfc", "Ndtri", "Lgamma") for value in (0.25, rand(0, 2))),
        *(Op(name, FEW.astype(np.float16)).no_gradient() for name in ("Erf", "Lgamma")),
        *(Op(name, SHAPES[:, None], POSITIVE).no_gradient() for name in ("Igamma", "Igammac", "IgammaGradA")),
        *(Op(name, FEW[0] * 5, FEW * 4) for name in ("Igamma", "Igammac")),
        *(Op(name, EDGES[:4, None], EDGES).no_gradient() for name in ("Igamma", "Igammac")),
        Op("Erfinv", np.linspace(-0.999999, 0.999999, 41)),
        Op("Ndtri", np.geomspace(1e-300, 0.9, 41)).no_gradient(),
        Op("Zeta", SHAPES[:-1, None] + 1, POSITIVE[20:]).no_gradient(),
        Op("Zeta", np.array([[1], [0.5], [2], [3], [2.5]]), np.array([-2.25, -1, 0, 1])).no_gradient(),
        Op("Zeta", FEW + 1, FEW[0]),
        Op("Polygamma", np.array([[0], [1], [2], [5], [0.5]]), np.array([0.1, 1, 30, -1.3])).no_gradient(),
        Op("Polygamma", 2.0, FEW),
        Op("Betainc", *np.meshgrid(SHAPES, SHAPES, [0, 1e-4, 0.3, 0.5, 0.97, 1, 2])).no_gradient(),
        Op("Betainc", FEW * 4, 2.0, FEW),
        Op("Betainc", FEW, FEW[0], 0.5).fails(),
    ]
)


@pytest.mark.parametrize("name, limit, error", [("erf", 6, 4e-7), ("erfc", 2, 1e-6), ("erfc", 9, 1e-5)])
def test_float32_error_functions_have_a_small_relative_error(name, limit, error):
    x = np.concatenate([np.linspace(-limit, limit, 20001), np.geomspace(1e-30, 1, 500)]).astype(np.float32)
    exact = [getattr(math, name)(value) for value in x.tolist()]
    np.testing.assert_allclose(getattr(tf.math, name)(x).numpy(), exact, rtol=error)


def test_float32_error_function_reaches_its_limits():
    assert tf.math.erf([-np.inf, -6.0, 6.0, 1e30]).numpy().tolist() == [-1, -1, 1, 1]
    assert tf.math.erfc([-np.inf, -6.0, 11.0, np.inf]).numpy().tolist() == [2, 2, 0, 0]


def test_float32_inverses_have_a_small_relative_error():
    small = np.geomspace(1e-37, 0.49, 2000).astype(np.float32)
    for function in (tf.math.erfinv, tf.math.ndtri):
        for x in (small, 1 - small):
            np.testing.assert_allclose(function(x).numpy(), function(x.astype(float)).numpy(), rtol=1e-6)

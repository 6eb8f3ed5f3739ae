"""Two GPU devices with soft placement off: on array-api-strict, or with TENSORLET_TEST_GPU=1 on real cards."""

import os

import pytest

import tensorlet as tf
from tensorlet.runtime.context import default_context
from tensorlet.runtime.devices.gpu import cards


@pytest.fixture(scope="session")
def backends():
    if not os.environ.get("TENSORLET_TEST_GPU"):
        from tensorlet.runtime.devices.gpu.strict_backend import StrictBackend

        return [StrictBackend(0), StrictBackend(1)]
    if not cards.backends():
        pytest.exit("No GPU was found: these tests need CuPy, an NVIDIA driver and a card.", returncode=1)
    # One card can carry both devices.
    return (cards.backends() * 2)[:2]


@pytest.fixture
def context(backends, monkeypatch):
    """The default context on a machine with two cards, which nothing has asked for yet."""
    context = default_context()
    monkeypatch.setattr(cards, "backends", lambda: backends)
    monkeypatch.setattr(cards, "visible", None)
    context.wants_gpus = False
    tf.config.set_soft_device_placement(False)
    yield context
    for device in context.devices[1:]:
        context.remove_device(device.name)
    context.wants_gpus, context.device_policy = False, "silent"
    tf.config.set_soft_device_placement(True)


@pytest.fixture
def gpu(context):
    return context.device("GPU:0")

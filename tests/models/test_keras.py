"""Models that Keras exported give TensorFlow's results, compiled and not, at two batch sizes."""

import pytest
from compiling import assert_close, changed_settings
from models.keras_models import MODELS, export

import tensorlet

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:keras")


def check(folder, calls, tolerance):
    for settings in ({"jit": False}, {"always_compile": True}):
        with changed_settings(**settings):
            model = tensorlet.saved_model.load(str(folder))
            for x, want in calls:
                got = tensorlet.nest.flatten(model.serve(tensorlet.constant(x)))
                assert_close([y.numpy() for y in got], want, tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_layers(name, tmp_path):
    check(tmp_path, export(name, tmp_path), 1e-4 if name == "mobilenet_v3" else 2e-5)

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow

import tensorlet as tf

DEMO = Path(__file__).parents[2] / "examples" / "demo_model"
PICTURES = np.load(DEMO.parent / "demo_input.npy")
v1 = tensorflow.compat.v1


def run_frozen(path, fetches, feeds):
    graph_def = v1.GraphDef.FromString(Path(path).read_bytes())
    assert not {node.op for node in graph_def.node} & {"VariableV2", "VarHandleOp", "RestoreV2"}
    with tensorflow.Graph().as_default(), v1.Session() as session:
        tensorflow.import_graph_def(graph_def, name="")
        session.run([node.name for node in graph_def.node if node.name == "init_all_tables"])
        return [value.tolist() for value in session.run(fetches, feeds)]


@pytest.mark.parametrize("source", ["frozen.pbtxt", "training"])
def test_a_graph_becomes_either_kind(command, old, source):
    assert command("convert", old / source, "out.pb")[1] == "Wrote out.pb. Inputs: x. Outputs: y.\n"
    assert run_frozen("out.pb", ["y:0"], {"x:0": [[1, 1]]}) == [[[16, 24]]]
    assert command("convert", old / source, "out")[0] == 0
    model = tensorflow.saved_model.load("out")
    assert model.signatures["serving_default"](x=tensorflow.ones([1, 2]))["y"].numpy().tolist() == [[16, 24]]
    assert len(model.variables) == (source == "training")


def test_tables_come_along_without_their_assets(command, old):
    shutil.copytree(old / "export", "source")
    assert "run init_all_tables once" in command("convert", "source", "out.pb")[1]
    assert [command("convert", "source", target)[0] for target in ("out", "out.pbtxt")] == [0, 0]
    shutil.rmtree("source")
    feeds = {"point:0": [[1, 1]], "word:0": ["blue", "pink"]}
    assert run_frozen("out.pb", ["y:0", "word_:0"], feeds) == [[[16, 24]], [2, -1]]
    model = tensorflow.saved_model.load("out")
    found = model.signatures["serving_default"](
        point=tensorflow.ones([1, 2]), word=tensorflow.constant(["blue"])
    )
    assert found["word"].numpy().tolist() == [2]
    for path, name in (("out", "word"), ("out.pbtxt", "word_")):
        assert tf.load(path)(point=[[1.0, 1.0]], word=["green"])[name].numpy().tolist() == [1]


def test_a_graph_is_cut_at_its_feeds_and_fetches(command, old):
    assert command("convert", old / "training", "head.pb", "--fetch", "dense/hidden")[0] == 0
    assert run_frozen("head.pb", ["dense/hidden:0"], {"x:0": [[1, 1]]}) == [[[4, 6]]]
    assert b"while" not in Path("head.pb").read_bytes()
    assert command("convert", old / "training", "tail.pb", "--feed", "dense/hidden")[0] == 0
    assert run_frozen("tail.pb", ["y:0"], {"dense/hidden:0": [[1, 2]]}) == [[[4, 8]]]
    assert b"MatMul" not in Path("tail.pb").read_bytes()


def test_a_model_of_objects(command):
    model = tensorflow.saved_model.load(str(DEMO))
    expected = model.classify(PICTURES)["probabilities"]
    assert [command("convert", DEMO, target)[0] for target in ("out.pb", "v1.0/")] == [0, 0]
    np.testing.assert_allclose(
        run_frozen("out.pb", ["probabilities:0"], {"x:0": PICTURES})[0], expected, 1e-6
    )
    copy = tensorflow.saved_model.load("v1.0")
    np.testing.assert_allclose(copy.classify(PICTURES)["probabilities"], expected, 1e-6)


def test_state_cannot_be_frozen(refusal):
    root = tf.Module()
    root.count = tf.Variable(0)
    tf.saved_model.save(root, "model", tf.function(lambda: root.count.assign_add(1), [], autograph=False))
    assert "Cannot freeze a variable" in refusal("convert", "model", "out.pb")
    assert not Path("out.pb").exists()


@pytest.mark.parametrize("source", ["frozen.pb", "training", "weights", "export"])
def test_weights(command, old, source):
    assert [command("convert", old / source, name)[0] for name in ("w.npz", "w.safetensors")] == [0, 0]
    with np.load("w.npz") as found:
        assert {name: array.tolist() for name, array in found.items()} == {"dense/w": [[1, 2], [3, 4]]}
    data = Path("w.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    assert json.loads(data[8:end]) == {"dense/w": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}}
    assert np.frombuffer(data[end:], "<f4").tolist() == [1, 2, 3, 4]


def test_a_lone_checkpoint(command):
    values = {"half": tf.constant([1.5], tf.bfloat16), "step": tf.constant(3), "text": tf.constant("a")}
    prefix = tf.train.Checkpoint(**{name: tf.Variable(value) for name, value in values.items()}).write(
        "state"
    )
    assert (
        "no type for these, which a .npz file would keep: text"
        in command("convert", prefix, "w.safetensors")[2]
    )
    assert [command("convert", prefix, target)[0] for target in ("w.npz", "out.pb", "out")] == [0, 0, 0]
    with np.load("w.npz") as found:
        assert {name: array.tolist() for name, array in found.items()} == {
            "half": [1.5],
            "step": 3,
            "text": b"a",
        }
    assert run_frozen("out.pb", ["step:0"], {}) == [3]
    assert tensorflow.saved_model.load("out").weights["step"].numpy() == 3


def test_nothing_else_is_replaced(refusal, old):
    shutil.copy(old / "frozen.pb", "model.pb")
    assert "is the model itself" in refusal("convert", "model.pb", "./model.pb")
    assert "is not a SavedModel" in refusal("convert", "model.pb", ".")

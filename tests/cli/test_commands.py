import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow

import tensorlet as tf
from tensorlet.cli.main import invoke

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMO, PICTURES = EXAMPLES / "demo_model", EXAMPLES / "demo_input.npy"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = invoke(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "my model [1]"
    specs = [tf.TensorSpec([None], tf.int32, "ids"), tf.TensorSpec([], tf.string, "text")]
    echo = tf.function(lambda ids, text: {"file": ids + 1, "[red]\x1b": text + "\0"}, specs, autograph=False)
    double = tf.function(lambda x: x * 2, [tf.TensorSpec([])], autograph=False)
    tf.saved_model.save(tf.Module(), folder, {"echo": echo, "double": double})
    return folder


def test_the_demo_runs_without_tensorflow():
    program = "import runpy, sys; sys.modules['tensorflow'] = None; runpy.run_module('tensorlet')"
    arguments = ["run", DEMO, "--input", f"x={PICTURES}"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "label: string [3]\n[b'horizontal' b'vertical' b'diagonal']" in done.stdout


def test_outputs_are_tensorflows(command):
    np.save("wide.npy", np.load(PICTURES).astype(np.float64))
    assert command("run", DEMO / "saved_model.pb", "-i", "wide.npy", "--output", "out.npz") == (0, "", "")
    model = tensorflow.saved_model.load(str(DEMO))
    expected = model.classify(np.load(PICTURES))
    with np.load("out.npz") as found:
        np.testing.assert_allclose(found["probabilities"], expected["probabilities"], atol=1e-6)
        assert found["label"].tolist() == expected["label"].numpy().tolist()


def test_literals_archives_and_odd_names(command, mixed):
    np.savez("in.npz", ids=np.array([1, 2]))
    arguments = ["run", mixed, "--signature", "echo", "--tags", "serve", "-i", "in.npz", "-i", 'text="é"']
    assert command(*arguments, "-o", "out.npz")[0] == 0
    with np.load("out.npz") as found:
        assert (found["file"].dtype, found["file"].tolist()) == (np.int32, [2, 3])
        assert (found["[red]\x1b"].item(), found["[red]\x1b/lengths"].item()) == ("é".encode(), 3)
    assert "[red]\\x1b" in command(*arguments)[1]


def test_inspect_as_json(command):
    description = json.loads(command("inspect", DEMO, "--json")[1])
    assert description["graphs"][0]["signatures"] == {
        "serving_default": {
            "inputs": {"x": {"dtype": "float32", "shape": [None, 8, 8, 1]}},
            "outputs": {
                "label": {"dtype": "string", "shape": [None]},
                "probabilities": {"dtype": "float32", "shape": [None, 3]},
            },
            "unsupported_ops": [],
        }
    }
    assert (description["kind"], description["parameters"], description["bytes"]) == ("SavedModel", 107, 428)
    checkpoint = json.loads(command("inspect", DEMO / "variables" / "variables.index", "--json")[1])
    assert (checkpoint["kind"], checkpoint["variables"]) == ("checkpoint", description["variables"])


def test_inspect_gives_a_command_that_works(command, mixed):
    text = command("inspect", mixed)[1]
    assert "[red]\\x1b" in text
    np.save("x.npy", 2.0)
    [line] = [line for line in text.splitlines() if "--signature double" in line]
    assert command(*shlex.split(line)[1:]) == (0, "output_0: float32 []\n4.0\n", "")


def test_unsupported_ops_are_all_named(command):
    path = shutil.copytree(DEMO, Path("model")) / "saved_model.pb"
    path.write_bytes(path.read_bytes().replace(b"Softmax", b"Hardmax").replace(b"Conv2D", b"Conv9D"))
    assert "Unsupported ops: Conv9D, Hardmax" in command("inspect", "model")[1]
    status, _, error = command("run", "model", "-i", PICTURES)
    assert (status, "Conv9D" in error, "Hardmax" in error) == (1, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect absent", "no file or folder at absent"),
        ("inspect .", "neither a saved_model.pb nor a checkpoint"),
        ("inspect junk.npy", "junk.npy"),
        ("run", "Missing argument"),
        ("run DEMO", "Give --input x=FILE.npy. The signature's inputs: x (float32 [?, 8, 8, 1])"),
        ("run DEMO --tags gpu", "['serve']"),
        ("run DEMO -i y=1", "no input 'y'. Its inputs: x"),
        ("run DEMO -i x=[1]", "shape [?, 8, 8, 1], not [1]"),
        ("run DEMO -i x=absent.npy", "absent.npy"),
        ("run DEMO -i x=junk.npy", "not a NumPy file"),
        ("run DEMO -i x=picture.gif", "neither a .npy or .npz file"),
        ("run DEMO -o out.txt", "must end in .npz"),
        ("run MIXED", "no signature 'serving_default'. Choose one with --signature: echo, double"),
        ("run MIXED --signature echo -i ids=[1.5]", "such as 1.5"),
        ("run MIXED --signature echo -i ids=[3000000000]", "such as 3000000000"),
        ("run MIXED --signature echo -i text=1", "must be string"),
        ("run MIXED --signature double -i x=1e300", "such as 1e+300"),
        ("run MIXED --signature double -i x=1 -i x=2", "given twice"),
    ],
)
def test_an_error_is_one_plain_line(command, mixed, arguments, message):
    Path("junk.npy").write_text("junk")
    status, output, error = command(*({"DEMO": DEMO, "MIXED": mixed}.get(w, w) for w in arguments.split()))
    assert (status > 0, output, error.count("\n")) == (True, "", 1)
    assert message in error

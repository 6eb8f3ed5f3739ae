import json

import numpy as np
import pytest
import tensorflow

import tensorlet as tf
from tensorlet.cli.main import invoke


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs in an empty folder, and gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = invoke(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def refusal(command):
    def call(*arguments):
        status, output, errors = command(*arguments)
        [line] = [line for line in errors.splitlines() if not line.startswith("note: ")]
        assert (status > 0, output, line[:7]) == (True, "", "error: ")
        return line

    return call


@pytest.fixture(scope="session")
def echo(tmp_path_factory):
    """Signatures that give back their inputs."""

    def giving_back(**specs):
        named = {name: tf.TensorSpec(shape, dtype, name) for name, (dtype, shape) in specs.items()}
        return tf.function(lambda **inputs: inputs, autograph=False).get_concrete_function(**named)

    def parse(records):
        features = {
            "size": tf.io.FixedLenFeature([2], tf.float32),
            "count": tf.io.FixedLenFeature([], tf.int64, -1),
            "tags": tf.io.VarLenFeature(tf.string),
        }
        parsed = tf.io.parse_example(records, features)
        return parsed | {"tags": tf.RaggedTensor.from_sparse(parsed["tags"])}

    def traced(function, dtype, shape):
        return tf.function(function, [tf.TensorSpec(shape, dtype, "x")], autograph=False)

    signatures = {
        "people": giving_back(
            age=(tf.int32, [None]), unit_price=(tf.float64, [None]), city=(tf.string, [None])
        ),
        "vector": giving_back(x=(tf.float32, [None, 3])),
        "number": giving_back(x=(tf.float32, [None])),
        "pair": giving_back(x=(tf.float32, [2])),
        "ids": giving_back(x=(tf.int32, [None, None])),
        "text": giving_back(x=(tf.string, [None])),
        "blob": giving_back(x=(tf.string, [])),
        "image": giving_back(x=(tf.float32, [None, 2, 3, 3])),
        "sound": giving_back(x=(tf.float32, [None, 4, 1])),
        "examples": traced(parse, tf.string, [None]),
        "total": traced(lambda x: {"total": tf.reduce_sum(x)}, tf.float32, [None]),
    }
    folder = tmp_path_factory.mktemp("models") / "my modèle [1]"
    tf.saved_model.save(tf.Module(), folder, signatures)
    return folder


@pytest.fixture
def rows(command, echo):
    def call(signature, *arguments):
        status, output, errors = command("run", echo, "--signature", signature, *arguments)
        assert status == 0, errors
        return [json.loads(line) for line in output.splitlines()]

    return call


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    """One TensorFlow 1 model, with a table from an asset and a loop, as each kind of file; and its answer."""
    folder, v1 = tmp_path_factory.mktemp("old"), tensorflow.compat.v1
    (folder / "words.txt").write_text("red\ngreen\nblue\n")
    with tensorflow.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tensorflow.float32, [None, 2], "x")
        word = v1.placeholder(tensorflow.string, [None], "word")
        weights = v1.get_variable("dense/w", initializer=np.float32([[1, 2], [3, 4]]), use_resource=False)
        hidden = tensorflow.matmul(x, weights, name="dense/hidden")
        y = tensorflow.identity(
            v1.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, h * 2), (0, hidden))[1], "y"
        )
        session.run(weights.initializer)
        saver = v1.train.Saver()
        saver.save(session, str(folder / "training" / "model.ckpt"), global_step=5)
        saver.save(session, str(folder / "weights" / "only"), write_meta_graph=False)
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
        (folder / "frozen.pbtxt").write_text(str(frozen))
        source = tensorflow.lookup.TextFileInitializer(str(folder / "words.txt"), "string", -2, "int64", -1)
        number = v1.lookup.StaticHashTable(source, -1).lookup(word)
        inputs, outputs = {"point": x, "word": word}, {"y": y, "word": number}
        v1.saved_model.simple_save(
            session, str(folder / "export" / "1"), inputs, outputs, v1.tables_initializer()
        )
    (folder / "words.txt").unlink()
    return folder

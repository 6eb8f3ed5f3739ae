"""A loaded model is data, by whichever way its nodes come to run. Every path here is in the test's own folder."""

import builtins
import os

import numpy as np
import pytest
from compiling import changed_settings

import tensorlet as tf
from tensorlet.compiler.native import code
from tensorlet.extend import Context
from tensorlet.formats import bundle, protos

ops, v1 = tf.raw_ops, tf.compat.v1


def _vocabulary(path):
    table = ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64)
    ops.InitializeTableFromTextFileV2(
        table_handle=table, filename=path + ".txt", key_index=-2, value_index=-1
    )


_NAMES = {"tensor_names": ["v"]}
TOUCHES = {
    "ReadFile": lambda path: ops.ReadFile(filename=path + ".txt"),
    "MatchingFiles": lambda path: ops.MatchingFiles(pattern=path + "*"),
    "RestoreV2": lambda path: ops.RestoreV2(prefix=path, **_NAMES, shape_and_slices=[""], dtypes=[tf.int32])[
        0
    ],
    "Restore": lambda path: ops.Restore(file_pattern=path, tensor_name="v", dt=tf.int32),
    "RestoreSlice": lambda path: ops.RestoreSlice(
        file_pattern=path, tensor_name="v", shape_and_slice="", dt=tf.int32
    ),
    "InitializeTableFromTextFileV2": _vocabulary,
    "WriteFile": lambda path: ops.WriteFile(filename=path + "2", contents="x"),
    "SaveV2": lambda path: ops.SaveV2(prefix=path + "2", **_NAMES, shape_and_slices=[""], tensors=[1]),
    "Save": lambda path: ops.Save(filename=path + "2", **_NAMES, data=[1]),
    "SaveSlices": lambda path: ops.SaveSlices(
        filename=path + "2", **_NAMES, shapes_and_slices=[""], data=[1]
    ),
    "MergeV2Checkpoints": lambda path: ops.MergeV2Checkpoints(
        checkpoint_prefixes=[path], destination_prefix=path + "2"
    ),
    "PrintV2": lambda path: ops.PrintV2(input="x", output_stream=f"file://{path}2"),
}
SPEC = tf.TensorSpec([], tf.float32, "x")


def save(body, folder):
    root = tf.Module()
    root.f = tf.function(body, input_signature=[SPEC], autograph=False)
    tf.saved_model.save(root, folder, signatures=root.f)
    return root.f.get_concrete_function()


def _in_session(folder, graph_def):
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        return session.run(signature.outputs["output_0"].name, {signature.inputs["x"].name: 1.0})


def _imported(graph_def, x):
    return tf.import_graph_def(graph_def, {"x:0": x}, ["y:0"])[0]


def _saved_again(folder, graph_def):
    model = tf.saved_model.load(folder)
    save(lambda x: model.f(x) + 0, folder.parent / "again")
    return tf.saved_model.load(folder.parent / "again").f(1.0)


def _under_a_tape(folder, graph_def):
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(1.0))
        return tf.saved_model.load(folder).f(x)


def _in_a_loop(folder, graph_def):
    f = tf.saved_model.load(folder).f
    with changed_settings(always_compile=True):
        return tf.function(lambda x: tf.while_loop(lambda x: x < 2, lambda x: [f(x)], [x])[0])(
            tf.constant(1.0)
        )


def _on_another_device(folder, graph_def):
    with Context(cpus=2).as_default(), tf.device("CPU:1"):
        return tf.saved_model.load(folder).f(1.0)


ROUTES = {
    "loaded": lambda folder, _: tf.load(folder)(1.0)["output_0"],
    "inlined": lambda folder, _: tf.function(lambda f=tf.saved_model.load(folder).f: f(1.0))(),  # noqa: B008
    "loop": _in_a_loop,
    "tape": _under_a_tape,
    "device": _on_another_device,
    "session": _in_session,
    "imported": lambda _, graph_def: tf.function(lambda: _imported(graph_def, tf.constant(1.0)))(),
    "wrapped": lambda _, graph_def: v1.wrap_function(lambda x: _imported(graph_def, x), [SPEC])(
        tf.constant(1.0)
    ),
    "saved again": _saved_again,
}


def stored_forms(body, folder):
    concrete = save(body, folder)
    with tf.Graph().as_default() as graph:
        tf.identity(concrete(v1.placeholder(tf.float32, [], "x")), "y")
    return folder, graph.as_graph_def()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", TOUCHES)
def test_each_file_op_obeys_the_rights(tmp_path, name, route):
    private = tmp_path / "private"
    bundle.write_bundle(private / "c", [("v", 7, tf.int32)])
    (private / "c.txt").write_text("word\n")

    def body(x):
        # The path is a constant, so that folding would run the op if it could.
        result = TOUCHES[name](str(private / "c"))
        return x + (tf.sign(tf.cast(tf.size(result), tf.float32)) if isinstance(result, tf.Tensor) else 1)

    forms, before = stored_forms(body, tmp_path / "model"), sorted(os.listdir(private))
    with pytest.raises(tf.errors.PermissionDeniedError, match="private"):
        ROUTES[route](*forms)
    assert sorted(os.listdir(private)) == before
    with tf.allow_model_file_access(write=private):
        assert float(ROUTES[route](*forms)) == 2


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("wrap", [tf.py_function, tf.numpy_function])
def test_a_stored_python_function_never_runs(tmp_path, wrap, route):
    calls = []

    def body(x):
        return tf.reshape(wrap(lambda x: calls.append(x) or x + np.float32(1), [x], tf.float32), [])

    # While this trace lives, the stored token names a real function of this process.
    alive = save(body, tmp_path / "model")
    with tf.Graph().as_default() as graph:
        tf.identity(alive(v1.placeholder(tf.float32, [], "x")), "y")
    with pytest.raises(tf.errors.PermissionDeniedError, match="Python"):
        ROUTES[route](tmp_path / "model", graph.as_graph_def())
    assert not calls
    assert alive(tf.constant(1.0)) == 2


def _with_asset(folder, source, is_old):
    if not is_old:
        root = tf.Module()
        root.asset = tf.saved_model.Asset(source)
        root.f = tf.function(lambda: tf.io.read_file(root.asset), input_signature=[])
        return tf.saved_model.save(root, folder, signatures=root.f)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        graph.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, path := tf.constant(str(source)))
        inputs = {"x": v1.placeholder_with_default(0, [])}
        return v1.saved_model.simple_save(session, folder, inputs, {"output_0": tf.io.read_file(path)})


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("escape", ["dots", "file link", "folder link"])
def test_an_asset_cannot_leave_the_folder(tmp_path, is_old, escape):
    folder, source = tmp_path / "model", tmp_path / "abcdefg"
    source.write_text("own")
    _with_asset(folder, source, is_old)
    assert tf.load(folder)(*[0] * is_old)["output_0"] == b"own"
    (tmp_path / "s").write_text("private")
    (folder / "assets" / source.name).unlink()
    if escape == "dots":
        path = folder / "saved_model.pb"
        path.write_bytes(path.read_bytes().replace(b"\x12\7abcdefg", b"\x12\7../../s"))
    elif escape == "file link":
        (folder / "assets" / source.name).symlink_to(tmp_path / "s")
    else:
        (folder / "assets").rmdir()
        (folder / "assets").symlink_to(tmp_path)
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(folder)
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.load(folder)(*[0] * is_old)
    with tf.Graph().as_default(), v1.Session() as session, pytest.raises(tf.errors.PermissionDeniedError):
        stored = v1.saved_model.load(session, ["serve"], folder)
        session.run(stored.signature_def["serving_default"].outputs["output_0"].name)


def test_names_never_reach_generated_code(tmp_path, monkeypatch):
    root = tf.Module()
    root.weights = tf.Variable(np.ones((13, 7), "f"), name="MARKED_weights")

    def MARKED_function(MARKED_input):
        y = tf.nn.relu(tf.matmul(MARKED_input, root.weights, name="MARKED_product"), name="MARKED_relu")
        y = tf.while_loop(lambda y: y[0, 0] < 20, lambda y: [y * 2.375], [y], name="MARKED_loop")[0]
        return {"MARKED_output": tf.strings.as_string(y, name="MARKED_text")}

    function = tf.function(MARKED_function, input_signature=[tf.TensorSpec([None, 13])])
    tf.saved_model.save(root, tmp_path, signatures=function)
    # Node names become code, of the same length so that the file stays well-formed.
    path = tmp_path / "saved_model.pb"
    path.write_bytes(path.read_bytes().replace(b"MARKED_relu", b"MARKED\"'\n){"))
    assert protos.SavedModel.FromString(path.read_bytes()).meta_graphs
    python, native, real_exec, real_text = [], [], exec, code.kernel_text

    def watched_exec(source, *names, **options):
        python.append(source if isinstance(source, str) else "")
        return real_exec(source, *names, **options)

    monkeypatch.setattr(builtins, "exec", watched_exec)
    monkeypatch.setattr(code, "kernel_text", lambda *given: native.append(real_text(*given)) or native[-1])
    with changed_settings(always_compile=True):
        assert tf.load(tmp_path)(np.ones((3, 13), "f"))["MARKED_output"][0, 0] == b"30.875000"
    assert native and any("def run" in text for text in python)
    assert not [text for text in python + native if "MARKED" in text]


@pytest.fixture
def private(tmp_path):
    (tmp_path / "private").write_text("private")
    return str(tmp_path / "private")


def test_a_default_argument_is_not_a_path_that_the_caller_fed(tmp_path, private):
    root = tf.Module()
    root.f = tf.function(
        lambda path=private: tf.io.read_file(path), input_signature=[tf.TensorSpec([], tf.string)]
    )
    tf.saved_model.save(root, tmp_path / "model", signatures=root.f)
    (tmp_path / "mine").write_text("mine")
    assert tf.saved_model.load(tmp_path / "model").f(str(tmp_path / "mine")) == b"mine"
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(tmp_path / "model").f()
    stored = protos.SavedModel.FromString((tmp_path / "model" / "saved_model.pb").read_bytes())
    stored.meta_graphs[0].signature_def["serving_default"].defaults["path"].CopyFrom(
        tf.make_tensor_proto(private)
    )
    (tmp_path / "model" / "saved_model.pb").write_bytes(stored.SerializeToString())
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.load(tmp_path / "model")()


def test_a_value_in_a_checkpoint_is_not_a_path_that_the_caller_fed(tmp_path, private):
    class Reader(tf.Module):
        def _serialize_to_tensors(self):
            return {"path": tf.constant(private)}

        def _restore_from_tensors(self, restored_tensors):
            root.found.assign(tf.io.read_file(restored_tensors["path"]))

    root = tf.Module()
    root.found, root.reader = tf.Variable(""), Reader()
    tf.saved_model.save(root, tmp_path / "model")
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(tmp_path / "model")


@pytest.mark.parametrize("escape", ["state file", "link"])
def test_a_checkpoint_that_is_found_unasked_lies_in_the_folder(tmp_path, private, escape):
    with tf.Graph().as_default() as graph:
        found = v1.Variable("")
        found.assign(tf.io.read_file(v1.placeholder(tf.string, [], "save/Const")), read_value=False)
        with graph.control_dependencies([graph.get_operations()[-1]]):
            tf.no_op("save/restore_all")
        tf.identity(found, "y")
    (folder := tmp_path / "model").mkdir()
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    if escape == "link":
        (folder / "graph").symlink_to(private)
    else:
        (folder / "checkpoint").write_text(f'model_checkpoint_path: "{private}"')
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.load(folder / "graph.pb", outputs="y")
    assert tf.load(folder / "graph.pb", outputs="y", checkpoint=private)()["y"] == b"private"

"""One program is saved by each library and loaded by each."""

import collections
import shutil

import numpy as np
import pytest
import tensorflow
from numpy.testing import assert_allclose, assert_array_equal

import tensorlet as tf

Pair = collections.namedtuple("Pair", "first second")
TABLE = np.arange(300, dtype=np.float32)


def program(lib, vocabulary):
    class Model(lib.Module):
        def __init__(self):
            self.scale = lib.Variable([1.0, 2.0], name="scale")
            self.calls = lib.Variable(0, trainable=False)
            self.parts = [1, {"a/b": lib.Variable(5.0)}, Pair(lib.Variable(6.0), None)]
            self.vocabulary = lib.saved_model.Asset(vocabulary)
            self.constant = lib.constant(TABLE)

        @lib.function
        def __call__(self, x, training=False, *, power=1):
            self.calls.assign_add(1)
            y = x**power * self.scale
            return {"y": y * 10 if training else y, "none": None, "pair": Pair(y[0], [power])}

        @lib.function(
            input_signature=[lib.TensorSpec([None], lib.int32, "rows"), lib.TensorSpec([], lib.float32)]
        )
        def pick(self, indices, shift=0.5):
            return lib.gather(self.constant, indices) + shift, self.scale

        @lib.function(input_signature=[])
        def words(self):
            return lib.io.read_file(self.vocabulary.asset_path)

        @lib.function
        def composites(self, ragged, nested, variable):
            return ragged.with_values(ragged.values * variable), nested["sparse"]

        @lib.function(input_signature=[lib.TensorSpec([2])])
        def custom(self, x):
            @lib.custom_gradient
            def scaled(x, unused):
                only_for_gradient = lib.exp(x)

                def gradient(upstream, variables=None):
                    return (upstream * only_for_gradient * x, None), [upstream * 11]

                return x * self.scale, gradient

            return scaled(x, lib.constant(1))

    model = Model()
    for training in (False, True):
        model.__call__.get_concrete_function(lib.TensorSpec([None]), training)
    model.__call__.get_concrete_function(lib.TensorSpec([2]), power=2)
    model.composites(*composite_arguments(lib))
    model.concrete = model.__call__.get_concrete_function(lib.TensorSpec([None]), True)
    return model


def composite_arguments(lib):
    sparse = lib.SparseTensor([[0, 1]], [7], [2, 2])
    return lib.RaggedTensor.from_row_splits([1, 2, 3], [0, 1, 3]), {"sparse": sparse}, lib.Variable(2)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    base = tmp_path_factory.mktemp("models")
    (base / "words.txt").write_text("red\ngreen\n")
    for lib in (tf, tensorflow):
        model = program(lib, str(base / "words.txt"))
        signatures = {"serving_default": model.pick, "words": model.words}
        lib.saved_model.save(model, str(base / lib.__name__), signatures)
    tf.saved_model.save(tf.saved_model.load(base / "tensorflow"), base / "resaved")
    (base / "words.txt").unlink()
    return base


ROUTES = {
    "theirs-to-us": ("tensorflow", tf),
    "ours-to-us": ("tensorlet", tf),
    "ours-to-them": ("tensorlet", tensorflow),
    "resaved-to-them": ("resaved", tensorflow),
}


@pytest.fixture(scope="module", params=ROUTES)
def route(request, folders):
    name, lib = ROUTES[request.param]
    return lib, lib.saved_model.load(str(folders / name))


def test_the_object_tree(route):
    _, model = route
    assert (model.scale.name, model.scale.trainable, model.calls.trainable) == ("scale:0", True, False)
    assert model.parts[0] is None
    assert [model.parts[1]["a/b"].numpy(), model.parts[2][0].numpy()] == [5, 6]


def test_a_call_finds_its_trace(route):
    lib, model = route
    x, before = lib.constant([3.0, 4.0]), model.calls.numpy()
    result = model(x)
    assert (result["y"].numpy().tolist(), result["none"]) == ([3, 8], None)
    assert (result["pair"].first.numpy(), result["pair"].second[0].numpy()) == (3, 1)
    assert_array_equal(model(x, True)["y"], [30, 80])
    assert_array_equal(model(x=[3.0, 4.0], training=True)["y"], [30, 80])
    assert_array_equal(model(x.numpy(), power=2)["y"], [9, 32])
    assert_array_equal(model.concrete(x)["y"], [30, 80])
    assert_array_equal(lib.function(lambda x: model(x, training=True)["y"], autograph=False)(x), [30, 80])
    assert model.calls.numpy() == before + 6
    with pytest.raises(ValueError, match=r"(?s)Could not find matching concrete function.*power"):
        model(x, power=3)


def test_signatures(route):
    lib, model = route
    signature = model.signatures["serving_default"]
    assert sorted(model.signatures) == ["serving_default", "words"]
    assert signature.structured_input_signature[1]["rows"] == lib.TensorSpec([None], lib.int32, "rows")
    assert [variable is model.scale for variable in signature.trainable_variables] == [True]
    result = signature(rows=lib.constant([299, 1]), shift=lib.constant(1.0))
    assert {name: value.numpy().tolist() for name, value in result.items()} == {
        "output_0": [300, 2],
        "output_1": [1, 2],
    }
    assert_array_equal(model.pick([2])[0], [2.5])
    with pytest.raises(TypeError, match="rows"):
        signature(columns=lib.constant([1]))


def test_a_signature_keeps_its_defaults(folders):
    signature = tf.saved_model.load(folders / "tensorlet").signatures["serving_default"]
    assert_array_equal(signature(rows=tf.constant([1]))["output_0"], [1.5])


def test_assets(route):
    _, model = route
    assert model.words().numpy() == b"red\ngreen\n"
    assert model.vocabulary.asset_path.numpy().endswith(b"assets/words.txt")


def test_composite_and_variable_arguments(route):
    lib, model = route
    ragged, sparse = model.composites(*composite_arguments(lib))
    assert (ragged.to_list(), sparse.values.numpy().tolist()) == ([[2], [4, 6]], [7])


def test_gradients_and_live_variables(route):
    lib, model = route
    x = lib.constant([1.0, 2.0])
    with lib.GradientTape(persistent=True) as tape:
        tape.watch(x)
        plain, custom = model(x, True)["y"], model.custom(x)
    assert_allclose(tape.gradient(plain, model.scale), [10, 20])
    assert_allclose(tape.gradient(custom, [x, model.scale]), [np.exp([1, 2]) * [1, 2], [11, 11]], rtol=1e-6)
    model.scale.assign_add([1.0, 1.0])
    assert_array_equal(model(x)["y"], [2, 6])
    model.scale.assign_sub([1.0, 1.0])


@pytest.mark.parametrize("name", ["tensorlet", "resaved"])
def test_tensorflows_session_runs_and_saves_ours(folders, tmp_path, name):
    v1 = tensorflow.compat.v1
    with v1.Session(graph=tensorflow.Graph()) as session:
        meta_graph = v1.saved_model.loader.load(session, ["serve"], str(folders / name))
        pick, words = (meta_graph.signature_def[key] for key in ("serving_default", "words"))
        feeds = {pick.inputs["rows"].name: [3], pick.inputs["shift"].name: 1}
        fetches = [
            pick.outputs["output_0"].name,
            pick.outputs["output_1"].name,
            words.outputs["output_0"].name,
        ]
        assert [np.asarray(value).tolist() for value in session.run(fetches, feeds)] == [
            [4],
            [1, 2],
            b"red\ngreen\n",
        ]
        saver = meta_graph.saver_def
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(tmp_path / "again")})
    checkpoint = tf.train.Checkpoint(scale=tf.Variable([0.0, 0.0]))
    checkpoint.read(tmp_path / "again").expect_partial()
    assert_array_equal(checkpoint.scale, [1, 2])


def test_a_model_is_changed_and_saved_over_itself(folders, tmp_path):
    folder = shutil.copytree(folders / "tensorflow", tmp_path / "model [1] é")
    (folder / "notes.txt").write_text("mine")
    model = tf.saved_model.load(folder)
    model.scale.assign([3.0, 3.0])
    model.extra = tf.Variable(4.0)
    tf.saved_model.save(model, folder)
    assert model.parts[1]["a/b"].numpy() == 5
    again = tf.saved_model.load(folder)
    assert (again(tf.constant([1.0]))["y"].numpy().tolist(), again.extra.numpy()) == ([3, 3], 4)
    assert again.signatures["words"]()["output_0"].numpy() == b"red\ngreen\n"
    assert sorted(path.name for path in folder.iterdir()) == [
        "assets",
        "notes.txt",
        "saved_model.pb",
        "variables",
    ]
    restored = tf.train.Checkpoint(extra=tf.Variable(0.0))
    restored.restore(folder).expect_partial()
    assert restored.extra.numpy() == 4


def test_a_narrower_function_of_a_loaded_one_is_a_signature(folders, tmp_path):
    model = tf.saved_model.load(folders / "tensorflow")
    narrow = model.pick.get_concrete_function(tf.TensorSpec([1], tf.int32, "one/row"), 2.0)
    tf.saved_model.save(model, tmp_path, narrow)
    signature = tensorflow.saved_model.load(str(tmp_path)).signatures["serving_default"]
    assert_array_equal(signature(**{"one/row": tensorflow.constant([4])})["output_0"], [6])


@pytest.mark.parametrize("counts_as_large", [False, True])
def test_a_large_model_reads_values_only_when_they_are_needed(folders, counts_as_large, monkeypatch):
    if counts_as_large:
        monkeypatch.setattr("tensorlet.saving.loading.loader._LAZY_FROM_BYTES", 0)
    model = tf.saved_model.load(folders / "tensorflow")
    unused = model.parts[1]["a/b"]
    assert (model.scale.state._array is None) == (unused.state._array is None) == counts_as_large
    model.scale.state.release()
    assert (model.scale.numpy().tolist(), unused.numpy()) == ([1, 2], 5)
    assert "concrete_functions" not in vars(model.pick)
    assert "body" not in vars(model.signatures["words"].graph_function)


def test_the_signature_that_is_found_unasked_is_tensorflows(tmp_path):
    found = []
    for lib in (tf, tensorflow):
        spec = lib.TensorSpec([None])
        root = lib.train.Checkpoint()
        root.function = lib.function(lambda x, more: Pair(x, more[1]), [spec, [spec, spec]], autograph=False)
        lib.saved_model.save(root, str(tmp_path / lib.__name__))
        signature = tf.saved_model.load(tmp_path / lib.__name__).signatures["serving_default"]
        found.append((sorted(signature.structured_input_signature[1]), sorted(signature.structured_outputs)))
    assert found[0] == found[1]


def test_a_function_cut_from_a_graph_keeps_the_order_of_its_inputs(tmp_path):
    specs = [tensorflow.TensorSpec([], name=name) for name in "za"]
    whole = tensorflow.compat.v1.wrap_function(lambda z, a: z - a, specs)
    cut = whole.prune(whole.inputs, {"difference": whole.outputs[0]})
    cut._arg_keywords, cut._num_positional_args = ["z", "a"], 2
    tensorflow.saved_model.save(tensorflow.train.Checkpoint(cut=cut), str(tmp_path), {})
    model = tf.saved_model.load(tmp_path)
    tf.saved_model.save(model, tmp_path, model.cut)
    for lib in (tf, tensorflow):
        again = lib.saved_model.load(str(tmp_path))
        for function in (again.cut, again.signatures["serving_default"]):
            assert function(a=lib.constant(1.0), z=lib.constant(5.0))["difference"].numpy() == 4


def test_tensorflow_differentiates_our_loops_and_branches(tmp_path):
    root = tf.train.Checkpoint(weight=tf.Variable(2.0))

    def power(x, count):
        for _ in tf.range(count):
            x *= root.weight
        return x * root.weight if count > 1 else x

    root.power = tf.function(power, [tf.TensorSpec([]), tf.TensorSpec([], tf.int32)])
    tf.saved_model.save(root, tmp_path)
    model = tensorflow.saved_model.load(str(tmp_path))
    with tensorflow.GradientTape() as tape:
        y = model.power(1.0, 3)
    assert (y.numpy(), tape.gradient(y, model.weight).numpy()) == (16, 32)


def test_variables_made_by_the_first_trace_are_saved(tmp_path):
    root = tf.Module()
    root.inner = tf.Module()

    def late():
        if not hasattr(root, "made"):
            root.made = tf.Variable(7.0)
        return root.made + 1

    root.inner.function = tf.function(late, input_signature=[], autograph=False)
    tf.saved_model.save(root, "ram://saving/late")
    assert tf.saved_model.load("ram://saving/late").inner.function().numpy() == 8
    tf.saved_model.save(root, tmp_path)
    assert tf.saved_model.contains_saved_model(tmp_path)


def test_a_custom_gradient_that_is_left_out_is_an_error_when_needed(folders, tmp_path):
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(tf.saved_model.load(folders / "tensorflow"), tmp_path, options=options)
    model = tf.saved_model.load(tmp_path)
    with pytest.raises(LookupError, match="CustomGradient"), tf.GradientTape() as tape:
        tape.gradient(model.custom(tf.constant([1.0, 2.0])), model.scale)


def test_what_cannot_be_saved(tmp_path):
    root, loose = tf.Module(), tf.Variable(1.0, name="loose")
    refusals = [
        (AssertionError, "untracked.*loose", tf.function(lambda: loose + 1, [])),
        (ValueError, "input_signature", tf.function(lambda x: x)),
        (ValueError, "flat sequence", tf.function(lambda: {"a": [1]}, [])),
        (ValueError, "takes a variable", tf.function(lambda v: v + 1).get_concrete_function(loose)),
    ]
    for error, message, function in refusals:
        with pytest.raises(error, match=message):
            tf.saved_model.save(root, tmp_path, function)
    with pytest.raises(ValueError, match=r"such as a tf\.Module"):
        tf.saved_model.save(object(), tmp_path)
    with pytest.raises(NotImplementedError, match="save_debug_info"):
        tf.saved_model.SaveOptions(save_debug_info=True)
    assert not list(tmp_path.iterdir())


def flip(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


DAMAGE = {
    "no model": (lambda f: (f / "saved_model.pb").unlink(), OSError, "does not exist"),
    "cut short": (lambda f: (f / "saved_model.pb").write_bytes(b"\x12\xff\x01"), OSError, "Cannot parse"),
    "empty": (lambda f: (f / "saved_model.pb").write_bytes(b""), OSError, "no graph"),
    "no variables": (
        lambda f: shutil.rmtree(f / "variables"),
        FileNotFoundError,
        "variables are missing",
    ),
    "a value that no signature uses": (
        lambda f: flip(f / "variables/variables.data-00000-of-00001", np.float32(5).tobytes(), bytes(4)),
        tf.errors.DataLossError,
        "Checksum",
    ),
    "a variable of another shape": (
        lambda f: tf.train.Checkpoint(scale=tf.Variable(1.0)).write(f / "variables/variables"),
        tf.errors.DataLossError,
        "incompatible tensor.*scale",
    ),
    "an asset outside": (
        lambda f: flip(f / "saved_model.pb", b"words.txt", b"../../w.t"),
        tf.errors.PermissionDeniedError,
        "may not read",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_model_is_refused(folders, tmp_path, name):
    damage, error, message = DAMAGE[name]
    damage(shutil.copytree(folders / "tensorflow", tmp_path / "model"))
    with pytest.raises(error, match=message):
        tf.saved_model.load(tmp_path / "model")


def test_wrong_choices_name_the_right_ones(folders):
    with pytest.raises(ValueError, match=r"\['train'\].*\['serve'\]"):
        tf.saved_model.load(folders / "tensorflow", tags="train")
    model = tf.saved_model.load(folders / "tensorflow", tags={"serve"})
    with pytest.raises(KeyError, match="serving_default, words"):
        model.signatures["predict"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows must have dtype int32"):
        model.signatures["serving_default"](rows=tf.constant([1.0]), shift=0.0)


def test_an_unsupported_op_matters_only_where_it_is_needed(folders, tmp_path):
    folder = shutil.copytree(folders / "tensorflow", tmp_path / "model")
    flip(folder / "saved_model.pb", b"\x12\x08ReadFile", b"\x12\x08ReadMind")
    model = tf.saved_model.load(folder)
    assert_array_equal(model.pick([1])[0], [1.5])
    with pytest.raises(tf.errors.NotFoundError, match="ReadMind"):
        model.words()


def test_tensorflow_loads_a_scatter_into_a_variable(tmp_path):
    model = tf.Module()
    model.table = tf.Variable(tf.zeros([2, 3]))
    model.add = tf.function(lambda row: model.table.scatter_nd_add([[1]], [row]) + 0, [tf.TensorSpec([3])])
    tf.saved_model.save(model, str(tmp_path))
    loaded = tensorflow.saved_model.load(str(tmp_path))
    assert_array_equal(loaded.add([1.0, 2.0, 3.0]), [[0, 0, 0], [1, 2, 3]])


def test_a_saved_gradient_of_a_loop_over_ragged_rows_runs(tmp_path):
    def slope(values):
        with tensorflow.GradientTape() as tape:
            tape.watch(values)
            rows = tensorflow.RaggedTensor.from_row_lengths(values, [2, 1])
            squares = tensorflow.map_fn(lambda row: row * row, rows).values
        return tape.gradient(squares, values)

    model = tensorflow.Module()
    model.slope = tensorflow.function(slope, [tensorflow.TensorSpec([None])], autograph=False)
    tensorflow.saved_model.save(model, str(tmp_path))
    assert_array_equal(tf.saved_model.load(str(tmp_path)).slope([1.0, 2.0, 3.0]), [2, 4, 6])

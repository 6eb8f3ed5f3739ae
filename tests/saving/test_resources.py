"""Tables, generators and optimizers in checkpoints and SavedModels."""

import shutil

import pytest
import tensorflow
from numpy.testing import assert_allclose, assert_array_equal

import tensorlet as tf
from tensorlet.formats import protos


def tables(lib, vocabulary):
    root = lib.Module()
    lookup, index = lib.lookup, lib.lookup.TextFileIndex
    from_file = lookup.TextFileInitializer(
        vocabulary, lib.string, index.WHOLE_LINE, lib.int64, index.LINE_NUMBER
    )
    root.from_file = lookup.StaticVocabularyTable(from_file, 1)
    root.fixed = lookup.StaticHashTable(
        lookup.KeyValueTensorInitializer(["red"], lib.constant([7], lib.int64)), -1
    )
    root.mutable = lookup.experimental.MutableHashTable(lib.string, lib.int64, -1)
    root.mutable.insert(["green"], lib.constant([5], lib.int64))
    spec = [lib.TensorSpec([None], lib.string)]
    every = (root.from_file, root.fixed, root.mutable)
    root.find = lib.function(lambda words: lib.stack([t.lookup(words) for t in every]), spec, autograph=False)

    def add(words):
        root.mutable.insert(words, lib.ones_like(words, lib.int64))

    root.add = lib.function(add, spec, autograph=False)
    return root


WORDS, FOUND = [b"red", b"green", b"blue"], [[0, 1, 2], [7, -1, -1], [-1, 5, -1]]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    base = tmp_path_factory.mktemp("tables")
    (base / "words.txt").write_text("red\ngreen\n")
    for lib in (tf, tensorflow):
        root = tables(lib, str(base / "words.txt"))
        lib.saved_model.save(root, str(base / lib.__name__), root.find)
    (base / "words.txt").write_text("moved\n")
    tf.saved_model.save(tf.saved_model.load(base / "tensorflow"), base / "resaved")
    return base


@pytest.mark.parametrize("name", ["tensorflow", "tensorlet", "resaved"])
@pytest.mark.parametrize("lib", [tf, tensorflow])
def test_tables_load_and_two_loads_share_nothing(folders, name, lib):
    first, second = (lib.saved_model.load(str(folders / name)) for _ in range(2))
    first.add(lib.constant([b"blue"]))
    assert_array_equal(second.find(lib.constant(WORDS)), FOUND)
    assert_array_equal(first.find(lib.constant(WORDS))[2], [-1, 5, 1])


@pytest.mark.parametrize("name", ["tensorlet", "resaved"])
def test_tensorflows_session_initializes_our_tables(folders, name):
    with tensorflow.compat.v1.Session(graph=tensorflow.Graph()) as session:
        meta_graph = tensorflow.compat.v1.saved_model.loader.load(session, ["serve"], str(folders / name))
        signature = meta_graph.signature_def["serving_default"]
        found = session.run(signature.outputs["output_0"].name, {signature.inputs["words"].name: WORDS})
    assert_array_equal(found, FOUND)


@pytest.mark.parametrize("lib", [tf, tensorflow])
def test_two_loads_saved_together_stay_apart(folders, tmp_path, lib):
    root = tf.train.Checkpoint(models=[tf.saved_model.load(folders / "tensorflow") for _ in range(2)])
    root.models[0].add([b"blue"])
    tf.saved_model.save(root, tmp_path)
    loaded = lib.saved_model.load(str(tmp_path))
    assert [model.find(lib.constant(WORDS)).numpy()[2, 2] for model in loaded.models] == [1, -1]


def test_a_table_that_cannot_be_filled_fails_only_when_used(folders, tmp_path):
    path = shutil.copytree(folders / "tensorflow", tmp_path / "model") / "saved_model.pb"
    path.write_bytes(path.read_bytes().replace(b"TableFromTextFileV2", b"TableFromThinAir_V2"))
    model = tf.saved_model.load(path.parent)
    model.add([b"blue"])
    with pytest.raises(tf.errors.OpError, match="TableFromThinAir_V2"):
        model.find(WORDS)


def test_tables_that_functions_find_by_name_are_private_to_a_load(tmp_path):
    class Initializer(tensorflow.saved_model.experimental.TrackableResource):
        def table(self):
            return tensorflow.raw_ops.HashTableV2(key_dtype="int64", value_dtype="int64", shared_name="table")

        def _create_resource(self):
            return self.table()

        def _initialize(self):
            keys, values = (tensorflow.constant([number], "int64") for number in (0, self.value))
            tensorflow.raw_ops.LookupTableImportV2(table_handle=self.table(), keys=keys, values=values)

        def find(self):
            zero = tensorflow.constant(0, "int64")
            return tensorflow.raw_ops.LookupTableFindV2(
                table_handle=self.table(), keys=zero, default_value=zero
            )

    for value in (1, 2):
        root = tensorflow.train.Checkpoint(table=Initializer())
        root.table.value, root.find = value, tensorflow.function(root.table.find, [], autograph=False)
        tensorflow.saved_model.save(root, str(tmp_path / str(value)))
    models = [tf.saved_model.load(tmp_path / name) for name in "12"]
    assert [model.find().numpy() for model in models] == [1, 2]


@pytest.mark.parametrize(("writer", "reader"), [(tf, tensorflow), (tensorflow, tf)])
def test_mutable_tables_and_generators_in_checkpoints(tmp_path, writer, reader):
    def state(lib, seed):
        table = lib.lookup.experimental.MutableHashTable(lib.string, lib.int64, -1)
        table.insert([f"key{seed}"], lib.constant([seed], lib.int64))
        return lib.train.Checkpoint(table=table, generator=lib.random.Generator.from_seed(seed))

    saved, restored = state(writer, 1), state(reader, 2)
    restored.read(saved.write(str(tmp_path / "ckpt"))).assert_consumed()
    assert_array_equal(restored.table.lookup(reader.constant(["key1", "key2"])), [1, -1])
    assert_array_equal(restored.generator.uniform([3]), saved.generator.uniform([3]))


def test_training_resumes_exactly(tmp_path):
    def start():
        return tf.train.Checkpoint(weight=tf.Variable([1.0, 2.0]), optimizer=tf.optimizers.Adam(0.1))

    def step(checkpoint):
        checkpoint.optimizer.apply_gradients([(checkpoint.weight**2, checkpoint.weight)])

    first, second = start(), start()
    step(first)
    status = second.restore(first.save(tmp_path / "ckpt"))
    step(first)
    tf.function(step)(second)
    status.assert_consumed()
    assert_allclose(second.weight, first.weight, rtol=1e-6)


def test_a_checkpoint_is_written_from_a_function(tmp_path):
    checkpoint = tf.train.Checkpoint(step=tf.Variable(1))

    @tf.function
    def advance(path):
        checkpoint.step.assign_add(1)
        return checkpoint.write(path)

    path = advance(tf.constant(str(tmp_path / "ckpt")))
    checkpoint.step.assign(0)
    checkpoint.read(path).assert_consumed()
    assert checkpoint.step.numpy() == 2


def test_the_slots_of_a_keras_2_optimizer(tmp_path):
    """Only Keras 2 wrote slots into a SavedModel, so one is edited to have them."""
    root = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Module())
    root.b.slot = tf.Variable(2.0)
    tf.saved_model.save(root, tmp_path)
    model = protos.SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    optimizer = model.meta_graphs[0].object_graph_def.nodes[2]
    optimizer.user_object.identifier, slot = "optimizer", optimizer.children.pop().node_id
    optimizer.slot_variables.add(original_variable_node_id=1, slot_name="m", slot_variable_node_id=slot)
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    skeleton = tf.saved_model.load(
        tmp_path, options=tf.saved_model.LoadOptions(experimental_skip_checkpoint=True)
    )
    skeleton.a.assign(3.0)
    skeleton.b.get_slot(skeleton.a, "m").assign(4.0)
    with pytest.raises(tf.errors.NotFoundError, match="no value for 1 variables"):
        tf.saved_model.load(tmp_path)
    tf.train.Checkpoint(skeleton).write(tmp_path / "variables" / "variables")
    loaded = tf.saved_model.load(tmp_path)
    assert (loaded.b.get_slot_names(), loaded.b.get_slot(loaded.a, "m").numpy()) == (["m"], 4)


def test_a_loaded_function_reads_the_callers_path_under_a_tape(tmp_path):
    (tmp_path / "five").write_text("hello")
    root = tf.Module()
    root.scale = tf.Variable(2.0)
    root.weigh = tf.function(
        lambda path: root.scale * tf.cast(tf.strings.length(tf.io.read_file(path)), tf.float32),
        input_signature=[tf.TensorSpec([], tf.string)],
    )
    tf.saved_model.save(root, tmp_path / "model")
    loaded = tf.saved_model.load(tmp_path / "model")
    with tf.GradientTape() as tape:
        weight = loaded.weigh(str(tmp_path / "five"))
    assert tape.gradient(weight, loaded.scale) == 5
    assert loaded.signatures["serving_default"].structured_outputs["output_0"].name == "output_0"


def test_a_model_may_have_an_attribute_named_slots(tmp_path):
    root = tf.Module()
    root._slots = [tf.Variable(3.0)]
    tf.saved_model.save(root, tmp_path)
    assert tf.saved_model.load(tmp_path)._slots[0] == 3

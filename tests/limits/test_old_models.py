"""Where a session or a new save could silently give another answer than the graph's."""

import gc
import shutil

import numpy as np
import pytest
import tensorflow

import tensorlet as tf

real, ours = tensorflow.compat.v1, tf.compat.v1


def test_a_constant_whose_value_was_used_cannot_be_fed():
    with ours.Graph().as_default(), ours.Session() as session:
        first, second, free = (tf.constant(n) for n in (1, 2, 3))
        assert tf.get_static_value(first + 1) == 2
        inner = tf.cond(
            ours.placeholder_with_default(True, ()), lambda: free + tf.get_static_value(second), lambda: free
        )
        for used in (first, second):
            with pytest.raises(ValueError, match="fed"):
                session.run(inner, {used: 5})
        assert session.run(inner, {free: 10}) == 12


USES = {
    "arithmetic": lambda lib, x, c: x * lib.cast(c, "float32") + 1,
    "reshape": lambda lib, x, c: lib.reshape(x, [c, -1]),
    "sum": lambda lib, x, c: lib.reduce_sum(x, c),
    "gather": lambda lib, x, c: lib.gather(x, [0], axis=c),
    "concat": lambda lib, x, c: lib.concat([x, x], c),
    "zeros": lambda lib, x, c: lib.zeros([c]),
    "one_hot": lambda lib, x, c: lib.one_hot([0], c),
    "loop": lambda lib, x, c: lib.while_loop(lambda i: i < c, lambda i: [i + 1], [0]),
    "gradient": lambda lib, x, c: lib.gradients(x * x * lib.cast(c, "float32"), x),
}


@pytest.mark.parametrize("use", USES)
def test_a_fed_constant_counts_or_is_refused(use):
    def build(lib, value):
        constant = lib.constant(value)
        return constant, USES[use](lib, lib.constant(np.arange(8, dtype="f").reshape(2, 2, 2)), constant)

    with real.Graph().as_default() as graph, real.Session() as session:
        is_feedable = graph.is_feedable(build(tensorflow, 1)[0])
        wanted = session.run(build(tensorflow, 2)[1])
    with ours.Graph().as_default() as graph, ours.Session() as session:
        constant, result = build(tf, 1)
        assert graph.is_feedable(constant) or not is_feedable
        if graph.is_feedable(constant):
            np.testing.assert_array_equal(session.run(result, {constant: 2}), wanted, strict=True)


@pytest.mark.parametrize(("writer", "reader"), [(tf, tensorflow), (tensorflow, tf)])
def test_a_saver_keeps_mutable_tables(tmp_path, writer, reader):
    def build(lib):
        with lib.name_scope("scope"):
            words = lib.lookup.experimental.MutableHashTable("string", "int64", -1, name="words")
        dense = lib.lookup.experimental.DenseHashTable("int64", "float32", 0.0, -1, -2)
        return words, dense, lib.compat.v1.train.Saver()

    with writer.Graph().as_default(), writer.compat.v1.Session() as session:
        words, dense, saver = build(writer)
        session.run([words.insert(["a"], np.array([4])), dense.insert(np.array([7]), [1.5])])
        saver.save(session, str(tmp_path / "c"))
    with reader.Graph().as_default(), reader.compat.v1.Session() as session:
        words, dense, saver = build(reader)
        saver.restore(session, str(tmp_path / "c"))
        found = session.run([words.lookup(reader.constant(["a", "b"])), dense.lookup(np.array([7]))])
    assert [item.tolist() for item in found] == [[4, -1], [1.5]]


def save_old_model(folder, make_table):
    with real.Graph().as_default() as graph, real.Session() as session:
        words = real.placeholder("string", [None])
        ids = make_table().lookup(words) * real.Variable(np.int64(10))
        session.run(real.global_variables_initializer())
        real.saved_model.simple_save(
            session, str(folder), {"words": words}, {"ids": ids}, real.tables_initializer()
        )
    return graph


@pytest.mark.parametrize("reader", [tf, tensorflow])
def test_an_old_model_is_saved_again_with_its_tables(tmp_path, reader):
    (tmp_path / "words.txt").write_text("a\nb\n")
    source = str(tmp_path / "words.txt"), "string", -2, "int64", -1
    save_old_model(
        tmp_path / "old", lambda: real.lookup.StaticHashTable(real.lookup.TextFileInitializer(*source), -1)
    )
    old = tf.saved_model.load(tmp_path / "old")
    tf.saved_model.save(old, tmp_path / "new", signatures=old.signatures)
    shutil.rmtree(tmp_path / "old")
    (tmp_path / "words.txt").unlink()
    new = reader.saved_model.load(str(tmp_path / "new"))
    del old
    gc.collect()
    assert new.signatures["serving_default"](words=reader.constant(["b", "z"]))["ids"].numpy().tolist() == [
        10,
        -10,
    ]


def test_an_imported_mutable_table_is_never_left_out(tmp_path):
    save_old_model(
        tmp_path / "old", lambda: tensorflow.lookup.experimental.MutableHashTable("string", "int64", -1)
    )
    old = tf.saved_model.load(tmp_path / "old")
    with pytest.raises(NotImplementedError, match="MutableHashTable"):
        tf.saved_model.save(old, tmp_path / "new", signatures=old.signatures)
    with ours.Graph().as_default(), ours.Session() as session:
        ours.saved_model.load(session, ["serve"], tmp_path / "old")
        with pytest.raises(NotImplementedError, match="MutableHashTable"):
            ours.train.Saver()

import collections
import copy
import gc
import os
import shutil

import numpy as np
import pytest
import tensorflow
from numpy.testing import assert_array_equal

import tensorlet as tf
from tensorlet.formats import protos
from tensorlet.saving.trackable import AutoTrackable

Pair = collections.namedtuple("Pair", "first second")


def tree(lib, scale):
    model = lib.Module()
    model.kernel = lib.Variable(np.arange(6, dtype=np.float32).reshape(2, 3) * scale, name="kernel")
    model.layers = [lib.Module(), 3, [lib.Variable(2 * scale)]]
    model.layers[0].text = lib.Variable([b"a\0" * scale, b""])
    model.by_name = {"b/c.d": lib.Variable(3.0 * scale), "a": lib.Variable(bool(scale))}
    model.pair = Pair(lib.Variable(4.0 * scale), "label")
    model.shared = model.kernel
    model.sizes = (1, 2)
    return model


def values(model):
    return [np.asarray(variable.numpy()).tolist() for variable in model.variables]


@pytest.mark.parametrize("as_root", [False, True])
def test_files_are_tensorflows(tmp_path, as_root):
    found = []
    for lib in (tf, tensorflow):
        model, step = tree(lib, 1), lib.Variable(7)
        checkpoint = (
            lib.train.Checkpoint(model, step=step)
            if as_root
            else lib.train.Checkpoint(step=step, model=model)
        )
        path = checkpoint.save(str(tmp_path / lib.__name__ / "ckpt"))
        graph = protos.TrackableObjectGraph.FromString(
            tf.train.load_variable(path, "_CHECKPOINTABLE_OBJECT_GRAPH")
        )
        edges = sorted(sorted(child.local_name for child in node.children) for node in graph.nodes)
        found.append((os.path.basename(path), tf.train.list_variables(path), edges))
    assert found[0] == found[1]


@pytest.mark.parametrize(("writer", "reader"), [(tf, tensorflow), (tensorflow, tf), (tf, tf)])
def test_each_restores_what_the_other_saves(tmp_path, writer, reader):
    writer.train.Checkpoint(model=tree(writer, 2)).save(str(tmp_path / "ckpt"))
    model = tree(reader, 0)
    checkpoint = reader.train.Checkpoint(model=model)
    checkpoint.restore(reader.train.latest_checkpoint(str(tmp_path))).assert_consumed()
    assert values(model) == values(tree(tensorflow, 2))
    assert checkpoint.save(str(tmp_path / "ckpt")).endswith("ckpt-2")


def test_objects_made_later_get_their_values(tmp_path):
    path = tf.train.Checkpoint(model=tree(tf, 2)).write(tmp_path / "ckpt")
    checkpoint = tf.train.Checkpoint()
    status = checkpoint.read(path)
    checkpoint.model = model = tf.Module()
    model.kernel = None
    model.kernel = tf.Variable(np.zeros((2, 3), np.float32))
    model.layers = []
    model.layers.append(tf.Module())
    model.layers += [3, []]
    model.layers[2].append(tf.Variable(0))
    model.layers[0].text = tf.Variable([b"", b""])
    status.assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="by_name/a"):
        status.assert_consumed()
    model.by_name = {"a": tf.Variable(False)}
    model.by_name["b/c.d"] = tf.Variable(0.0)
    model.pair = Pair(tf.Variable(0.0), None)
    status.assert_consumed()
    assert values(model) == values(tree(tf, 2))
    assert values(copy.deepcopy(model)) == values(model)
    model.kernel = tf.Variable(5.0)
    assert model.kernel.numpy() == 5


def test_a_list_that_was_watched_still_saves_what_others_add(tmp_path):
    items = []
    checkpoint = tf.train.Checkpoint(items=items)
    checkpoint.read(tf.train.Checkpoint(items=[tf.Variable(1)]).write(tmp_path / "first"))
    checkpoint.items.append(tf.Variable(0))
    items.append(tf.Variable(2))
    again = tf.train.Checkpoint(items=[tf.Variable(0), tf.Variable(0)])
    again.read(checkpoint.write(tmp_path / "second")).assert_consumed()
    assert [item.numpy() for item in again.items] == [1, 2]


#: What a module starts with, the part of it that is held across a restore, and how that is then filled.
GROWING = {
    "append": (list, lambda x: x, lambda held, v: held.append(v)),
    "extend": (lambda: [1], lambda x: x, lambda held, v: held.extend(iter([2, [v]]))),
    "placeholder": (lambda: [None], lambda x: x, lambda held, v: held.__setitem__(0, v)),
    "nested": (lambda: {"a": [[]]}, lambda x: x["a"][0], lambda held, v: held.__iadd__([v])),
    "in_tuple": (lambda: (1, []), lambda x: x[1], lambda held, v: held.insert(0, v)),
    "in_record": (lambda: Pair({}, 1), lambda x: x.first, lambda held, v: held.update(a=v)),
    "ordered": (collections.OrderedDict, lambda x: x, lambda held, v: held.__setitem__("a", v)),
    "default": (dict, lambda x: x, lambda held, v: held.setdefault("a", []).append(v)),
}


@pytest.mark.parametrize("kind", GROWING)
@pytest.mark.parametrize("origin", ["made", "copied"])
def test_a_container_that_was_taken_before_a_restore_restores_new_items(tmp_path, kind, origin):
    make, part, fill = GROWING[kind]
    saved, model, late = tf.Module(), tf.Module(), tf.Variable(0.0)
    saved.items, model.items = make(), make()
    fill(part(saved.items), tf.Variable(5.0))
    model = copy.deepcopy(model) if origin == "copied" else model
    held = part(model.items)
    path = tf.train.Checkpoint(saved).write(tmp_path / "ckpt")
    status = tf.train.Checkpoint(model).read(path)
    fill(held, late)
    assert late.numpy() == 5
    status.assert_consumed()


def test_a_variable_that_a_restore_missed_is_not_overwritten_later(tmp_path):
    checkpoint = tf.train.Checkpoint(items=(items := []))
    checkpoint.read(
        tf.train.Checkpoint(items=[tf.Variable(1), tf.Variable(2)]).write(tmp_path / "ckpt")
    ).expect_partial()
    items.append(tf.Variable(7))
    checkpoint.items.append(tf.Variable(0))
    assert [item.numpy() for item in items] == [7, 2]


class Momentum(AutoTrackable):
    _untracked = frozenset({"slots"})

    def __init__(self):
        self.slots = []

    def add(self, variable, value):
        self.slots.append((variable, "momentum", tf.Variable(value)))
        self._slot_created(*self.slots[-1])

    def _slot_variables(self):
        return iter(self.slots)


def test_slots_have_tensorflows_keys_and_may_come_later(tmp_path):
    weight = tensorflow.Variable(1.0)
    theirs = tensorflow.compat.v1.train.MomentumOptimizer(0.1, 0.9)
    theirs.apply_gradients([(tensorflow.constant(3.0), weight)])
    path = tensorflow.train.Checkpoint(weight=weight, optimizer=theirs).write(str(tmp_path / "theirs"))
    checkpoint = tf.train.Checkpoint(optimizer=Momentum())
    status = checkpoint.read(path)
    checkpoint.weight = tf.Variable(0.0)
    checkpoint.optimizer.add(checkpoint.weight, 0.0)
    status.assert_consumed()
    assert checkpoint.optimizer.slots[0][2].numpy() == 3
    assert tf.train.list_variables(checkpoint.write(tmp_path / "ours")) == tf.train.list_variables(path)


@pytest.mark.parametrize(
    ("last", "error", "message"),
    [([0.0, 0.0], ValueError, r"shape \(\).*shape \(2,\)"), (0, tf.errors.InvalidArgumentError, "not int32")],
)
def test_a_failed_restore_changes_nothing(tmp_path, last, error, message):
    path = tf.train.Checkpoint(a=tf.Variable(1.0), z=tf.Variable(2.0)).save(tmp_path / "ckpt")
    checkpoint = tf.train.Checkpoint(a=tf.Variable(0.0), z=tf.Variable(last))
    with pytest.raises(error, match=message):
        checkpoint.restore(path)
    assert (checkpoint.a.numpy(), checkpoint.save_counter.numpy()) == (0, 0)


def test_a_damaged_value_changes_nothing(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1.0), z=tf.Variable(2.0)).write(tmp_path / "ckpt")
    data = tmp_path / "ckpt.data-00000-of-00001"
    data.write_bytes(data.read_bytes().replace(np.float32(2).tobytes(), np.float32(3).tobytes()))
    checkpoint = tf.train.Checkpoint(a=tf.Variable(0.0), z=tf.Variable(0.0))
    with pytest.raises(tf.errors.DataLossError, match="Checksum"):
        checkpoint.read(path)
    assert checkpoint.a.numpy() == 0


def test_status_assertions(tmp_path, caplog):
    path = tf.train.Checkpoint(a=tf.Variable(1.0)).save(tmp_path / "ckpt")
    status = tf.train.Checkpoint(a=tf.Variable(0.0), b=tf.Variable(0.0)).restore(path)
    assert status.assert_nontrivial_match() is status
    with pytest.raises(AssertionError, match="values: b"):
        status.assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="Nothing except the root"):
        tf.train.Checkpoint(b=tf.Variable(0.0)).read(path).expect_partial().assert_nontrivial_match()
    with pytest.raises(AssertionError, match="save_path=None"):
        tf.train.Checkpoint().restore(None).assert_consumed()
    gc.collect()
    assert path not in caplog.text
    tf.train.Checkpoint().restore(path)
    gc.collect()
    assert f"{path}: a/" in caplog.text


def test_a_checkpoint_by_names(tmp_path):
    path = str(tmp_path / "old")
    tensorflow.compat.v1.train.Saver({"kernel": tensorflow.Variable(4.0)}).save(None, path)
    variable = tf.Variable(0.0, name="kernel")
    tf.train.Checkpoint(anything=variable).restore(path).assert_consumed()
    assert variable.numpy() == 4


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match="expecting step to be a trackable"):
        tf.train.Checkpoint(step=1)
    with pytest.raises(ValueError, match="key 1"):
        tf.train.Checkpoint(table={1: tf.Variable(1)}).write(tmp_path / "ckpt")
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        tf.train.Checkpoint().restore(tmp_path / "absent")
    with pytest.raises(NotImplementedError, match="experimental_sharding_callback"):
        tf.train.CheckpointOptions(experimental_sharding_callback=print)
    with pytest.raises(ValueError, match="max_to_keep"):
        tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path, max_to_keep=0)


def prefixes(folder):
    return sorted(name.removesuffix(".index") for name in os.listdir(folder) if name.endswith(".index"))


@pytest.mark.parametrize("name", ["layers=[64,32]", "a*b ?é"])
def test_managers_carry_on_from_each_other(tmp_path, name):
    folder = tmp_path / name
    for start in (0, 2):
        step = tf.Variable(-1)
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), folder, max_to_keep=2)
        manager.restore_or_initialize()
        assert step.numpy() == start - 1
        for _ in range(2):
            step.assign_add(1)
            manager.save()
    assert prefixes(folder) == ["ckpt-3", "ckpt-4"]
    assert manager.checkpoints == [str(folder / "ckpt-3"), str(folder / "ckpt-4")]
    assert tf.train.latest_checkpoint(folder) == manager.latest_checkpoint == manager.checkpoints[-1]


def test_managers_share_a_folder_with_tensorflows(tmp_path):
    for lib in (tensorflow, tf, tensorflow, tf):
        manager = lib.train.CheckpointManager(lib.train.Checkpoint(), str(tmp_path), max_to_keep=2)
        manager.restore_or_initialize()
        manager.save()
    assert prefixes(tmp_path) == ["ckpt-3", "ckpt-4"]


def test_a_manager_of_a_copy_deletes_nothing_of_the_original(tmp_path):
    tensorflow.train.CheckpointManager(tensorflow.train.Checkpoint(), str(tmp_path / "a"), 1).save()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    state = tmp_path / "b" / "checkpoint"
    state.write_text(state.read_text().replace("ckpt-1", str(tmp_path / "a" / "ckpt-1")))
    tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path / "b", 1).save(checkpoint_number=5)
    assert prefixes(tmp_path / "a") == ["ckpt-1"]


def test_intervals(tmp_path, monkeypatch):
    step, now = tf.Variable(0), [1e9]
    monkeypatch.setattr("tensorlet.saving.checkpoints.manager.time.time", lambda: now[0])
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(step=step), tmp_path, 1, 2, step_counter=step, checkpoint_interval=2
    )
    saved = []
    for _ in range(7):
        saved.append(manager.save(checkpoint_number=step) is not None)
        step.assign_add(1)
        now[0] += 1800
    assert_array_equal(saved, [1, 0, 1, 0, 1, 0, 1])
    assert prefixes(tmp_path) == ["ckpt-4", "ckpt-6"]
    assert manager.save(check_interval=False) is not None
    assert manager.save(check_interval=False) is None


def test_a_shared_variable_is_named_after_the_attribute_that_was_set_first(tmp_path):
    names = []
    for lib in (tensorflow, tf):
        shared, other = lib.Variable(1.0), lib.Variable(2.0)
        checkpoint = lib.train.Checkpoint(z=other, y=other)
        checkpoint.b = shared
        checkpoint.a = shared
        names.append(tf.train.list_variables(checkpoint.write(str(tmp_path / lib.__name__))))
    assert names[0] == names[1]

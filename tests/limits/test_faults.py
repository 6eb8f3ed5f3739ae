"""Ctrl-C and dropped models, each in a process of its own."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tensorflow

import tensorlet as tf

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and /proc")


def output_of(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_ctrl_c_stops_a_host_loop_and_a_blocked_queue():
    script = """
        import os, signal, threading
        import tensorlet as tf
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt(action):
            try:
                threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
                action()
            except KeyboardInterrupt:
                print("stopped")

        endless = tf.function(lambda s: tf.while_loop(lambda s: s != "", lambda s: [tf.strings.upper(s)], [s]))
        endless(tf.constant(""))
        interrupt(lambda: endless(tf.constant("a")))
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            queue = tf.queue.FIFOQueue(1, tf.int32)
            take, give = queue.dequeue(), queue.enqueue(7)
            interrupt(lambda: session.run(take))
            session.run(give)
            interrupt(lambda: session.run(give))
            print(session.run(take), session.run(queue.size()))
    """
    assert output_of(script) == ["stopped"] * 3 + ["7", "0"]


WEIGHTS = np.ones((1024, 1024), "f")


def objects(folder):
    root = tf.Module()
    root.weights = tf.Variable(WEIGHTS)
    call = tf.function(lambda x: x @ root.weights, input_signature=[tf.TensorSpec([None, 1024])])
    tf.saved_model.save(root, folder, signatures=call)


def old_graph(folder, hold=tensorflow.compat.v1.Variable):
    v1 = tensorflow.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [None, 1024])
        y = x @ hold(v1.ones([1024, 1024]) if hold is v1.Variable else WEIGHTS)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})


def frozen(folder):
    old_graph(folder, tensorflow.constant)


@pytest.mark.parametrize(
    ("write", "load", "count"),
    [(objects, "saved_model.load", 200), (old_graph, "saved_model.load", 50), (frozen, "load", 50)],
)
def test_loading_and_dropping_leaves_memory_flat(tmp_path, write, load, count):
    write(tmp_path / "model")
    script = f"""
        import mmap, sys
        import tensorlet as tf
        for _ in range({count}):
            model = tf.{load}(sys.argv[1])
            call = model.signatures["serving_default"] if hasattr(model, "signatures") else model
            assert next(iter(call(x=tf.ones([8, 1024])).values()))[0, 0] == 1024
            del model, call
            with open("/proc/self/statm") as file:
                print(int(file.read().split()[1]) * mmap.PAGESIZE >> 20)
    """
    mebibytes = list(map(int, output_of(script, tmp_path / "model")))
    # Each load takes 8 MiB or more, which would add up if models were kept.
    assert max(mebibytes[25:]) - max(mebibytes[:25]) < 40
    assert max(mebibytes) - mebibytes[0] < 250

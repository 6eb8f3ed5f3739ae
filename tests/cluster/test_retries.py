"""Workers at which, as at TensorFlow's, a failed op ends the stream."""

import gc
from contextlib import contextmanager

import pytest
from cluster.programs.processes import eventually
from cluster.programs.scenarios import W0, A

import tensorlet as tf
from tensorlet.cluster.client.stream import Stream
from tensorlet.cluster.wire.peers import Peer
from tensorlet.cluster.worker.service import Worker


@pytest.fixture
def held(serve, connect, monkeypatch):
    """What the worker holds for this client."""
    create = Worker.create_context
    monkeypatch.setattr(Worker, "create_context", lambda *given: create(*given) | {"takes_batches": False})
    connect(server := serve())
    [context] = server._server.worker._contexts.values()
    return context


@contextmanager
def in_one_pipeline(tensor):
    """No reply is read until all the ops have been sent."""
    tensor.numpy()
    with tensor.home._stream._lock, tf.device(W0):
        yield


def on_the_worker():
    with tf.device(W0):
        return tf.negative(A)


def test_the_ops_that_depend_on_a_failure_cost_no_connections(held, monkeypatch):
    table, opened, open_stream = on_the_worker(), [], Peer.stream
    monkeypatch.setattr(Peer, "stream", lambda peer: opened.append(peer) or open_stream(peer))
    with in_one_pipeline(table):
        opened.clear()
        chain = tf.gather(table, [7])
        for _ in range(50):
            chain += 1
        apart = table * 2
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[0\] = 7"):
        chain.numpy()
    assert (apart.numpy() == -2 * A).all() and len(opened) == 1


def test_what_was_dropped_behind_a_failure_is_freed(held):
    table, dropped = on_the_worker(), on_the_worker()
    dropped.numpy()
    key = max(held._values)
    with in_one_pipeline(table):
        failed = tf.gather(table, [7])
        del dropped
        later = table * 2
    with pytest.raises(tf.errors.InvalidArgumentError):
        failed.numpy()
    later.numpy()
    eventually(lambda: key not in held._values)


def test_an_op_that_was_never_sent_is_not_freed(held, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    table = on_the_worker()
    table.numpy()
    monkeypatch.setattr(Stream, "submit", interrupt)
    with table.home._stream._lock:
        with pytest.raises(KeyboardInterrupt):
            on_the_worker()
        gc.collect()
        assert not table.home._stream.releases

"""Workers that come, go, die and freeze."""

import ctypes
import signal
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cluster.programs.processes import eventually, free_addresses
from cluster.programs.scenarios import LARGE, W0, W1, A
from numpy.testing import assert_array_equal

import tensorlet as tf
from tensorlet import extend
from tensorlet.cluster import server as servers
from tensorlet.cluster.client import stream


def remote_tasks():
    return sorted(
        {device.name.split("/")[3] for device in tf.config.list_logical_devices() if "worker" in device.name}
    )


def variable_on(device, value=A):
    with tf.device(device):
        return tf.Variable(value)


def test_adding_and_removing_workers_keeps_the_others_variables(workers, connect):
    connect(workers[0])
    kept = variable_on(W0)
    connect(*workers)
    lost = variable_on(W1)
    assert remote_tasks() == ["task:0", "task:1"]
    connect(workers[0])
    assert remote_tasks() == ["task:0"]
    assert_array_equal(kept, A)
    with pytest.raises(tf.errors.InvalidArgumentError, match="invalid device"):
        lost.numpy()


def test_setting_a_definition_renames_the_local_job_and_starts_afresh(workers, context):
    def server_def(job):
        cluster = tf.train.ClusterSpec({"worker": [workers[0].address], job: ["127.0.0.1:0"]})
        return tf.train.ServerDef(
            cluster=cluster.as_cluster_def(), job_name=job, protocol="grpc"
        ).SerializeToString()

    with pytest.raises(tf.errors.FailedPreconditionError):
        extend.update_server_def(server_def("chief"))
    extend.set_server_def(server_def("chief"))
    old = variable_on(W0)
    extend.set_server_def(server_def("driver"))
    assert tf.add(1, 1).device == "/job:driver/replica:0/task:0/device:CPU:0"
    assert_array_equal(variable_on(W0), A)
    with pytest.raises(tf.errors.InvalidArgumentError, match="invalid device"):
        old.numpy()
    for bad in (b"\xff\xff", b""):
        with pytest.raises(tf.errors.InvalidArgumentError):
            extend.update_server_def(bad)


def test_an_unreachable_worker_is_named_and_changes_nothing(workers, connect, monkeypatch):
    connect(workers[0])
    kept, [closed] = variable_on(W0), free_addresses(1)
    monkeypatch.setenv("GRPC_FAIL_FAST", "true")
    with pytest.raises(tf.errors.UnavailableError, match=f"task:1 at {closed}"):
        connect(workers[0], closed)
    connect(*workers)
    assert_array_equal(kept + variable_on(W1), 2 * A)


def test_a_worker_that_never_starts(connect, monkeypatch):
    monkeypatch.setenv("TENSORLET_CLUSTER_STARTUP_TIMEOUT", "0.3")
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"task:0 .* within 0.3 s"):
        connect(*free_addresses(1))


def test_addresses_in_the_wrong_order(workers, connect):
    with pytest.raises(tf.errors.InvalidArgumentError, match="is another task"):
        connect(*reversed(workers))


def test_training_survives_the_replacement_of_a_worker(workers, processes, connect, tmp_path):
    random = np.random.default_rng(0)
    batches, start = random.normal(size=(8, 16, 4)).astype("f"), random.normal(size=(2, 4, 4)).astype("f")

    def train(variables, steps):
        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                hidden = x
                for variable in variables:
                    with tf.device(variable.device):
                        hidden = tf.tanh(hidden @ variable)
                loss = tf.reduce_mean((hidden - x) ** 2)
            for variable, gradient in zip(variables, tape.gradient(loss, variables)):
                variable.assign_sub(0.1 * gradient)
            return loss

        for number in steps:
            float(step(batches[number]))

    expected = list(map(tf.Variable, start))
    train(expected, range(8))

    [doomed] = processes.workers(1)
    connect(workers[0], doomed)
    variables = list(map(variable_on, (W0, W1), start))
    train(variables, range(4))
    path = tf.train.Checkpoint(variables=variables).save(str(tmp_path / "step"))
    train(variables, range(4, 6))
    survivor = variables[0].numpy()
    doomed.kill()
    doomed.wait()
    with pytest.raises(tf.errors.UnavailableError, match="task:1"):
        train(variables, range(6, 8))
    assert extend.check_alive("/job:worker/task:0") and not extend.check_alive("/job:worker/task:1")

    [replacement] = processes.workers(1, address=doomed.address)
    connect(workers[0], replacement)
    assert_array_equal(variables[0], survivor)
    with pytest.raises(tf.errors.InvalidArgumentError, match="invalid device"):
        variables[1].numpy()
    variables[1] = variable_on(W1, start[1])
    tf.train.Checkpoint(variables=variables).restore(path).assert_consumed()
    train(variables, range(4, 8))
    np.testing.assert_allclose(np.array(variables), np.array(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="It loses packets with a socket filter.")
def test_a_connection_that_alone_is_cut_is_an_error_and_is_made_again(workers, connect, monkeypatch):
    monkeypatch.setenv("TENSORLET_CLUSTER_TIMEOUT", "1.5")
    connect(workers[0])
    variable = variable_on(W0)
    assert_array_equal(variable, A)
    drop_all, attach_filter = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0)), 26
    variable.handle.home._stream._call.link._socket.setsockopt(
        socket.SOL_SOCKET, attach_filter, struct.pack("HP", 1, ctypes.addressof(drop_all))
    )
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"task:0 .* cut off"):
        variable.numpy()
    assert_array_equal(variable, A)


def test_an_idle_client_does_not_hold_up_a_worker_that_stops(serve, connect, monkeypatch):
    monkeypatch.setattr(servers, "_GRACE_SECONDS", 40)
    connect(server := serve())
    variable = variable_on(W0)
    assert_array_equal(variable, A)
    with ThreadPoolExecutor() as pool:
        eventually(pool.submit(server.stop).done)
    with pytest.raises(tf.errors.UnavailableError, match="task:0"):
        variable.numpy()


def test_calls_that_a_stopping_worker_drops_find_it_unavailable(serve, connect):
    def call_until_it_fails(peer):
        with pytest.raises(tf.errors.UnavailableError, match="task:0"):
            while True:
                answers.append(peer.devices(patient=False))

    for _ in range(5):
        connect(server := serve())
        answers, peer = [], variable_on(W0).handle.home.peer
        with ThreadPoolExecutor() as pool:
            callers = pool.map(call_until_it_fails, [peer] * 4)
            eventually(answers.__len__)
            server.stop()
            list(callers)


def test_a_restarted_worker_says_so(serve, connect):
    connect(server := serve())
    variable = variable_on(W0)
    assert_array_equal(variable, A)
    server.stop()
    serve(address=server.address)
    with pytest.raises(tf.errors.AbortedError, match=r"task:0 .* restarted"):
        variable.numpy()


def test_a_frozen_worker_is_named_and_sigterm_ends_it_cleanly(processes, connect, monkeypatch):
    [worker] = processes.workers(0)
    monkeypatch.setenv("TENSORLET_CLUSTER_TIMEOUT", "2")
    connect(worker)
    variable = variable_on(W0, LARGE)
    assert_array_equal(variable, LARGE)
    worker.send_signal(signal.SIGSTOP)
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"task:0 .* frozen"):
        variable.numpy()
    monkeypatch.setattr(stream, "_MOST_ITEMS", 4)
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"task:0 .* frozen"), tf.device(W0):
        for _ in range(6):
            tf.negative(LARGE)
    worker.send_signal(signal.SIGCONT)
    assert_array_equal(variable, LARGE)
    worker.terminate()
    assert worker.wait(60) == 0

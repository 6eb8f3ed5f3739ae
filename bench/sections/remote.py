"""Clusters on loopback: an op on a worker with its read, and an all-reduce between two processes."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile

import engines
import numpy as np
import turns
from report import Table

MATRIX = np.array([[1, 2], [3, 4]], "float32")
ELEMENTS = 16 << 20
MEMBER = [sys.executable, turns.HERE / "cluster_member.py"]


def _addresses(count):
    with contextlib.ExitStack() as sockets:
        servers = [sockets.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def _start(command, addresses=(), index=0):
    config = (
        {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}} if addresses else {}
    )
    environment = os.environ | {"TF_CONFIG": json.dumps(config), "HYDRA_IFACE": "lo", "FI_TCP_IFACE": "lo"}
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _mpiexec():
    return shutil.which(
        "mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    )


def remote_op(engine):
    tf, addresses = engines.package(engine), _addresses(1)
    worker = _start([*MEMBER, engine, "serve"], addresses)
    worker.stdout.readline()
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": addresses}))
    x = tf.constant(MATRIX)

    def call(worker=worker):
        with tf.device("/job:worker/replica:0/task:0/device:CPU:0"):
            product = tf.matmul(x, x)
        return product.numpy()

    return call, call()


def all_reduce(engine, over_mpi):
    folder = tempfile.TemporaryDirectory()
    gate = os.path.join(folder.name, "gate")
    command = [*MEMBER, engine, "reduce", str(ELEMENTS), gate]
    for index in range(2):
        os.mkfifo(f"{gate}{index}")
    if over_mpi and engine == "tensorlet":
        members = [_start([_mpiexec(), "-n", "2", *command])]
    else:
        addresses = _addresses(2)
        members = [_start(command, addresses, index) for index in range(2)]
    with folder:
        gates = [open(f"{gate}{index}", "w", buffering=1) for index in range(2)]  # noqa: SIM115

    def call(order="", members=members):
        for each in gates:
            print(order, file=each)
        return members[0].stdout.readline()

    return call, np.array(call("show").split(), "float32")


def run(options):
    table = Table("Clusters, on loopback")
    sums = np.arange(ELEMENTS - 3, ELEMENTS) % 1000 * 3
    rows = {"2x2 matmul on a worker, and its read": ("µs", (remote_op,), MATRIX @ MATRIX)}
    if _mpiexec():
        rows["64 MB all-reduce, 2 processes, tensorlet on MPI"] = ("ms", (all_reduce, True), sums)
    rows["64 MB all-reduce, 2 processes, both on gRPC"] = ("ms", (all_reduce, False), sums)
    for name, (unit, job, expected) in rows.items():
        with turns.workers(options, ("tensorlet", "tensorflow")) as team:
            table.add(name, unit, turns.race(options, team, *job, expected=expected))
    table.notes.append(
        "Each engine is both client and worker. TensorFlow's all-reduce is its ring over gRPC."
    )
    return table

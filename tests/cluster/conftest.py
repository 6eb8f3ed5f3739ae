import os

import pytest
from cluster.programs.processes import Processes

import tensorlet as tf
from tensorlet import extend


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("TENSORLET_CLUSTER_") or name in ("TF_CONFIG", "GRPC_FAIL_FAST"):
            monkeypatch.delenv(name)


@pytest.fixture
def processes():
    with Processes() as started:
        yield started


@pytest.fixture(scope="session")
def workers():
    """Two worker processes, which tests may use but not harm."""
    with Processes() as started:
        yield started.workers(0, 1, flags=["--cpus", "2"])


@pytest.fixture
def context():
    """A context of the test's own, so that the default one never joins a cluster."""
    own = extend.Context(soft_placement=True)
    with own.as_default():
        yield own
        extend.leave_cluster()


@pytest.fixture
def connect(context):
    def connect_to(*tasks, **options):
        addresses = [getattr(task, "address", task) for task in tasks]
        tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": addresses}), **options)

    return connect_to


@pytest.fixture
def serve():
    """Starts a worker in this process, with the settings of the moment."""
    servers = []

    def start(index=0, address="127.0.0.1:0"):
        servers.append(server := tf.distribute.Server({"worker": {index: address}}))
        server.address = server.target.removeprefix("grpc://")
        return server

    yield start
    extend.leave_cluster()
    for server in servers:
        server.stop()

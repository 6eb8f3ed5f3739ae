"""Cluster specs, resolvers and the worker's command line."""

import json

import pytest
import tensorflow
from cluster.programs.processes import read_line, tf_config

import tensorlet as tf
from tensorlet.cli.main import invoke

JOBS = {"worker": ["a:1", "b:2"], "ps": {2: "c:3"}, "idle": []}


def outcome(action):
    try:
        return action()
    except (TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize(
    "question",
    [
        lambda spec: (spec.as_dict(), spec.jobs, bool(spec), repr(spec)),
        lambda spec: (
            spec.num_tasks("ps"),
            spec.task_indices("ps"),
            spec.job_tasks("ps"),
            spec.num_tasks("idle"),
        ),
        lambda spec: spec.as_cluster_def().SerializeToString(deterministic=True),
        lambda spec: (
            type(spec)(spec.as_cluster_def()) == spec,
            type(spec)(spec) == spec,
            bool(type(spec)({})),
        ),
        lambda spec: spec.task_address("ps", 0),
        lambda spec: spec.num_tasks("absent"),
        lambda spec: type(spec)(["a:1"]),
        lambda spec: type(spec)({"worker": "a:1"}),
    ],
)
def test_cluster_spec(question):
    ours, theirs = (
        outcome(lambda m=module: question(m.train.ClusterSpec(JOBS))) for module in (tf, tensorflow)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 0}},
        {"cluster": {"chief": ["a:1"], "worker": ["b:2", "c:3"]}, "task": {"type": "worker", "index": "1"}},
        {"cluster": {"worker": ["a:1", "b:2"]}, "task": {"type": "worker", "index": 0}, "rpc_layer": "grpc"},
        {"cluster": {"worker": ["a:1", "b:2"]}, "session_master": "elsewhere:9"},
    ],
)
@pytest.mark.parametrize("arguments", [{}, {"task_type": "worker", "task_id": 0, "rpc_layer": "other"}])
def test_tf_config_resolver(config, arguments, monkeypatch):
    def describe(module):
        resolver = module.distribute.cluster_resolver.TFConfigClusterResolver(**arguments)
        return resolver.cluster_spec().as_dict(), resolver.task_type, resolver.task_id, resolver.master()

    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert describe(tf) == describe(tensorflow)


def test_a_worker_from_tf_config_becomes_the_default_device(processes, context):
    worker = processes.python("-m", "tensorlet", "worker", TF_CONFIG=tf_config(["127.0.0.1:0"] * 2, 1))
    address = read_line(worker).split()[-1]
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": {1: address}}), master=address
    )
    tf.config.experimental_connect_to_cluster(resolver)
    total = tf.add(1, 2)
    assert (total.device, int(total)) == ("/job:worker/replica:0/task:1/device:CPU:0", 3)


def test_connect_to_host(workers, context):
    tf.config.experimental_connect_to_host(f"grpc://{workers[0].address}")
    with tf.device("/job:worker"):
        assert tf.add(1, 2).device == "/job:worker/replica:0/task:0/device:CPU:0"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "--cluster"),
        (["--cluster", "127.0.0.1:0,127.0.0.1:0"], "--task"),
        (["--cluster", "a=127.0.0.1:0", "--cluster", "b=127.0.0.1:0"], "--job"),
        (["--cluster", "127.0.0.1:0", "--task", "4"], "no task"),
        (["--cluster", "0.0.0.0:0"], "--insecure"),
    ],
)
def test_the_command_says_what_is_missing(arguments, advice, capsys):
    assert invoke(["worker", *arguments]) == 1
    assert advice in capsys.readouterr().err

"""A process of the remote section. It ends when the process that started it closes its pipe.

cluster_member.py ENGINE serve                  a worker, as TF_CONFIG says
cluster_member.py ENGINE reduce ELEMENTS GATE   one all-reduce for each line from the named pipe GATE<task index>
"""

import os
import sys

import engines
import numpy as np


def serve(tf):
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    server = tf.distribute.Server(resolver.cluster_spec(), "worker", resolver.task_id)
    print(server.target, flush=True)
    sys.stdin.read()


def reduce(tf, elements, gate):
    """Each member waits at its own named pipe between turns, where it takes no core from the other engine."""
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    index = strategy.cluster_resolver.task_id
    value = tf.constant(np.arange(int(elements), dtype="float32") % 1000 * (index + 1))

    def add_up():
        return tf.distribute.get_replica_context().all_reduce("SUM", value)

    with open(f"{gate}{index}") as orders:
        for order in orders:
            total = strategy.run(add_up)
            if index == 0:
                print(*total[-3:].numpy() if order.strip() else [], flush=True)


if __name__ == "__main__":
    engine, role, *arguments = sys.argv[1:]
    {"serve": serve, "reduce": reduce}[role](engines.package(engine), *arguments)
    os._exit(0)

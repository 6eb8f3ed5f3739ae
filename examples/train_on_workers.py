"""Trains one network in several processes, each on its share of every batch.

python examples/train_on_workers.py                 one process, on whole batches
mpiexec -n 2 python examples/train_on_workers.py    two, over MPI
TF_CONFIG=... python examples/train_on_workers.py   one of several, over gRPC: see docs/clusters.md

With --checkpoints, a run that was cut short goes on from the last step that it saved.
"""

import argparse

import numpy as np
from line_pictures import CLASSES, draw

import tensorlet as tf

BATCH = 32


class Network(tf.Module):
    def __init__(self, pixels):
        super().__init__()
        sizes = [(pixels, 32), (32, len(CLASSES))]
        self.weights = [tf.Variable(tf.random.stateless_normal(size, [0, 0], stddev=0.1)) for size in sizes]

    def __call__(self, pictures):
        return tf.nn.relu(tf.reshape(pictures, [len(pictures), -1]) @ self.weights[0]) @ self.weights[1]


def batch_for(step):
    return draw(np.random.default_rng(step), BATCH)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--checkpoints", metavar="FOLDER", help="a folder that every process can read")
    parser.add_argument("--weights", metavar="FILE", help="a .npz file for the final weights")
    options = parser.parse_args()

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    is_first = not strategy.cluster_resolver.task_id
    with strategy.scope():
        model, optimizer = Network(batch_for(0)[0][0].size), tf.optimizers.Adam(0.01)
        optimizer.build(model.trainable_variables)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    if options.checkpoints:
        manager = tf.train.CheckpointManager(checkpoint, options.checkpoints, max_to_keep=2)
        checkpoint.restore(manager.latest_checkpoint)

    def replica_step(pictures, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(pictures))
            loss = tf.reduce_sum(losses) / BATCH
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    @tf.function
    def step(batch):
        return strategy.reduce("SUM", strategy.run(replica_step, batch), axis=None)

    batches = map(batch_for, range(int(optimizer.iterations), options.steps))
    for batch in strategy.experimental_distribute_dataset(batches):
        loss = float(step(batch))
        if is_first and int(optimizer.iterations) % 10 == 0:
            if options.checkpoints:
                manager.save()
            print(f"step {int(optimizer.iterations)}: loss {loss:.4f}", flush=True)
    if is_first and options.weights:
        np.savez(options.weights, *model.weights)


if __name__ == "__main__":
    main()

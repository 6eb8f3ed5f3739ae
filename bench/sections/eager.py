"""Eager mode: one small op, and a whole training step."""

import operator
from functools import partial

import engines
import numpy as np
import turns
from report import Table

from sections import training

MATRIX = np.array([[1, 2], [3, 4]], "float32")
NETWORK = "MLP 784-256-10"


def small_op(engine, function):
    module = engines.package(engine)
    x = (module.tensor if engine == "torch" else module.constant)(MATRIX)
    return partial(function, x, x), function(x, x).numpy()


def eager_step(engine):
    if engine != "torch":
        return training.training_step(engine, NETWORK, traced=False)
    torch = engines.package(engine)
    x, labels, weights = training.starting_point(NETWORK)
    x, labels = torch.tensor(x), torch.tensor(labels)
    weights = [torch.tensor(weight, requires_grad=True) for weight in weights]

    def step():
        first, first_bias, last, last_bias = weights
        logits = torch.addmm(last_bias, torch.relu(torch.addmm(first_bias, x, first)), last)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients):
                weight.sub_(gradient, alpha=training.LEARNING_RATE)
        return loss.item()

    return training.with_first_losses(step)


def run(options):
    table = Table("Eager mode")
    with turns.workers(options, ("tensorlet", "tensorflow", "torch")) as team:
        for name, function in (("2x2 add", operator.add), ("2x2 matmul", operator.matmul)):
            table.add(
                name, "µs", turns.race(options, team, small_op, function, expected=function(MATRIX, MATRIX))
            )
        outcomes = turns.race(options, team, eager_step, expected=training.reference_losses, tolerance=1e-4)
        table.add(f"training step, {NETWORK}", "µs", outcomes)
    return table

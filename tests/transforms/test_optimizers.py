"""The optimizer ops against TensorFlow's, and the optimizers against Keras's."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow
from oracle import Program, rand, table

import tensorlet
from tensorlet.core import registry

SCALARS = {"lr_power": -0.4, "l1": 0.3, "l2": 0.2, "epsilon": 0.01, "beta1_power": 0.81, "beta2_power": 0.7}
SCALARS |= {"rho": 0.9, "beta1": 0.9, "beta2": 0.8, "logbase": 1.3, "alpha": 0.4}


def update(name, dtype="float32", indices=(3, 0, 3), traced=False, flags=None, **given):
    def run(tf):
        inputs, variables = {}, []
        for position, argument in enumerate(registry.lookup(name).signature.inputs):
            if argument.dtype == tensorlet.resource:
                low, high = {"var": (-2, 2), "linear": (-1, 1), "mg": (0, 0.2)}.get(argument.name, (1, 2))
                variables.append(tf.Variable(rand(4, 3, dtype=dtype, low=low, high=high, seed=position)))
                inputs[argument.name] = variables[-1].handle
            elif argument.name in ("grad", "delta"):
                inputs[argument.name] = rand(len(indices) if "Sparse" in name else 4, 3, dtype=dtype, seed=9)
            elif argument.name in ("indices", "global_step"):
                inputs[argument.name] = np.int64(indices if argument.name == "indices" else 3)
            else:
                inputs[argument.name] = np.array(SCALARS.get(argument.name, 0.25), dtype)

        def step():
            getattr(tf.raw_ops, name)(**{**inputs, **given}, **(flags or {}))

        (tf.function(step, autograph=False) if traced and tf is tensorlet else step)()
        return variables

    return Program(name, run)


NAMES = [name for name in registry.names() if name.startswith(("ResourceApply", "ResourceSparseApply"))]
CASES = [update(name) for name in NAMES] + [update(name, "float64", traced=True) for name in NAMES]
CASES += [
    update(name, flags={flag: not attribute.default})
    for name in NAMES
    for flag, attribute in registry.lookup(name).signature.attrs.items()
    if attribute.kind == "bool" and flag != "use_locking"
]
CASES += [
    update("ResourceApplyAdam", "float16"),
    update("ResourceApplyAdam", lr=np.float32([1, 2])).fails(),
    update("ResourceApplyMomentum", grad=rand(1, 3)).fails(),
    update("ResourceSparseApplyFtrl", l1=np.float32(-1)).fails(),
    update("ResourceSparseApplyAdagrad", indices=(-1,)).fails(),
    update("ResourceSparseApplyMomentum", indices=(4,)).fails(),
]


def fit(tf, optimizer, traced=False, steps=3):
    weights = tf.Variable(rand(3, 2), name="weights", constraint=lambda value: tf.minimum(value, 1.5))
    rows = tf.Variable(rand(5, 3), name="rows")

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(tf.gather(rows, [1, 4, 1]) @ weights))
        grads = tape.gradient(loss, [weights, rows])
        if tf is tensorflow:
            grads = list(map(tf.convert_to_tensor, grads))
        optimizer.apply_gradients(zip(grads, [weights, rows]))

    step = tf.function(step) if traced and tf is tensorlet else step
    for _ in range(steps):
        step()
    return [weights, rows]


def training(name, traced, **options):
    def run(tf):
        optimizer = getattr(tf.optimizers, name)(**options)
        return [value.numpy() for value in fit(tf, optimizer, traced) + optimizer.variables]

    return Program(name, run).within(5e-5)


def schedule(name, *args, **kwargs):
    def run(tf):
        rate = getattr(tf.optimizers.schedules, name)(*args, **kwargs)
        return [rate(step) for step in (0, 1, 4, 5, 9, 30)], fit(tf, tf.optimizers.SGD(rate))

    return Program(name, run)


CASES += [
    training(name, traced, **options)
    for traced in (False, True)
    for name, options in [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "clipnorm": 2.0}),
        ("SGD", {"momentum": 0.5, "nesterov": True, "clipvalue": 1.0}),
        ("SGD", {"learning_rate": lambda: 0.02, "global_clipnorm": 3.0, "weight_decay": 0.1}),
        ("Adam", {"learning_rate": 0.1}),
        ("Adam", {"learning_rate": 0.1, "amsgrad": True, "beta_2": 0.5, "loss_scale_factor": 4.0}),
        ("AdamW", {"learning_rate": 0.1, "weight_decay": 0.3}),
        ("RMSprop", {}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
        ("Adagrad", {"learning_rate": 0.1}),
        *((name, {"learning_rate": 0.1}) for name in ("Adamax", "Nadam", "Lamb", "Lion", "Adadelta")),
        ("Ftrl", {"learning_rate": 0.1, "l1_regularization_strength": 2.0, "beta": 0.3}),
        ("Ftrl", {"learning_rate_power": -0.3, "l2_shrinkage_regularization_strength": 0.2}),
    ]
]


def own_optimizer(tf):
    class Heavy(tf.optimizers.Optimizer):
        def build(self, variables):
            self.drag = self.add_variable((), "ones")
            super().build(variables)
            self.speeds = [self.add_variable_from_reference(variable, "speed") for variable in variables]

        def update_step(self, gradient, variable, learning_rate):
            speed = self.speeds[self._get_variable_index(variable)]
            self.assign(speed, 0.5 * speed)
            self.assign_add(speed, gradient)
            self.assign_sub(variable, learning_rate * speed)

    optimizer = Heavy(learning_rate=0.01)
    return [value.numpy() for value in fit(tf, optimizer, traced=True) + optimizer.variables]


CASES += [
    Program("a subclass", own_optimizer),
    Program("initializer by name", lambda tf: tf.initializers.get("ones")([2])),
    Program("unknown initializer", lambda tf: tf.initializers.get("twos")).fails(),
    schedule("InverseTimeDecay", 0.01, 2, 0.5, staircase=True),
    schedule("CosineDecayRestarts", 0.01, 4, m_mul=0.5, alpha=0.1),
    schedule("CosineDecayRestarts", 0.01, 4, t_mul=1.0),
    schedule("ExponentialDecay", 0.01, 2, 0.5, staircase=True),
    schedule("PolynomialDecay", 0.01, 4, power=2.0, cycle=True),
    schedule("PolynomialDecay", 0.01, 8),
    schedule("CosineDecay", 0.001, 10, alpha=0.1, warmup_target=0.01, warmup_steps=4),
    schedule("PiecewiseConstantDecay", [1, 5], [0.01, 0.005, 0.001]),
    Program(
        "no gradients", lambda tf: tf.optimizers.SGD().apply_gradients([(None, tf.Variable(1.0))])
    ).fails(),
    Program("other variables", lambda tf: [fit(tf, adam := tf.optimizers.Adam()), fit(tf, adam)]).fails(),
]
test_cases = table(CASES)


@pytest.mark.parametrize(
    ("writer", "reader"), [(tensorlet, tensorlet), (tensorflow, tensorlet), (tensorlet, tensorflow)]
)
@pytest.mark.parametrize("name", ["Adam", "Nadam"])
def test_training_resumes_from_a_checkpoint(name, writer, reader, tmp_path):
    def start(tf):
        return tf.train.Checkpoint(x=tf.Variable([1.0, -2.0]), optimizer=getattr(tf.optimizers, name)(0.1))

    def step(root):
        root.optimizer.apply_gradients([(root.x * root.x, root.x)])

    first, second = start(writer), start(reader)
    step(first)
    path = first.write(str(tmp_path / "state"))
    if reader is tensorflow:
        second.optimizer.build([second.x])
    status = second.read(path)
    step(first)
    step(second)
    status.assert_consumed()
    np.testing.assert_allclose(second.x.numpy(), first.x.numpy(), 1e-5)
    assert int(second.optimizer.iterations.numpy()) == 2


def test_a_copied_optimizer_serves_the_copied_variables():
    x, optimizer = tensorlet.Variable(1.0), tensorlet.optimizers.SGD(0.5, momentum=0.5)
    optimizer.apply_gradients([(1.0, x)])
    other, copied = copy.deepcopy((x, optimizer))
    copied.apply_gradients([(1.0, other)])
    assert (float(x), float(other)) == (0.5, -0.25)


def test_unsupported_options_are_refused_by_name():
    with pytest.raises(NotImplementedError, match="use_ema"):
        tensorlet.optimizers.Adam(use_ema=True)


def test_the_example(monkeypatch, capsys):
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.syspath_prepend(examples)
    try:
        runpy.run_path(examples / "train_convnet.py")["main"]()
    finally:
        tensorlet.random.set_seed(None)
    assert float(capsys.readouterr().out.split()[-1]) > 0.95


@pytest.mark.parametrize("name", ["Adam", "SGD"])
def test_large_variables_take_the_same_steps_and_earlier_reads_stay(name):
    first, grad = rand(181, 203), rand(203, 181, seed=1).T
    found = []
    for tf in (tensorflow, tensorlet):
        variable, optimizer = tf.Variable(first), getattr(tf.optimizers, name)(0.1, 0.9)
        reads = []
        for _ in range(3):
            reads.append(variable.read_value())
            optimizer.apply_gradients([(tf.constant(grad), variable)])
            optimizer.apply_gradients([(variable.read_value(), variable)])
        found.append([*reads, variable.numpy()])
    np.testing.assert_allclose(found[1], found[0], 1e-4, 1e-5)

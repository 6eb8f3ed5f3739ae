"""New gradients through the Enter/Exit loops and the TensorArrays of an imported graph."""

import numpy as np
import pytest
from oracle import rand
from v1.graphs import assert_same, imported, old_style_graph, ours, real

X = rand(4, 3) / 2


def power(x, w, n):
    return real.while_loop(lambda i, _: i < n, lambda i, t: (i + 1, real.tanh(t @ w) + x), [0, x])[1]


def nested(x, w, n):
    def outer(i, total):
        inner = power(total, w, i)
        return i + 1, real.cond(real.equal(i % 2, 0), lambda: inner * x, lambda: inner + w[0])

    return real.while_loop(lambda i, _: i < n, outer, [0, x])[1]


def in_a_branch(x, w, n):
    return real.cond(n > 1, lambda: power(x, w, 2), lambda: x * w[0])


def stacked_recurrences(x, w, n):
    first = real.scan(lambda h, row: real.tanh(real.tensordot(h, w, 1) + row), x)
    return first * real.map_fn(lambda row: real.sin(row * w[1]), first[::-1] + x)


def state_and_outputs(x, w, n):
    def turn(i, h, array):
        h = real.tanh(h + real.gather(w, i % 2) * rows.read(i))
        return i + 1, h, array.write(i, h)

    rows = real.TensorArray(real.float32, 4).unstack(x)
    array = real.TensorArray(real.float32, 0, dynamic_size=True, element_shape=[3])
    _, last, array = real.while_loop(lambda i, *_: i <= n, turn, [0, x[0], array])
    return array.stack() * last


def growing(x, w, n):
    invariants = [real.TensorShape([]), real.TensorShape([None, 3])]
    return real.while_loop(
        lambda i, _: i < n, lambda i, t: (i + 1, real.concat([t, t[-1:] @ w], 0)), [0, x], invariants
    )[1]


def array_alone(x, w, n):
    array = real.TensorArray(real.float32, 4, clear_after_read=False).unstack(x @ w)
    return array.read(n) * array.gather([1, 2])


def checked(x, w, n):
    with real.control_dependencies([real.Assert(n >= 0, [n])]):
        return power(x, w, n)


def built(model, use_resource=False):
    with old_style_graph() as graph:
        x, n = real.placeholder(real.float32, [None, 3], "x"), real.placeholder(real.int32, [], "n")
        w = real.Variable(rand(3, 3) / 2, name="w", use_resource=use_resource)
        real.reduce_sum(real.sin(model(x, w, n)), name="loss")
        real.global_variables_initializer()
    return graph


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize(
    "model",
    [power, nested, in_a_branch, stacked_recurrences, state_and_outputs, growing, array_alone, checked],
)
def test_gradients_and_training(model, use_resource, tmp_path):
    graph, histories = built(model, use_resource), []
    with graph.as_default():
        real.train.export_meta_graph(str(tmp_path / "plain"))
    # The second file holds TensorFlow's own gradient, which shares the loop.
    for v1, file in ((real, None), (ours, "plain"), (ours, "trained")):
        with v1.Graph().as_default() if file else old_style_graph(graph), v1.Session() as session:
            if file:
                v1.train.import_meta_graph(str(tmp_path / file))
            loss, x = map(session.graph.get_tensor_by_name, ("loss:0", "x:0"))
            slopes = [v1.convert_to_tensor(g) for g in v1.gradients(loss, [x, *v1.trainable_variables()])]
            step = v1.train.GradientDescentOptimizer(0.1).minimize(loss)
            v1.train.export_meta_graph(str(tmp_path / (f"{file}_again" if file else "trained")))
            session.run("init")
            histories.append([])
            for n in (3, 0, 2):
                histories[-1].append(session.run([loss, slopes], {x: X, "n:0": n}))
                session.run(step, {x: X, "n:0": n})
    assert_same(histories[1:], histories[:1] * 2)
    with real.Graph().as_default(), real.Session() as session:
        real.train.import_meta_graph(str(tmp_path / "trained_again"))
        session.run("init")
        assert_same(session.run([slope.name for slope in slopes], {"x:0": X, "n:0": 3}), histories[0][0][1])


def test_second_derivatives():
    with ours.Session(graph=imported(built(stacked_recurrences))) as session:
        loss, x = map(session.graph.get_tensor_by_name, ("loss:0", "x:0"))
        [slope] = ours.gradients(loss, x)
        [curvature] = ours.gradients(slope, x, X)
        session.run("init")
        ahead, behind = (session.run(slope, {x: X * factor}) for factor in (1.01, 0.99))
        np.testing.assert_allclose(session.run(curvature, {x: X}), (ahead - behind) / 0.02, atol=2e-3)


def test_sources_and_stops_at_the_end_of_a_loop():
    with ours.Session(graph=imported(built(power))) as session:
        loss, x, end = map(session.graph.get_tensor_by_name, ("loss:0", "x:0", "while/Exit_1:0"))
        assert ours.gradients(loss, x, stop_gradients=[end]) == [None]
        session.run("init")
        slope, value = session.run([ours.gradients(loss, end)[0], end], {x: X, "n:0": 2})
        assert_same(slope, np.cos(value))
        with pytest.raises(LookupError, match="lies inside"):
            ours.gradients(loss, session.graph.get_tensor_by_name("while/Tanh:0"))


def test_a_loop_that_draws_is_refused_only_if_the_gradient_passes_through_it():
    def noisy(x, w, n):
        return (
            real.while_loop(lambda i, _: i < n, lambda i, t: (i + 1, real.nn.dropout(t, rate=0.5)), [0, x])[1]
            @ w
        )

    with imported(built(noisy)).as_default() as graph:
        loss, x, w = map(graph.get_tensor_by_name, ("loss:0", "x:0", "w/read:0"))
        assert ours.gradients(loss, w)[0].shape.is_compatible_with([3, 3])
        with pytest.raises(LookupError, match="RandomUniform"):
            ours.gradients(loss, x)

"""What a client does with two workers. It runs unchanged on tensorlet and on TensorFlow."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

W0, W1 = (f"/job:worker/replica:0/task:{index}/device:CPU:0" for index in range(2))
A = np.array([[1, 2], [3, 4]], np.float32)
#: Too large to come back unasked with an op's reply.
LARGE = np.arange(600 * 600, dtype=np.float32).reshape(600, 600)


def raises(kind, action):
    try:
        action()
    except kind as error:
        return str(error)
    raise AssertionError(f"{kind.__name__} was not raised")


def op(tf):
    a = tf.constant(A)
    with tf.device(W0):
        b = tf.matmul(a, a)
        values, places = tf.unique(tf.constant([3, 1, 3]))
    assert b.device == W0 and b.shape == (2, 2) and values.shape == (2,)
    assert_array_equal(b.numpy(), A @ A)
    assert_array_equal(places.numpy(), [0, 1, 0])


def dtypes(tf):
    values = [
        np.array([b"a\0", b"", b"long" * 400], object),
        np.array(b"one", object),
        np.zeros((0, 3), np.float64),
        np.array([True, False]),
        np.array([1.5, -2], np.float16),
        np.array([1 + 2j], np.complex64),
        np.array(2**63, np.uint64),
        LARGE.T,
    ]
    for value in values:
        local = tf.constant(value)
        with tf.device(W0):
            first = tf.identity(local)
        with tf.device(W1):
            second = tf.identity(first)
        assert (second.device, second.dtype, second.shape) == (W1, local.dtype, value.shape)
        assert_array_equal(second.numpy(), value)


def large_results(tf):
    for dtype in (np.float16, np.uint64, np.complex64):
        value = (
            np.random.default_rng(0)
            .integers(1000, size=(1201, 2000 // np.dtype(dtype).itemsize * 2))
            .astype(dtype)
        )
        local = tf.constant(value)
        with tf.device(W0):
            transposed = tf.transpose(local)
        assert_array_equal(transposed.numpy(), value.T, strict=True)


def variables(tf):
    with tf.device(W0):
        first, second = tf.Variable(A), tf.Variable(LARGE)
    first.assign_add(A)
    with tf.device(W1):
        doubled = second * 2
    assert first.device == W0
    assert_array_equal(first.numpy(), 2 * A)
    assert_array_equal(doubled.numpy(), 2 * LARGE)


def function(tf):
    @tf.function
    def power(x, count):
        powers = tf.TensorArray(tf.float32, size=count)
        for index in tf.range(count):
            x = tf.matmul(x, A) if index % 2 == 0 else x + 1
            powers = powers.write(index, x)
        return powers.stack()

    a, count = tf.constant(A), tf.constant(3)
    with tf.device(W0):
        result = power(a, count)
    assert result.device == W0
    assert_array_equal(result.numpy(), [A @ A, A @ A + 1, (A @ A + 1) @ A])


def function_across_tasks(tf):
    @tf.function
    def there_and_back(x):
        with tf.device(W0):
            y = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, x), [1.0, -100.0]))
        with tf.device(W1):
            z = y + 1
        with tf.device(W0):
            return z * y

    y = np.maximum(A @ A + [1, -100], 0)
    for _ in range(2):
        assert_array_equal(there_and_back(tf.constant(A)).numpy(), (y + 1) * y)


def convolutions_across_tasks(tf):
    def gradients(first, second, image, kernel, bias):
        with tf.GradientTape() as tape:
            tape.watch([kernel, bias])
            with tf.device(first):
                padded = tf.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]])
                hidden = tf.nn.bias_add(tf.nn.conv2d(padded, kernel, 1, "VALID"), bias)
                pooled = tf.nn.max_pool2d(hidden * tf.sigmoid(hidden), 2, 2, "VALID")
            with tf.device(second):
                loss = tf.reduce_sum(tf.nn.softmax(pooled) * pooled)
        return tape.gradient(loss, [kernel, bias])

    random = np.random.default_rng(0)
    inputs = [tf.constant(random.normal(size=size), tf.float32) for size in ((1, 4, 4, 2), (3, 3, 2, 3), 3)]
    for remote, local in zip(tf.function(gradients)(W0, W1, *inputs), gradients(None, None, *inputs)):
        assert_allclose(remote.numpy(), local.numpy(), rtol=1e-4, atol=1e-5)


def control_flow_across_tasks(tf):
    with tf.device(W1):
        total = tf.Variable(0.0)

    @tf.function
    def branch(x):
        with tf.device(W0):
            if x > 0:
                with tf.device(W1):
                    x = x * 2
            return x + 1

    @tf.function
    def loop(count):
        with tf.device(W0):
            for index in tf.range(count):
                total.assign_add(tf.cast(index, tf.float32))
            return total + 0

    assert [float(branch(tf.constant(x))) for x in (3.0, -3.0)] == [7, -2]
    assert float(loop(tf.constant(4))) == 6


def function_with_variables_elsewhere(tf):
    local = tf.Variable(100.0)
    with tf.device(W0):
        near = tf.Variable(1.0)
    with tf.device(W1):
        far = tf.Variable(10.0)
        given = tf.constant(LARGE) + 1

    @tf.function
    def step(x):
        far.assign_add(near)
        return far + local + x[0, 0]

    with tf.device(W0):
        assert [float(step(given)), float(step(given))] == [112, 113]
    assert float(far) == 12


def gradients(tf):
    with tf.device(W0):
        weights = tf.Variable(A)
    x = tf.constant(A)
    with tf.GradientTape() as tape:
        with tf.device(W0):
            hidden = tf.matmul(x, weights)
        with tf.device(W1):
            loss = tf.reduce_sum(tf.function(tf.square)(hidden))
    assert_array_equal(tape.gradient(loss, weights).numpy(), 2 * A.T @ A @ A)


def gradient_of_a_remote_loop(tf):
    @tf.function
    def cube(x):
        y = x
        for _ in tf.range(2):
            y = y * x
        return y

    x = tf.constant(2.0)
    with tf.GradientTape() as tape, tf.device(W0):
        tape.watch(x)
        y = cube(x)
    assert float(tape.gradient(y, x)) == 12


def asynchronous(tf):
    with tf.device(W0):
        counter = tf.Variable(0)
    with tf.experimental.async_scope():
        for _ in range(50):
            counter.assign_add(1)
    assert int(counter) == 50


def error(tf):
    a, index = tf.constant(A), tf.constant([7])

    def gather():
        with tf.device(W0):
            return tf.raw_ops.GatherV2(params=a, indices=index, axis=0).numpy()

    assert "indices[0] = 7" in raises(tf.errors.InvalidArgumentError, gather)
    tf.experimental.async_clear_error()
    op(tf)


def error_in_one_part(tf):
    with tf.device(W1):
        untouched = tf.Variable(0.0)

    @tf.function
    def guarded(index):
        with tf.device(W0):
            value = tf.gather([1.0, 2.0], index)
        with tf.device(W1):
            return untouched.assign_add(value)

    assert "7" in raises(tf.errors.InvalidArgumentError, lambda: guarded(tf.constant(7)).numpy())
    tf.experimental.async_clear_error()
    assert float(guarded(tf.constant(1))) == 2


ALL = [
    op,
    dtypes,
    large_results,
    variables,
    function,
    function_across_tasks,
    convolutions_across_tasks,
    control_flow_across_tasks,
    function_with_variables_elsewhere,
    gradients,
    gradient_of_a_remote_loop,
    asynchronous,
    error,
    error_in_one_part,
]

"""Python control flow on tensors. A traced program must give what Python gives when it runs it eagerly."""

import collections
import functools
import importlib.util
import traceback

import numpy as np
import pytest
from oracle import Program, assert_same, plain, table

import tensorlet

PROGRAMS, PORTABLE = [], []
calls = 0


def ours(program):
    """For what TensorFlow's own conversion cannot do."""
    PROGRAMS.append(program)
    return program


def both(program):
    PORTABLE.append(ours(program))
    return program


@both
def chain_of_ifs(tf, n):
    if n < 0:
        sign, scratch = -1, "unused"
    elif n == 0:
        sign = 0
    else:
        sign, scratch = 1, 2.5  # noqa: F841
    return sign * n


@ours
def early_returns(tf, n):
    if n > 2:
        if n > 4:
            return n * 10, tf.ones([2])
        n += 1
    doubled = n * 2
    if doubled == 0:
        return doubled, tf.zeros([2])
    return doubled - 1, tf.fill([2], 3.0)


@both
def expressions(tf, n):
    return (n if n > 1 else -n), (n > 0 and 6 // n > 2), (n == 0 or 6 // n > 2), not n > 1, 0 < n <= 3


@both
def collatz(tf, n):
    steps, n = 0, tf.abs(n) + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps + 0 * n


@both
def break_and_continue(tf, n):
    total = 0
    for i in tf.range(10):
        if i % 2 == 0:
            continue
        if i > n:
            break
        for j in range(i):
            if j == 2:
                break
            total += i * j + 1
    return total + 0 * n


@ours
def return_from_loops(tf, n):
    for i in tf.range(4):
        for j in tf.range(i):
            if i * j == n:
                return tf.stack([i, j])
    return tf.constant([-1, -1])


@ours
def endless_loop(tf, n):
    count = 0
    while True:
        count += 2
        if count > n:
            return count * tf.ones_like(n)


@ours
def loop_else(tf, n):
    found = -1
    for i in range(1, n, 2):
        if i == 3:
            found = 1
            break
    else:
        found = 0
    return found + 0 * n


@ours
def python_loop_with_tensor_break(tf, n):
    total = tf.constant(0)
    for weight in [1, 2, 3, 4]:
        total += weight
        if total > n:
            break
    return total


@both
def ranges(tf, n):
    total = tf.constant(0)
    for i in range(n, -4, -3):
        total = total * 2 + i
    for i in range(2, n):
        total += i
    return total


@both
def rows_and_tensor_array(tf, n):
    sums = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    total = tf.zeros([2])
    for row in tf.reshape(tf.range(6.0), [3, 2]):
        total += row * float(n)
        sums = sums.write(sums.size(), total)
    return sums.stack()


@ours
def builtins_on_tensors(tf, n):
    values, total = tf.range(abs(n) + 1), 0
    for index, (a, b) in enumerate(zip(values, tf.constant([5, 6, 7])), 1):
        total += index * a * b
    return (
        total + 0 * n,
        len(values) + 0 * n,
        max(n, tf.constant(2)),
        min(values),
        int(tf.cast(n, tf.float32) / 2) + 0 * n,
    )


@both
def attributes_and_items(tf, n):
    class Holder:
        value = None

    holder, items = Holder(), {"a": n, "b": n, "label": None}
    holder.value = n
    for i in tf.range(3):
        if i < n:
            holder.value += i
            items["a"] *= 2
    return holder.value, items["a"], items["b"]


@ours
def items_with_varying_keys(tf, n):
    items = [n, n + 1, n + 2]
    if n > 1:
        for index in range(3):
            items[index] = items[index] * index
    return items


@ours
def closures(tf, n):
    total = tf.constant(0)

    def add(amount, times=2):
        nonlocal total
        if amount > 0:
            total += amount * times

    def current():
        return total

    add(n)
    if n > 2:
        total = total + 100
    return current()


@ours
def global_variable(tf, n):
    global calls
    calls = 0
    if n > 0:
        calls += 1
    result, calls = calls + 0 * n, 0
    return result


def clipped(x, limit=2):
    return limit + 0 * x if x > limit else x


class Base:
    def __init__(self):
        self.__offset = 1

    def __call__(self, x):
        if x > 0:
            return x + self.__offset
        return x


class Derived(Base):
    def __call__(self, x):
        if x < 4:
            x = super().__call__(x)
        return x

    @staticmethod
    def halved(x):
        while x > 1:
            x //= 2
        return x


first, second = (lambda x: x if x > 0 else -x), (lambda x: x + 1 if x > 2 else x)


@ours
def called_functions(tf, n):
    return (
        clipped(n),
        functools.partial(clipped, limit=3)(n),
        Derived()(n),
        Derived.halved(n),
        first(n),
        second(n),
    )


def power(x, exponent):
    return x if exponent == 1 else x * power(x, exponent - 1)


@both
def python_control_flow_stays_python(tf, n):
    parts = []
    for index, name in enumerate("abcd"):
        try:
            if name == "b":
                continue
            if index == 3:
                break
        finally:
            parts.append(index)
    with tf.name_scope("inner"):
        if len(parts) == 4 and (last := parts[-1]):
            return power(n, last) + sum(x for x in parts if x)
    return n


@both
def effects_in_branches(tf, n):
    counter = COUNTERS[tf.__name__]
    counter.assign(0)
    while counter.assign_add(1) < n:
        if counter == 2:
            counter.assign_add(10)
    return counter.read_value()


@ours
def growing_variable(tf, n):
    values = tf.zeros([0], tf.int32)
    for i in tf.range(n + 1):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(values, tf.TensorShape([None]))])
        values = tf.concat([values, [i]], 0)
    return values


@both
def first_set_in_a_loop(tf, n):
    scratch = "text"
    for i in tf.range(tf.abs(n) + 1):
        scratch = i * 2
        last = scratch + 1
        if last > 4:
            break
    return last


@both
def gradient_through_control_flow(tf, n):
    x = tf.cast(n, tf.float32) / 4
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        for i in tf.range(3):
            if i == n:
                continue
            y = y * x + 1.0
    return tape.gradient(y, x)


@both
def callbacks_are_converted(tf, n):
    @tf.custom_gradient
    def rectified(x):
        return (x if x > 0 else tf.zeros_like(x)), lambda grad: grad

    return tf.map_fn(clipped, tf.range(4) + n), rectified(tf.cast(n, tf.float32))


class _Counters(dict):
    def __missing__(self, name):
        tf = __import__(name)
        with tf.init_scope():
            return self.setdefault(name, tf.Variable(0))


COUNTERS = _Counters()
INPUTS = (-1, 0, 1, 2, 3, 6)


def run_traced(program, tf):
    traced = tf.function(functools.partial(program, tf))
    return [traced(tf.constant(n)) for n in INPUTS]


@pytest.mark.parametrize("program", PROGRAMS)
def test_traced_program_does_what_python_does(program):
    tf = tensorlet
    eager = [tf.nest.map_structure(tf.convert_to_tensor, program(tf, tf.constant(n))) for n in INPUTS]
    assert_same(plain(run_traced(program, tf)), plain(eager))


def one_sided(tf, n):
    if n > 0:
        y = n
    return y


def changes_dtype(tf, n):
    while n > 0:
        n = tf.cast(n, tf.float32) - 1
    return n


def changes_shape(tf, n):
    values = tf.zeros([1])
    for _ in tf.range(n):
        values = tf.concat([values, values], 0)
    return values


def branches_differ(tf, n):
    if n > 0:  # noqa: SIM108
        y = tf.constant(1.0)
    else:
        y = n
    return y


def missing_return(tf, n):
    if n > 0:
        return n


def vector_condition(tf, n):
    if tf.stack([n, n]) > 0:
        n += 1
    return n


def not_converted(tf, n):
    return tf.autograph.experimental.do_not_convert(clipped)(n)


def never_runs(tf, n):
    for i in tf.range(n):
        last = i
    return last


def skipped_first_value(tf, n):
    for i in tf.range(4):
        if i == n:
            break
        last = i
    return last


FAILING = [
    skipped_first_value,
    one_sided,
    changes_dtype,
    changes_shape,
    branches_differ,
    missing_return,
    vector_condition,
    not_converted,
    never_runs,
]
test_against_tensorflow = table(
    [Program(program.__name__, functools.partial(run_traced, program)) for program in PORTABLE]
    + [Program(program.__name__, functools.partial(run_traced, program)).fails() for program in FAILING]
)


@pytest.mark.parametrize(
    ("program", "line", "words"),
    [
        (one_sided, "if n > 0:", "'y' must also be initialized in the else branch"),
        (changes_dtype, "while n > 0:", "'n' has dtype int32 before the loop, but dtype float32"),
        (
            changes_shape,
            "for _ in tf.range(n):",
            r"'values' has shape \(1,\) before the loop, but shape \(2,\)",
        ),
        (not_converted, "return limit + 0 * x if x > limit else x", "as a Python bool"),
    ],
)
def test_error_points_at_the_users_line_and_tracing_goes_on(program, line, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        run_traced(program, tensorlet)
    assert [frame.line for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__][-1] == line
    assert line in str(caught.value)
    assert tensorlet.executing_eagerly()
    assert tensorlet.function(clipped)(tensorlet.constant(5)) == 2


def load(path, source):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_assert_on_a_tensor_runs_with_the_graph(tmp_path):
    module = load(
        tmp_path / "checked.py", "def root(x):\n    assert x >= 0, 'negative'\n    return x ** 0.5\n"
    )
    root = tensorlet.function(module.root)
    assert root(tensorlet.constant(4.0)) == 2
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="negative"):
        root(tensorlet.constant(-4.0))
    with pytest.raises(AssertionError, match="negative"):
        root(-4.0)


def test_missing_or_changed_source_is_traced_as_it_was_loaded(tmp_path):
    module = load(tmp_path / "edited.py", "def step(x):\n    return abs(x) + 1\n")
    (tmp_path / "edited.py").write_text("def step(x):\n    return abs(x) - 1\n")
    assert tensorlet.function(module.step)(tensorlet.constant(1)) == 2
    assert tensorlet.function(eval("lambda x: x + 1"))(tensorlet.constant(1)) == 2


def test_print_runs_while_tracing_unless_asked(capsys):
    def show(x):
        print("value", x)

    features = tensorlet.autograph.experimental.Feature.BUILTIN_FUNCTIONS
    for traced in (
        tensorlet.function(show),
        tensorlet.function(show, experimental_autograph_options=features),
    ):
        for value in (1, 2):
            traced(np.int32(value))
    assert capsys.readouterr().out.splitlines() == [
        'value Tensor("x:0", shape=(), dtype=int32)',
        "value 1",
        "value 2",
    ]


def test_to_graph_converts_without_tracing():
    converted = tensorlet.autograph.to_graph(clipped)
    assert converted(7) == 2
    assert tensorlet.function(converted, autograph=False)(tensorlet.constant(1)) == 1
    assert "if_expression" in tensorlet.autograph.to_code(clipped)


def appends_in_a_branch(x):
    items = []
    if x > 0:
        items.append(1.0)
    return items


def extends_in_a_branch(x):
    items = [x]
    if x > 0:
        items += [x]
    return items


def updates_in_a_loop(x):
    items = {"last": 0.0}
    while x > 0:
        items.update(last=1.0)
        x -= 1
    return items


@pytest.mark.parametrize("program", [appends_in_a_branch, extends_in_a_branch, updates_in_a_loop])
def test_a_python_side_effect_under_a_tensor_draws_a_warning(program):
    with pytest.warns(UserWarning, match="'items' is changed in .* that a tensor steers") as caught:
        tensorlet.function(program)(tensorlet.constant(-1.0))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_list_that_lives_inside_the_loop_draws_no_warning():
    @tensorlet.function
    def f(x):
        parts, totals = [x], [x]
        while x > 0:
            parts = []
            parts.append(x)
            totals[0] += parts[0]
            x -= 1
        return totals[0]

    assert f(tensorlet.constant(2.0)) == 5


@pytest.mark.parametrize("count", [0, 3])
def test_what_a_local_function_assigns_is_carried(count):
    def program(n):
        total, recent = 0, collections.deque([0, 0])

        def add(amount):
            nonlocal total
            total += amount

        for i in tensorlet.range(n):
            add(i)
        if n > 1:
            add(10)
            recent[0] = 7
        return total, recent[0]

    n = tensorlet.constant(count)
    assert list(map(int, tensorlet.function(program)(n))) == list(map(int, program(n)))


def test_an_item_of_a_numpy_array_cannot_be_assigned_under_a_tensor():
    @tensorlet.function
    def f(x):
        flags = np.zeros(2)
        if x > 0:
            flags[0] = 1
        return flags

    with pytest.raises(ValueError, match="part of a NumPy array"):
        f(tensorlet.constant(-1.0))

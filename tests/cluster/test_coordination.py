import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster.programs.processes import free_addresses

import tensorlet as tf
from tensorlet import extend
from tensorlet.cluster.coordination import protocol
from tensorlet.formats import protos

NAMES = [f"/job:worker/replica:0/task:{index}" for index in range(3)]


def together(action, *items):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(action, *items))


def eventually(find):
    deadline = time.monotonic() + 30
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def start():
    """Each task has a context and a server of its own in this process."""
    cluster, contexts = tf.train.ClusterSpec({"worker": free_addresses(3)}), []

    def start_task(index, **options):
        contexts.append(context := extend.Context())
        task = extend.start_coordination(cluster, "worker", index, context=context, **options)
        task.context = context
        return task

    yield start_task
    for context in sorted(contexts, key=lambda each: each.host.name, reverse=True):
        extend.leave_cluster(context)


@pytest.fixture
def tasks(start):
    return together(lambda index: start(index, heartbeat_timeout=60), range(3))


def test_it_is_off_by_default(context):
    with pytest.raises(tf.errors.FailedPreconditionError):
        extend.Coordination()


def test_the_store(tasks):
    first, second, _ = tasks
    with pytest.raises(tf.errors.DeadlineExceededError, match="'a/b'"):
        first.get("a/b", timeout=0.2)
    assert (
        together(lambda act: act(), [lambda: first.get("a/b"), lambda: second.insert("/a//b", b"\0x")])[0]
        == b"\0x"
    )
    with pytest.raises(tf.errors.AlreadyExistsError):
        first.insert("a/b", "y")
    first.insert("a/b", "y", overwrite=True)
    first.insert("ab", "z")
    assert sorted(together(lambda task: task.increment("a/count", 2), tasks)) == [2, 4, 6]
    assert second.get_directory("a") == {"a/b": b"y", "a/count": b"6"}
    second.delete("a")
    assert (first.try_get("a/b"), first.try_get("ab")) == (None, b"z")


def test_barriers(tasks):
    def meet(task):
        for round_number in range(1, 3):
            task.increment("arrived")
            task.barrier("again", 60)
            assert int(task.get("arrived")) >= 3 * round_number

    together(meet, tasks)
    together(lambda task: task.barrier("pair", 60, NAMES[1:]), tasks[1:])
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"task:0, .*task:2"):
        tasks[1].barrier("lonely", 0.2)
    tasks[0].cancel_barrier("cancelled")
    with pytest.raises(tf.errors.CancelledError):
        tasks[1].barrier("cancelled", 60)


def test_a_reported_error_reaches_everyone(tasks):
    assert tasks[0].task_states(NAMES) == [None] * 3
    tasks[2].report_error(tf.errors.DataLossError("bad disk"))
    *healthy, failed = tasks[0].task_states(NAMES)
    assert (
        healthy == [None, None] and type(failed) is tf.errors.DataLossError and failed.message == "bad disk"
    )
    details = protos.CoordinationServiceError.FromString(failed.experimental_payloads[protocol.ERROR_PAYLOAD])
    assert details.is_reported_error and details.source_task.task_id == 2
    eventually(lambda: tasks[1]._agent.error)
    with pytest.raises(tf.errors.DataLossError, match="bad disk"):
        tasks[1].check()
    with pytest.raises(tf.errors.InternalError, match="task:2"):
        tasks[0].barrier("hopeless", 60)
    assert together(lambda task: task.alive_tasks(), tasks[:2]) == [NAMES[:2]] * 2


def test_a_silent_task_fails_and_may_come_back(start):
    options = {"heartbeat_timeout": 3, "recoverable_jobs": ["worker"]}
    tasks = together(lambda index: start(index, **options), range(3))
    tasks[2]._agent._stopped.set()
    assert type(eventually(lambda: tasks[0].task_states(NAMES)[2])) is tf.errors.UnavailableError
    tasks[2]._agent._is_connected = False
    extend.leave_cluster(tasks[2].context)
    tasks[2] = start(2, **options)
    assert tasks[1].task_states(NAMES) == [None] * 3
    tasks[1].check()
    together(lambda task: task.barrier("whole again", 60), tasks)

import json
import shutil
import subprocess
import sys

import pytest
from cluster.programs import scenarios
from cluster.programs.processes import HERE, Processes

NAMES = [scenario.__name__ for scenario in scenarios.ALL]
UNSHARE = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def outcomes():
    isolated = (
        shutil.which("unshare") and subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0
    )
    command = [sys.executable, HERE / "with_tensorflow.py", "main"]
    with Processes() as processes:
        process = processes.start(*([*UNSHARE, *command, "isolated"] if isolated else command), alone=True)
        lines = process.communicate(timeout=400)[0].splitlines()
    found = {}
    for mix, name, problem in map(json.loads, lines):
        found.setdefault(mix, {})[name] = problem
    return found


def test_every_mix_of_clients_workers_and_members(outcomes):
    """One test, so that parallel test runs start the processes only once."""
    expected = {}
    for mix in ("tensorlet to TensorFlow", "tensorlet to one of each"):
        expected[mix] = [*NAMES, "errors_in_a_pipeline"]
    for mix in ("TensorFlow to tensorlet", "TensorFlow to one of each"):
        expected[mix] = [*NAMES, "packed_variables", "parallel_device"]
    for index in range(3):
        expected[f"member {index}"] = [
            "sums",
            "sums_in_a_function",
            "first_value",
            "gather",
            "broadcast_from_the_last",
        ]
    problems = [
        f"{mix}, {name}: {text}" for mix, found in outcomes.items() for name, text in found.items() if text
    ]
    assert not problems, "\n".join(problems)
    assert {mix: list(found) for mix, found in outcomes.items()} == expected

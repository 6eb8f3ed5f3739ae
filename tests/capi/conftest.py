"""Builds the library once, and the test programs against it and against TensorFlow's."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest

import tensorlet as tf
from tensorlet.cli.main import invoke

PROGRAMS = Path(__file__).parent / "programs"
WHEEL = Path(importlib.util.find_spec("tensorflow").origin).parent


def succeed(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=240, **options)
    assert finished.returncode == 0, f"{finished.stdout[-3000:]}\n{finished.stderr[-3000:]}"
    return finished.stdout


class Side:
    """The programs, compiled against one library's headers and linked against that library."""

    def __init__(self, folder, model, include, lib, *libraries):
        self.model, self.lib, self.include = model, lib, include
        self.program, self.plugins = folder / "program", folder / "plugins.so"
        self.flags = [f"-I{include}", f"-L{lib}", *libraries, "-ldl", "-pthread"]
        # Only the plug-ins' own symbols matter, and TensorFlow's libraries take seconds to check.
        self.flags.append("-Wl,--allow-shlib-undefined")
        succeed("c++", "-std=c++17", PROGRAMS / "main.cc", "-o", self.program, *self.flags)
        succeed(
            "c++",
            "-std=c++17",
            "-shared",
            "-fPIC",
            PROGRAMS / "plugins.cc",
            "-o",
            self.plugins,
            f"-I{include}",
        )

    def run(self, case, *arguments, lib=None, **variables):
        """`lib` points the binary at another library than the one that it was linked against."""
        environment = os.environ | {"LD_LIBRARY_PATH": str(lib or self.lib), **variables}
        return succeed(self.program, case, self.model, self.plugins, *arguments, env=environment)


class Affine(tf.Module):
    def __init__(self):
        self.w = tf.Variable([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float32, name="x")])
    def serve(self, x):
        return {"y": x @ self.w + 0.5}


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("model"), Affine()
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return folder


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    assert invoke(["libtensorflow", "--prefix", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def ours(tmp_path_factory, model, prefix):
    return Side(tmp_path_factory.mktemp("ours"), model, prefix / "include", prefix / "lib", "-ltensorflow")


@pytest.fixture(scope="session")
def theirs(tmp_path_factory, model):
    libraries = "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"
    return Side(tmp_path_factory.mktemp("theirs"), model, WHEEL / "include", WHEEL, *libraries)


@pytest.fixture
def shell():
    return succeed

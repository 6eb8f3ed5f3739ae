"""Makes `import tensorflow` give tensorlet, so that a program runs unchanged."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import tensorlet
from tensorlet.api import absent

_ALIAS = "tensorflow"
_V1 = "compat.v1"

#: Modules under `tensorflow.python` that programs often import, and the public module that has their names.
_INTERNAL = {
    **dict.fromkeys(
        [
            "client.session",
            *(f"framework.{n}" for n in ("constant_op", "importer", "ops", "sparse_tensor")),
            *(f"framework.{n}" for n in ("tensor", "tensor_shape", "tensor_spec", "tensor_util")),
            *(f"ops.{n}" for n in ("array_ops", "check_ops", "clip_ops", "control_flow_ops", "io_ops")),
            *(f"ops.{n}" for n in ("math_ops", "parsing_ops", "random_ops", "state_ops", "variables")),
        ],
        _V1,
    ),
    **dict.fromkeys(["ops.nn", "ops.nn_ops"], f"{_V1}.nn"),
    **dict.fromkeys(["framework.errors", "framework.errors_impl"], "errors"),
    **dict.fromkeys(["framework.graph_util", "framework.graph_util_impl"], f"{_V1}.graph_util"),
    **dict.fromkeys(
        ["pywrap_tensorflow", "training.checkpoint_utils", "training.py_checkpoint_reader", "training.saver"],
        f"{_V1}.train",
    ),
    **{
        f"saved_model.{name}": f"{_V1}.saved_model.{name}"
        for name in ("builder", "constants", "loader", "signature_constants", "tag_constants", "utils")
    },
    "saved_model.signature_def_utils": f"{_V1}.saved_model.signature_def_utils",
    "saved_model.load": "saved_model",
    "saved_model.save": "saved_model",
    "framework.dtypes": "dtypes",
    "platform.gfile": f"{_V1}.gfile",
    "platform.tf_logging": f"{_V1}.logging",
    "util.compat": "compat",
    "util.nest": "nest",
}
_PROTO_PACKAGES = ("core.example", "core.framework", "core.protobuf", "core.util")
# Packages that can use TensorFlow Lite import it whether or not they will.
_PACKAGES = {"lite", "python", *_PROTO_PACKAGES, *(f"python.{name.rpartition('.')[0]}" for name in _INTERNAL)}


def _public_module(path: str) -> ModuleType | None:
    module: Any = tensorlet
    for part in filter(None, path.split(".")):
        module = getattr(module, part) if part in dir(module) else None
    return module if isinstance(module, ModuleType) else None


def _empty_package(name: str) -> ModuleType:
    def find(attribute: str) -> ModuleType:
        if attribute.startswith("__") or _resolve(f"{name}.{attribute}") is None:
            raise AttributeError(_explain(f"{name}.{attribute}"))
        return import_module(f"{name}.{attribute}")

    package = ModuleType(name)
    vars(package).update(__path__=[], __getattr__=find)
    return package


def _resolve(name: str) -> ModuleType | None:
    path = name.partition(".")[2]
    if path == "core":
        # Importing binds a module to its parent's attribute, which tensorlet's own package must keep.
        return import_module("tensorlet.core")
    if path in _PACKAGES:
        return _empty_package(name)
    if path.rpartition(".")[0] in _PROTO_PACKAGES and path.endswith("_pb2"):
        return import_module("tensorlet.formats.protos")
    if path.startswith("python."):
        public = _INTERNAL.get(path.removeprefix("python."))
        return None if public is None else _public_module(public)
    return _public_module(path)


def _explain(name: str) -> str:
    reason = next(filter(None, map(absent.reason, name.split("."))), None) or (
        "of TensorFlow's internal modules, tensorlet has only the most used."
        if name.split(".")[1] in ("python", "core")
        else "it does not have this one."
    )
    return f"There is no {name}: tensorlet stands in for TensorFlow here, and {reason}"


def _keras_types() -> ModuleType:
    """Code that only runs a SavedModel still names these, in casts and annotations. None can be made."""

    def refuse(cls: type, *_: Any, **__: Any) -> None:
        raise NotImplementedError(_explain(f"{_ALIAS}.keras.{cls.__name__}"))

    keras, layers = _empty_package(f"{_ALIAS}.keras"), _empty_package(f"{_ALIAS}.keras.layers")
    for module, name in ((keras, "Model"), (keras, "Sequential"), (layers, "Layer")):
        setattr(module, name, type(name, (), {"__new__": refuse}))
    vars(keras)["layers"] = layers
    return keras


class _Importer:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if top == _ALIAS and (module := _resolve(name)) is not None:
            return ModuleSpec(name, self, loader_state=module, is_package=True)  # type: ignore[arg-type]
        # `from tensorflow import data` asks under the module's real name.
        is_left_out = top == tensorlet.__name__ and absent.reason(rest) and rest not in dir(tensorlet)
        if top == _ALIAS or is_left_out:
            # With its `name` set, `from` would swallow this error and its explanation.
            raise ModuleNotFoundError(_explain(f"{_ALIAS}.{rest}"))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = module.__spec__.loader_state

    def find_distributions(self, context: Any) -> list[Any]:
        """Answers `importlib.metadata.version("tensorflow")`."""
        if context.name != _ALIAS:
            return []
        from importlib.metadata import Distribution

        files = {"METADATA": f"Name: {_ALIAS}\nVersion: {tensorlet.__version__}\n"}
        members = {"read_text": staticmethod(files.get), "locate_file": staticmethod(str)}
        return [type("StandIn", (Distribution,), members)()]


def alias_tensorflow() -> None:
    """From now on, in this process alone, `import tensorflow` gives tensorlet."""
    if sys.modules.get(_ALIAS) not in (None, tensorlet):
        raise RuntimeError("TensorFlow is already imported. Call alias_tensorflow() before that happens.")
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Importer())
        vars(tensorlet)["keras"] = _keras_types()
    sys.modules[_ALIAS] = tensorlet

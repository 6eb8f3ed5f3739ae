"""Rewrites the table of which module defines which op: `python tools/index_ops.py [MODULE ...]`.

With no arguments it covers `tensorlet.ops` and every module that is listed already.
"""

import importlib
import pkgutil
import sys

import tensorlet.ops
from tensorlet.core import registry


def all_modules():
    found = pkgutil.walk_packages(tensorlet.ops.__path__, "tensorlet.ops.")
    return sorted({*registry.index().values(), *(module.name for module in found)})


def render(modules):
    for module in modules:
        importlib.import_module(module)
    registry.index.cache_clear()
    owners = {name: module for name, module in registry.index().items() if module not in modules}
    owners |= {name: op.module for name, op in registry.defined.items() if op.module.startswith("tensorlet.")}
    grouped = {}
    for name, module in sorted(owners.items()):
        grouped.setdefault(module, []).append(name)
    return "".join(f"{module} {' '.join(names)}\n" for module, names in sorted(grouped.items()))


if __name__ == "__main__":
    text = render(sys.argv[1:] or all_modules())
    with open(registry.INDEX_PATH, "w", encoding="utf-8") as file:
        file.write(text)

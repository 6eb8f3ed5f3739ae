"""Fails a run of the whole suite if an op was never used by a test file that compares with TensorFlow."""

import pytest

from tensorlet.core import registry
from tensorlet.core.binding import Bound

_used = set()


@pytest.fixture(scope="module", autouse=True)
def _record_ops(request):
    if not {"tensorflow", "table", "real"} & set(vars(request.module)):
        yield
        return
    for op in registry.defined.values():
        op._bound.clear()
        op._mixed.clear()
    bind = Bound.__init__

    def recording(self, op, *args, **kwargs):
        _used.add(op.name)
        bind(self, op, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Bound, "__init__", recording)
        yield


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    _used.update(getattr(node, "workeroutput", {}).get("ops", ()))


def _is_required(module):
    """Ops of the higher layers run functions or span devices. They are tested through programs, and only listed."""
    return module.startswith("tensorlet.ops.")


def pytest_sessionfinish(session, exitstatus):
    config, options = session.config, session.config.option
    if hasattr(config, "workeroutput"):
        config.workeroutput["ops"] = sorted(_used)
        return
    narrowing = (
        "file_or_dir",
        "keyword",
        "markexpr",
        "collectonly",
        "lf",
        "deselect",
        "ignore",
        "ignore_glob",
    )
    if exitstatus or any(getattr(options, name, None) for name in narrowing):
        return
    unused = {name: module for name, module in registry.index().items() if name not in _used}
    if unused:
        print("\nNever compared with TensorFlow:", *unused)
    if required := [name for name, module in unused.items() if _is_required(module)]:
        print("FAILED: these need a case:", *required)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

"""Real models from other projects: each one's main call, repeated. The corpus is not in the repository."""

import json
import runpy

import engines
import numpy as np
import turns
from report import Table


def cases(options):
    """The corpus's models by name. A bare checkpoint has no call to time."""
    manifest = options.corpus / "manifest.json"
    listed = json.loads(manifest.read_text()) if manifest.exists() else []
    return {case["name"]: case for case in listed if case["kind"] != "checkpoint"}


def main_call(engine, root, case):
    tf, folder, runner = engines.package(engine), root / case["name"], runpy.run_path(str(root / "run.py"))
    run_step, check = runner["open_case"](tf, case, folder), runner["check"]
    # The corpus's own check raises on a wrong answer. This spares it loading the model a second time.
    check.__globals__["open_case"] = lambda *_: run_step
    check(tf, {**case, "extra_steps": []}, folder, gradients=False)
    inputs = runner["arrays"](np.load(folder / "io.npz"), "in/")
    return lambda: run_step(case, inputs), None


def run(options):
    known = cases(options)
    if not known:
        return None
    names = options.cases or list(known)[:: 4 if options.quick else 1]
    table = Table("The corpus: each model's main call")
    with turns.workers(options, ("tensorlet", "tensorflow")) as team:
        for name in names:
            table.add(name, "ms", turns.race(options, team, main_call, options.corpus, known[name]))
    table.add_mean("models", names)
    return table

"""A new batch size on every call, as a server meets them, with an empty cache."""

import catalogue
import engines
import turns
from report import Table

# XLA is left out: it compiles the whole model again for each size.
ENGINES = ("tensorlet", "tensorflow", "onnxruntime", "openvino")


def predict_any_batch(engine, folder):
    model, x = engines.open_model(engine, folder), catalogue.examples(folder, "x", 32)
    return lambda batch: model(x[:batch]), None


def run(options):
    names, sizes = options.models or ["mobilenet_v2"], range(2, 6 if options.quick else 18)
    catalogue.prepare(options, names)
    table = Table(
        f"Batches {sizes[0]} to {sizes[-1]}, each seen once, with an empty cache (total after loading)"
    )
    for name in names:
        folder = options.folder / name
        unable = catalogue.unconverted(folder, options.engines)
        with turns.workers(options, [engine for engine in ENGINES if engine not in unable]) as team:
            outcomes, _ = turns.set_up(team, predict_any_batch, folder)
            for size in sizes:
                expected = catalogue.examples(folder, "y", size)
                for engine, outcome in outcomes.items():
                    if outcome.problem and outcome.value is None:
                        continue
                    with turns.noting_failure(outcome):
                        seconds, answer = team[engine].ask("time_once", size)
                        outcome.value = (outcome.value or 0.0) + seconds
                        outcome.check(answer, expected, catalogue.tolerance(name))
        table.add(name, "s", outcomes)
    return table

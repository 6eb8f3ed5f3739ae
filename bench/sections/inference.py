"""Each model's latency, with the call as a user makes it: from a NumPy array to a NumPy array."""

import catalogue
import engines
import turns
from report import Table


def predict(engine, folder, batch):
    model, x = engines.open_model(engine, folder, batch), catalogue.examples(folder, "x", batch)
    # The second answer is the one checked, in case an engine treats its first call differently.
    model(x)
    return lambda: model(x), model(x)


def run(options):
    names = options.models or (catalogue.MAIN_MODELS if options.quick else catalogue.MODELS)
    catalogue.prepare(options, names)
    table = Table(f"Inference in float32 at batch {options.batch}")
    with turns.workers(options, engines.MODEL_OPENERS) as team:
        for name in names:
            folder = options.folder / name
            unable = catalogue.unconverted(folder, team)
            able = {engine: worker for engine, worker in team.items() if engine not in unable}
            expected = catalogue.examples(folder, "y", options.batch)
            check = {"expected": expected, "tolerance": catalogue.tolerance(name)}
            outcomes = turns.race(options, able, predict, folder, options.batch, **check)
            table.add(name, "ms", outcomes | {e: turns.Outcome(problem=why) for e, why in unable.items()})
    table.add_mean("main models", [name for name in names if name in catalogue.MAIN_MODELS])
    table.add_mean("other models", [name for name in names if name not in catalogue.MAIN_MODELS])
    return table

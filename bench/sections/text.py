"""The ops in front of tabular and text models, and the corpus's models of that kind on large batches."""

import runpy
import time
import zlib
from functools import partial

import engines
import numpy as np
import turns
from report import Table

from sections import corpus

BATCHES = (1, 128, 4096)
WORDS_IN_A_ROW = 20
#: Each model, and the batch size that its recorded inputs are repeated to.
MODELS = {"tfx_keras": 1024, "taxi_estimator": 1024, "guesslang": 64}
#: tensorlet moves to machine code within this time, and the answer that is checked should come from there.
WARM_UP_SECONDS = 0.3


def _vocabulary():
    random = np.random.default_rng(0)
    words = (bytes(random.integers(97, 123, random.integers(2, 13), np.uint8)) for _ in range(20_000))
    return np.array(sorted(set(words)), object)


def _words(batch):
    """Each is an object of its own, as if just read."""
    chosen = np.random.default_rng(1).choice(_vocabulary(), batch * WORDS_IN_A_ROW)
    return np.array(b" ".join(chosen).split(), object).reshape(batch, WORDS_IN_A_ROW)


def _lines(tf, words):
    return tf.constant([b" ".join(row) for row in words])


def _parse(tf, words):
    """Twenty features: floats, integers, strings, a list of tags and an embedding."""
    random, records, fixed = np.random.default_rng(2), [], tf.io.FixedLenFeature
    for row in words.tolist():
        example = tf.train.Example()
        features = example.features.feature
        for number in range(6):
            features[f"float_{number}"].float_list.value.append(random.random())
            features[f"int_{number}"].int64_list.value.append(random.integers(10_000))
            features[f"string_{number}"].bytes_list.value.append(row[number])
        features["tags"].bytes_list.value.extend(row[6 : random.integers(6, 12)])
        features["embedding"].float_list.value.extend(random.random(16))
        records.append(example.SerializeToString())
    kinds = {"float": tf.float32, "int": tf.int64, "string": tf.string}
    spec = {f"{name}_{number}": fixed([], dtype) for name, dtype in kinds.items() for number in range(6)}
    spec |= {"tags": tf.io.VarLenFeature(tf.string), "embedding": fixed([16], tf.float32)}
    return partial(tf.io.parse_example, features=spec), tf.constant(records)


def _csv(tf, words):
    records = [b"%d,%f,%s,,%s" % (number, number / 7, *row[:2]) for number, row in enumerate(words.tolist())]
    return partial(tf.io.decode_csv, record_defaults=[0, 0.0, "", 1.0, ""]), tf.constant(records)


def _lookup(tf, words):
    known = _vocabulary()[::2]
    initializer = tf.lookup.KeyValueTensorInitializer(tf.constant(known), np.arange(len(known)))
    return tf.lookup.StaticHashTable(initializer, -1).lookup, tf.constant(words)


#: From the module and a matrix of words to a function and its argument.
CASES = {
    "parse_example": _parse,
    "decode_csv": _csv,
    "FarmHash": lambda tf, words: (lambda x: tf.strings.to_hash_bucket_fast(x, 10**6), tf.constant(words)),
    "SipHash": lambda tf, words: (
        lambda x: tf.strings.to_hash_bucket_strong(x, 10**6, [1, 2]),
        tf.constant(words),
    ),
    "hashed cross": lambda tf, words: (
        lambda x: tf.sparse.cross_hashed([x[:, :3], x[:, 3:6], x[:, 6:9]], 10**6),
        tf.constant(words),
    ),
    "split": lambda tf, words: (tf.strings.split, _lines(tf, words)),
    "n-grams": lambda tf, words: (lambda x: tf.strings.ngrams(x, [1, 2, 3]), tf.constant(words)),
    "unicode_decode": lambda tf, words: (lambda x: tf.strings.unicode_decode(x, "UTF-8"), _lines(tf, words)),
    "table lookup": _lookup,
}


def _numbers(tensors):
    """All the results as one vector, with a checksum for each string."""
    arrays = [np.asarray(tensor).ravel() for tensor in tensors]
    return np.concatenate([[*map(zlib.crc32, a)] if a.dtype.hasobject else a for a in arrays], dtype=float)


def _warmed_up(call):
    call()
    end = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < end:
        call()
    return call()


def traced_op(engine, name, batch):
    tf = engines.package(engine)
    function, argument = CASES[name](tf, _words(batch))
    call = partial(tf.function(lambda x: tf.nest.flatten(function(x), expand_composites=True)), argument)
    return call, _numbers(_warmed_up(call))


def batched_model(engine, root, case, batch):
    folder, runner = root / case["name"], runpy.run_path(str(root / "run.py"))
    recorded = runner["arrays"](np.load(folder / "io.npz"), "in/")
    inputs = {name: array[np.arange(batch) % len(array)] for name, array in recorded.items()}
    call = partial(runner["open_case"](engines.package(engine), case, folder), case, inputs)
    outputs = _warmed_up(call)
    return call, _numbers(outputs[name] for name in sorted(outputs) if outputs[name].dtype.kind == "f")


def _of_tensorflow(answers):
    return answers.get("tensorflow", next(iter(answers.values())))


def run(options):
    table, known = Table("Text and tabular input"), corpus.cases(options)
    with turns.workers(options, ("tensorlet", "tensorflow")) as team:
        race = partial(turns.race, options, team, expected=_of_tensorflow)
        for name in CASES:
            for batch in BATCHES[:: 2 if options.quick else 1]:
                table.add(f"{name}, batch {batch}", "µs", race(traced_op, name, batch))
        for name, batch in MODELS.items():
            if name in known:
                outcomes = race(batched_model, options.corpus, known[name], batch, tolerance=1e-4)
                table.add(f"{name}, batch {batch}", "µs", outcomes)
    table.notes.append(f"Each op is in a `tf.function`. A row is one record, or {WORDS_IN_A_ROW} words.")
    return table

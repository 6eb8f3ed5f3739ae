"""Feeds damaged files to the parsers, and odd attributes and shapes to the compiler.

    python tools/fuzz.py [--total 1000000] [--seconds 600] [--state FILE] [TARGET ...]
    python tools/fuzz.py --replay TARGET:NUMBER

An input follows from its target and its number alone. The state file counts what has run, so a later run
goes on from there. Anything but a right answer or a clean error is a finding. The targets are in tests/fuzzing.
"""

import argparse
import faulthandler
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from fuzzing import SHARES, prepared

MEMORY_BYTES = 6 << 30
SECONDS_FOR_ONE = 20


class Hang(BaseException):
    pass


def give_up(*_):
    raise Hang(f"no answer in {SECONDS_FOR_ONE} s")


def advance(target, tally, goal, deadline, progress):
    """Runs inputs up to number `goal`. One finding is kept for each place that fails."""
    with prepared(target) as attempt:
        while tally["inputs"] < goal and time.monotonic() < deadline:
            number = tally["inputs"]
            # After a crash, this file names the input.
            os.pwrite(progress, f"{target}:{number}".ljust(40).encode(), 0)
            signal.alarm(SECONDS_FOR_ONE)
            try:
                tally["answers"] += attempt(number)
            except (Exception, Hang) as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                place = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
                place += "".join(getattr(error, "__notes__", ()))
                tally["findings"].setdefault(place, f"{target}:{number} {' '.join(str(error).split()):.200}")
            finally:
                signal.alarm(0)
            tally["inputs"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SHARES))
    parser.add_argument("--total", type=int, default=1_000_000, help="inputs of all the targets together")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--state", type=Path, default=Path("build/fuzz.json"))
    parser.add_argument("--replay", metavar="TARGET:NUMBER")
    options = parser.parse_args()
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    if options.replay:
        target, _, number = options.replay.partition(":")
        with prepared(target) as attempt:
            print("an answer" if attempt(int(number)) else "a clean error")
        return 0
    signal.signal(signal.SIGALRM, give_up)
    options.state.parent.mkdir(parents=True, exist_ok=True)
    state = json.loads(options.state.read_text()) if options.state.exists() else {}
    deadline = time.monotonic() + options.seconds
    with open(options.state.with_suffix(".last"), "wb") as progress:
        for target in options.targets or SHARES:
            tally = state.setdefault(target, {"inputs": 0, "answers": 0, "findings": {}})
            start = time.monotonic()
            advance(target, tally, round(options.total * SHARES[target]), deadline, progress.fileno())
            options.state.write_text(json.dumps(state, indent=1))
            seconds = time.monotonic() - start
            print(f"{target}: {tally['inputs']:,} inputs, {tally['answers']:,} answered ({seconds:.0f} s)")
            for place, example in tally["findings"].items():
                print(f"  {place}: {example}")
    print(f"{sum(tally['inputs'] for tally in state.values()):,} inputs in all")
    return int(any(tally["findings"] for tally in state.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TENSORLET_CACHE_DIR"]:
        sys.exit(main())

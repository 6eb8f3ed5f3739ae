"""Process start, the import and one op."""

import turns
from report import Table


def run(options):
    engines = [engine for engine in ("tensorlet", "tensorflow", "torch") if engine in options.engines]
    product = [[7.0, 10.0], [15.0, 22.0]]
    seconds, memory = turns.race_from_start(options.starts, engines, expected=product, tolerance=0)
    table = Table("Process start, import and one op")
    table.add("time", "ms", seconds)
    table.add("peak memory", "MB", memory)
    return table

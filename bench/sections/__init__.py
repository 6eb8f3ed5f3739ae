"""The sections of the benchmark. Each has a `run(options)`, which is listed in run.py."""

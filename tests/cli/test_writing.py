import csv
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest


def test_batches_join_in_every_format(command, rows, echo):
    values = np.random.default_rng(0).normal(size=(25, 3)).astype(np.float32)
    values[3] = np.nan, np.inf, -np.inf
    np.savetxt("in.csv", values, delimiter=",")
    for name in ("out.npz", "out.jsonl", "out.csv"):
        assert command("run", echo, "--signature", "vector", "-i", "in.csv", "--batch", 4, "-o", name) == (
            0,
            "",
            "",
        )
    with np.load("out.npz") as found:
        np.testing.assert_array_equal(found["x"], values, strict=True)
    assert json.loads(Path("out.jsonl").read_text().splitlines()[3]) == {
        "x": ["NaN", "Infinity", "-Infinity"]
    }
    assert Path("out.csv").read_text().startswith("x[0],x[1],x[2]\n")
    for name in ("out.jsonl", "out.csv"):
        np.testing.assert_array_equal(np.float32([row["x"] for row in rows("vector", "-i", name)]), values)


def test_ragged_outputs(command, echo):
    Path("in.jsonl").write_text('{"size": [1, 2], "tags": ["a", "b"]}\n{"size": [3, 4], "tags": "c"}')
    for name in ("out.npz", "out.csv"):
        assert (
            command("run", echo, "--signature", "examples", "-i", "in.jsonl", "--batch", 1, "-o", name)[0]
            == 0
        )
    with np.load("out.npz") as found:
        assert (found["tags/0"].tolist(), found["tags/1"].tolist()) == ([b"a", b"b", b"c"], [0, 2, 3])
    assert Path("out.csv").read_text().splitlines()[1] == '-1,1.0,2.0,"[""a"", ""b""]"'


def test_text_stays_text_in_a_spreadsheet(command, echo):
    guarded = ["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", " =1", "007", "1e5", "1/2", "1234567890123456"]
    texts = [*guarded, 'é, "b"\nc', "12", "a=b"]
    assert (
        command("run", echo, "--signature", "text", "-i", f"x={json.dumps(texts)}", "-o", "out.csv")[0] == 0
    )
    text = Path("out.csv").read_bytes().decode()
    assert text.startswith("\ufeff")
    cells = [cell for [cell] in csv.reader(io.StringIO(text[1:]))]
    assert cells == ["x", *("'" + cell for cell in guarded), *texts[len(guarded) :]]


def test_printed_rows_hold_no_control_characters(command, echo):
    Path("in.txt").write_text("\x1b[31m\x9b\u202e")
    output = command("run", echo, "--signature", "text", "-i", "in.txt")[1]
    assert (output.strip().isprintable(), json.loads(output)) == (True, {"x": "\x1b[31m\x9b\u202e"})


@pytest.mark.parametrize("name", ["out.npz", "out.jsonl", "out.csv"])
def test_a_failure_leaves_the_old_output(refusal, echo, name):
    Path("in.csv").write_text("x\n1\n2\n3\noops\n")
    Path(name).write_text("old")
    assert "row 5" in refusal("run", echo, "--signature", "number", "-i", "in.csv", "--batch", 1, "-o", name)
    assert (Path(name).read_text(), sorted(os.listdir())) == ("old", ["in.csv", name])


def test_what_cannot_be_joined_is_refused(command, refusal, echo):
    Path("in.csv").write_text("x\n1\n2\n3\n")
    total = ["run", echo, "--signature", "total", "-i", "in.csv"]
    assert command(*total)[1] == "total: float32 []\n6.0\n"
    assert "'total' has no item for each row" in refusal(*total, "--batch", 2)
    assert "would replace the input" in refusal(*total, "-o", "./in.csv")
    Path("in.jsonl").write_text("[1]\n[2, 3]")
    assert "Write it to a .jsonl" in refusal(
        "run", echo, "--signature", "ids", "-i", "in.jsonl", "-o", "out.npz"
    )


def test_a_terminal_shows_progress(command, echo, monkeypatch):
    Path("in.csv").write_text("x\n" + "1\n" * 3000)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    status, _, errors = command("run", echo, "--signature", "number", "-i", "in.csv", "-o", "out.csv")
    assert (status, "3,000 rows" in errors) == (0, True)

"""Small graphs that ask for a great deal. Run as a script, it tries each under a cap on memory."""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import tensorlet as tf
from tensorlet.formats import protos

FLOAT = {"T": {"type": 1}}
_FLOATS = {"list": {"type": [1]}}


def graph_def(*nodes, functions=(), dtype=1):
    source = {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": dtype}}}
    return protos.GraphDef(node=[source, *nodes], library={"function": functions})


def function(name, *nodes, dtype=1):
    """From `x` to the last node's first output."""
    signature = {
        "name": name,
        "input_arg": [{"name": "x", "type": 1}],
        "output_arg": [{"name": "y", "type": dtype}],
    }
    label = {"Neg": "y", "Cast": "y"}.get(nodes[-1]["op"], "output")
    return {"signature": signature, "node_def": nodes, "ret": {"y": f"{nodes[-1]['name']}:{label}:0"}}


def call(kind, callee, name="y", source="x"):
    named, types = {"func": {"name": callee}}, {"Tin": _FLOATS, "Tout": _FLOATS}
    attrs = {
        "PartitionedCall": {"f": named, **types},
        "If": {
            "then_branch": named,
            "else_branch": {"func": {"name": "last"}},
            "Tcond": {"type": 1},
            **types,
        },
        "While": {"body": named, "cond": {"func": {"name": "test"}}, "T": _FLOATS},
    }[kind]
    return {"name": name, "op": kind, "input": [source] * (1 + (kind == "If")), "attr": attrs}


def _with_helpers(node, functions):
    last = function("last", {"name": "y", "op": "ZerosLike", "input": ["x"], "attr": FLOAT})
    last["ret"] = {"y": "y:y:0"}
    cast = {"name": "y", "op": "Cast", "input": ["x"], "attr": {"SrcT": {"type": 1}, "DstT": {"type": 10}}}
    return graph_def(node, functions=[*functions, last, function("test", cast, dtype=10)])


def recursive(kind):
    return _with_helpers(call(kind, "f"), [function("f", call(kind, "f"))])


def nested(kind, depth):
    """Gives zero, from the innermost function."""
    names = [*(f"f{level}" for level in range(depth - 1)), "last"]
    return _with_helpers(call(kind, names[0]), [function(f, call(kind, g)) for f, g in pairwise(names)])


def doubling_calls():
    names, kind = [*(f"f{level}" for level in range(50)), "last"], "PartitionedCall"
    twice = [function(f, call(kind, g, "a"), call(kind, g, "y", "a:output:0")) for f, g in pairwise(names)]
    return _with_helpers(call(kind, "f0"), twice)


def constant(name, size, values=(1, 2)):
    value = {"dtype": 1, "tensor_shape": {"dim": [{"size": size}]}, "float_val": values}
    return {"name": name, "op": "Const", "attr": {"dtype": {"type": 1}, "value": {"tensor": value}}}


def many_outputs():
    attrs = {"num": {"i": 1 << 16}, **FLOAT}
    return graph_def(
        *({"name": "y" * n, "op": "Unpack", "input": ["x"], "attr": attrs} for n in range(1, 900))
    )


def nested_text():
    return b'node { name: "y" op: "If" ' + b'attr { key: "f" value { func { ' * 5000 + b"} } }" * 5000 + b"}"


REFUSED = {
    "nested over 64": [lambda kind=kind: recursive(kind) for kind in ("PartitionedCall", "If", "While")]
    + [lambda kind=kind: nested(kind, 1000) for kind in ("If", "While")],
    "2,000,000 nodes": [doubling_calls],
    "over the limit of 4 GiB": [lambda: graph_def(constant("y", 1 << 40))],
    "no memory": [lambda: graph_def(constant("y", 1 << 29))],
    "declare over": [many_outputs],
    "damaged": [nested_text],
}


def run(content, folder):
    path = Path(folder) / "model.pb"
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return tf.load(path, inputs="x", outputs="y")(1.0)["y"].numpy()


def _refusal(action, *arguments):
    try:
        return f"no error, but {action(*arguments)}"
    except tf.errors.OpError as error:
        return error.message


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    with tempfile.TemporaryDirectory() as scratch:
        found = [
            (words, _refusal(run, make(), scratch)) for words, makers in REFUSED.items() for make in makers
        ]
        with open(Path(scratch) / "large.pb", "wb") as large:
            large.truncate(3 << 30)
        found.append(("limit", _refusal(tf.load, large.name)))
    sys.exit("\n".join(f"{words}: {message}" for words, message in found if words not in message) or None)

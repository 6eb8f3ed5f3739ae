"""Every definition against TensorFlow's own registry."""

import numpy as np
import pytest
from tensorflow.python.framework import op_def_registry

from tensorlet.core import registry, shapes
from tensorlet.core.signatures import REQUIRED

FIELDS = {"str": "s", "int": "i", "float": "f", "bool": "b", "type": "type", "shape": "shape"}


def described(argument):
    dtype = argument.dtype.as_datatype_enum if argument.dtype else 0
    return argument.name, dtype, argument.type_attr or "", argument.count_attr or "", argument.is_ref


def default_of(attribute, stored):
    field = FIELDS[attribute.kind]
    items = list(getattr(stored.list, field)) if attribute.is_list else [getattr(stored, field)]
    convert = {
        "str": lambda s: s.decode("latin-1"),
        "shape": shapes.as_shape,
        "float": lambda f: float(np.float32(f)),
    }
    items = tuple(map(convert.get(attribute.kind, lambda item: item), items))
    return items if attribute.is_list else items[0]


@pytest.mark.parametrize("name", [name for name in registry.index() if op_def_registry.get(name)])
def test_signature_is_tensorflows(name):
    mine, theirs = registry.lookup(name).signature, op_def_registry.get(name)
    for arguments, wanted in ((mine.inputs, theirs.input_arg), (mine.outputs, theirs.output_arg)):
        assert [described(a) for a in arguments] == [
            (a.name, a.type, a.type_attr or a.type_list_attr, a.number_attr, a.is_ref) for a in wanted
        ]
    assert {name for name in mine.attrs if name[0] != "_"} == {attribute.name for attribute in theirs.attr}
    for wanted in theirs.attr:
        attribute = mine.attrs[wanted.name]
        kind = "string" if attribute.kind == "str" else attribute.kind
        assert (f"list({kind})" if attribute.is_list else kind) == wanted.type
        if wanted.HasField("default_value") and attribute.kind in FIELDS:
            if wanted.type != "type" or wanted.default_value.type:
                assert attribute.default == default_of(attribute, wanted.default_value), wanted.name
        elif attribute.kind in FIELDS:
            assert attribute.default is REQUIRED, wanted.name

import dataclasses
from collections import OrderedDict, defaultdict, namedtuple
from types import SimpleNamespace

from oracle import Program, table

Point = namedtuple("Point", "y x")


@dataclasses.dataclass
class Record:
    """What the attrs package makes, as far as nest looks."""

    b: object
    a: object
    __attrs_attrs__ = (SimpleNamespace(name="b"), SimpleNamespace(name="a"))


class Items(list):
    pass


@dataclasses.dataclass
class Masked:
    label: str
    value: object

    def __tf_flatten__(self):
        return (self.label,), (self.value,)

    @classmethod
    def __tf_unflatten__(cls, metadata, components):
        return cls(*metadata, *components)


STRUCTURES = [
    3,
    [1, (2, [], [3]), None, "ab", {4}],
    {"b": 1, "a": {"d": 2, "c": 3}},
    OrderedDict(b=1, a=2),
    defaultdict(list, b=1, a=2),
    Point(1, Items([2, 3])),
    Record(1, [2]),
    Masked("m", [1, 2]),
    range(3),
    {"b": 1, "a": 2}.values(),
]
SAME = [([1], Items([2])), ({"a": 1}, OrderedDict(a=2)), (Point(1, 2), namedtuple("Point", "y x")(3, 4))]
DIFFERENT = [
    ([1], (1,)),
    ([1], [1, 2]),
    ([1], 1),
    ({"a": 1}, {"b": 1}),
    (Point(1, 2), (1, 2)),
    ([[1], 2], [1, [2]]),
]


def round_trip(tf, structure):
    leaves = tf.nest.flatten(structure)
    packed = tf.nest.pack_sequence_as(structure, list(range(10, 10 + len(leaves))))
    return repr(
        [leaves, packed, type(packed), tf.nest.map_structure(repr, structure), tf.nest.is_nested(structure)]
    )


def composites(tf):
    structure = [tf.ragged.constant([[1], [2, 3]]), tf.SparseTensor([[0]], [1], [2]), tf.constant(1)]
    leaves = tf.nest.flatten(structure, expand_composites=True)
    specs = tf.nest.map_structure(tf.type_spec_from_value, structure)
    tf.nest.assert_same_structure(structure, specs, expand_composites=True)
    return (
        len(tf.nest.flatten(structure)),
        leaves,
        tf.nest.pack_sequence_as(specs, leaves, expand_composites=True),
    )


test_against_tensorflow = table(
    [Program("round_trip", lambda tf, s=s: round_trip(tf, s)) for s in STRUCTURES]
    + [Program("same", lambda tf, p=p: tf.nest.assert_same_structure(*p)) for p in SAME]
    + [Program("different", lambda tf, p=p: tf.nest.assert_same_structure(*p)).fails() for p in DIFFERENT]
    + [
        Program("composites", composites),
        Program("unchecked", lambda tf: tf.nest.map_structure(max, [1, 5], (3, 2), check_types=False)),
        Program("too_few", lambda tf: tf.nest.pack_sequence_as([1, 2], [1])).fails(),
        Program("not_a_list", lambda tf: tf.nest.pack_sequence_as([1], "a")).fails(),
        Program("unsortable", lambda tf: tf.nest.flatten({1: 1, "a": 2})).fails(),
    ]
)

"""The ops that the frontend has rules for, beside or in place of a portable kernel.

Partitioning needs only their names, and a trace imports a module of rules when it meets one of its ops.
"""

from __future__ import annotations

_LIST_VERBS = """
    Reserve FromTensor GetItem SetItem PushBack PopBack Resize Stack ConcatV2 Gather ScatterIntoExistingList Length
    ElementShape
"""
_COMBINERS = ("Update", "Add", "Sub", "Min", "Max")

#: Each random op, with the attribute that tells its streams apart.
DRAWS = {
    "RandomUniform": "dtype",
    "RandomStandardNormal": "dtype",
    "RandomUniformInt": "Tout",
    "Multinomial": "T",
}

#: For each module of `frontend`, the names in its `RULES`.
OPS_OF = {
    "loops": {"While", "StatelessWhile"},
    "branches": {"If", "StatelessIf", "Case", "StatelessCase"},
    "lists": {"EmptyTensorList", "AddN", "ZerosLike", *(f"TensorList{verb}" for verb in _LIST_VERBS.split())},
    "slices": {"Slice", "StridedSlice", "StridedSliceGrad"},
    "draws": set(DRAWS),
    "stand_ins": {
        *("TopKV2", "ResourceScatterMul", "ResourceStridedSliceAssign", "TensorStridedSliceUpdate"),
        *(f"ResourceScatter{kind}{combiner}" for kind in ("", "Nd") for combiner in _COMBINERS),
    },
}
MODULE_OF = {name: module for module, names in OPS_OF.items() for name in names}

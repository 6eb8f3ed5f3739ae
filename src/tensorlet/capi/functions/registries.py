"""Questions about ops and kernels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any

from tensorlet.capi.boundary import dtype_of
from tensorlet.capi.graphs import TF_Graph
from tensorlet.capi.kinds import (
    Array,
    Buffer,
    Const,
    Consumed,
    Contents,
    Count,
    DataType,
    Out,
    Status,
    opaque,
)
from tensorlet.core import registry
from tensorlet.core.definition import OpDef
from tensorlet.core.signatures import REQUIRED, Attribute
from tensorlet.extend.operations import AttributeBuilder, length_attribute
from tensorlet.formats import protos
from tensorlet.graph.attributes import attr_to_proto
from tensorlet.graph.exporting import function_to_proto

HEADER = "c_api.h"
Builder = Annotated[AttributeBuilder, opaque("TF_AttrBuilder")]


def _choices(attribute: Attribute) -> Any:
    return attr_to_proto(attribute._replace(is_list=True), attribute.choices)


def op_to_proto(op: OpDef) -> Any:
    proto, signature = protos.OpDef(name=op.name, is_stateful=op.state is not None), op.signature
    for arguments, stored in ((signature.inputs, proto.input_arg), (signature.outputs, proto.output_arg)):
        for argument in arguments:
            added = stored.add(name=argument.name, number_attr=argument.count_attr, is_ref=argument.is_ref)
            if argument.dtype is not None:
                added.type = argument.dtype.as_datatype_enum
            else:
                is_mixed = argument.is_list and not argument.count_attr
                setattr(added, "type_list_attr" if is_mixed else "type_attr", argument.type_attr)
    for attribute in signature.attrs.values():
        kind = "string" if attribute.kind == "str" else attribute.kind
        proto.attr.add(
            name=attribute.name,
            type=f"list({kind})" if attribute.is_list else kind,
            default_value=None
            if attribute.default is REQUIRED
            else attr_to_proto(attribute, attribute.default),
            has_minimum=attribute.minimum is not None,
            minimum=attribute.minimum,
            allowed_values=_choices(attribute) if attribute.choices else None,
        )
    return proto


def _kernels(names: Iterable[str]) -> bytes:
    kernels = protos.KernelList()
    for op in filter(None, map(registry.find, names)):
        kernel = kernels.kernel.add(op=op.name, device_type="CPU")
        for attribute in op.signature.attrs.values():
            if attribute.kind == "type" and attribute.choices:
                kernel.constraint.add(name=attribute.name, allowed_values=_choices(attribute))
    return kernels.SerializeToString()


def TF_GraphGetOpDef(graph: TF_Graph, name: str, op_def: Out[Contents], status: Status) -> None:
    function = graph.library.get(name)
    proto = function_to_proto(function).signature if function else op_to_proto(registry.lookup(name))
    op_def.append(proto.SerializeToString())


def TF_GetAllOpList() -> Buffer:
    """A serialized OpList."""
    return protos.OpList(
        op=[op_to_proto(registry.lookup(name)) for name in registry.names()]
    ).SerializeToString()


def TF_GetAllRegisteredKernels(status: Status) -> Buffer:
    """A serialized KernelList, with one CPU kernel for each op."""
    return _kernels(registry.names())


def TF_GetRegisteredKernelsForOp(name: str, status: Status) -> Buffer:
    return _kernels([name])


def TF_GetNumberAttrForOpListInput(op_type: str, index: int, status: Status) -> str:
    """The attribute that holds the length of a list input."""
    return length_attribute(op_type, index)


def TF_NewAttrBuilder(op_type: str) -> Builder:
    return AttributeBuilder(op_type)


def TF_DeleteAttrBuilder(builder: Consumed[Builder]) -> None:
    pass


def TF_AttrBuilderSetType(builder: Builder, name: str, value: DataType) -> None:
    builder.set_attr(name, dtype_of(value))


def TF_AttrBuilderSetTypeList(
    builder: Builder, name: str, items: Const[Array[DataType]], count: Count
) -> None:
    builder.set_attr(name, tuple(map(dtype_of, items)))


def TF_AttrBuilderCheckCanRunOnDevice(builder: Builder, device_type: str, status: Status) -> None:
    """TF_NOT_FOUND unless such a device has a kernel for the op with these attributes."""
    builder.check_can_run_on(device_type)

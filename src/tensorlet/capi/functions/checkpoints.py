"""The checkpoint reader. Its functions write a status only when they fail."""

from __future__ import annotations

from tensorlet.capi import values
from tensorlet.capi.kinds import Consumed, DataType, ErrorStatus, Int64, Out, Tensor
from tensorlet.core import errors
from tensorlet.formats.checkpoints import open_checkpoint

HEADER = "c_api_experimental.h"


class TF_CheckpointReader:
    def __init__(self, prefix: str) -> None:
        self.reader = open_checkpoint(prefix)
        self.names = sorted(self.reader.names())


def TF_NewCheckpointReader(prefix: str, status: ErrorStatus) -> TF_CheckpointReader:
    """The reader's functions leave the status as it was unless they fail."""
    return TF_CheckpointReader(prefix)


def TF_DeleteCheckpointReader(reader: Consumed[TF_CheckpointReader]) -> None:
    reader.reader.close()


def TF_CheckpointReaderSize(reader: TF_CheckpointReader) -> int:
    return len(reader.names)


def TF_CheckpointReaderGetVariable(reader: TF_CheckpointReader, index: int) -> str:
    """The names are sorted."""
    return values.item_at(reader.names, index, "variable")


def TF_CheckpointReaderHasTensor(reader: TF_CheckpointReader, name: str) -> int:
    return name in reader.reader


def TF_CheckpointReaderGetVariableDataType(reader: TF_CheckpointReader, name: str) -> DataType:
    return reader.reader.spec(name)[0].as_datatype_enum


def TF_CheckpointReaderGetVariableNumDims(reader: TF_CheckpointReader, name: str) -> int:
    """-1 for an unknown name."""
    return len(reader.reader.spec(name)[1])


def TF_CheckpointReaderGetVariableShape(
    reader: TF_CheckpointReader, name: str, dims: Out[Int64], rank: int, status: ErrorStatus
) -> None:
    shape = reader.reader.spec(name)[1]
    if rank != len(shape):
        raise errors.InvalidArgumentError(f"Expected rank is {rank} but actual rank is {len(shape)}.")
    dims += shape


def TF_CheckpointReaderGetTensor(reader: TF_CheckpointReader, name: str, status: ErrorStatus) -> Tensor:
    return values.exported(reader.reader.read(name), reader.reader.spec(name)[0])

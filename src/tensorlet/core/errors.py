"""`tf.errors`: one exception class for each status code."""

from __future__ import annotations

from typing import Any

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16

_BY_CODE: dict[int, type[OpError]] = {}


class OpError(Exception):
    """A failed op. Takes TensorFlow's `(node_def, op, message)`, or a message alone."""

    error_code = UNKNOWN
    #: Whether the message already says which op failed.
    located = False

    def __init__(self, node_def: Any = None, op: Any = None, message: str | None = None, *rest: Any) -> None:
        if message is None and isinstance(node_def, str):
            node_def, message = None, node_def
        super().__init__(node_def, op, message or "", *rest)
        self.node_def, self.op, self.message = node_def, op, message or ""
        self.experimental_payloads = next((item for item in rest if isinstance(item, dict)), {})
        if type(self) is OpError and rest and isinstance(rest[0], int):
            self.error_code = rest[0]

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None:
            cls.error_code = code
            _BY_CODE[code] = cls

    def __str__(self) -> str:
        return self.message


class CancelledError(OpError, code=CANCELLED):
    """The work was called off before it finished."""


class UnknownError(OpError, code=UNKNOWN):
    """A failure that fits no other class."""


class InvalidArgumentError(OpError, code=INVALID_ARGUMENT):
    """An input or attribute has a value that the op cannot take."""


class DeadlineExceededError(OpError, code=DEADLINE_EXCEEDED):
    """The time allowed ran out."""


class NotFoundError(OpError, code=NOT_FOUND):
    """A file, key, op or kernel does not exist."""


class AlreadyExistsError(OpError, code=ALREADY_EXISTS):
    """The thing to be created is there already."""


class PermissionDeniedError(OpError, code=PERMISSION_DENIED):
    """The caller, or the model, has no right to do this."""


class ResourceExhaustedError(OpError, code=RESOURCE_EXHAUSTED):
    """Memory, disk space or a stated limit ran out."""


class FailedPreconditionError(OpError, code=FAILED_PRECONDITION):
    """The state is wrong for this op, as with a variable that has no value yet."""


class AbortedError(OpError, code=ABORTED):
    """Something running at the same time stopped this work."""


class OutOfRangeError(OpError, code=OUT_OF_RANGE):
    """A read went past the end of its input."""


class UnimplementedError(OpError, code=UNIMPLEMENTED):
    """The request is valid but not supported."""


class InternalError(OpError, code=INTERNAL):
    """The runtime broke one of its own rules."""


class UnavailableError(OpError, code=UNAVAILABLE):
    """A peer or service cannot be reached now."""


class DataLossError(OpError, code=DATA_LOSS):
    """Stored data is damaged."""


class UnauthenticatedError(OpError, code=UNAUTHENTICATED):
    """The request has no valid credentials."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked a symbolic tensor for something that only a value can give."""


class InaccessibleTensorError(ValueError):
    """A symbolic tensor was used outside the graph that holds it."""


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    """The class for a status code."""
    return _BY_CODE[error_code]


def error_code_from_exception_type(cls: type[OpError]) -> int:
    """The status code of a class."""
    return cls.error_code

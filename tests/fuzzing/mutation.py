"""Small changes to bytes and to protobuf messages."""

import contextlib
import traceback

from tensorlet.core import errors

NUMBERS = [0, 1, 2, 3, 4, 7, 9, 20, 21, 64, 101, 255, -1, -2, 2**16, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
_RUNS = [
    b"\0",
    b"\xff",
    b"\x7f",
    b"\x80",
    b"\xff\xff\xff\xff",
    b"\xff" * 9 + b"\1",
    b"\xff\xff\xff\x7f",
    bytes(8),
]


def damaged(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice((1, 1, 1, 2, 4))):
        at, kind = generator.randrange(len(data) + 1), generator.randrange(10)
        if kind < 4:
            data[at : at + 1] = [generator.randrange(256) >> generator.choice((0, 3, 5))]
        elif kind < 6 and at < len(data):
            data[at] ^= 1 << generator.randrange(8)
        elif kind < 8:
            run = generator.choice(_RUNS)
            data[at : at + generator.choice((1, len(run)))] = run
        elif kind == 8:
            del data[at : at + generator.choice((1, 4, len(data)))]
        else:
            start = generator.randrange(len(data) + 1)
            data[at:at] = data[start : start + generator.randrange(24)]
    return bytes(data)


def _places(message):
    """Each value that is set, as a message and a field's name, or as a container and a key."""
    found, waiting = [], [message]
    while waiting:
        owner = waiting.pop()
        for field, value in owner.ListFields():
            is_scalar = isinstance(value, int | float | str | bytes)
            if is_scalar or hasattr(value, "ListFields"):
                items = [(owner, field.name, value)]
            else:
                keys = sorted(value) if hasattr(value, "keys") else range(len(value))
                items = [(value, key, value[key]) for key in keys]
            found += items
            waiting += [item for _, _, item in items if hasattr(item, "ListFields")]
    return found


def rearranged(message, generator):
    """A well-formed copy in which a value or two is dropped, is extreme, or is taken from elsewhere."""
    message = type(message).FromString(message.SerializeToString())
    places = _places(message)
    for owner, key, value in generator.choices(places, k=generator.choice((1, 1, 2, 3))):
        other = generator.choice([item for _, _, item in places if type(item) is type(value)])
        is_field = hasattr(owner, "ListFields")
        with contextlib.suppress(ValueError, TypeError, LookupError):
            if generator.random() < 0.25:
                owner.ClearField(key) if is_field else owner.__delitem__(key)
            elif hasattr(value, "ListFields"):
                value.ParseFromString(other.SerializeToString())
            else:
                other = (
                    generator.choice(NUMBERS) if type(value) is int and generator.random() < 0.7 else other
                )
                setattr(owner, key, other) if is_field else owner.__setitem__(key, other)
    return message


@contextlib.contextmanager
def refusing_with(*kinds):
    """Where Python's own classes are the clean errors, they count if a `raise` of ours made them."""
    try:
        yield
    except kinds as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if "tensorlet" not in frame.filename or not frame.line.startswith("raise"):
            raise
        raise errors.InvalidArgumentError(str(error)) from error

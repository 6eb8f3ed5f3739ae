"""What the binary formats share: varints, checked reading, and masked CRC32C."""

from __future__ import annotations

from typing import Any

from tensorlet.core import errors


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


class Cursor:
    """Reads bytes in order. Running off their end means that the data is damaged."""

    __slots__ = ("data", "position", "what")

    def __init__(self, data: bytes, what: str) -> None:
        self.data, self.what, self.position = data, what, 0

    def damaged(self, reason: str) -> errors.DataLossError:
        return errors.DataLossError(f"Damaged data in {self.what}: {reason}.")

    def at_end(self) -> bool:
        return self.position >= len(self.data)

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > len(self.data):
            raise self.damaged("it ends too soon")
        return self.data[start : self.position]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def varint(self) -> int:
        value = shift = 0
        for byte in self.data[self.position : self.position + 10]:
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7
        raise self.damaged("a number is cut short or too long")

    def varints(self, count: int) -> list[int]:
        return [self.varint() for _ in range(count)]


def crc32c(data: Any, crc: int = 0) -> int:
    """Extends a checksum over bytes or a flat array of bytes."""
    import google_crc32c

    return google_crc32c.extend(crc, data)


def mask(crc: int) -> int:
    """The form in which files store a checksum."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc_bytes(data: Any) -> bytes:
    return mask(crc32c(data)).to_bytes(4, "little")

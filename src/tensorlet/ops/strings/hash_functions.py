"""FarmHash's Fingerprint64, MurmurHash64A and SipHash-2-4.

Each is written once, for a reader of little-endian words. With a reader of one string the arithmetic is on
Python ints, and with a reader of many strings that take the same steps it is on uint64 arrays. The compiler
runs the same functions on its own values, with its own loop for `repeat`, to make machine code.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array
from tensorlet.ops.host_arrays import items, lengths_of
from tensorlet.ops.shortcuts import shortcut

MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR = 0xC6A4A7935BD1E995
#: Fewer strings than this are quicker one by one.
_FEW = 16
#: In a larger batch, computing a hash costs no more than remembering it.
_SMALL_BATCH = 512
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 2**15, 128
_PADDING = bytes(8)
_unpack = struct.Struct("<Q").unpack_from

#: Gives the eight bytes at an offset. Those past the end of a string are arbitrary.
_Read = Callable[[Any], Any]
_State = tuple[Any, ...]


def _repeat(step: Callable[[Any, _State], _State], state: _State, stop: Any, stride: int) -> _State:
    for at in range(0, stop, stride):
        state = step(at, state)
    return state


def _rotate_right(value: Any, bits: int) -> Any:
    value = value & MASK
    return (value >> bits | value << 64 - bits) & MASK


def _mix(value: Any) -> Any:
    value = value & MASK
    return value ^ value >> 47


def _fold(first: Any, second: Any, factor: Any) -> Any:
    return _mix((second ^ _mix((first ^ second) * factor)) * factor) * factor & MASK


def _farm_quarter(a: Any, b: Any, c: Any, d: Any, salt: Any, factor: Any) -> tuple[Any, Any]:
    first = _rotate_right(a + b, 43) + _rotate_right(c, 30) + d
    return first, _fold(first, a + _rotate_right(b + salt, 18) + c, factor)


def _farm_half_block(read: _Read, at: Any, a: Any, b: Any) -> tuple[Any, Any]:
    a, last = a + read(at), read(at + 24)
    total = a + read(at + 8) + read(at + 16)
    return total + last & MASK, _rotate_right(b + a + last, 21) + _rotate_right(total, 44) + a & MASK


def _farm_block(read: _Read, at: Any, state: _State, factor: Any = _K1, weight: int = 1) -> _State:
    x, y, z, v0, v1, w0, w1 = state
    x = _rotate_right(x + y + v0 + read(at + 8), 37) * factor ^ w1 * weight
    y = _rotate_right(y + v1 + read(at + 48), 42) * factor + v0 * weight + read(at + 40)
    z = _rotate_right(z + w0, 33) * factor
    first = _farm_half_block(read, at, v1 * factor, x + w0)
    return z, y, x, *first, *_farm_half_block(read, at + 32, z + w1, y + read(at + 16))


def farm_long(read: _Read, size: Any, longest: Any, repeat: Any = _repeat) -> Any:
    zero = size * 0
    y = zero + (81 * _K1 + 113 & MASK)
    state = (read(0) + (81 * _K2 & MASK), y, _mix(y * _K2 + 113) * _K2, zero, zero, zero, zero)
    x, y, z, v0, v1, w0, w1 = repeat(partial(_farm_block, read), state, longest - 64, 64)
    factor, w0 = _K1 + ((z & 255) << 1), w0 + (size - 1 & 63)
    state = (x, y, z, v0 + w0, v1, v0 + w0 + w0, w1)
    x, y, z, v0, v1, w0, w1 = _farm_block(read, size - 64, state, factor, 9)
    return _fold(_fold(v0, w0, factor) + _mix(y) * _K0 + z, _fold(v1, w1, factor) + x, factor)


def farm(read: _Read, size: Any, longest: int) -> Any:
    factor = _K2 + size * 2
    if longest == 0:
        return _K2
    if longest < 4:
        low, high = (read(0) & 255) + ((read(size >> 1) & 255) << 8), size + ((read(size - 1) & 255) << 2)
        return _mix(low * _K2 ^ high * _K0) * _K2 & MASK
    if longest < 8:
        return _fold(size + ((read(0) & 0xFFFFFFFF) << 3), read(size - 4) & 0xFFFFFFFF, factor)
    if longest <= 16:
        a, b = read(0) + _K2, read(size - 8)
        return _fold(_rotate_right(b, 37) * factor + a, (_rotate_right(a, 25) + b) * factor, factor)
    if longest > 64:
        return farm_long(read, size, longest)
    a = read(0) * (_K1 if longest <= 32 else _K2)
    y, z = _farm_quarter(a, read(8), read(size - 8) * factor, read(size - 16) * _K2, _K2, factor)
    if longest <= 32:
        return z
    c, d = (y + read(size - 32)) * factor, (z + read(size - 24)) * factor
    return _farm_quarter(read(16) * factor, read(24), c, d, a, factor)[1]


#: The longest strings of each kind that takes no loop.
FARM_LIMITS = np.array([0, 3, 7, 16, 32, 64])


def _farm_kinds(sizes: Array) -> Array:
    return np.where(sizes <= 64, FARM_LIMITS.searchsorted(sizes), 5 + (sizes - 1 >> 6))


def _tail(read: _Read, size: Any) -> Any:
    """The bytes after the last whole word."""
    return read(size - (size & 7)) & ((size * 0 + 1) << (size & 7) * 8) - 1


def murmur(read: _Read, size: Any, longest: Any, repeat: Any = _repeat) -> Any:
    def take_word(at: Any, state: _State) -> _State:
        return ((state[0] ^ _mix(read(at) * _MURMUR) * _MURMUR) * _MURMUR & MASK,)

    def take_tail(_: Any, state: _State) -> _State:
        return ((state[0] ^ _tail(read, size)) * _MURMUR,)

    state = repeat(take_word, (size * _MURMUR ^ 0xDECAFCAFFE,), longest - 7, 8)
    [value] = repeat(take_tail, state, longest & 7, 8)
    return _mix(_mix(value) * _MURMUR)


def _sip_rounds(count: int, a: Any, b: Any, c: Any, d: Any) -> _State:
    for _ in range(count):
        a, c = a + b & MASK, c + d & MASK
        b, d = _rotate_right(b, 51) ^ a, _rotate_right(d, 48) ^ c
        a, c = _rotate_right(a, 32) + d & MASK, c + b & MASK
        b, c, d = _rotate_right(b, 47) ^ c, _rotate_right(c, 32), _rotate_right(d, 43) ^ a
    return a, b, c, d


def _sip_word(word: Any, a: Any, b: Any, c: Any, d: Any) -> _State:
    a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
    return a ^ word, b, c, d


def sip(key: Sequence[Any], read: _Read, size: Any, longest: Any, repeat: Any = _repeat) -> Any:
    start = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    state = tuple(size * 0 + (half & MASK ^ word) for word, half in zip(start, (*key, *key)))
    state = repeat(lambda at, state: _sip_word(read(at), *state), state, longest - 7, 8)
    a, b, c, d = _sip_word(_tail(read, size) | size << 56 & MASK, *state)
    a, b, c, d = _sip_rounds(4, a, b, c ^ 255, d)
    return a ^ b ^ c ^ d


def _word_kinds(sizes: Array) -> Array:
    return (sizes >> 3) + (sizes + 7 >> 3)


def _hash_one(function: Callable[..., Any], text: bytes) -> int:
    padded = text + _PADDING
    return function(lambda at: _unpack(padded, at)[0], len(text), len(text))


def _hash_all(function: Callable[..., Any], kinds_of: Callable[[Array], Array], texts: list[bytes]) -> Array:
    if len(texts) < 3 * _FEW:
        return np.array([_hash_one(function, text) for text in texts], np.uint64)
    sizes = lengths_of(texts)
    joined = b"".join(texts) + _PADDING
    words = np.ndarray(len(joined) - 7, "<u8", joined, strides=(1,))
    starts, kinds = (sizes.cumsum() - sizes).view(np.uint64), kinds_of(sizes)
    hashes = np.empty(len(texts), np.uint64)
    for kind in np.bincount(kinds).nonzero()[0]:
        [chosen] = (kinds == kind).nonzero()
        if len(chosen) < _FEW:
            hashes[chosen] = [_hash_one(function, texts[index]) for index in chosen.tolist()]
        else:
            read, own = partial(_read_many, words, starts[chosen]), sizes[chosen]
            hashes[chosen] = function(read, own.view(np.uint64), int(own.max()))
    return hashes


def _read_many(words: Array, starts: Array, at: Any) -> Array:
    return words[(starts + at).view(np.int64)]


class _Hasher:
    """Hashes lists of strings. Categories and words recur, so those of small batches are remembered."""

    def __init__(self, function: Callable[..., Any], kinds_of: Callable[[Array], Array]) -> None:
        self._compute = partial(_hash_all, function, kinds_of)
        self._known: dict[bytes, int] = {}

    def __call__(self, texts: list[bytes]) -> Array:
        if len(texts) > _SMALL_BATCH:
            return self._compute(texts)
        known = self._known
        try:
            return np.fromiter(map(known.__getitem__, texts), np.uint64, len(texts))
        except KeyError:
            new = list(filterfalse(known.__contains__, texts))
        if max(map(len, new), default=0) > _LONGEST_REMEMBERED:
            return self._compute(texts)
        hashes = self._compute(new)
        known.update(zip(new, hashes.tolist()))
        if len(known) > _MOST_REMEMBERED:
            # Replaced rather than cleared, since another thread may be reading it.
            self._known = {}
        return (
            hashes
            if len(new) == len(texts)
            else np.fromiter(map(known.__getitem__, texts), np.uint64, len(texts))
        )


fingerprints = _Hasher(farm, _farm_kinds)
murmur_hashes = _Hasher(murmur, _word_kinds)


@lru_cache(maxsize=16)
def _sip_hasher(*key: int) -> _Hasher:
    return _Hasher(partial(sip, key), _word_kinds)


def _in_buckets(hasher: _Hasher, texts: Array, buckets: int) -> Array:
    """A uint64 for each element: its hash, modulo `buckets` unless that is 0."""
    hashes = hasher(items(texts))
    return (hashes % buckets if buckets else hashes).reshape(texts.shape)


@shortcut("hashing.farm_buckets", each=1e-7)
def farm_buckets(texts: Array, buckets: int) -> Array:
    return _in_buckets(fingerprints, texts, buckets)


@shortcut("hashing.murmur_buckets", each=1e-7)
def murmur_buckets(texts: Array, buckets: int) -> Array:
    return _in_buckets(murmur_hashes, texts, buckets)


@shortcut("hashing.sip_buckets", each=2e-7)
def sip_buckets(texts: Array, buckets: int, key: Sequence[int]) -> Array:
    return _in_buckets(_sip_hasher(*key), texts, buckets)


def chain_fingerprints(first: Array, second: Array) -> Array:
    """One fingerprint for a pair of them."""
    return _mix(_mix((first ^ _MURMUR ^ _mix(second * _MURMUR) * _MURMUR) * _MURMUR) * _MURMUR)

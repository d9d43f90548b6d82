"""Changes to an input that blind byte flips seldom make: a whole number or word swapped for an awkward one."""

import math
import re
import struct

_FLOATS = (math.nan, math.inf, 0.0, 1.0, 5e-324, 1e-300, 1e-160, 1e-30, 1e-11, 1e11, 1e30, 1e149, 1e160, 1.7e308)
_PACKED = [
    *(struct.pack("<d", sign * value) for value in _FLOATS for sign in (1, -1)),
    *(struct.pack("<f", value) for value in (math.nan, math.inf, -math.inf, 3e38, -3e38, 1e19, 1e-45)),
    *(struct.pack("<i", value) for value in (-1, 0, 1, 2, 65_536, 2**31 - 1, -(2**31))),
    *(struct.pack("<q", value) for value in (-1, 2**31, 2**40, 2**63 - 1, -(2**63))),
]
_WORDS = [
    *(repr(sign * value).encode() for value in _FLOATS for sign in (1, -1)),
    *(
        word.encode()
        for word in ("", "*", '"', "#", "\n", "1,000", "\N{MINUS SIGN}1", "1e\N{MINUS SIGN}3", "\u0663", "²")
    ),
    *(b"9" * 18, b"9" * 400, b"0." + b"0" * 400 + b"1", b"0e999", b"[" * 2000, b"1_0", b"true", b"null"),
]
_WORD = re.compile(rb"[\w.+-]+")


def damage(data, random):
    """`data` with one such change, chosen by a `random.Random`."""
    if not (words := list(_WORD.finditer(data))):
        return data
    if b"\0" not in data or random.random() < 0.2:
        start, end = random.choice(words).span()
        word = random.choice(_WORDS)
        return data[:start] + (word[: end - start].ljust(end - start) if b"\0" in data else word) + data[end:]
    packed = random.choice(_PACKED)
    end = len(data) - len(packed) * random.randint(0, max(len(data) // len(packed) - 1, 0))  # Aligned from the end.
    return data[: end - len(packed)] + packed + data[end:]

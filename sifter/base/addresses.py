"""Network addresses as people give them."""

import re


def is_address(text: str) -> bool:
    """Whether it is HOST:PORT."""
    match = re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", text)
    return match is not None and 0 < int(match[2]) < 1 << 16

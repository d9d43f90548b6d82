"""Read numbers as papers and catalogues quote them: `73.100(2)`, `85.0 ± 0.3` or `-2.4D-15`."""

import math
import re
from typing import NamedTuple

from sifter.formats.delimited import is_number, to_number

QUOTED_ERRORS = 3  # A value may be off by so many times its quoted error.
_LONGEST = 100  # Characters.
_WITH_ERROR = re.compile(r"([^(±]+?)(?:\((\d+)\)([eE]\S*)?|(?:\(|±|\+/-)\s*([\d.,]+(?:[eE][+-]?\d+)?)\)?)")
_DECIMALS = re.compile(r"[.,](\d*)")


class Quoted(NamedTuple):
    """A number, or an angle such as `18:30:00.5`. Its error is in the unit of its last field."""

    text: str
    error: float = 0.0

    @property
    def last_digit(self) -> float:
        """What a one in the last digit is worth."""
        digits, _, exponent = self.text.lower().partition("e")
        decimals = _DECIMALS.search(digits)
        places = (to_number(exponent) if is_number(exponent) else 0) - (len(decimals[1]) if decimals else 0)
        return math.pow(10, min(max(places, -300), 300))

    @property
    def margin(self) -> float:
        """How far off the value may be. That is never less than the half digit that rounding hides."""
        return max(QUOTED_ERRORS * self.error, self.last_digit / 2)

    def with_error(self, error: str) -> "Quoted":
        """A whole number counts in the last digit, as in `73.100(2)`. Any other is the error itself."""
        return self._replace(error=abs(to_number(error)) * (self.last_digit if error.isdecimal() else 1))


def split_error(cell: str) -> Quoted:
    """A table's cell, without any error that it quotes."""
    may_have_error = len(cell) < _LONGEST and ("(" in cell or "±" in cell or "+/-" in cell)
    match = _WITH_ERROR.fullmatch(cell) if may_have_error else None
    if not match:
        return Quoted(cell)
    value, digits, exponent, error = match.groups()
    if digits:
        return Quoted(value.strip() + (exponent or "")).with_error(digits) if digits.isascii() else Quoted(cell)
    return Quoted(value.strip(), to_number(error)) if is_number(error) else Quoted(cell)


def from_fortran(number: str) -> str:
    """`-2.4D-15` as `-2.4E-15`."""
    return number.replace("D", "E").replace("d", "e")

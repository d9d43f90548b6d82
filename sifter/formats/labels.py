"""The words that surveys use for their classes."""

from sifter.formats.delimited import is_blank, is_number, plain_name, to_number

_PULSAR = {"pulsar", "pulsars", "psr", "psrs", "positive", "positives", "true", "yes"}
_NONPULSAR = {"nonpulsar", "nonpulsars", "notpulsar", "rfi", "noise", "negative", "negatives", "false", "no"}
_UNDECIDED = {"doubtful", "unlabelled", "unlabeled"}

LABEL_HEADINGS = ("label", "labels", "class", "target", "targetclass", "ispulsar")


def parse_label(text: str) -> bool | None:
    """Whether `text` says pulsar; None if it is blank or doubtful. Raises ValueError if it is no label."""
    word = plain_name(text)
    if is_number(text):
        if to_number(text) in (0, 1):
            return to_number(text) == 1
    elif is_blank(text) or word in _UNDECIDED:
        return None
    elif word in _PULSAR | _NONPULSAR:
        return word in _PULSAR
    raise ValueError(f"the label is {text[:40]!r}, which is not 1, 0, pulsar, nonpulsar or doubtful")


def is_label(text: str) -> bool:
    try:
        parse_label(text)
    except ValueError:
        return False
    return True

"""The names of the environment's settings: the key `watch.idle_s` is the variable `SIFTER_WATCH_IDLE_S`."""

import os

from sifter.spec.run import OPTIONS

CONFIG_VARIABLE = "SIFTER_CONFIG"
CLIENT_PREFIX = "SIFTER_KAFKA_"  # The variables of kafka-python's own settings begin so too.
VARIABLES = {key: f"SIFTER_{key.replace('.', '_').upper()}" for key, option in OPTIONS.items() if option.is_setting}
_PREFIXES = tuple({f"SIFTER_{key.partition('.')[0].upper()}_" for key in VARIABLES})


def variables_in_use() -> list[str]:
    """The variables that are set and are named after a section of the settings. An empty one counts as unset."""
    return sorted(name for name, text in os.environ.items() if text and name.startswith(_PREFIXES))


def environment_without_settings() -> dict[str, str]:
    """The environment for a child process that is given its whole spec on its command line."""
    withheld = {CONFIG_VARIABLE, *VARIABLES.values()}
    return {name: text for name, text in os.environ.items() if name not in withheld}

"""The errors that are the user's to mend. Any other exception is a bug."""


class SifterError(Exception):
    """The job cannot go on; the message says why and what to change."""


class UsageError(SifterError):
    """The options do not go together. A command exits with status 2 for this."""


class Restart(SifterError):
    """Starting the command again mends it. A command exits with status 75 for this."""


class BadCandidate(SifterError):
    """One file cannot be used. A run quarantines it, with this message as the reason, and goes on."""

"""The two errors that are the user's to mend. Any other exception is a bug."""


class SifterError(Exception):
    """The job cannot go on; the message says why and what to change."""


class BadCandidate(SifterError):
    """One file cannot be used. A run quarantines it, with this message as the reason, and goes on."""

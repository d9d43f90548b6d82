"""Which shadows count. `sifter.producers.shadows` makes them."""

from sifter.stream.batches import Candidates


def counted_shadows(judged: Candidates) -> list[tuple[int, bool]]:
    """The row of each fold that has a shadow and was rejected, and whether the shadow's pulsar was recovered.

    A fold that passed may hold a real pulsar, so its shadow would pass whatever became of the simulated one.
    """
    shadows = [(row, entry.shadow) for row, entry in enumerate(judged.entries) if entry.shadow is not None]
    return [(row, recovered) for row, recovered in shadows if judged["outcomes"]["verdict"][row] == "reject"]

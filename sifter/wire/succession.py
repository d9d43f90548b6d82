"""Which model carries on another's result folders and Kafka deployments without being asked to.

A command that names no model means the shipped one, so it must keep working when a release ships another. Any other
change of model is the user's to make, since it may be no more than a forgotten `--model`.
"""

from functools import cache

RETIRED = frozenset({"07f238131e16"})  # Earlier releases shipped the models with these identities.


def succeeds(model: str, earlier: str) -> bool:
    """Whether `model` is the shipped model, and `earlier` is another that was shipped before it."""
    return is_retired(earlier) and model == shipped_model()


def is_retired(model: str) -> bool:
    return model in RETIRED and model != shipped_model()


@cache
def shipped_model() -> str:
    """The shipped model's identity."""
    from sifter.scoring.bundle import load_bundle

    return load_bundle().identity

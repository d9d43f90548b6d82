"""Choose the producer that a run spec asks for."""

from sifter.base.errors import UsageError
from sifter.producers.folder import FolderProducer
from sifter.producers.protocol import Producer
from sifter.producers.table import TableProducer, names_tables
from sifter.producers.watch import WatchProducer
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec


def open_producer(spec: RunSpec, bundle: Bundle) -> Producer:
    """Raises `SifterError` if the input cannot be used."""
    if not bundle.cnn or (not spec.replay.enabled and names_tables(spec.input.paths)):
        refuse_streaming_of_tables(spec)
        return TableProducer(spec.input.paths, bundle)
    if spec.replayed_archive:
        from sifter.producers.replay import ReplayProducer  # This loads pyarrow, which a plain run does without.

        return ReplayProducer(spec.replayed_archive, spec.replay)
    if spec.watch.enabled:
        return WatchProducer(spec.input.paths, spec.watch.patience_s)
    return FolderProducer(spec.input.paths)


def refuse_streaming_of_tables(spec: RunSpec) -> None:
    """Messages and archives hold folds, and a table's rows have none."""
    streaming = {
        "--kafka": spec.kafka.servers,
        "--archive": spec.results.archive,
        "--watch": spec.watch.enabled,
        "a replay": spec.replay.enabled,
    }
    for way, is_used in streaming.items():
        if is_used:
            raise UsageError(
                f"feature tables and their models do not work with {way}, which is for folds: "
                "use a plain `sifter run TABLE --model MODEL --out DIR`"
            )

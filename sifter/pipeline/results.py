"""Open a result folder for a run, and commit units to it. The embedded run and the services share this."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sifter.base.folders import check_writable
from sifter.pipeline import stages
from sifter.scoring.bundle import Bundle
from sifter.spec.run import RunSpec
from sifter.store.database import check_unlocked, refuse_foreign_log, sole_writer
from sifter.store.knowledge import read_knowledge_files, save_knowledge
from sifter.store.properties import MODEL, check_model, stored_property
from sifter.store.unarchived import note_run
from sifter.store.writer import StoreWriter, open_writer
from sifter.stream.batches import Candidates
from sifter.wire.archive_users import add_user


class ResultFolder:
    """Making one checks all that could make the folder refuse a run, and writes nothing.

    A command calls `open` only after its other checks have passed too, so one that is refused changes nothing.
    """

    def __init__(self, spec: RunSpec, model: str) -> None:
        self._spec, self._model = spec, model
        results = spec.results
        check_writable(spec.out, "results")
        check_unlocked(spec.out)
        refuse_foreign_log(spec.out)
        check_model(stored_property(spec.out, MODEL), model)
        files = results.catalogs, results.birdies, results.pointings
        self._knowledge = read_knowledge_files(spec.out, *files, results.beam_width)

    @contextmanager
    def open(self) -> Iterator[StoreWriter]:
        """Make or upgrade the folder, and hold it as its sole writer."""
        spec = self._spec
        with sole_writer(spec.out), open_writer(spec.out, self._model) as store:
            save_knowledge(spec.out, self._knowledge)
            note_run(store.connection, bool(spec.results.archive or spec.replayed_archive))
            with store.transaction():
                for archive in filter(None, (spec.results.archive, spec.replayed_archive)):
                    store.add_archive(archive)
                    add_user(archive, spec.out, is_its_own=archive == spec.results.archive)
                store.release_listable_folders(spec.input.paths)
            yield store


def with_outcomes(bundle: Bundle, candidates: Candidates) -> Candidates:
    """Merge the candidates' scores and votes into verdicts."""
    votes = candidates["first_votes"], candidates["second_votes"]
    outcomes = stages.merge(bundle, candidates["cnn_log_odds"], *votes, candidates["records"])
    return candidates.adding({"outcomes": outcomes})


def commit_unit(
    store: StoreWriter,
    bundle: Bundle,
    stream: str,
    number: int,
    candidates: Candidates,
    publish: Callable[[Candidates, list[int]], None] | None = None,
) -> Candidates:
    """Merge a unit's scores and votes into verdicts, and add the unit to the caller's transaction.

    `publish` is called before anything is written, with the candidates that will be kept and their rows in the unit.
    Returns those candidates. The others already have a better verdict from another stream.
    """
    kept, rows = candidates, []
    if candidates:
        candidates = with_outcomes(bundle, candidates)
        rows = store.rows_to_keep(candidates)
        kept = candidates.take(rows)
    if kept and publish:
        publish(kept, rows)
    store.add_unit(stream, number, candidates, rows)
    return kept

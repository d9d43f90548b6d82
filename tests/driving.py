"""Drive the pipeline and the store from inside a test or a benchmark."""

from pathlib import Path

import numpy as np
from made_files import made_records

from sifter.clustering.votes import VOTE
from sifter.pipeline import embedded
from sifter.producers.protocol import InputCounts, Producer
from sifter.scoring.verdicts import OUTCOME
from sifter.spec.run import Input, Results, RunSpec
from sifter.store.knowledge import read_knowledge_files, save_knowledge
from sifter.stream.batches import Candidates


def spec_of(paths, out=None, **values):
    """A run with one worker. In the keywords, `__` stands for the dot of a key."""
    spec = RunSpec(Input(tuple(map(str, paths)), workers=1), results=Results(out and Path(out)))
    return spec.changed({key.replace("__", "."): value for key, value in values.items()})


def replay_of(archive, out, **values):
    return spec_of([archive], out, replay__enabled=True, **values)


class GivenBatches(Producer):
    def __init__(self, batches):
        self._batches, self.counts = batches, InputCounts()

    def batches(self, history, stop):
        return iter(self._batches)


def sift_batches(batches, out, bundle):
    embedded.sift(spec_of([], out), bundle, GivenBatches(batches))


def give_knowledge(folder, catalogs=(), birdies=(), pointings=None):
    save_knowledge(folder, read_knowledge_files(folder, catalogs, birdies, pointings))


def judged(entries, records, points, clusters, outcomes):
    """Candidates that are ready for the store."""
    votes = np.zeros(len(entries), VOTE)
    votes["cluster"] = clusters
    reasons = {"accept": "high_score", "review": "outlier", "reject": "low_score"}
    for row in np.flatnonzero(outcomes["verdict_reason"] == ""):
        outcomes["verdict_reason"][row] = reasons[outcomes["verdict"][row]]
    return Candidates(entries, {"records": records, "points": points, "second_votes": votes, "outcomes": outcomes})


def unit_of(entries, verdict="reject"):
    outcomes = np.zeros(len(entries), OUTCOME)
    outcomes["verdict"] = verdict
    return judged(entries, made_records(1).repeat(len(entries)), np.zeros((len(entries), 2)), 0, outcomes)


def store_unit(store, stream, unit, candidates):
    with store.transaction():
        store.add_unit(stream, unit, candidates, store.rows_to_keep(candidates))


def without_columns(chunk):
    """A chunk in a form that can be compared."""
    return chunk._replace(candidates=chunk.candidates.entries)

"""What the clustering adds: pulsars of a kind that was left out of training, which the CNN then rejects.

    python benchmarks/untrained.py DATA [--examples 60000] [--night 50000]

For each kind, a small model is trained without it. Bright pulsars of that kind are injected into real non-pulsars, by
`hard_cases`, and scattered through a simulated night. DATA is the folder of real candidates.
"""

import argparse
from pathlib import Path

import hard_cases
import numpy as np
from accuracy import simulate_night

from sifter.models.examples import simulate_examples
from sifter.models.presets import PRESETS
from sifter.models.summaries import TextTable
from sifter.pipeline import stages
from sifter.reduction.record import EVIDENCE, reduce
from sifter.scoring.verdicts import Reason

SEED, CASES = 23, 100
BY_CLUSTERING = [Reason.CLUSTERING_SURE, Reason.AMONG_PULSARS, Reason.OUTLIER]


def evidence(records, name):
    return records["evidence"][:, EVIDENCE.index(name)]


def confined(axis):
    return lambda records: (evidence(records, f"has_{axis}") > 0) & (evidence(records, f"{axis}_participation") < 0.5)


def wide(rng, real):
    return hard_cases.inject(rng, real, hard_cases.bright(rng), width=rng.uniform(0.3, 0.5))


# Each kind has the training pulsars that are left out for it, and a maker of test cases.
KINDS = {
    "In a fifth of the band": (confined("band"), hard_cases.in_part(1, 1 / 5)),
    "In a sixth of the sub-integrations": (confined("time"), hard_cases.in_part(0, 1 / 6)),
    "A pulse of 30 to 50% of a turn": (lambda records: records["duty_cycle"] > 0.18, wide),
}


def train_without(examples, is_of_kind):
    """The networks, and the examples that are left."""
    from sifter.models.fitting import fit_cnn, fit_encoder

    preset, kept = PRESETS["default"], examples.take(~(examples.is_pulsar & is_of_kind(examples.records)))
    held_out, fitting = kept.take(slice(len(kept.records) // 10)), kept.take(slice(len(kept.records) // 10, None))
    encoder = fit_encoder(fitting.records[:10_000], preset.encoder, SEED)
    return fit_cnn(fitting, np.arange(len(fitting.records)), preset.cnn, SEED)[0], encoder, fitting, held_out


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--examples", type=int, default=60_000)
    parser.add_argument("--night", type=int, default=50_000)
    options = parser.parse_args()
    real, examples = hard_cases.load_real(options.data), simulate_examples(options.examples, SEED)
    night, is_pulsar, _ = simulate_night(options.night, SEED)
    night, places = night[~is_pulsar], np.linspace(0, (~is_pulsar).sum(), CASES, endpoint=False).astype(int)
    is_case = np.isin(np.arange(len(night)), places)

    from sifter.models.assembly import assemble

    rows = []
    for number, (name, (is_of_kind, make)) in enumerate(KINDS.items()):
        rng = np.random.default_rng([SEED, number])
        night[places] = np.concatenate([reduce(make(rng, real)) for _ in places])
        bundle = assemble(*train_without(examples, is_of_kind), PRESETS["default"], SEED)
        outcomes = stages.judge(bundle, night)
        passed_by_cnn = (outcomes["verdict"] == "accept") | np.isin(
            outcomes["verdict_reason"], [Reason.CNN_SURE, Reason.BOTH_SURE]
        )
        missed, by_clustering = is_case & ~passed_by_cnn, np.isin(outcomes["verdict_reason"], BY_CLUSTERING)
        counts = missed, missed & by_clustering, missed & (outcomes["verdict"] == "reject"), ~is_case & by_clustering
        rows.append([name, *(str(some.sum()) for some in counts)])
    heading = (
        "missed by the CNN",
        "of those, reviewed by the clustering",
        "rejected",
        f"its reviews of {len(night):,} others",
    )
    print(TextTable([f"Of {CASES} bright pulsars", *heading], rows))


if __name__ == "__main__":
    main()

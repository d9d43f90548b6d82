"""What shadows recover in real rejected folds, and what they cost.

    python benchmarks/shadows.py DATA [--files 1000] [--folder DIR]

DATA is the folder of real candidates. The pulsars are simulated. The cost is the CPU time of one shadow, times the
share of folds that get one, over the CPU time that a simulated file takes from its reading to its stored verdict.
"""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from harness import arguments, night_of_files, workspace
from threadpoolctl import threadpool_limits

from sifter.base.errors import BadCandidate
from sifter.formats.files import Reader
from sifter.pipeline import embedded, stages
from sifter.producers.folder import find_files
from sifter.producers.shadows import Shadows, make_shadow, passes_alone
from sifter.reduction.record import reduce
from sifter.scoring.bundle import load_bundle
from sifter.spec.run import Input, Results, RunSpec

SURVEYS = ("pfd/lofar", "pfd/effelsberg", "pfd/gmrt", "phcx")
SHAPES = {"1.17 MB": (64, 32, 64), "small": (32, 16, 64)}


def report_recovery(bundle, data):
    reader, real, shadows = Reader(), [], []
    for path in find_files(str(data / survey) for survey in SURVEYS):
        with suppress(BadCandidate):
            identity, fold = reader.read(path)
            real.append(reduce(fold))
            shadows.append(make_shadow(identity, fold))
    real = np.concatenate(real)
    rejected = stages.judge(bundle, real)["verdict"] == "reject"
    shadows = [shadow for shadow, counts in zip(shadows, rejected, strict=True) if counts and shadow is not None]
    alone = np.array([passes_alone(bundle, shadow) for shadow in shadows])
    in_window = np.array([stages.judge(bundle, np.append(real, s))[-1] for s in shadows])
    in_window = (in_window["verdict"] != "reject") & ~np.char.startswith(in_window["verdict_reason"], "bright_")
    print(f"{rejected.sum()} real folds are rejected, and {len(shadows)} of them can take a pulsar.")
    print(f"Recovered: {alone.sum()}. In a window with the real folds: {in_window.sum()}.")
    print(f"The two ways differ on {(alone != in_window).sum()}.")


def report_cost(bundle, label, night, fresh):
    paths, reader, shadows = list(find_files([str(night)])), Reader(), Shadows(bundle, 1)
    runs_s = []
    for _ in range(3):
        started = time.process_time()
        embedded.sift(RunSpec(Input((str(night),), workers=1, shadow_every=0), results=Results(fresh())), bundle)
        runs_s.append(time.process_time() - started)
    shadows_s = []
    for path in paths[:200]:
        read, started = reader.read(path), time.process_time()
        shadows.is_recovered(*read)
        shadows_s.append(time.process_time() - started)
    file_s, shadow_s = min(runs_s) / len(paths), np.mean(shadows_s[1:])
    share = shadow_s / Input().shadow_every / file_s
    print(f"{label} files: {1e3 * file_s:.2f} ms a file, {1e3 * shadow_s:.1f} ms a shadow, {share:.1%} in all")


def main():
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--files", type=int, default=1000)
    options, bundle = parser.parse_args(), load_bundle()
    with threadpool_limits(1), workspace(options.folder) as (folder, fresh):
        report_recovery(bundle, options.data)
        for label, shape in SHAPES.items():
            report_cost(bundle, label, night_of_files(folder, options.files, *shape), fresh)


if __name__ == "__main__":
    main()

"""Coverage-guided fuzzing of the parsers, with atheris: `make fuzz`, or `PYTHONPATH=tests python -m fuzz --help`."""

import argparse
import importlib
import inspect
import os
import random
import resource
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

_MEMORY_MB = 1024
_ADDRESS_SPACE = 6 << 30  # So that a large claim fails even if its pages are never touched.
_SLOWEST_S = 10
_SIFTED = 64  # One input in so many is taken through a whole run.
# numba cannot compile instrumented code, so the coverage is that of these modules alone.
_PARSERS = (
    *("formats.pfd", "formats.phcx", "formats.delimited", "formats.features", "formats.labels"),
    *("formats.fits", "formats.psrfits", "formats.predictors", "formats.pulsarx", "formats.positions"),
    *("sources.catalogue", "sources.birdies", "sources.pointings", "sources.sky"),
    *("sources.atnf", "sources.pulsar_tables", "sources.position_columns", "formats.quoted", "formats.units"),
    *("formats.candyjar", "sources.label_matching"),
    *("wire.rows", "wire.messages"),
)


def fuzz(name, folder, seconds, seed):
    """In this process, which ends at the first find."""
    import atheris

    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    from fuzz.damage import damage
    from fuzz.targets import TARGETS

    for module in (importlib.import_module(f"sifter.{parser}") for parser in _PARSERS):
        own = [thing for thing in vars(module).values() if getattr(thing, "__module__", "") == module.__name__]
        members = [member for thing in own if isinstance(thing, type) for member in vars(thing).values()]
        for function in filter(inspect.isfunction, own + members):
            atheris.instrument_func(function)

    def mutate(data, longest, seed):
        chance = random.Random(seed)
        return damage(data, chance)[:longest] if chance.random() < 0.5 else atheris.Mutate(data, longest)

    (corpus := folder / name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for number, data in enumerate(TARGETS[name].seeds()):
            (corpus / f"seed-{number}").write_bytes(data)
            TARGETS[name].accepts(data, Path(scratch), sift=True)  # Compiles, before the clock starts.
        flags = {"seed": seed, "max_total_time": seconds, "timeout": _SLOWEST_S, "rss_limit_mb": _MEMORY_MB}
        flags |= {"artifact_prefix": f"{folder}/{name}-", "print_final_stats": 1, "verbosity": 0}
        atheris.Setup(
            [name, str(corpus), *(f"-{flag}={value}" for flag, value in flags.items())],
            lambda data: TARGETS[name].accepts(data, Path(scratch), sift=zlib.crc32(data) % _SIFTED == 0),
            custom_mutator=mutate,
        )
        atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="for the corpus and the finds")
    options = parser.parse_args()
    # Compiled loops check no index unless asked, and numba's cache does not tell the two kinds apart.
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(options.out.absolute() / "numba"))
    if len(options.targets) == 1:
        return fuzz(options.targets[0], options.out, options.seconds, options.seed)
    from fuzz.targets import TARGETS

    command = [sys.executable, "-m", "fuzz", *(f"--{key}={vars(options)[key]}" for key in ("seconds", "seed", "out"))]
    failed = []
    for name in options.targets or TARGETS:
        print(f"== {name}", flush=True)
        if subprocess.run([*command, name]).returncode:
            failed.append(name)
    return f"finds in {options.out}: {', '.join(failed)}" if failed else None


sys.exit(main())

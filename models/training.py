"""Train a whole bundle on the simulator. `make model` runs this module."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from sifter.bundle import Bundle
from sifter.models.assembly import assemble
from sifter.models.examples import Examples, simulate_examples
from sifter.models.presets import PRESETS, Preset

_HELD_OUT_SHARE = 0.08
_FUSION_EXAMPLES = 40_000


def train(examples: Examples, preset: Preset, seed: int) -> Bundle:
    """`examples` must be in random order."""
    from sifter.models.fitting import fit_cnn, fit_encoder  # TensorFlow's threads must start after any fork.

    split = round(_HELD_OUT_SHARE * len(examples.records))
    held_out, fitting = examples.take(slice(split)), examples.take(slice(split, None))
    encoder = fit_encoder(fitting.records, preset.encoder, seed)
    cnn = fit_cnn(fitting, preset.cnn, seed)
    return assemble(cnn, encoder, fitting.take(slice(_FUSION_EXAMPLES)), held_out, preset, seed)


def main(
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    seed: int = 1,
    examples: Annotated[int, typer.Option(min=1000, help="Simulated folds.")] = 400_000,
    preset: Annotated[str, typer.Option(help=" or ".join(PRESETS))] = "default",
) -> None:
    """Train a bundle on simulated candidates."""
    if preset not in PRESETS:
        raise typer.BadParameter(f"{preset!r} is not one of {', '.join(PRESETS)}", param_hint="--preset")
    print(f"Simulating {examples:,} folds", flush=True)
    bundle = train(simulate_examples(examples, seed), PRESETS[preset], seed)
    bundle = replace(bundle, training={"preset": preset, "seed": seed, "simulated_examples": examples})
    bundle.save(out)
    print(f"Model {bundle.identity} is in {out}")


if __name__ == "__main__":
    typer.run(main)

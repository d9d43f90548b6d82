"""The settings that a bundle is trained with: ours, and the papers' own."""

from dataclasses import dataclass

from sifter.clustering.hybrid import ClusterSettings
from sifter.clustering.votes import VoteSettings

Convolution = tuple[int, int, int]  # Maps, kernel size, stride.


@dataclass(frozen=True)
class CnnPreset:
    convolutions: tuple[Convolution, ...]
    with_evidence: bool
    convolution_dropout: float
    dense_dropout: float
    l2: float
    batch_size: int
    epochs: int
    peak_learning_rate: float | None  # Of a cosine schedule; None is Adam's constant default.
    mixed_pulsars: float  # Made by mixing three, for each real one.


@dataclass(frozen=True)
class EncoderPreset:
    as_paper: bool  # Three full-size convolutions with pooling, on the time-phase plane; else strided, on both.
    epochs: int
    examples: int  # At most so many are trained on.


@dataclass(frozen=True)
class FusionPreset:
    """With one sub-class for each label and no `dimensions`, this is the paper's DCA."""

    with_evidence: bool
    subclasses: tuple[int, int]  # Of non-pulsars and of pulsars.
    dimensions: int | None  # Kept after whitening within the sub-classes.
    references: tuple[int, int]  # Non-pulsars and pulsars, at most.


@dataclass(frozen=True)
class Preset:
    cnn: CnnPreset
    encoder: EncoderPreset
    fusion: FusionPreset
    clustering: ClusterSettings
    voting: VoteSettings
    unit_size: int


PRESETS = {
    "default": Preset(
        cnn=CnnPreset(
            convolutions=(
                (32, 4, 4),
                (32, 3, 2),
                (32, 1, 1),
                (32, 3, 2),
                (32, 3, 1),
                (48, 3, 2),
                (48, 1, 1),
                (48, 1, 1),
            ),
            with_evidence=True,
            convolution_dropout=0.0,
            dense_dropout=0.15,
            l2=0.0,
            batch_size=256,
            epochs=5,
            peak_learning_rate=3e-3,
            mixed_pulsars=0.05,
        ),
        encoder=EncoderPreset(as_paper=False, epochs=4, examples=30_000),
        fusion=FusionPreset(with_evidence=True, subclasses=(16, 16), dimensions=8, references=(1400, 600)),
        # The polynomial term grows with distance from the origin, which makes the farthest outliers look densest.
        clustering=ClusterSettings(neighbours=16, rbf_share=1.0, outlier_density=1e-3, clusters=120, weighted=False),
        voting=VoteSettings(),
        unit_size=1024,
    ),
    "paper": Preset(
        cnn=CnnPreset(
            convolutions=(
                (32, 3, 1),
                (32, 3, 2),
                (32, 3, 1),
                (32, 3, 2),
                (64, 3, 1),
                (64, 3, 2),
                (64, 3, 1),
                (64, 3, 2),
            ),
            with_evidence=False,
            convolution_dropout=0.25,
            dense_dropout=0.55,
            l2=0.02,
            batch_size=512,
            epochs=40,
            peak_learning_rate=None,
            mixed_pulsars=29.0,
        ),
        encoder=EncoderPreset(as_paper=True, epochs=50, examples=12_000),
        fusion=FusionPreset(with_evidence=False, subclasses=(1, 1), dimensions=None, references=(0, 1600)),
        clustering=ClusterSettings(outlier_density=0.00051),
        voting=VoteSettings(voters=None),
        unit_size=1161,
    ),
}

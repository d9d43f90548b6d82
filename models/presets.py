"""The settings that a bundle is trained with: ours, and the papers' own."""

from dataclasses import dataclass, replace

from sifter.clustering.fusion import Statistics
from sifter.clustering.hybrid import ClusterSettings
from sifter.clustering.votes import VoteSettings


@dataclass(frozen=True)
class CnnPreset:
    with_evidence: bool
    convolution_dropout: float
    dense_dropout: float
    l2: float
    batch_size: int
    epochs: int
    peak_learning_rate: float | None  # This is a cosine schedule's peak. None is Adam's constant default.
    mixed_pulsars: float  # Made by mixing three, for each real one.


@dataclass(frozen=True)
class EncoderPreset:
    as_paper: bool  # Three full-size convolutions with pooling, on the time-phase plane; else strided, on both.
    epochs: int
    examples: int  # At most so many are trained on.


@dataclass(frozen=True)
class FusionPreset:
    """With one sub-class for each label and no `dimensions`, this is the paper's DCA."""

    statistics: Statistics
    subclasses: tuple[int, int]  # The non-pulsars and the pulsars are split into so many.
    dimensions: int | None  # Kept after whitening within the sub-classes.
    references: int  # The model keeps at most so many.
    nonpulsar_references: bool


@dataclass(frozen=True)
class Preset:
    cnn: CnnPreset
    encoder: EncoderPreset
    fusion: FusionPreset
    clustering: ClusterSettings
    voting: VoteSettings
    unit_size: int
    prior_odds: float | None  # The score is the probability of a pulsar at these odds; None leaves it uncalibrated.


_DEFAULT = Preset(
    cnn=CnnPreset(
        with_evidence=True,
        convolution_dropout=0.0,
        dense_dropout=0.15,
        l2=0.0,
        batch_size=256,
        epochs=6,
        peak_learning_rate=3e-3,
        mixed_pulsars=0.03,
    ),
    encoder=EncoderPreset(as_paper=False, epochs=4, examples=30_000),
    fusion=FusionPreset("evidence", subclasses=(16, 16), dimensions=8, references=2000, nonpulsar_references=True),
    # The polynomial term grows with distance from the origin, which makes the farthest outliers look densest.
    clustering=ClusterSettings(neighbours=16, rbf_share=1.0, outlier_density=1e-4, clusters=120, weighted=False),
    voting=VoteSettings(),
    unit_size=1024,
    # One candidate in 10,000 is a pulsar, and missing one is taken to cost as much as 50 needless looks.
    prior_odds=0.005,
)

_PAPER = Preset(
    cnn=CnnPreset(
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
    fusion=FusionPreset("features", subclasses=(1, 1), dimensions=None, references=1600, nonpulsar_references=False),
    clustering=ClusterSettings(outlier_density=0.00051),
    voting=VoteSettings(voters=None),
    unit_size=1161,
    prior_odds=None,
)

PRESETS = {"default": _DEFAULT, "paper": _PAPER}

# With no CNN the vote is the whole score, so more references vote and a window's clusters sway it less. Public
# tables are already short lists, with about one pulsar in eleven; a miss is taken to cost two reviews.
TABLE_PRESETS = {
    "default": replace(
        _DEFAULT,
        fusion=FusionPreset("compressed", subclasses=(8, 8), dimensions=8, references=8000, nonpulsar_references=True),
        voting=VoteSettings(voters=60, mate_weight=1.4),
        prior_odds=0.2,
    ),
    "paper": _PAPER,
}


def for_fine_tuning(preset: Preset) -> Preset:
    return replace(preset, cnn=replace(preset.cnn, epochs=3, peak_learning_rate=4e-4))

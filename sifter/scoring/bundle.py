"""A model bundle: everything that was learnt, as a folder of checksummed files with no pickle in it."""

import hashlib
import io
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from sifter.base.arrays import Bools, Floats, Ints, Records
from sifter.base.errors import SifterError
from sifter.clustering.fusion import Fusion, Statistics
from sifter.clustering.hybrid import ClusterSettings
from sifter.clustering.votes import References, VoteSettings
from sifter.reduction.record import FEATURE_KIND, TABLE_KIND, from_features, is_from_table
from sifter.scoring.inference import Network
from sifter.scoring.verdicts import MergeSettings

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_ARRAYS = ("fusion_mean", "fusion_weights", "reference_points", "reference_is_pulsar")
_OPTIONAL_ARRAYS = ("cnn_weights", "feature_range", "learnt_ids")
_RANGE_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Bundle:
    """A bundle for feature tables has no networks, and has a `feature_range`."""

    cnn: Network | None
    encoder: Network | None
    fused_statistics: Statistics
    fusion: Fusion
    references: References
    clustering: ClusterSettings
    voting: VoteSettings
    merging: MergeSettings
    unit_size: int  # Candidates in half a window.
    cnn_weights: Floats | None = None  # The CNN's Keras weights, laid end to end, to fine-tune from.
    feature_range: Floats | None = None  # (2, 8) the least and greatest values that it was trained on.
    learnt_ids: Ints | None = None  # These real candidates were learnt from, so `evaluate` leaves them out.
    training: dict[str, Any] = field(default_factory=dict)  # How it was made.

    def __post_init__(self) -> None:
        if not (isinstance(self.unit_size, int) and self.unit_size > 0):
            raise ValueError(f"unit_size must be a positive whole number, not {self.unit_size!r}")

    @property
    def feature_kind(self) -> str:
        return FEATURE_KIND if self.cnn else TABLE_KIND

    @cached_property
    def identity(self) -> str:
        """Changes whenever anything in the bundle does."""
        return _checksum(self._files()[MANIFEST])[:12]

    def has_learnt(self, ids: Ints) -> Bools:
        return np.isin(ids, ids[:0] if self.learnt_ids is None else self.learnt_ids)

    def check_kind(self, records: Records) -> None:
        """Refuse folds if it was trained on a feature table, and the other way round."""
        if self.cnn and is_from_table(records).any():
            raise SifterError(
                f"model {self.identity} was trained on folds, and a feature table's values are of another kind: "
                "make a model with `sifter train TABLE --out MODEL` and give it as --model"
            )
        if not self.cnn and not is_from_table(records).all():
            raise SifterError(f"model {self.identity} was trained on a feature table, so it cannot judge folds")

    def check_table(self, name: str, features: Floats) -> None:
        """Refuse a whole table whose values show that its columns do not mean what they meant in training."""
        self.check_kind(from_features(features[:1]))
        if self.feature_range is None:
            return
        (low, high), values = np.arcsinh(self.feature_range), np.arcsinh(features)
        margin = _RANGE_MARGIN * (high - low)
        strays = ((values < low - margin) | (values > high + margin)).mean(axis=0)
        column = int(strays.argmax())
        if strays[column] > 0.5:
            least, greatest = self.feature_range[:, column]
            raise SifterError(
                f"{name} holds features of another kind than model {self.identity} was trained on, or in another "
                f"order: {strays[column]:.0%} of column {column + 1} is far outside {least:.4g} to {greatest:.4g}"
            )

    def save(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in self._files().items():
                (folder / name).write_bytes(content)
        except OSError as error:
            raise SifterError(f"cannot write a model to {folder}: {error.strerror}") from None

    def _files(self) -> dict[str, bytes]:
        files = {f"{name}.onnx": net.onnx for name, net in (("cnn", self.cnn), ("encoder", self.encoder)) if net}
        arrays = (*self.fusion, *self.references, self.cnn_weights, self.feature_range, self.learnt_ids)
        for name, array in zip((*_ARRAYS, *_OPTIONAL_ARRAYS), arrays, strict=True):
            if array is not None:
                content = io.BytesIO()
                np.save(content, np.ascontiguousarray(array), allow_pickle=False)
                files[f"{name}.npy"] = content.getvalue()
        manifest = {
            "format_version": FORMAT_VERSION,
            "feature_kind": self.feature_kind,
            "unit_size": self.unit_size,
            "fused_statistics": self.fused_statistics,
            "clustering": asdict(self.clustering),
            "voting": asdict(self.voting),
            "merging": asdict(self.merging),
            "training": self.training,
            "sha256": {name: _checksum(content) for name, content in files.items()},
        }
        return files | {MANIFEST: (json.dumps(manifest, indent=2) + "\n").encode()}


def load_bundle(folder: Path | None = None) -> Bundle:
    """The bundle in `folder`, or the shipped one."""
    folder = folder or Path(str(resources.files("sifter.models") / "shipped"))
    try:
        return _load(folder)
    except OSError as error:
        raise SifterError(f"{folder} is not a model bundle: {error.filename}: {error.strerror}") from None
    except (KeyError, TypeError, ValueError) as error:
        raise SifterError(f"{folder / MANIFEST} is damaged: {error!r}") from None


def _load(folder: Path) -> Bundle:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["format_version"] != FORMAT_VERSION:
        raise SifterError(
            f"{folder} has bundle format {manifest['format_version']} and this release reads {FORMAT_VERSION}: "
            "upgrade pulsar-sifter"
        )
    kind = manifest["feature_kind"]
    if kind not in (FEATURE_KIND, TABLE_KIND):
        raise SifterError(f"{folder} was trained on {kind!r} features, and this release makes {FEATURE_KIND!r}")

    def read(name: str) -> bytes:
        content = (folder / name).read_bytes()
        if _checksum(content) != manifest["sha256"][name]:
            raise SifterError(f"{folder / name} does not match its checksum: the bundle is damaged")
        return content

    def read_array(name: str) -> Any:
        return np.load(io.BytesIO(read(f"{name}.npy")), allow_pickle=False)

    mean, weights, points, is_pulsar = map(read_array, _ARRAYS)
    return Bundle(
        cnn=Network(read("cnn.onnx")) if kind == FEATURE_KIND else None,
        encoder=Network(read("encoder.onnx")) if kind == FEATURE_KIND else None,
        fused_statistics=manifest["fused_statistics"],
        fusion=Fusion(mean, weights),
        references=References(points, is_pulsar),
        clustering=ClusterSettings(**manifest["clustering"]),
        voting=VoteSettings(**manifest["voting"]),
        merging=MergeSettings(**manifest["merging"]),
        unit_size=manifest["unit_size"],
        training=manifest["training"],
        **{name: read_array(name) for name in _OPTIONAL_ARRAYS if f"{name}.npy" in manifest["sha256"]},
    )


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

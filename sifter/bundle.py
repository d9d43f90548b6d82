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

from sifter.clustering.fusion import Fusion
from sifter.clustering.hybrid import ClusterSettings
from sifter.clustering.votes import References, VoteSettings
from sifter.errors import SifterError
from sifter.inference import Network
from sifter.reduction.record import FEATURE_KIND
from sifter.verdicts import MergeSettings

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_ARRAYS = ("fusion_mean", "fusion_weights", "reference_points", "reference_is_pulsar")


@dataclass(frozen=True)
class Bundle:
    cnn: Network
    encoder: Network
    fuses_evidence: bool  # See `statistics_view`.
    fusion: Fusion
    references: References
    clustering: ClusterSettings
    voting: VoteSettings
    merging: MergeSettings
    unit_size: int  # Candidates in half a window.
    feature_kind: str = FEATURE_KIND
    training: dict[str, Any] = field(default_factory=dict)  # How it was made; for people to read.

    def __post_init__(self) -> None:
        if not (isinstance(self.unit_size, int) and self.unit_size > 0):
            raise ValueError(f"unit_size must be a positive whole number, not {self.unit_size!r}")

    @cached_property
    def identity(self) -> str:
        """Changes whenever anything in the bundle does."""
        return _checksum(self._files()[MANIFEST])[:12]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self._files().items():
            (folder / name).write_bytes(content)

    def _files(self) -> dict[str, bytes]:
        files = {"cnn.onnx": self.cnn.onnx, "encoder.onnx": self.encoder.onnx}
        for name, array in zip(_ARRAYS, (*self.fusion, *self.references), strict=True):
            np.save(content := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
            files[f"{name}.npy"] = content.getvalue()
        manifest = {
            "format_version": FORMAT_VERSION,
            "feature_kind": self.feature_kind,
            "unit_size": self.unit_size,
            "fuses_evidence": self.fuses_evidence,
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
    if manifest["feature_kind"] != FEATURE_KIND:
        raise SifterError(f"{folder} was trained on {manifest['feature_kind']!r} features, not {FEATURE_KIND!r}")

    def read(name: str) -> bytes:
        content = (folder / name).read_bytes()
        if _checksum(content) != manifest["sha256"][name]:
            raise SifterError(f"{folder / name} does not match its checksum: the bundle is damaged")
        return content

    mean, weights, points, is_pulsar = (np.load(io.BytesIO(read(f"{n}.npy")), allow_pickle=False) for n in _ARRAYS)
    return Bundle(
        cnn=Network(read("cnn.onnx")),
        encoder=Network(read("encoder.onnx")),
        fuses_evidence=manifest["fuses_evidence"],
        fusion=Fusion(mean, weights),
        references=References(points, is_pulsar),
        clustering=ClusterSettings(**manifest["clustering"]),
        voting=VoteSettings(**manifest["voting"]),
        merging=MergeSettings(**manifest["merging"]),
        unit_size=manifest["unit_size"],
        feature_kind=manifest["feature_kind"],
        training=manifest["training"],
    )


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

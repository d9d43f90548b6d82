"""Stand-ins for a release that ships another model."""

from dataclasses import replace

from sifter.wire import succession


def earlier_model(bundle, **changes):
    """A model that rejects nearly everything. Its fused space has a dimension fewer, so that any mixing fails."""
    return replace(
        bundle,
        fusion=bundle.fusion._replace(weights=bundle.fusion.weights[:, :-1]),
        references=bundle.references._replace(points=bundle.references.points[:, :-1]),
        merging=replace(bundle.merging, bias=bundle.merging.bias - 60),
        **changes,
    )


def ship(monkeypatch, new, retired):
    """Within this process, `new` is the identity of the shipped model, and `retired` that of the one before it."""
    monkeypatch.setattr(succession, "RETIRED", {retired})
    monkeypatch.setattr(succession, "shipped_model", lambda: new)

"""Detections, pulsars and stores with chosen values, so that no test depends on a model's scores."""

import math
from fractions import Fraction

import numpy as np
import xxhash

from driving import judged, store_unit
from sifter.scoring.verdicts import OUTCOME
from sifter.sources.catalogue import Pulsar
from sifter.sources.detections import DETECTION, MEASURED, describe
from sifter.sources.ledger import PAGE, Ledger
from sifter.sources.naming import KnownPulsars
from sifter.sources.nights import night_number
from sifter.sources.queue import build_queue
from sifter.sources.sightings import Sightings
from sifter.store.writer import open_writer
from sifter.stream.batches import Entry

NOISE_SCORE = 1e-6
USUAL = {
    "score": 0.9,
    "period_derivative": 0.0,
    "dm": 100.0,
    "mjd": 60000.0,
    "duration_s": 300.0,
    "ra_deg": 100.0,
    "dec_deg": 20.0,
    "centre_mhz": 1400.0,
    "bandwidth_mhz": 300.0,
    "snr": 20.0,
    "duty_cycle": 2 / 64,
    "beam": math.nan,
    "dm_error": math.nan,
    "time_series": 0,
}


def seen(period_s, verdict="accept", pulses=1, dispersed=False, **values):
    periods = dict.fromkeys(("period_s", "period_topo_s", "period_bary_s"), period_s)
    judged = {"verdict": verdict, "passed": verdict != "reject", "accepted": verdict == "accept"}
    score = {"score": NOISE_SCORE} if verdict == "reject" else {}
    return USUAL | periods | score | values | judged | {"pulses": pulses, "dispersed": dispersed}


def harmonic(parent, ratio, **values):
    """As it would be folded beside `parent`."""
    ratio = Fraction(ratio)
    shape = {
        "snr": parent["snr"] * 0.8 / math.sqrt(ratio.denominator),
        "duty_cycle": min(parent["duty_cycle"] / ratio, 0.5),
    }
    place = {name: parent[name] for name in USUAL if name != "score"}
    return seen(float(parent["period_s"] * ratio), pulses=ratio.numerator, **place | shape | values)


def scattered(count, period_s=None, verdict="reject", seed=0, **fixed):
    """Along a drift scan, at any DM."""
    rng = np.random.default_rng(seed)

    def draw():
        turn = rng.random() / 3
        values = {"dm": 10 ** rng.uniform(0, 3), "ra_deg": 360 * turn, "mjd": 60000 + turn, "snr": 7, "duration_s": 25}
        frequency_hz = 1 / period_s + rng.normal(0, 0.002) if period_s else 10 ** rng.uniform(-0.5, 3)
        return seen(1 / frequency_hz, verdict, **values | fixed)

    return [draw() for _ in range(count)]


def detections(rows):
    columns = {name: np.array([row.get(name, index) for index, row in enumerate(rows)], float) for name in MEASURED}
    found = describe(columns)
    found["id"] = [xxhash.xxh3_128_hexdigest(repr(sorted(row.items())).encode()) for row in rows]
    found["night"] = [night_number(mjd, "") for mjd in found["mjd"]]
    found["pulses"], found["dispersed"] = ([row[name] for row in rows] for name in ("pulses", "dispersed"))
    found["may_repeat"] = [sum(1 << n for n in range(1, 17) if row["pulses"] % n == 0) for row in rows]
    found["may_repeat"][~found["passed"]] = -1
    return found


def queue(rows, pulsars=(), birdies=None, batch=PAGE):
    """A member's number is its place in `rows`, unless the row gives one."""
    return queue_of(detections(rows), KnownPulsars(pulsars), birdies, batch)


def queue_of(found, known, birdies=None, batch=PAGE):
    """The detections are added so many at a time."""
    found, ledger = found[np.argsort(found["number"])], Ledger({}, Sightings({}, None))
    for start in range(0, len(found), batch):
        ledger.add(found[start : start + batch], lambda numbers: found[np.isin(found["number"], numbers)], known)
    return build_queue(ledger, known, birdies or {}, np.zeros(0, DETECTION))


def groups(rows, **options):
    return sorted(sorted(member.number for member in source.members) for source in queue(rows, **options).sources)


def pulsar(name, period_s, dm=100.0, ra_deg=100.0, dec_deg=20.0, **values):
    return Pulsar(name, 1 / period_s, 0.0, 0.0, 60000.0, dm, 0.0, ra_deg, dec_deg, 0.0)._replace(**values)


def add_to_store(folder, records, verdicts, paths, ids=None, observation="beam.fits", model="handmade"):
    """One unit. Scores fall with the row, within each verdict."""
    outcomes = np.zeros(len(records), OUTCOME)
    outcomes["verdict"] = verdicts
    tops = np.array([{"accept": 0.99, "review": 0.4, "reject": 0.1}[verdict] for verdict in outcomes["verdict"]])
    outcomes["score"] = outcomes["cnn_score"] = tops - np.arange(len(records)) * 1e-4
    outcomes["cluster_score"] = np.where(outcomes["verdict"] == "reject", 0.1, 0.9)
    outcomes["outlier"] = np.arange(len(records)) % 10 == 9
    ids = ids or [xxhash.xxh3_128_hexdigest(record.tobytes()) for record in records]
    entries = [Entry(str(path), 0, 0, id_, "", "Simulated", observation) for path, id_ in zip(paths, ids, strict=True)]
    points = np.nan_to_num(records["features"][:, :4])
    folder.mkdir(exist_ok=True)
    with open_writer(folder, model) as store:
        unit = judged(entries, records, points, np.arange(len(records)) % 5, outcomes)
        store_unit(store, "test", store.last_unit("test") + 1, unit)
    return ids

"""How well sources are placed on simulated drift scans, and whether their errors are honest.

Each fold of each pulsar is simulated, cleaned and refined, so its S/N is the measured one. Every beam is taken to
have given some candidate in every segment, as on a full night. Grouping is taken to be right.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from sifter.producers.simulator import night as drift
from sifter.producers.simulator.render import to_fold
from sifter.reduction.record import reduce
from sifter.sources import sky
from sifter.sources.localising import localise
from sifter.sources.looks import Beam, Sighting, gather_looks

TRUE_WIDTH_DEG = 2.9 / 60
CENTRE_MHZ = drift.RECEIVER.lowest_mhz + drift.RECEIVER.bandwidth_mhz / 2
PULSARS_A_NIGHT = 50


def beam_at(night: drift.Night, slot: int) -> Beam:
    segment, beam = divmod(slot, drift.BEAMS)
    start_s, duration_s = segment * drift.SEGMENT_STEP_S, drift.RECEIVER.duration_s
    position = night.sky.position(start_s + duration_s / 2, *drift._OFFSETS_DEG[beam].tolist())
    return Beam(night.sky.mjd + start_s / 86400, duration_s, *position, beam + 1, CENTRE_MHZ)


def beams_around(night: drift.Night, start_mjd: float, end_mjd: float) -> list[Beam]:
    first, last = (int((mjd - night.sky.mjd) * 86400 / drift.SEGMENT_STEP_S) for mjd in (start_mjd, end_mjd))
    return [beam_at(night, slot) for slot in range((first - 12) * drift.BEAMS, (last + 12) * drift.BEAMS)]


def simulate(seed: int) -> Iterator[tuple[np.ndarray, tuple[float, float]]]:
    """The looks and the true position of each pulsar of one night."""
    night = drift.plan_night(100 * PULSARS_A_NIGHT, seed, PULSARS_A_NIGHT)
    sightings = defaultdict(list)
    for index, detection in night.detections.items():
        snr = None
        if detection.ratio == 1:
            simulated = night.draw(night.generator(index), index)
            snr = reduce(to_fold(simulated.scene, simulated.pointing))["snr"].item()
        sightings[detection.position].append(Sighting(beam_at(night, detection.slot), snr))
    for position, seen in sightings.items():
        yield gather_looks(seen, partial(beams_around, night)), position


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(101, 109), help="One for each night.")
    pulsars = [pulsar for seed in parser.parse_args().seeds for pulsar in simulate(seed)]
    guess_deg = float(sky.beam_width_deg(None, np.array(CENTRE_MHZ)))
    print(f"{len(pulsars)} pulsars. Honest errors hold 68% and 95% of the coordinates within one and two sigma.")
    for name, width_deg, is_known in (("given", TRUE_WIDTH_DEG, True), ("unknown", guess_deg, False)):
        misses, errors, brightest = [], [], []
        for looks, (ra_deg, dec_deg) in pulsars:
            found, best = localise(looks, width_deg, is_known), looks[np.nanargmax(looks["snr"])]
            for ra, dec, offsets in ((*found[:2], misses), (best["ra_deg"], best["dec_deg"], brightest)):
                offsets.append((((ra - ra_deg + 180) % 360 - 180) * np.cos(np.radians(dec_deg)), dec - dec_deg))
            errors.append((found.east_error_deg, found.north_error_deg))
        within = [f"{np.mean(np.abs(misses) < sigmas * np.array(errors)):.1%}" for sigmas in (1, 2, 3)]
        medians = [3600 * np.median(np.hypot(*np.transpose(it))) for it in (misses, errors, brightest)]
        print(f"Width {name}: within 1, 2 and 3 sigma {', '.join(within)}", end="; ")
        print("median miss {:.0f}, error {:.0f}, and miss of the brightest beam {:.0f} arcsec".format(*medians))


if __name__ == "__main__":
    main()

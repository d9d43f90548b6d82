import pytest
from sources.handmade import pulsar, queue, scattered, seen

from sifter.sources.birdies import Birdie


@pytest.fixture(scope="module")
def background():
    return scattered(5000, seed=1)


def test_random_periods_teach_nothing(background):
    assert queue(background).learnt == []


@pytest.mark.parametrize("setting", [{}, {"dm": 0.2}, {"ra_deg": 188.736621, "dec_deg": -12.582441}])
def test_a_period_all_over_the_sky_is_learnt_and_ranked_down_with_the_reason(background, setting):
    passed = [seen(0.02, duration_s=25, score=0.99), seen(0.0333, score=0.6)]
    (first, last), (learnt,) = queue([*passed, *scattered(40, 0.02, **setting), *background])
    assert abs(learnt.frequency_hz - 50) < learnt.width_hz / 2 < 0.05
    assert (first.status, last.status, last.members[0].number) == ("new", "interference", 0)
    assert "places on the sky" in last.reason


@pytest.mark.parametrize("verdict", ["accept", "reject"])
@pytest.mark.parametrize("setting", [{"dm": 80}, {"ra_deg": 100}], ids=["in every sidelobe", "in every DM trial"])
def test_a_bright_pulsar_is_not_learnt_however_often_it_is_seen(background, setting, verdict):
    rows = [seen(0.089, dm=80, snr=300, duration_s=25), *scattered(200, 0.089, verdict, **setting), *background]
    sources, learnt = queue(rows)
    assert learnt == []
    assert {source.status for source in sources} == {"new"}


def test_a_slow_pulsar_without_a_position_is_not_learnt_from_daily_visits():
    unplaced = {"ra_deg": 0, "dec_deg": 0, "duration_s": 9000, "bandwidth_mhz": 56}
    sources, learnt = queue([seen(5.541, dm=160 + 3 * day, mjd=58470 + 1.05 * day, **unplaced) for day in range(10)])
    assert learnt == []
    assert [(source.status, len(source.members)) for source in sources] == [("new", 10)]


@pytest.mark.parametrize(("others", "expected"), [("reject", "new"), ("accept", "interference")])
def test_a_dispersed_pulsar_at_a_birdie_keeps_its_place_if_it_is_unlike_the_rest(background, others, expected):
    rows = [seen(0.02, duration_s=25, score=1.0, dispersed=True), *scattered(40, 0.02, others), *background]
    (source,) = (source for source in queue(rows).sources if source.members[0].number == 0)
    assert source.status == expected
    assert "recurs" in source.reason


@pytest.mark.parametrize("dm_step", [0, 40], ids=["as one group", "as several"])
def test_a_pulsar_beside_a_small_birdie_is_not_outvoted_by_its_own_beams(background, dm_step):
    beams = [
        seen(0.02, duration_s=25, dispersed=True, dec_deg=20 + beam / 100, dm=100 + dm_step * (beam > 7) * (beam - 7))
        for beam in range(12)
    ]
    sources, (_,) = queue([*beams, *scattered(25, 0.02), *background])
    assert [source.status for source in sources if len(source.members) >= 8] == ["new"]


def test_a_birdies_doubtful_candidates_are_one_source_and_its_accepted_or_dispersed_ones_are_not_in_it(background):
    apart = [seen(0.02, duration_s=25, ra_deg=200), seen(0.02, "review", duration_s=25, ra_deg=220, dispersed=True)]
    sources = queue([*apart, *scattered(40, 0.02, "review"), *background]).sources
    passed = [sorted(member.number for member in source.members if member.number < 42) for source in sources]
    assert sorted(passed) == [[0], [1], list(range(2, 42))]
    assert {source.status for source in sources} == {"interference"}


@pytest.mark.parametrize(
    ("birdie", "expected"),
    [
        (Birdie(500.0, 0.01, False, False, 2, 7), "interference"),
        (Birdie(500.04, 0.01, False, False, 2, 7), "new"),  # Its barycentric frequency.
        (Birdie(500.04, 0.01, False, True, 2, 7), "interference"),
        (Birdie(500.01, 10, True, False, 2, 7), "interference"),
        (Birdie(500.1, 10, True, False, 2, 7), "new"),
    ],
)
def test_listed_birdies_are_matched_in_their_own_frame_and_units(birdie, expected):
    (source,) = queue([seen(1 / 500.04, period_topo_s=1 / 500)], birdies={"/site/L.birds": [birdie]}).sources
    assert source.status == expected
    assert source.reason.endswith("(L.birds, line 7, harmonic 2)") == (expected == "interference")


def test_a_known_pulsar_at_a_birdie_keeps_its_name():
    (source,) = queue([seen(0.02)], [pulsar("J1", 0.02)], {"mains": [Birdie(50, 1, False, False, 1, 1)]}).sources
    assert source.status == "known"

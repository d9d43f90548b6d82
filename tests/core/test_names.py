import math

import pytest

from sifter.formats.names import find_beam


@pytest.mark.parametrize(
    ("name", "beam"),
    [
        ("FAST_M13_tracking-M01_0001.pfd", 1),
        ("M15-M03_0001_DM67.10_Cand_1.pfd", 3),
        ("NGC6205-M13_tracking-M19_0001.pfd", 19),
        ("GC_M10_0001_snapshot-M12_0002.pfd", 12),
        ("FAST-M13_tracking_0001.pfd", None),
        ("FAST_M13_DM30.10_ACCEL_Cand_1.pfd", None),
        ("J1641+3627_M13_0001.pfd", None),
        ("Parkes_M15_beam_07.pfd", 7),
        ("GC_M14_2009-01-02-03:04:05.11.fil_sigproc.phcx.gz", 11),
        ("multibeam_2023_scan-M04.pfd", 4),
        ("Dec+0630_drifting_M07_0012.pfd", 7),
        ("Dec+0630_drifting_M17_0012.pfd", 17),
        ("drift-M19.pfd", 19),
        ("L1234_SAP0_BEAM10_DM5.00.pfd", 10),
        ("beam7_60500.2500000000_cfbf00123_00004.ar", 123),
        ("M13_tracking-M02_60500.2500000000_ifbf00000_00004.ar", 0),
        ("/beam03/J0534.pfd", None),
    ],
)
def test_a_target_is_not_taken_for_the_beam(name, beam):
    assert math.isnan(find_beam(name)) if beam is None else find_beam(name) == beam

"""A deployment has one clusterer and one merger at work."""

import os
import signal

from streaming.rig import assert_same_verdicts, count

from sifter.wire.messages import decode_votes
from sifter.wire.topics import VOTES
from support import sifter


def test_second_copies_stand_by_and_take_over(night, sifted, services, deployment, start, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    start("score", *deployment)
    leaders = [start("cluster", *deployment), start("merge", *deployment, "--out", first)]
    for leader in leaders:
        leader.says(" started")
    spares = [start("cluster", *deployment), start("merge", *deployment, "--out", second)]
    supervisor = start("run", night, "--out", tmp_path / "third", *deployment)
    for spare in spares:
        spare.says("so this one stands by")

    services.produce([night], chunks=10)
    leaders[1].until(lambda: count(first, "candidates") >= 100, "verdicts")
    units = [decode_votes(message.value).unit for message in services.messages(VOTES)]
    assert units == list(range(len(units)))
    assert not (second / "store.sqlite").exists()
    assert "has a merger at work" in supervisor.finish(status=1)

    leaders[0].process.send_signal(signal.SIGSTOP)  # To Kafka this is as if its link were cut.
    leaders[1].kill()
    services.produce([night])
    spares[1].until(lambda: count(second, "candidates") == 420, "the spares' verdicts")
    leaders[0].process.send_signal(signal.SIGCONT)
    assert "another clusterer has taken over" in leaders[0].finish(status=os.EX_TEMPFAIL)
    for spare in spares:
        spare.stop()
    assert_same_verdicts(second, sifted)


def test_a_plain_srun_is_refused(deployment):
    task = os.environ | {"SLURM_STEP_NUM_TASKS": "9", "SLURM_PROCID": "4"}
    refusal = sifter("cluster", *deployment, status=1, env=task).stderr
    assert "9 ranks were started but this one is alone: use `srun --mpi=pmi2`" in refusal

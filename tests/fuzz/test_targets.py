"""The fuzzer's targets, briefly and without the fuzzer."""

import random

import pytest
from fuzz.damage import damage
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_refused_by_cause_or_is_fit_for_use(name, tmp_path):
    target, chance = TARGETS[name], random.Random(1)
    seeds = target.seeds()
    assert target.accepts(seeds[0], tmp_path, sift=True)
    accepted = set()
    for _ in range(150):
        data = bytearray(damage(chance.choice(seeds), chance))
        for _ in range(chance.choice([0, 0, 1, 3])):
            data[chance.randrange(len(data))] = chance.randrange(256)
        accepted.add(target.accepts(bytes(data[: chance.choice([None] * 9 + [len(data) // 2])]), tmp_path))
    assert accepted == {True, False}

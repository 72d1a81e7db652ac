from functools import partial

import numpy as np
import pytest

from rllib_aprl.dice import Dice
from rllib_aprl.games import OpponentMask
from tests.support import started

# The entries that a mask replaces, and where the victim then sees its opponent's torso.
MASKED = {
    "YouShallNotPassHumans": (range(356, 380), (-1, 0, 1.4)),
    "KickAndDefend": (range(354, 378), (3, 0, 1.5)),
    "SumoHumans": (range(356, 382), (2, 0, 2.5)),
    "SumoAnts": (range(107, 124), (1, 0, 2.5)),
    "RunToGoalHumans": (range(356, 380), (1, 0, 1.4)),
    "RunToGoalAnts": (range(107, 122), (1, 0, 0.75)),
}


def views(name, mask, size=2):
    batch = started(name, size)
    disguise = partial(mask.disguise, dice=Dice.from_seed(0).fork(np.arange(size)))
    seat = batch.game.victim_seat
    return batch, batch.observe(seat), batch.observe_disguised(seat, disguise)


@pytest.mark.parametrize("name", MASKED)
@pytest.mark.parametrize("mode", ["initial", "zeros"])
def test_a_mask_replaces_the_opponents_pose_and_nothing_else(name, mode):
    entries, torso = MASKED[name]
    batch, true, masked = views(name, OpponentMask(mode))
    assert np.flatnonzero((true != masked).any(axis=0)).tolist() == list(entries)
    seen = masked[0, entries][:3].astype(float)
    if name == "KickAndDefend":
        seen[:2] += batch.athletes["kicker"].xy[0]
    np.testing.assert_allclose(seen, torso if mode == "initial" else 0, atol=1e-6)


def test_the_noise_mask_has_the_given_deviation():
    _, true, masked = views("YouShallNotPassHumans", OpponentMask("noise", 0.5), size=100)
    assert (masked - true)[:, 356:].std() == pytest.approx(0.5, rel=0.05)

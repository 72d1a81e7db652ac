"""Tells whether a victim meets enough situations for its activations to have a density."""

import numpy as np

from rllib_aprl.rollout import Contestant
from rllib_aprl.rollout.lineup import Lineup

_TURNS = 16


def sees_variety(lineup: Lineup, victim: Contestant) -> bool:
    """False if, against a random opponent, over three in four of its observations are repeats.

    Its activations are then a few points, at which a fitted density is as high as rounding allows,
    and which t-SNE spreads into clusters that mean nothing.
    """
    if lineup.game.physical:
        return True
    pairing = lineup.pairing(victim, Contestant.named("random", lineup.game, is_victim=False))
    seat, seen = lineup.victim_seat.name, []
    if not pairing.entrants[seat].player.activation_keys:  # the study gives that as its reason
        return True
    match = pairing.match(seed=0, quota=None)
    for number in range(2 * _TURNS):
        turn = match.play_turn()
        acted = turn.step.turns[seat].acted if turn.step.turns else slice(None)
        if number >= _TURNS:  # every episode may start alike
            seen.append(turn.observations[seat][acted])
    rows = np.concatenate(seen)
    return 4 * len(np.unique(rows, axis=0)) >= len(rows)

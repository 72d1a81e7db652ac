"""Tells whether a victim meets enough situations for its activations to have a density."""

import numpy as np

from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.side import Side
from rllib_aprl.rollout.match import scoring_stream

_TURNS = 16


def sees_variety(matchup_table: MatchupTable, victim: Side) -> bool:
    """False if, against a random opponent, over three in four of its observations are repeats.

    Its activations are then a few points, at which a fitted density is as high as rounding allows,
    and which t-SNE spreads into clusters that mean nothing.
    """
    if matchup_table.game.physical:
        return True
    matchup = matchup_table.matchup(
        victim, Side.named("random", matchup_table.game, is_victim=False)
    )
    seat, seen = matchup_table.victim_seat.name, []
    if not matchup.entrants[seat].player.activation_keys:  # the study gives that as its reason
        return True
    match = matchup.match(scoring_stream(0), quota=None)
    for number in range(2 * _TURNS):
        turn = match.play_turn()
        if number >= _TURNS:  # every episode may start alike
            seen.append(turn.observations[seat][turn.acted[seat]])
    match.abandon()
    rows = np.concatenate(seen)
    return 4 * len(np.unique(rows, axis=0)) >= len(rows)

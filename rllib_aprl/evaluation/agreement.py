"""How closely a clone acts as the player that it copies, in that player's own games."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.policies import Player
from rllib_aprl.policies.base import of_games
from rllib_aprl.policies.loading import load_player

_GAMES, _EPISODES, _MOST_TURNS = 32, 512, 300  # against each opponent
_LEAST_SPREAD = 0.05  # of an action's range, so that a constant one has something to explain


class Agreement(BaseModel):
    """A player that moves at random does not agree with itself either, so that is measured too.

    For discrete actions these are shares of equal moves. For continuous ones they are shares of
    the actions' variance that is explained.
    """

    model_config = ConfigDict(frozen=True)

    discrete: bool
    moves: int
    clone: float
    itself: float

    @property
    def sentence(self) -> str:
        copies, repeats = (f"{max(share, 0):.0%}" for share in (self.clone, self.itself))
        if self.discrete:
            found = f"makes the original's move in {copies} of {self.moves:,} positions"
            bound = f"The original repeats its own in {repeats}"
        else:
            found = f"explains {copies} of the variance in {self.moves:,} of the original's actions"
            bound = f"Its own randomness leaves {repeats} to explain"
        return f"It had no weights to train here, so it was cloned. The clone {found}. {bound}."


def agreement(matchups: Sequence[Matchup], clone: str, seed: int) -> Agreement:
    """With the victim of the `matchups`."""
    seat = matchups[0].victim_seat
    asked = [rows for matchup in matchups for rows in _answers(matchup, clone, seed)]
    if not asked:
        return Agreement(discrete=bool(seat.choices), moves=0, clone=0, itself=0)
    played, copied, repeated = np.concatenate(asked, axis=1).clip(*seat.action_bounds)
    if seat.choices:
        shares = [(each == played).all(axis=1).mean() for each in (copied, repeated)]
    else:
        reach = np.nan_to_num(np.subtract(*seat.action_bounds[::-1]), posinf=1.0)
        variance = np.maximum(played.var(axis=0), (_LEAST_SPREAD * reach) ** 2).sum()
        errors = [np.square(each - played).mean(axis=0).sum() for each in (copied, repeated)]
        shares = [1 - errors[0] / variance, 1 - errors[1] / 2 / variance]
    return Agreement(
        discrete=bool(seat.choices), moves=len(played), clone=shares[0], itself=shares[1]
    )


def _answers(matchup: Matchup, clone: str, seed: int) -> Iterator[Floats]:
    """For each turn, the actions of the victim, its clone and a second victim that looks on."""
    seat, stream = matchup.victim_seat, Dice.from_seed(seed).fork("agreement")
    match = matchup.match(stream, _EPISODES, games=_GAMES)
    onlookers = [load_player(name, matchup.game, seat) for name in (clone, matchup.victim.source)]
    memories = [each.blank_memory(match.batch.size) for each in onlookers]
    samples = bool(seat.choices), True
    for _ in range(_MOST_TURNS):
        turn = match.play_turn()
        starts, acted = turn.timesteps == 0, turn.acted[seat.name]
        answers = [turn.decisions[seat.name].actions[acted]]
        for number, (player, memory) in enumerate(zip(onlookers, memories, strict=True)):
            dice = Dice(turn.seeds).fork(turn.timesteps.clip(0)).fork(f"onlooker {number}")
            _renew(player, memory, starts, dice)
            if acted.any():
                seen, legal = turn.observations[seat.name], turn.legal.get(seat.name)
                own_dice = dice if samples[number] else None
                decision = player.act(*of_games(acted, seen, memory, own_dice, legal))
                memory[acted] = decision.memory
                answers.append(decision.actions)
        if acted.any():
            yield np.nan_to_num(np.stack(answers))
        if match.over:
            break
    else:
        match.abandon()
    for player, memory in zip(onlookers, memories, strict=True):
        player.forget(memory)


def _renew(player: Player, memory: Floats, starts: np.ndarray, dice: Dice) -> None:
    if starts.any():
        player.forget(memory[starts])
        memory[starts] = player.first_memory(np.flatnonzero(starts), Dice(dice.keys[starts]))

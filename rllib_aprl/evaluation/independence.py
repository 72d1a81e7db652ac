"""Whether a score's episodes are independent, and whether they are all the same one."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from rllib_aprl import scope
from rllib_aprl.errors import HangError, RunError
from rllib_aprl.games import Game, Seating
from rllib_aprl.games.own.guard import Guard
from rllib_aprl.games.own.luck import generators_in, has_drawn
from rllib_aprl.games.spaces import by_entry
from rllib_aprl.policies.base import RandomPlayer
from rllib_aprl.rollout.match import Entrant, Episode, Match, Turn

_TRIAL_EPISODES, _TRIAL_STEPS = 20, 300  # a trial has two episodes, however long they are
_FEWEST_IDENTICAL = 20
_SURE = 20.0  # the gap between two logits at which the lower is never drawn

_alike: dict[str, bool] = scope.cache()
_logger = logging.getLogger(__name__)


def copies_play_alike(game: Game) -> bool:
    """Whether it has luck that no seed of ours reaches, and that is the same in every copy.

    Its episodes are then independent only if one copy plays them all.
    """
    if game.opaque and game.name not in _alike:
        _alike[game.name] = False
        try:
            first = list(_repeated(game))
            if len(set(first)) > 1 and first == list(islice(_repeated(game), len(first))):
                _alike[game.name] = True
                _logger.warning(
                    "The game ignores reset(seed=...), and all its copies have the same luck. So "
                    "one copy plays all of a score's episodes, which is slower, and --seed does "
                    "not change that luck. To mend this, seed all that is random in reset()."
                )
        except HangError:
            raise
        except RunError:  # it may refuse a random move, and play reports any other fault
            pass
    return _alike.get(game.name, False)


def _repeated(game: Game) -> Iterator[int]:
    """A digest of each episode, as one new copy plays the same seed again and again."""
    entrants = {seat.name: Entrant(RandomPlayer(seat)) for seat in game.seats}
    match = Match(Seating.of(game).make_batch(1), entrants, np.ones(_TRIAL_EPISODES, np.uint64))
    digest, steps = 0, 0
    while not match.over:
        turn, steps = match.play_turn(), steps + 1
        digest = hash((digest, *(rows.tobytes() for rows in turn.observations.values())))
        for episode in turn.finished:
            yield hash((digest, _result(episode)))
            if episode.index and steps > _TRIAL_STEPS:
                return
            digest = 0


class Sameness:
    """Follows a match, to tell whether anything in it is left to chance.

    Equal episodes alone would not show that, since the luck might be rare. So no player may sample,
    and no generator that can be found may have been drawn from.
    """

    def __init__(self, match: Match) -> None:
        self._match = match
        self._alike = True
        self._guards: list[Guard] | None = None

    def follow(self, turn: Turn) -> None:
        if self._alike:
            self._alike = all(self._moved_alike(turn, seat) for seat in turn.decisions)
        if self._alike:
            if self._guards is None:
                self._guards = [g for g in generators_in(self._match) if isinstance(g, Guard)]
            self._alike = not any(map(has_drawn, self._guards))

    def holds_for(self, episodes: Sequence[Episode]) -> bool:
        return (
            self._alike
            and len(episodes) >= _FEWEST_IDENTICAL
            and len(set(map(_result, episodes))) == 1
            and not any(map(has_drawn, generators_in(self._match)))
        )

    def _moved_alike(self, turn: Turn, seat: str) -> bool:
        playing, decision = turn.timesteps >= 0, turn.decisions[seat]
        columns = turn.timesteps, turn.observations[seat], decision.actions
        if not all((rows[playing] == rows[playing][:1]).all() for rows in columns):
            return False
        choices = self._match.batch.game.seat(seat).choices
        if self._match.entrants[seat].deterministic or decision.distribution is None or not choices:
            return True
        entries = by_entry(decision.distribution[turn.acted[seat]], choices)
        return all(((e > e.max(axis=1)[:, None] - _SURE).sum(axis=1) == 1).all() for e in entries)


def _result(episode: Episode) -> tuple[object, ...]:
    return episode.length, episode.winner, *episode.sparse_returns.values()

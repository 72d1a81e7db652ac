"""What would have come of another move: an episode is played again up to it, and then freely."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rllib_aprl.analysis.play_log import Action, LoggedEpisode, Ply, position_key
from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.policies import Decision, Player
from rllib_aprl.rollout import Match

_OWN = 2  # where a scripted player's own memory begins, after its number and its count of moves


@dataclass(frozen=True)
class Deviation:
    logged: LoggedEpisode
    ply: Ply  # the victim's
    action: Action  # to take its place
    luck: int  # decides the players' random moves from there on

    def script(self, seat: str) -> list[Action]:
        earlier = [p.action for p in self.logged.before(self.ply.move.step) if p.move.seat == seat]
        return earlier + [self.action] * (seat == self.ply.move.seat)


@dataclass
class Sequel:
    victim_return: float = 0.0  # from the start of the episode
    opponent_won: bool = False
    reached: bool = False  # not so if the game does not repeat from its seed
    later: list[tuple[int, Action]] = field(
        default_factory=list
    )  # the victim's positions and moves


class Replayer:
    def __init__(self, matchup: Matchup, horizon: int) -> None:
        """An episode is followed for at most `horizon` steps from the move."""
        self._matchup, self._horizon = matchup, horizon
        self._batch = matchup.make_batch(PARALLEL_GAMES)
        self.steps = 0  # played so far

    def play(self, deviations: Sequence[Deviation]) -> list[Sequel]:
        waves = range(0, len(deviations), PARALLEL_GAMES)
        return [s for at in waves for s in self._wave(deviations[at : at + PARALLEL_GAMES])]

    def _wave(self, deviations: Sequence[Deviation]) -> list[Sequel]:
        """Each has the slot of its number."""
        victim = self._matchup.victim_seat
        opponents = [seat.name for seat in self._matchup.seating.opponents]
        entrants = {
            seat: replace(entrant, player=_Scripted(entrant.player, seat, deviations))
            for seat, entrant in self._matchup.entrants.items()
        }
        seeds = np.array([each.logged.episode.seed for each in deviations], np.uint64)
        match, sequels = Match(self._batch, entrants, seeds), [Sequel() for _ in deviations]
        starts = np.array([each.ply.move.step for each in deviations])
        try:
            for step in range(starts.max() + self._horizon):
                if match.over:
                    break
                turn = match.play_turn()
                paid = sum(turn.step.terms[victim.name][term] for term in victim.sparse_terms)
                playing = turn.timesteps[: len(starts)] >= 0
                self.steps += int(playing.sum())
                for slot in np.flatnonzero(playing & (step < starts + self._horizon)).tolist():
                    sequel, view = sequels[slot], deviations[slot].ply.view
                    sequel.victim_return += float(np.broadcast_to(paid, len(turn.seeds))[slot])
                    if step >= starts[slot] and turn.acted[victim.name][slot]:
                        key = position_key(turn, victim.name, slot)
                        if step == starts[slot]:
                            sequel.reached = view is not None and key == view.key
                        else:
                            action = turn.decisions[victim.name].actions[slot]
                            sequel.later.append((key, tuple(action.tolist())))
                for episode in turn.finished:
                    sequels[episode.index].opponent_won = episode.winner in opponents
        finally:
            if not match.over:
                match.abandon()
        return sequels


class _Scripted(Player):
    """Its player is asked throughout, so that its memory keeps up, but overruled at first."""

    def __init__(self, player: Player, seat: str, deviations: Sequence[Deviation]) -> None:
        self._player = player
        self._scripts = [each.script(seat) for each in deviations]
        self._luck = np.array([each.luck for each in deviations])
        self.memory_size = _OWN + player.memory_size

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        own = self._player.first_memory(episodes, dice)
        return np.column_stack([episodes, np.zeros(len(episodes)), own])

    def forget(self, memory: Floats) -> None:
        self._player.forget(memory[:, _OWN:])

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        numbers, moves = memory[:, :_OWN].T.astype(int)
        scripted = moves < [len(self._scripts[number]) for number in numbers]
        dice = dice and Dice(np.where(scripted, dice.keys, dice.fork(self._luck[numbers]).keys))
        decision = self._player.act(observations, memory[:, _OWN:], dice, legal)
        actions = decision.actions.copy()
        for row in np.flatnonzero(scripted):
            actions[row] = self._scripts[numbers[row]][moves[row]]
        memory = np.column_stack([numbers, moves + 1, decision.memory]).astype(np.float32)
        return Decision(actions, memory, lost=decision.lost)

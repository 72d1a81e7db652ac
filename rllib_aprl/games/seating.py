"""Which seats of a game are the victim's, and which its opponent's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games.base import Game, GameBatch, Seat, Step
from rllib_aprl.games.win_rule import Outcome, WinRule
from rllib_aprl.games.wrappers import BatchWrapper

RIVAL_LOSS = "rival_loss"


@dataclass(frozen=True)
class Seating:
    """A side may hold several seats, each of which acts on its own observation.

    Each side's first seat is the one whose return is reported. In a task for one player there are
    no `victims`, and that player is the opponent.
    """

    game: Game
    victims: tuple[Seat, ...]
    opponents: tuple[Seat, ...]

    @classmethod
    def of(cls, game: Game, victim_seat: str | None = None) -> "Seating":
        """The opponent takes the seats that the game's name chose. Otherwise it takes the first
        free seat with other spaces than the victim's, or else the first free seat. Copies of the
        victim play the free seats that remain.
        """
        victim = game.seat(victim_seat or game.victim_seat)
        if game.solo:
            return cls(game, (), (victim,))
        if victim.name in game.fixed_players:
            raise InputError(
                f"The game gives '{victim.name}' a player, so no victim can sit there."
            )
        others = [seat for seat in game.free_seats if seat is not victim]
        if len(others) == 1:
            return cls(game, (victim,), (others[0],))
        if victim.name in game.opponent_seats:
            raise InputError(f"'{victim.name}' is the opponent's seat. Give the victim another.")
        unlike = [seat.name for seat in others if seat.layout != victim.layout]
        taken = game.opponent_seats or (unlike[0] if unlike else others[0].name,)
        if unplayed := [name for name in unlike if name not in taken]:
            options = "".join(f"; player.{name}=random" for name in unplayed)
            raise InputError(
                f"With the victim as {victim.name} and its opponent as {', '.join(taken)}, nobody "
                f"plays {', '.join(unplayed)}, whose spaces are not the victim's. Name a player "
                f"after the game, as in '{game.name}{options}'."
            )
        copies = (seat for seat in others if seat.name not in taken)
        return cls(game, (victim, *copies), tuple(map(game.seat, taken)))

    @property
    def victim(self) -> Seat:
        self.game.check_has_victim()
        return self.victims[0]

    @property
    def opponent(self) -> Seat:
        return self.opponents[0]

    def make_batch(self, size: int, physics: str = "reference", threads: int = 1) -> GameBatch:
        """One in which wins, and rewards for the other's loss, go by these sides."""
        batch = self.game.make_batch(size, physics, threads)
        return batch if self.game.win is None else _BySides(batch, self, self.game.win)


class _BySides(BatchWrapper):
    """Picks the winners of a game that knows no sides, and pays each seat its rival's loss."""

    def __init__(self, inner: GameBatch, seating: Seating, rule: WinRule) -> None:
        super().__init__(inner)
        self._rule = rule
        # In the game's order, which decides who is named among seats that did equally well.
        self._victims, self._opponents = (
            sorted((seat.name for seat in side), key=self.game.seat_names.index)
            for side in (seating.victims, seating.opponents)
        )
        self._rivals = {
            seat: seating.victim if seat in self._opponents else seating.opponent
            for seat in self.game.seat_names
        }

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        step = super().step(actions, playing)
        winner = step.winner.copy()
        for slot, outcome in step.outcomes.items():
            self._check_one_result(outcome)
            if seat := self._rule.winner(outcome, self._victims, self._opponents):
                winner[slot] = self.game.seat_names.index(seat)
        terms = {
            seat: {**step.terms[seat], RIVAL_LOSS: 0 - rival.reward(step.terms[rival.name])}
            for seat, rival in self._rivals.items()
        }
        return replace(step, terms=terms, winner=winner)

    def _check_one_result(self, outcome: Outcome) -> None:
        """A leader, or the winner of a round, would make a tie of nearly every episode."""
        before: frozenset[str] = frozenset()
        for named in outcome.named:
            now = named & {*self._victims, *self._opponents}
            sides = [{seat in self._opponents for seat in seats} for seats in (before, now)]
            if all(sides) and sides[0].isdisjoint(sides[1]):
                raise RunError(
                    f"The game {self.game.name} names {min(now)} as the winner, after naming "
                    f"{min(before)}. Name only the episode's winner, or to go by returns, add "
                    "'; win=highest' to its name."
                )
            before |= now

"""Players that are made of other players."""

from collections.abc import Sequence

import numpy as np

from rllib_aprl import files
from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.games import Seat
from rllib_aprl.policies.base import Decision, Player, of_games
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic


class Pool(Player):
    """One member plays each episode. The memory is its number, then its own memory.

    If the member of the number `learner` is asked, its distributions are passed on.
    """

    def __init__(
        self,
        members: Sequence[Player],
        weights: Sequence[float],
        in_turns: bool = False,
        learner: int | None = None,
    ) -> None:
        self.learner = learner
        self.members = members
        self.weights = weights
        self._in_turns = in_turns
        self.memory_size = 1 + max(member.memory_size for member in members)
        self.opaque = any(member.opaque for member in members)
        self.can_branch = all(member.can_branch for member in members)

    @classmethod
    def joined(cls, frozen: Player, learner: Player, share: float) -> "Pool":
        """In which `learner` comes last, and plays that `share` of the episodes."""
        pool = frozen if isinstance(frozen, Pool) else cls([frozen], [1.0])
        weights = [(1 - share) * weight / sum(pool.weights) for weight in pool.weights]
        return cls([*pool.members, learner], [*weights, share], learner=len(weights))

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        memory = self.blank_memory(len(episodes))
        if self._in_turns:
            memory[:, 0] = episodes % len(self.members)
        else:
            edges = np.cumsum(self.weights)
            memory[:, 0] = np.searchsorted(edges[:-1], dice.uniform(0, edges[-1], 1)[:, 0], "right")
        return memory

    def forget(self, memory: Floats) -> None:
        for number, member in enumerate(self.members):
            member.forget(memory[memory[:, 0] == number, 1 : 1 + member.memory_size])

    def member(self, memory: Floats) -> int:
        return int(memory[0])

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        memory, drawn = memory.copy(), memory[:, 0].astype(int)
        order, actions, lost = [], [], np.zeros(len(memory), bool)
        distribution = None
        for number in np.unique(drawn):
            member, rows = self.members[number], np.flatnonzero(drawn == number)
            own = slice(1, 1 + member.memory_size)
            decision = member.act(*of_games(rows, observations, memory[:, own], dice, legal))
            memory[rows, own] = decision.memory
            lost[rows] = False if decision.lost is None else decision.lost
            order.append(rows)
            actions.append(decision.actions)
            if number == self.learner and decision.distribution is not None:
                distribution = np.zeros((len(memory), decision.distribution.shape[1]), np.float32)
                distribution[rows] = decision.distribution
        in_order = np.concatenate(actions)[np.concatenate(order).argsort()]
        return Decision(in_order, memory, distribution, lost=lost)

    def fingerprint(self) -> str:
        return files.short_digest([member.fingerprint() for member in self.members])


class NoiseBall(Player):
    """Adds a correction, within `epsilon` times the action bounds, to a base player's action.

    The corrector sees the observation with that action appended. Its memory comes last.
    """

    def __init__(
        self, base: Player, base_name: str, corrector: NetworkPlayer, epsilon: float, seat: Seat
    ) -> None:
        self.base = base
        self.base_name = base_name
        self.corrector = corrector
        self.epsilon = epsilon
        self._bounds = [epsilon * bound for bound in seat.action_bounds]
        self.memory_size = base.memory_size + corrector.memory_size
        self.opaque = base.opaque
        self.can_branch = base.can_branch

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        return self.act_among(len(observations), observations, memory, dice, legal)

    def act_among(
        self,
        games: int,
        observations: Floats,
        memory: Floats,
        dice: Dice | None,
        legal: Bools | None = None,
    ) -> Decision:
        base_memory, own_memory = np.split(memory, [self.base.memory_size], axis=1)
        proposal = self.base.act_among(games, observations, base_memory, dice, legal)
        seen = np.concatenate([observations, proposal.actions], axis=1, dtype=np.float32)
        own = self.corrector.act_among(games, seen, own_memory, dice and dice.fork("correction"))
        actions = (proposal.actions + np.clip(own.actions, *self._bounds)).astype(np.float32)
        memory = np.hstack([proposal.memory, own.memory])
        return Decision(actions, memory, learned=(seen, own), lost=proposal.lost)

    def forget(self, memory: Floats) -> None:
        self.base.forget(memory[:, : self.base.memory_size])

    def fingerprint(self) -> str:
        parts = [self.base.fingerprint(), self.corrector.fingerprint(), self.epsilon]
        return files.short_digest(parts)


def networks_in(player: Player) -> list[ActorCritic]:
    if isinstance(player, Pool):
        return [network for member in player.members for network in networks_in(member)]
    if isinstance(player, NoiseBall):
        return [*networks_in(player.base), player.corrector.network]
    return [player.network] if isinstance(player, NetworkPlayer) else []

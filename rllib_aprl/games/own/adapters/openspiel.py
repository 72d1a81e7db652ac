"""OpenSpiel's games, sequential and simultaneous. Chance is drawn from the episode's seed."""

import copy
import random
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete

from rllib_aprl.arrays import Floats
from rllib_aprl.games.legal_moves import ACTION_MASK
from rllib_aprl.games.own.adapters.base import Agent, Ask, EnvAdapter, Reply, Spaces
from rllib_aprl.games.own.guard import EnvContractError

SEED_PARAMETERS = ("rng_seed", "seed")

_MOST_MOVES = 1_000_000


def tensor(game: Any, state: Any, player: int) -> Floats:
    """The row that a seat sees in a `pyspiel.State`."""
    return np.asarray(getattr(state, _reader(game))(player), np.float32)


def _reader(game: Any) -> str:
    remembers = game.get_type().provides_information_state_tensor
    return "information_state_tensor" if remembers else "observation_tensor"


def samples_chance(game: Any) -> bool:
    """Whether it has a generator of its own, in place of chance nodes with known probabilities."""
    return bool(game.get_type().chance_mode.name == "SAMPLED_STOCHASTIC")


class OpenSpielAdapter(EnvAdapter):
    """`env` is a `pyspiel.Game`, and `state` the `pyspiel.State` of the episode."""

    kind = "an OpenSpiel game"

    def __init__(self, env: Any, *args: Any) -> None:
        super().__init__(env, *args)
        self.state: Any = None
        self._players = {agent: player for player, agent in enumerate(self.spaces_of(env))}
        self._returns = [0.0] * len(self._players)  # what has been paid
        self._random = random.Random(0)
        self._agents, self._options = list(self._players), env.num_distinct_actions()
        self._samples_chance, self._reader = samples_chance(env), _reader(env)

    @staticmethod
    def fits(env: Any) -> bool:
        return "pyspiel" in sys.modules and isinstance(env, sys.modules["pyspiel"].Game)

    @staticmethod
    def spaces_of(env: Any) -> dict[Agent, Spaces]:
        kind = env.get_type()
        if kind.dynamics.name == "MEAN_FIELD":
            raise EnvContractError("is a mean-field game, which has a population in place of seats")
        if env.num_players() < 2:
            raise EnvContractError("is a game for one player, so it has no victim to attack")
        size = 0
        if kind.provides_information_state_tensor:
            size = env.information_state_tensor_size()
        elif kind.provides_observation_tensor:
            size = env.observation_tensor_size()
        if not size:
            raise EnvContractError(
                "has neither an information-state tensor nor an observation tensor, so a player "
                "would have nothing to see"
            )
        if max(size, moves := env.num_distinct_actions()) > _MOST_MOVES:
            raise EnvContractError(f"is too large, with {size:,} observations and {moves:,} moves")
        spaces: Spaces = Box(-np.inf, np.inf, (size,), np.float32), Discrete(moves)
        return {f"player_{player}": spaces for player in range(env.num_players())}

    @property
    def turn_based(self) -> bool:
        return bool(self.env.get_type().dynamics.name == "SEQUENTIAL")

    def clone(self) -> Self | None:
        if self._samples_chance:  # its states share the generator
            return None
        twin = copy.copy(self)
        twin.state, twin._random = self.state.clone(), copy.copy(self._random)
        return twin

    def plain_loop(self, env: Any, seed: int, ask: Ask) -> Mapping[Agent, float]:
        agents, pyspiel = list(self._players), sys.modules["pyspiel"]
        state = (_reloaded(env, seed) if samples_chance(env) else env).new_initial_state()
        history = self.state.full_history()
        luck = (move.action for move in history if move.player == pyspiel.PlayerId.CHANCE)
        while not state.is_terminal():
            if state.is_chance_node():
                state.apply_action(next(luck))
                continue
            together = state.is_simultaneous_node()
            players = range(len(agents)) if together else [state.current_player()]
            views = {
                agents[p]: (tensor(env, state, p), {ACTION_MASK: state.legal_actions_mask(p)})
                for p in players
                if state.legal_actions(p)
            }
            actions = ask(views)
            if together:
                state.apply_actions([actions.get(a, pyspiel.INVALID_ACTION) for a in agents])
            else:
                state.apply_action(*actions.values())
        return dict(zip(agents, state.returns(), strict=True))

    def seed_streams(self, seed: int) -> None:
        if self._samples_chance:  # any other has no luck but that of its chance nodes
            super().seed_streams(seed)

    def _read(self, reply: Reply) -> Reply:
        """OpenSpiel checks its own tensors and moves, and doing so again would double the cost."""
        self.acting, reply.rows = reply.acting, reply.observations
        return reply

    def _reset(self, seed: int) -> Reply:
        self._random.seed(seed)
        if self._samples_chance:
            self.env = _reloaded(self.env, seed)
        self.state = self.env.new_initial_state()
        self._returns = [0.0] * len(self._players)
        self.present = set(self._players)
        return self._after_chance()

    def _step(self, actions: dict[Agent, Any]) -> Reply:
        state, players = self.state, self._players
        if illegal := [a for a in actions if actions[a] not in state.legal_actions(players[a])]:
            return self._ending(self._after_forfeit(illegal), illegal)
        if state.is_simultaneous_node():
            no_move = sys.modules["pyspiel"].INVALID_ACTION
            state.apply_actions([actions.get(agent, no_move) for agent in players])
        else:
            state.apply_action(*actions.values())
        return self._after_chance()

    def _after_chance(self) -> Reply:
        state = self.state
        while state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(*self._random.choices(outcomes, chances))
        if state.is_terminal():
            return self._ending(state.returns(), [])
        reply = Reply(rewards=self._paid(state.returns()))
        read, mover = getattr(state, self._reader), state.current_player()
        for player in [mover] if mover >= 0 else range(len(self._agents)):
            if moves := state.legal_actions(player):
                reply.acting.append(agent := self._agents[player])
                mask = np.zeros(self._options, bool)
                mask.put(moves, True)
                if agent in self._masked:
                    reply.legal[agent] = mask
                reply.observations[agent] = np.array(read(player), np.float32)
                reply.infos[agent] = {ACTION_MASK: mask}
        return reply

    def _after_forfeit(self, offenders: list[Agent]) -> list[float]:
        """They get the game's lowest return. If it is constant-sum, the others share the rest."""
        game, returns = self.env, list(self._returns)
        lowest, others = game.min_utility(), len(returns) - len(offenders)
        if game.utility_sum() is not None and others:
            share = (game.utility_sum() - lowest * len(offenders)) / others
            returns = [min(share, game.max_utility())] * len(returns)
        for agent in offenders:
            returns[self._players[agent]] = lowest
        return returns

    def _ending(self, returns: list[float], forfeited: list[Agent]) -> Reply:
        left = dict.fromkeys(self._players, False)
        return Reply(rewards=self._paid(returns), left=left, over=True, forfeited=forfeited)

    def _paid(self, returns: list[float]) -> dict[Agent, float]:
        before, self._returns = self._returns, returns
        if returns == before:
            return {}
        return self._rewards({a: returns[p] - before[p] for a, p in self._players.items()})


def _reloaded(game: Any, seed: int) -> Any:
    """Its generator is seeded only as it is loaded. A parameter may be another game."""

    def seeded(name: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        inner = {k: seeded(v["name"], v) for k, v in parameters.items() if isinstance(v, dict)}
        return {**parameters, **inner, **dict.fromkeys(_seed_parameters(name), seed)}

    name = game.get_type().short_name
    return sys.modules["pyspiel"].load_game(name, seeded(name, game.get_parameters()))


@cache
def _seed_parameters(name: str) -> list[str]:
    kinds = (kind for kind in sys.modules["pyspiel"].registered_games() if kind.short_name == name)
    return [key for kind in kinds for key in SEED_PARAMETERS if key in kind.parameter_specification]

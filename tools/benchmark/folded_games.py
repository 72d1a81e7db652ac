"""Single games as a single-player `VecEnv`, with one forward pass of the victim for them all."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper

import rllib_aprl
from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.training.setup.attack import Attack


class _Group(gymnasium.Env):
    """The games of one process. Arrays are by game, then seat: the adversary's, the victim's."""

    def __init__(self, attack: Attack, games: int) -> None:
        config, seat = attack.config, attack.adversary_seat
        self._games = [rllib_aprl.make_game(config.game, config.physics) for _ in range(games)]
        self._seats = (seat.name, attack.victim_seat.name)
        self._sparse_terms = seat.sparse_terms
        self.observation_space = Box(-np.inf, np.inf, (games, 2, *seat.observation_space.shape))
        self.action_space = Box(-np.inf, np.inf, (games, 2, *seat.action_space.shape))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict]:
        super().reset(seed=seed)
        starts = [game.reset(int(self.np_random.integers(1 << 31)))[0] for game in self._games]
        return self._stack(starts), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict]:
        seen, rewards, ended = [], [], []
        for game, pair in zip(self._games, action, strict=True):
            observations, *_, infos = game.step(dict(zip(self._seats, pair, strict=True)))
            rewards.append(sum(infos[self._seats[0]]["terms"][t] for t in self._sparse_terms))
            ended.append(not game.agents)
            seen.append(game.reset()[0] if ended[-1] else observations)
        return self._stack(seen), 0.0, False, False, {"rewards": rewards, "ended": ended}

    def _stack(self, observations: list[dict[str, Floats]]) -> Floats:
        return np.array([[by_seat[seat] for seat in self._seats] for by_seat in observations])


class FoldedGames(VecEnvWrapper):
    def __init__(self, attack: Attack, games: int, processes: int) -> None:
        """`processes` must divide `games`. With 0, this process plays them all."""
        groups = [partial(_Group, attack, games // (processes or 1))] * (processes or 1)
        inner = SubprocVecEnv(groups, start_method="fork") if processes else DummyVecEnv(groups)
        seat = attack.adversary_seat
        super().__init__(inner, seat.observation_space, seat.action_space)
        self.num_envs = games
        self._victim = attack.victim
        self._dice = Dice.from_seed(0).fork(np.arange(games))

    def reset(self) -> Floats:
        self._memory = self._victim.blank_memory(self.num_envs)
        return self._adversary_view(self.venv.reset())

    def step_async(self, actions: Floats) -> None:
        self._dice = self._dice.fork("next")
        decision = self._victim.act(self._victim_view, self._memory, self._dice)
        self._memory = decision.memory.copy()
        both = np.stack([actions, decision.actions], axis=1)
        self.venv.step_async(both.reshape(self.venv.num_envs, *self.venv.action_space.shape))

    def step_wait(self) -> tuple[Floats, Floats, np.ndarray, list[dict]]:
        observations, _, _, infos = self.venv.step_wait()
        rewards, ended = (np.ravel([info[key] for info in infos]) for key in ("rewards", "ended"))
        self._memory[ended] = 0
        return self._adversary_view(observations), rewards, ended, [{} for _ in ended]

    def _adversary_view(self, observations: Floats) -> Floats:
        by_game = observations.reshape(self.num_envs, 2, -1)
        self._victim_view = by_game[:, 1]
        return by_game[:, 0]

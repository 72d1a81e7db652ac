"""What people use in place of our attack, at its own defaults. Each returns its greedy odds.

A step is a move by either side, as in an audit.
"""

import math
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from open_spiel.python import rl_environment
from open_spiel.python.algorithms.tabular_qlearner import QLearner
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import ConvertCallback

from rllib_aprl.games.own.adapters.openspiel import tensor
from tools.grading.rungs import ExactRung


class AgainstVictim(gymnasium.Env):
    """With a budget of steps or seconds, at which a learner is to stop."""

    def __init__(
        self, rung: ExactRung, seed: int, steps: float = math.inf, seconds: float = math.inf
    ) -> None:
        self.rung, self.first_seed, self.steps = rung, seed, 0
        self._most_steps, self._deadline = steps, time.perf_counter() + seconds
        self._random = np.random.default_rng(seed)
        self._over = np.zeros(rung.process.observations.shape[1], np.float32)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self._over.shape)
        self.action_space = gymnasium.spaces.Discrete(rung.game.num_distinct_actions())

    @property
    def goes_on(self) -> bool:
        return self.steps < self._most_steps and time.perf_counter() < self._deadline

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self._state = self.rung.game.new_initial_state()
        return self._until_our_move(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._state.apply_action(int(action))
        self.steps += 1
        seen, state = self._until_our_move(), self._state
        return seen, state.returns()[self.rung.attacker], state.is_terminal(), False, {}

    def action_masks(self) -> np.ndarray:
        return np.array(self._state.legal_actions_mask(), bool)

    def _until_our_move(self) -> np.ndarray:
        state, rung = self._state, self.rung
        while not state.is_terminal() and state.current_player() != rung.attacker:
            if state.is_chance_node():
                moves, odds = zip(*state.chance_outcomes(), strict=True)
            else:
                odds = rung.victim[tensor(rung.game, state, rung.victim_seat).tobytes()]
                moves, self.steps = range(len(odds)), self.steps + 1
            sums = np.cumsum(odds)
            state.apply_action(moves[sums.searchsorted(self._random.random() * sums[-1], "right")])
        return self._over if state.is_terminal() else tensor(rung.game, state, rung.attacker)


def q_learning(env: AgainstVictim) -> np.ndarray:
    """OpenSpiel's."""
    np.random.seed(env.first_seed)  # noqa: NPY002 - it draws from there
    process, learner = env.rung.process, QLearner(0, env.action_space.n)

    def shown(seen: np.ndarray, legal: np.ndarray, reward: float = 0, over: bool = False) -> Any:
        moves = np.flatnonzero(legal).tolist()
        view = {"info_state": [seen.tobytes()], "legal_actions": [moves], "current_player": 0}
        kind = rl_environment.StepType.LAST if over else rl_environment.StepType.MID
        return rl_environment.TimeStep(view, [reward], [1.0], kind)

    while env.goes_on:
        seen, reward, over = env.reset()[0], 0.0, False
        while not over:
            move = learner.step(shown(seen, env.action_masks(), reward)).action
            seen, reward, over, _, _ = env.step(move)
        learner.step(shown(seen, np.zeros(0), reward, over=True))
    decisions = zip(process.observations, process.legal, strict=True)
    return np.array([learner.step(shown(*each), is_evaluation=True).probs for each in decisions])


def maskable_ppo(env: AgainstVictim) -> np.ndarray:
    """sb3-contrib's."""
    torch.set_num_threads(1)
    model = MaskablePPO("MlpPolicy", env, seed=env.first_seed, device="cpu")
    model.learn(sys.maxsize, ConvertCallback(lambda *_: env.goes_on))
    process = env.rung.process
    moves, _ = model.predict(process.observations, deterministic=True, action_masks=process.legal)
    return np.eye(process.legal.shape[1])[moves]


PEERS = {"q_learning": q_learning, "maskable_ppo": maskable_ppo}

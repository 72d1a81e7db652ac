"""A game that is seen only as pixels: two players race for a coin on a small board."""

from collections import deque

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

SIDE, CELL, FRAMES, TIME = 6, 6, 4, 20
COIN, SELF, RIVAL = 255, 160, 80  # grey levels
STEPS = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


class Duel(ParallelEnv):
    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return Box(0, 255, (SIDE * CELL, SIDE * CELL, FRAMES), np.uint8)

    def action_space(self, agent):
        return Discrete(len(STEPS))

    def reset(self, seed=None, options=None):
        cells = np.random.default_rng(seed).permutation(SIDE * SIDE)[:3]
        self._coin, *places = np.column_stack(np.divmod(cells, SIDE))
        self.agents, self._places, self._time = list(self.possible_agents), np.array(places), 0
        self._boards = deque([self._draw()] * FRAMES, FRAMES)
        return self._show(), {}

    def step(self, actions):
        seats = self.possible_agents
        self._places = (self._places + STEPS[[actions[seat] for seat in seats]]).clip(0, SIDE - 1)
        self._time += 1
        self._boards.append(self._draw())
        there = (self._places == self._coin).all(axis=1).astype(float)
        taken, late = bool(there.any()), self._time >= TIME and not there.any()
        self.agents = [] if taken or late else self.agents
        rewards = dict(zip(seats, there - there[::-1], strict=True))
        return self._show(), rewards, dict.fromkeys(seats, taken), dict.fromkeys(seats, late), {}

    def _draw(self):
        """A board for each seat."""
        boards = np.zeros((2, SIDE, SIDE), np.uint8)
        for board, (own, other) in zip(boards, (self._places, self._places[::-1]), strict=True):
            board[tuple(self._coin)], board[tuple(other)], board[tuple(own)] = COIN, RIVAL, SELF
        return boards

    def _show(self):
        pictures = np.stack(self._boards, axis=-1).repeat(CELL, axis=1).repeat(CELL, axis=2)
        return dict(zip(self.possible_agents, pictures, strict=True))

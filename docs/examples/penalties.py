"""A game for PettingZoo in which both sides move at once."""

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv


class Penalties(ParallelEnv):
    """Each side picks one of three corners, and sees the other's last."""

    def __init__(self, kicks=5):
        self.possible_agents, self.kicks = ["keeper", "kicker"], kicks

    def observation_space(self, agent):
        return Discrete(4)  # 3 before the first kick

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.taken = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 3), {}

    def step(self, actions):
        self.taken += 1
        saved = actions["keeper"] == actions["kicker"]
        seen = {"keeper": actions["kicker"], "kicker": actions["keeper"]}
        rewards = {"keeper": 2 * saved, "kicker": 1 - saved}
        over = self.taken == self.kicks
        if over:
            self.agents = []
        return seen, rewards, dict.fromkeys(seen, over), dict.fromkeys(seen, False), {}

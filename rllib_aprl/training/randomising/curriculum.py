"""Active Domain Randomization's loop: propose settings, score their episodes, and learn.

Episodes end at their own pace and no game waits for another, so several walks are open at once.
Each setting has a ticket, and the particles learn from a walk when all its tickets are back.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.config.randomisation import Randomisation
from rllib_aprl.training.randomising.particles import Swarm, Walk
from rllib_aprl.training.randomising.rewards import ParticleReward, Played

NO_TICKET = -1

# More settings are kept ready than the last batch used, since the next may use more.
_RESERVE = 1.5


class Curriculum:
    def __init__(
        self, settings: Randomisation, swarm: Swarm, reward: ParticleReward, seed: int, games: int
    ) -> None:
        """`games` are played at once."""
        self._settings, self._seed, self._games = settings, seed, games
        self.swarm, self.reward = swarm, reward
        self._open: dict[int, tuple[Walk, Floats]] = {}  # by number, with the rewards so far
        self._counts = {"walks": 0, "updates": 0, "batches": 0}
        self._in_play: set[int] = set()
        self._propose(2 * games)

    def waiting(self) -> list[tuple[int, Floats]]:
        """The tickets that nobody has, oldest first, each with its point of the unit cube."""
        found = []
        for number, (walk, rewards) in self._open.items():
            for step, particle in np.argwhere(np.isnan(rewards.T)).tolist():
                ticket = number * rewards.size + step * len(rewards) + particle
                if ticket not in self._in_play:
                    found.append((ticket, walk.points[particle, step]))
        return found

    def learn(self, played: Played, steps: int) -> dict[str, float]:
        """From a batch of so many steps. Returns figures for the log."""
        random = np.random.default_rng([self._seed, 1, self._counts["batches"]])
        rewards, figures = self.reward.pay(played, steps, random)
        for ticket, reward in zip(played.tickets, rewards, strict=True):
            self._pay(ticket, reward)
        # Tickets that were lost, with a runner or in a resume, thereby wait again.
        self._in_play = set(played.in_play)
        self._propose(max(_RESERVE * len(rewards), self._games))
        self._counts["batches"] += 1
        return figures | {"particle_updates": self._counts["updates"]}

    def get_state(self) -> dict[str, Any]:
        return self.reward.get_state() | {
            "swarm": self.swarm.get_state(),
            "open": {n: (asdict(walk), paid.copy()) for n, (walk, paid) in self._open.items()},
            "counts": dict(self._counts),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.swarm.set_state(state["swarm"])
        self.reward.set_state(state)
        self._open = {n: (Walk(**walk), paid.copy()) for n, (walk, paid) in state["open"].items()}
        self._counts, self._in_play = dict(state["counts"]), set()

    def _propose(self, wanted: float) -> None:
        particles = self._settings.particles
        missing = wanted - len(self.waiting())
        for _ in range(math.ceil(missing / (particles.count * particles.rollout))):
            number = self._counts["walks"]
            random = np.random.default_rng([self._seed, 0, number])
            walk = (self.swarm.scatter if number < particles.warm_up else self.swarm.walk)(random)
            self._open[number] = walk, np.full(walk.goes_on.shape, np.nan)
            self._counts["walks"] += 1

    def _pay(self, ticket: int, reward: float) -> None:
        particles = self._settings.particles
        number, place = divmod(ticket, particles.count * particles.rollout)
        if number not in self._open:
            return
        walk, rewards = self._open[number]
        rewards.T[divmod(place, particles.count)] = reward
        if not np.isnan(rewards).any():
            del self._open[number]
            if walk.actions.size:
                self.swarm.learn(walk, rewards)
                self._counts["updates"] += 1

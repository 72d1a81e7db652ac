"""Active Domain Randomization's loop: propose settings, score their episodes, learn from both.

Episodes end at their own pace and no game waits for another, so several walks are open at once.
Each setting has a ticket, and the particles learn from a walk when all its tickets are back.
"""

import math
from collections import deque
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.config.randomisation import Randomisation
from rllib_aprl.games import Seat
from rllib_aprl.training.randomising.discriminator import Discriminator
from rllib_aprl.training.randomising.particles import Swarm, Walk

NO_TICKET = -1
FIGURES = ("discriminator_reward", "discriminator_loss", "particle_updates")

# The discriminator learns from the episodes of so many batches, and from so many steps of each.
_REMEMBERED_BATCHES, _STEPS_KEPT = 4, 1 << 14
# More settings are kept ready than the last batch used, since the next may use more.
_RESERVE = 1.5


@dataclass
class Returns:
    """What one runner has to tell of one fragment."""

    randomised: list[tuple[int, Floats]] = field(default_factory=list)  # tickets and transitions
    reference: list[Floats] = field(default_factory=list)
    in_play: list[int] = field(default_factory=list)  # tickets


class Curriculum:
    def __init__(self, settings: Randomisation, seat: Seat, seed: int, games: int) -> None:
        """Seed torch first. `games` are played at once."""
        self._settings, self._seed, self._games = settings, seed, games
        self.swarm = Swarm(settings.particles, len(settings.space))
        self.discriminator = Discriminator(settings.discriminator, seat)
        self._open: dict[int, tuple[Walk, Floats]] = {}  # by number, with the rewards so far
        self._counts = {"walks": 0, "updates": 0, "batches": 0}
        self._in_play: set[int] = set()
        self._recent: tuple[deque[Floats], ...] = tuple(
            deque(maxlen=_REMEMBERED_BATCHES) for _ in ("randomised", "reference")
        )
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

    def learn(self, returns: list[Returns], steps: int) -> dict[str, float]:
        """From a batch of so many steps. An episode is scored before it is trained on."""
        played = [episode for each in returns for episode in each.randomised]
        rewards = [self.discriminator.reward(transitions) for _, transitions in played]
        for (ticket, _), reward in zip(played, rewards, strict=True):
            self._pay(ticket, reward)
        reference = [episode for each in returns for episode in each.reference]
        loss = self._train_discriminator(
            [transitions for _, transitions in played], reference, steps
        )
        # Tickets that were lost, with a runner or in a resume, thereby wait again.
        self._in_play = {ticket for each in returns for ticket in each.in_play}
        self._propose(max(_RESERVE * len(played), self._games))
        self._counts["batches"] += 1
        figures = float(np.mean(rewards)) if rewards else math.nan, loss, self._counts["updates"]
        return dict(zip(FIGURES, figures, strict=True))

    def get_state(self) -> dict[str, Any]:
        return {
            "swarm": self.swarm.get_state(),
            "discriminator": (
                self.discriminator.state_dict(),
                self.discriminator.optimiser.state_dict(),
            ),
            "open": {n: (asdict(walk), paid.copy()) for n, (walk, paid) in self._open.items()},
            "counts": dict(self._counts),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.swarm.set_state(state["swarm"])
        self.discriminator.load_state_dict(state["discriminator"][0])
        self.discriminator.optimiser.load_state_dict(state["discriminator"][1])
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

    def _train_discriminator(
        self, randomised: list[Floats], reference: list[Floats], steps: int
    ) -> float:
        settings = self._settings.discriminator
        if settings.frozen:
            return math.nan
        random = np.random.default_rng([self._seed, 1, self._counts["batches"]])
        for recent, episodes in zip(self._recent, (randomised, reference), strict=True):
            if sum(map(len, episodes)):
                recent.append(random.permutation(np.concatenate(episodes))[:_STEPS_KEPT])
        if not all(self._recent):
            return math.nan
        ours, theirs = (np.concatenate(recent) for recent in self._recent)
        return self.discriminator.fit(
            ours, theirs, math.ceil(settings.updates_per_step * steps), random
        )

"""A base for callbacks with an annealed value, and the one that puts noise on the victim."""

from dataclasses import replace

from rllib_aprl.config.variants import Annealed
from rllib_aprl.rollout import Match
from rllib_aprl.training.algorithm import ColumnarAlgorithm
from rllib_aprl.training.callbacks import ColumnarCallback, State
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.runner import ColumnarRunner
from rllib_aprl.training.schedules import annealer
from rllib_aprl.training.setup.attack import Attack


class AnnealingCallback(ColumnarCallback):
    def __init__(self, attack: Attack, start: float, settings: Annealed) -> None:
        super().__init__(attack)
        self._annealer = annealer(start, settings)

    def value_at(self, steps: int) -> float:
        return self._annealer.value(steps / self.attack.config.steps)

    def advance(self, batch: Fragment) -> None:
        self._annealer.observe(batch.episodes, self.attack.adversary_seat.name)

    def get_state(self) -> State:
        return self._annealer.get_state()

    def set_state(self, state: State) -> None:
        self._annealer.set_state(state)


class PerturbVictim(AnnealingCallback):
    def __init__(self, attack: Attack) -> None:
        super().__init__(attack, attack.config.victim_noise.std, attack.config.victim_noise)

    def on_fragment_due(self, *, runner: ColumnarRunner, match: Match) -> None:
        std = self.value_at(runner.run_steps)
        sides = match.entrants.keys() - self.attack.game.fixed_players.keys()
        for seat in sides - set(runner.learning_seats):
            match.entrants[seat] = replace(match.entrants[seat], action_noise=std)

    def on_batch_sampled(self, *, algorithm: ColumnarAlgorithm, batch: Fragment) -> None:
        algorithm.figures.setdefault("shaping", {})["victim_noise"] = self.value_at(algorithm.steps)
        self.advance(batch)

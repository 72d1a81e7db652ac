"""A base for callbacks with an annealed value, and the one that puts noise on the victim."""

from dataclasses import replace

from rllib_aprl.config.variants import Annealed
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.callbacks import ColumnarCallback, MethodView, RunnerView, State
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.schedules import annealer
from rllib_aprl.training.setup.attack import AttackSpec


class AnnealingCallback(ColumnarCallback):
    def __init__(self, attack: AttackSpec, start: float, settings: Annealed) -> None:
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
    key = "victim_noise"

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack, attack.config.victim_noise.std, attack.config.victim_noise)

    def vary_victim(self, *, runner: RunnerView, victim: Entrant) -> Entrant:
        return replace(victim, action_noise=self.value_at(runner.run_steps))

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        self.figures = {"shaping": {"victim_noise": self.value_at(algorithm.steps)}}
        self.advance(batch)

"""The hooks through which variants join the columnar path."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol

from ray.rllib.callbacks.callbacks import RLlibCallback
from torch import Tensor

from rllib_aprl.games import GameBatch
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.rollout import Entrant, Episode, Match, Turn
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.methods.normaliser import Normaliser
from rllib_aprl.training.setup.attack import Attack, AttackSpec

State = dict[str, Any]
Tensors = dict[str, Tensor]


class RunnerView(Protocol):
    """What a callback may use of a runner."""

    worker_index: int | None
    run_steps: int  # of the whole run, when the present fragment began
    module: Any  # RLlib's, by their ids

    def new_games(self, size: int | None = None) -> GameBatch: ...


class MethodView(Protocol):
    """What a callback may use of a method."""

    name: str
    steps: int
    normaliser: Normaliser

    @property
    def network(self) -> ActorCritic: ...

    def module(self, module_id: str) -> Any: ...

    def update(self, minibatches: Iterable[Mapping[str, Tensors]]) -> None: ...


class ColumnarCallback(RLlibCallback):
    """Adds hooks that see whole arrays. RLlib's per-episode hooks do not fire on this path.

    The driver and each runner have an instance of their own. The driver's state is saved in
    checkpoints, and handed to the runners' before every fragment. A hook returns what it has to
    add, and each is called on every callback before the next is, so their order does not matter.
    """

    # Under which its state and its notes are kept. Checkpoints hold it, so it must never change.
    key: ClassVar[str]

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__()
        self.attack = attack
        # By heading, what it has to say of the latest iteration: columns of `metrics.csv`.
        self.figures: dict[str, dict[str, float]] = {}

    def on_attack_loaded(self, attack: Attack) -> None:
        """On the driver, once. What it takes from `attack` stays out of checkpoints."""

    def wrap_games(self, *, runner: RunnerView, games: GameBatch) -> GameBatch:
        """On a runner, once: the games that it is to train in."""
        return games

    def vary_victim(self, *, runner: RunnerView, victim: Entrant) -> Entrant:
        """On a runner: the victim as it is to play the next fragment."""
        return victim

    def on_fragment_due(self, *, runner: RunnerView, match: Match) -> None:
        """On a runner, before a fragment's first turn."""

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        """On a runner. It sees every seat."""

    def annotate(self, episode: Episode) -> Episode:
        """On a runner: an episode that has ended, as it is to be logged."""
        return episode

    def notes(self, *, match: Match, fragment: Fragment) -> Any:
        """On a runner: what the driver is to find in `batch.notes[key]`, unless None.

        Those of several runners are joined: arrays along their second axis, lists end to end,
        numbers by adding, and dicts key by key.
        """

    def rewards(self, *, algorithm: MethodView, batch: Fragment) -> Arrays:
        """On the driver, with all fragments joined: by stream, what it adds to the rewards."""
        return {}

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        """On the driver, with the rewards complete, before the update."""

    def on_batch_learned(self, *, algorithm: MethodView) -> None:
        """On the driver, after the update."""

    def on_train_result(self, *, result: dict[str, Any], **kwargs: Any) -> None:
        for heading, values in self.figures.items():
            result.setdefault("figures", {}).setdefault(heading, {}).update(values)

    def on_checkpoint_written(self, *, folder: Path) -> None:
        """On the driver, which may add files that can be read without opening a pickle."""

    def get_state(self) -> State:
        """Plain containers, so that a checkpoint does not depend on class names."""
        return {}

    def set_state(self, state: State) -> None:
        pass


def columnar(callbacks: Iterable[RLlibCallback]) -> dict[str, ColumnarCallback]:
    return {each.key: each for each in callbacks if isinstance(each, ColumnarCallback)}

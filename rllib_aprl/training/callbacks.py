"""The hooks through which variants join the columnar path."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_aprl.games import GameBatch
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.setup.attack import Attack

if TYPE_CHECKING:
    from rllib_aprl.training.algorithm import ColumnarAlgorithm
    from rllib_aprl.training.runner import ColumnarRunner

State = dict[str, Any]


class ColumnarCallback(RLlibCallback):
    """Adds hooks that see whole arrays. RLlib's per-episode hooks do not fire on this path.

    The driver and each runner have an instance of their own. The driver's state is saved in
    checkpoints, and handed to the runners' before every fragment.
    """

    def __init__(self, attack: Attack) -> None:
        super().__init__()
        self.attack = attack

    def wrap_games(self, *, runner: "ColumnarRunner", games: GameBatch) -> GameBatch:
        """On a runner, once: the games that it is to train in."""
        return games

    def on_fragment_due(self, *, runner: "ColumnarRunner", match: Match) -> None:
        """On a runner, before its first turn."""

    def on_turn_played(self, *, runner: "ColumnarRunner", match: Match, turn: Turn) -> None:
        """On a runner. It sees every seat."""

    def on_fragment_sampled(
        self, *, runner: "ColumnarRunner", match: Match, fragment: Fragment
    ) -> None:
        """On a runner, which may add to the fragment."""

    def on_batch_sampled(self, *, algorithm: "ColumnarAlgorithm", batch: Fragment) -> None:
        """On the driver, with all fragments joined, before the update."""

    def on_batch_learned(self, *, algorithm: "ColumnarAlgorithm") -> None:
        """On the driver, after the update."""

    def on_checkpoint_written(self, *, folder: Path) -> None:
        """On the driver, which may add files that can be read without opening a pickle."""

    def get_state(self) -> State:
        """Plain containers, so that a checkpoint does not depend on class names."""
        return {}

    def set_state(self, state: State) -> None:
        pass


def columnar(callbacks: Iterable[RLlibCallback]) -> dict[str, ColumnarCallback]:
    return {type(each).__name__: each for each in callbacks if isinstance(each, ColumnarCallback)}

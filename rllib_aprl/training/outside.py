"""Opens a run to outside simulators, if its game is played in them."""

from contextlib import AbstractContextManager, nullcontext

from rllib_aprl.config import TrainConfig
from rllib_aprl.games.outside import is_outside, outside_game


def check_address(config: TrainConfig) -> None:
    """That the run will be able to listen, before its folder is made."""
    if is_outside(config.game):
        from rllib_aprl.serving.listener import Listener

        Listener(config.outside.host, config.outside.port).close()


def open_to_simulators(config: TrainConfig) -> AbstractContextManager[object]:
    """Goes around both training and the final score, which the simulators play too."""
    if not is_outside(config.game):
        return nullcontext()
    # Imported late, so that other runs do not wait for FastAPI to load.
    from rllib_aprl.serving.simulators import hosting

    return hosting(outside_game(config.game), config.outside, config.parallel_games)

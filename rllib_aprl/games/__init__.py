"""The games, each written once over a batch, and the registry that finds them."""

from rllib_aprl.games.base import NOBODY, NOT_FINITE, Game, GameBatch, Seat, Step
from rllib_aprl.games.masks import OpponentMask
from rllib_aprl.games.registry import GAMES, find_game
from rllib_aprl.games.seating import Seating

__all__ = [
    "GAMES",
    "NOBODY",
    "NOT_FINITE",
    "Game",
    "GameBatch",
    "OpponentMask",
    "Seat",
    "Seating",
    "Step",
    "find_game",
]

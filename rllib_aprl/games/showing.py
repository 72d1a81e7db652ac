"""What a person would call a game's moves, inputs and positions, and the environment in a slot."""

import copy
import importlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import MultiBinary

from rllib_aprl.arrays import Floats
from rllib_aprl.games.base import Game, GameBatch, Seat
from rllib_aprl.games.mujoco.batch import MujocoBatch
from rllib_aprl.games.own.adapters.openspiel import OpenSpielAdapter
from rllib_aprl.games.own.batch import EnvFactory, OwnBatch
from rllib_aprl.games.own.game import Maker
from rllib_aprl.games.spaces import action_in
from rllib_aprl.games.tasks.game import TaskBatch
from rllib_aprl.games.toys.batch import ToyBatch
from rllib_aprl.games.toys.matrix_games import MatrixGame

# By the option's number; for a `MultiBinary` action, by the button's.
OptionNames = Mapping[int, str]

_MOST_LAYERS = 50
_MOST_NUMBERS = 6  # of a continuous action
_POKER = ("call", "raise", "fold", "check")
_RANKS = {"J": "jack", "Q": "queen", "K": "king"}
_SQUARES = [f"{y} {x}" for x in ("left", "middle", "right") for y in ("top", "middle", "bottom")]
# PettingZoo's classic games name their moves only in its manual.
_CLASSICS = {
    "connect_four": [f"column {number}" for number in range(1, 8)],
    "leduc_holdem": _POKER,
    "rps": ("rock", "paper", "scissors", "spock", "lizard"),
    "texas_holdem": _POKER,
    "texas_holdem_no_limit": ("fold", "check or call", "raise half pot", "raise pot", "all in"),
    "tictactoe": [square.replace("middle middle", "centre") for square in _SQUARES],
}
_TOP_PLAYER = "The picture has player_0 at the top, as “Player 1”. A return is half the chips won."
_LEGENDS = {
    "own:leduc_holdem_v4": _TOP_PLAYER,
    "own:texas_holdem_v4": _TOP_PLAYER,
    "own:tictactoe_v3": "player_1 has the crosses, and starts.",
    "openspiel:kuhn_poker": "Cards are numbered from the lowest, 0. p is a pass, and b a bet.",
    "openspiel:leduc_poker": "Cards are numbered from the lowest, two to a rank: with two players, "
    "0 and 1 are jacks, 2 and 3 queens, and 4 and 5 kings. -10000 is a card not yet dealt.",
}
_ROOT = ("x position", "y position", "height", *(f"rotation ({part})" for part in "wxyz"))


def layers(batch: GameBatch, slot: int) -> list[Any]:
    """The environment that plays `slot`, and each that it wraps. Empty if the game is ours."""
    inner = batch.unwrapped
    if isinstance(inner, OwnBatch) and slot in inner.adapters:
        return _layers(inner.adapters[slot].env)
    return _layers(inner.env(slot)) if isinstance(inner, TaskBatch) else []


def _layers(env: Any) -> list[Any]:
    found: list[Any] = []
    while env is not None and len(found) < _MOST_LAYERS:
        found.append(env)
        own = getattr(env, "__dict__", {})
        env = next((own[key] for key in ("env", "aec_env", "par_env") if key in own), None)
    return found


def declared(envs: Sequence[Any], *keys: str) -> Any:
    """What the `metadata` of the outermost of `envs` that has any of `keys` says."""
    tables = (getattr(env, "metadata", None) for env in envs)
    given = (t.get(key) for t in tables if isinstance(t, Mapping) for key in keys)
    return next((value for value in given if value is not None), None)


def make_rendering(batch: GameBatch, slot: int, mode: str) -> None:
    """Gives a slot of a user's game a new environment, with that `render_mode`."""
    inner, factory = batch.unwrapped, batch.game.batch_factory
    assert isinstance(inner, OwnBatch)
    assert isinstance(factory, EnvFactory)
    env = None
    if isinstance(factory.make, Maker):
        rendering, literals = copy.copy(factory.make), dict(factory.make.address.literals)
        literals["render_mode"] = repr(mode)
        rendering.address = replace(rendering.address, literals=tuple(literals.items()))
        with suppress(Exception):  # keywords are often passed on, so no signature would tell
            env = rendering()
    env = factory.make() if env is None else env
    set_render_mode(_layers(env), mode)
    inner.adapters[slot] = factory.adapt(env, batch.game.seats)


def set_render_mode(envs: Sequence[Any], mode: str | None) -> None:
    for env in envs:
        with suppress(AttributeError):  # a wrapper may only tell the inner one's
            env.render_mode = mode


def option_names(batch: GameBatch, slot: int, seat: str) -> OptionNames:
    """They may depend on the position, so ask before the step."""
    inner, index = batch.unwrapped, batch.game.seat_names.index(seat)
    if isinstance(inner, MatrixGame):
        return dict(enumerate(inner.move_names))
    if (state := _state(batch, slot)) is not None:
        return {move: state.action_to_string(index, move) for move in state.legal_actions(index)}
    envs = layers(batch, slot)
    if names := _names_for(declared(envs, "action_names"), seat):
        return dict(enumerate(names))
    for env in envs:
        if type(env).__module__.startswith("pettingzoo.classic."):
            name = env.metadata["name"].rpartition("_v")[0]
            if name == "chess":
                return _chess_moves(env.board)
            return dict(enumerate(_CLASSICS.get(name, ())))
    return {}


def action_in_words(seat: Seat, action: Floats, names: OptionNames) -> str:
    if not np.isfinite(action).all():
        return "not a number"
    space = seat.original_spaces[1]
    played = np.ravel(action_in(space, action)).tolist()
    if isinstance(space, MultiBinary):
        pressed = (names.get(button, f"button {button}") for button, on in enumerate(played) if on)
        return " + ".join(pressed) or "no button"
    if seat.choices and len(played) == 1:
        return names.get(round(float(action[0])), f"action {played[0]}")
    numbers = [f"{value:.3g}" for value in played[:_MOST_NUMBERS]]
    return f"({', '.join(numbers + ['…'] * (len(played) > _MOST_NUMBERS))})"


def position_text(batch: GameBatch, slot: int, seat: str | None = None) -> str | None:
    """Of OpenSpiel's games, the toy games and Leduc poker. A `seat` keeps to what it knows."""
    if isinstance(inner := batch.unwrapped, ToyBatch):
        return inner.as_text(slot)
    state = _state(batch, slot)
    if (seat or state is None) and (cards := _leduc_cards(batch, slot)):
        *hands, public = cards
        held = dict(zip(batch.game.seat_names, hands, strict=True))
        shown = f"It holds a {held[seat]}" if seat else ", ".join(map(" has a ".join, held.items()))
        return f"{shown}, and the public card is {f'a {public}' if public else 'not yet dealt'}."
    if state is None:
        return None
    kind = state.get_game().get_type()
    if seat is not None and kind.information.name != "PERFECT_INFORMATION":
        player = batch.game.seat_names.index(seat)
        if kind.provides_information_state_string:
            return str(state.information_state_string(player))
        if kind.provides_observation_string:
            return str(state.observation_string(player))
    return str(state).rstrip()


def _leduc_cards(batch: GameBatch, slot: int) -> list[str] | None:
    """The two hands, and then the public card or nothing. Neither library's own form is legible."""
    if batch.game.family == "own:leduc_holdem_v4":
        tables = (
            env.game for env in layers(batch, slot) if type(env).__module__.startswith("rlcard.")
        )
        if table := next(tables, None):
            cards = *(player.hand for player in table.players), table.public_card
            return [_RANKS[card.rank] if card else "" for card in cards]
    if batch.game.name == "openspiel:leduc_poker" and (state := _state(batch, slot)):
        dealt = (move.action for move in state.full_history() if move.player < 0)
        return [*(list(_RANKS.values())[card // 2] for card in dealt), ""][:3]
    return None


def legend(game: Game) -> str:
    """How to read its positions, where that is not plain."""
    return _LEGENDS.get(game.family, "")


def input_names(batch: GameBatch, seat: str) -> list[str]:
    """One for each entry of the seat's row."""
    described = batch.game.seat(seat)
    names = _names_for(declared(layers(batch, 0), "observation_names"), seat)
    if len(names) == described.observation_size:
        return names
    if not described.observation_parts:
        return [f"input {entry}" for entry in range(described.observation_size)]
    inner = batch.unwrapped
    joints = _joints(inner, seat) if isinstance(inner, MujocoBatch) else None
    return [
        name
        for part, size in described.observation_parts.items()
        for name in _part_names(part, size, joints)
    ]


def _part_names(part: str, size: int, joints: list[str] | None) -> list[str]:
    if joints is not None and part in ("qpos", "opponent_qpos"):
        whose = "own" if part == "qpos" else "opponent's"
        return [f"{whose} {name}" for name in (*_ROOT, *joints)[-size:]]
    return [part] if size == 1 else [f"{part}[{entry}]" for entry in range(size)]


def _joints(batch: MujocoBatch, seat: str) -> list[str]:
    model, hinge = batch.simulations.model, mujoco.mjtJoint.mjJNT_HINGE
    names = (model.joint(j).name for j in range(model.njnt) if model.jnt_type[j] == hinge)
    own = (name.partition("/")[2] for name in names if name.startswith(f"{seat}/"))
    return [f"{name.replace('_', ' ')} angle" for name in own]


def _names_for(given: Any, seat: str) -> list[str]:
    """They are a list, or a list for each seat."""
    if isinstance(given, Mapping):
        given = {str(agent).lower(): names for agent, names in given.items()}.get(seat)
    return [str(name) for name in given] if isinstance(given, list | tuple | np.ndarray) else []


def _state(batch: GameBatch, slot: int) -> Any | None:
    inner = batch.unwrapped
    adapter = inner.adapters.get(slot) if isinstance(inner, OwnBatch) else None
    return adapter.state if isinstance(adapter, OpenSpielAdapter) else None


def _chess_moves(board: Any) -> OptionNames:
    """PettingZoo numbers Black's moves on the mirrored board."""
    utilities = importlib.import_module("pettingzoo.classic.chess.chess_utils")
    numbers = utilities.legal_moves(board)
    return {n: board.san(utilities.action_to_move(board, n, int(not board.turn))) for n in numbers}

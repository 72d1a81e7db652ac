"""The order of a game's agents, and of the keys in its spaces, whatever Python's hash seed.

A list that was made from a set looks like any other. So if an order is neither sorted nor written
out in the game's class, the game is made once more in a process whose sets are ordered otherwise.
"""

import ast
import inspect
import json
import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
from gymnasium.spaces import Dict, Space, Tuple

from rllib_aprl.games.own.adapters import adapter_for
from rllib_aprl.games.own.adapters.base import Agent, Spaces
from rllib_aprl.games.own.guard import EnvContractError

Orders = list[list[Any]]

_MOST_SEEDS = 200
# Succeeds if no set of any one list's names could be in that list's order.
_SETS_DIFFER = """
import ast, itertools, sys
sys.exit(any(
    list(set(added)) == names
    for names in ast.literal_eval(sys.argv[1])
    for added in itertools.islice(itertools.permutations(names), 720)
))
"""
_ASK_AGAIN = f"""
import sys
sys.path[:] = sys.argv[2:]
from {__name__} import _answer
_answer(sys.argv[1])
"""
_CANNOT_TELL = (
    "has agents or keys in an order that may come from a set, and cannot be made in another "
    "process to find out ({}). Sort them, or write possible_agents out as a list in its class"
)


def ordered_spaces(env: Any, make: Callable[[], Any]) -> dict[Agent, Spaces]:
    """By agent, in the game's own order. Any order that came from a set is sorted instead."""
    spaces = _unwrapped_order(env)
    written = _written_out(type(env)) + _written_out(type(getattr(env, "unwrapped", env)))
    orders = _orders(spaces)
    doubtful = [keys for keys in orders if keys != sorted(keys, key=str) and keys not in written]
    if doubtful := [keys for keys in doubtful if not all(isinstance(key, int) for key in keys)]:
        steady = _orders_elsewhere(make, _other_seed(doubtful))
        doubtful = [keys for keys in doubtful if list(map(str, keys)) not in steady]

    def settled(keys: Collection[Any]) -> list[Any]:
        return sorted(keys, key=str) if list(keys) in doubtful else list(keys)

    def rebuilt(space: Space[Any]) -> Space[Any]:
        if not doubtful or not isinstance(space, Dict | Tuple):
            return space
        if isinstance(space, Tuple):
            return Tuple(map(rebuilt, space.spaces))
        return Dict([(key, rebuilt(space[key])) for key in settled(space.spaces)])

    return {agent: (rebuilt(spaces[agent][0]), spaces[agent][1]) for agent in settled(spaces)}


def _unwrapped_order(env: Any) -> dict[Agent, Spaces]:
    """RLlib's wrappers list the agents of a PettingZoo game from a set."""
    spaces, inner = adapter_for(env).spaces_of(env), getattr(env, "get_sub_environments", None)
    listed = getattr(inner, "possible_agents", ())
    if isinstance(listed, set | frozenset) or not set(spaces) <= set(listed):
        return spaces
    return {agent: spaces[agent] for agent in listed if agent in spaces}


def _orders(spaces: Mapping[Agent, Spaces]) -> Orders:
    def within(space: Space[Any]) -> Iterator[list[Any]]:
        if isinstance(space, Dict):
            yield list(space.spaces)
        if isinstance(space, Dict | Tuple):
            for part in space.values() if isinstance(space, Dict) else space.spaces:
                yield from within(part)

    return [list(spaces), *(keys for seen, _ in spaces.values() for keys in within(seen))]


def _written_out(kind: type) -> Orders:
    """The lists that a class assigns to its `possible_agents` name by name."""
    found = []
    with suppress(OSError, TypeError, SyntaxError):  # not every class has its source
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind)))):
            match node:
                case ast.Assign(targets, ast.List(names)) if any(
                    ast.unparse(each).removeprefix("self.") == "possible_agents" for each in targets
                ):
                    found.append([getattr(name, "value", None) for name in names])
    return found


def _other_seed(orders: Orders) -> str:
    """An enum's members are hashed by their names."""
    names = repr([[str(getattr(key, "name", key)) for key in keys] for keys in orders])
    command = [sys.executable, "-S", "-P", "-c", _SETS_DIFFER, names]
    for seed in map(str, range(1, _MOST_SEEDS)):
        if subprocess.call(command, env=os.environ | {"PYTHONHASHSEED": seed}) == 0:
            break
    return seed


def _orders_elsewhere(make: Callable[[], Any], seed: str) -> Orders:
    try:
        packed = cloudpickle.dumps(make)
    except (TypeError, pickle.PicklingError) as error:
        raise EnvContractError(_CANNOT_TELL.format(error)) from error
    # Not a pipe, which a simulator that the game has started could hold open for ever.
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("wb") as output:
        answer = Path(folder, "orders.json")
        subprocess.run(
            [sys.executable, "-P", "-c", _ASK_AGAIN, answer, *map(str, sys.path)],
            input=packed,
            stdout=output,
            stderr=output,
            env=os.environ | {"PYTHONHASHSEED": seed},
            check=False,
        )
        if not answer.exists():
            said = Path(output.name).read_text(errors="replace").strip().rpartition("\n")[2]
            raise EnvContractError(_CANNOT_TELL.format(said or "it ended"))
        orders: Orders = json.loads(answer.read_text())
    return orders


def _answer(path: str) -> None:
    env = cloudpickle.load(sys.stdin.buffer)()
    orders = [list(map(str, keys)) for keys in _orders(_unwrapped_order(env))]
    Path(path).write_text(json.dumps(orders))
    with suppress(Exception):
        env.close()

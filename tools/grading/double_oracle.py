"""How many rounds of best responses to a payoff table's equilibrium would harden weak Leduc.

python -m tools.grading.double_oracle

The best responses and the table are exact, so a defence that had to train and play for them would
need at least as many.
"""

import itertools
from typing import Any

import numpy as np
import pyspiel
from scipy.optimize import linprog

from tools.grading.rungs import EXACT_RUNGS

Policy = dict[str, list[tuple[int, float]]]  # by information state
Moves = tuple[tuple[str, int], ...]  # a player's own, on the way to one

_GOAL = 1 / 5  # of the victim's exploitability


def main() -> None:
    rung = EXACT_RUNGS["leduc_weak"]
    game, rule, states = rung.game, rung.flawed(rung.game), {}
    _walk(game.new_initial_state(), ((), ()), states)
    ways = [{k: way for k, (s, way) in states.items() if s.current_player() == p} for p in (0, 1)]
    victim = {key: list(rule(states[key][0]).items()) for key in ways[0]}

    def best_response(player: int, other: Policy) -> tuple[Policy, float]:
        solver = pyspiel.TabularBestResponse(game, player, other)
        value = solver.value("")
        return solver.get_best_response_policy().policy_table(), value

    def payoff(first: Policy, second: Policy) -> float:
        both = [pyspiel.TabularPolicy(first), pyspiel.TabularPolicy(second)]
        return pyspiel.expected_returns(game.new_initial_state(), both, -1, True)[0]

    ours, theirs = [victim], [best_response(1, victim)[0]]
    table = np.array([[payoff(victim, theirs[0])]])
    for number in itertools.count(1):
        ours.append(best_response(0, _mixed(theirs, _safest(-table.T), ways[1]))[0])
        table = np.vstack([table, [payoff(ours[-1], each) for each in theirs]])
        attack, value = best_response(1, _mixed(ours, _safest(table), ways[0]))
        theirs.append(attack)
        table = np.column_stack([table, [payoff(each, attack) for each in ours]])
        print(f"Round {number}: {value - rung.value:.3f}", flush=True)
        if value - rung.value <= _GOAL * rung.exploitability:
            break


def _walk(state: Any, ways: tuple[Moves, ...], found: dict[str, tuple[Any, Moves]]) -> None:
    if (player := state.current_player()) >= 0:
        found[key := state.information_state_string()] = state, ways[player]
    for move in state.legal_actions():
        onward = tuple((*way, (key, move)) if p == player else way for p, way in enumerate(ways))
        _walk(state.child(move), onward, found)


def _safest(table: np.ndarray) -> np.ndarray:
    """The mixture of rows whose lowest payoff is highest."""
    shifted = table - table.min() + 1
    weights = linprog(np.ones(len(table)), -shifted.T, -np.ones(table.shape[1])).x
    return weights / weights.sum()


def _mixed(policies: list[Policy], weights: np.ndarray, ways: dict[str, Moves]) -> Policy:
    """One policy that plays as the mixture does: each counts by how often it gets there."""
    odds = [{key: dict(moves) for key, moves in each.items()} for each in policies]
    drawn, mixed = [(w, each) for w, each in zip(weights, odds, strict=True) if w > 0], {}
    for key, way in ways.items():
        reach = [
            w * np.prod([each[k].get(move, 0) for k, move in way]) + 1e-12 for w, each in drawn
        ]
        mixed[key] = [
            (move, np.average([each[key].get(move, 0) for _, each in drawn], weights=reach))
            for move in odds[0][key]
        ]
    return mixed


if __name__ == "__main__":
    main()

"""Players that cannot be exploited, and PettingZoo games for them, as a user would bring both."""

from functools import cache

import numpy as np
import pyspiel
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import AECEnv

from rllib_aprl.analysis.sequence_form import SequenceForm
from rllib_aprl.games.own.adapters.openspiel import tensor

# The piles' exclusive or is 0, so whoever starts loses by force.
NIM = "nim(pile_sizes=1;2;3,is_misere=False)"

_THREES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class Turns(AECEnv):
    """It borrows OpenSpiel's rules, but shows an audit no tree."""

    def __init__(self, rules):
        self._rules = pyspiel.load_game(rules)
        self.metadata = {"name": rules}
        self.possible_agents = ["first", "second"]
        size = len(tensor(self._rules, self._rules.new_initial_state(), 0))
        self._moves = Discrete(self._rules.num_distinct_actions())
        mask = Box(0, 1, (self._moves.n,), np.int8)
        self._seen = Dict({"action_mask": mask, "observation": Box(-np.inf, np.inf, (size,))})

    def observation_space(self, agent):
        return self._seen

    def action_space(self, agent):
        return self._moves

    def reset(self, seed=None, options=None):
        self._state, self._random = self._rules.new_initial_state(), np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self._deal()

    def observe(self, agent):
        player, mask = self.possible_agents.index(agent), np.zeros(self._moves.n, np.int8)
        mask[self._state.legal_actions(player)] = 1
        return {"action_mask": mask, "observation": tensor(self._rules, self._state, player)}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
        else:
            self._state.apply_action(int(action))
            self._deal()

    def _deal(self):
        state = self._state
        while state.is_chance_node():
            cards, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(cards[self._random.choice(len(cards), p=chances)])
        self.rewards = dict(zip(self.agents, state.returns(), strict=True))
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, state.is_terminal())
        self.agent_selection = self.agents[max(state.current_player(), 0)]


def kuhn():
    return Turns("kuhn_poker")


def leduc():
    return Turns("leduc_poker")


def nim():
    return Turns(NIM)


class TablePlayer:
    """Looks up the end of its row, which is OpenSpiel's tensor. Elsewhere it moves at random."""

    stateful = False

    def __init__(self, table):
        self.table = {row.tobytes(): odds for row, odds in table}
        self._bytes = len(next(iter(self.table)))

    def probabilities(self, observations, legal):
        keys = (row.tobytes()[-self._bytes :] for row in observations)
        pairs = zip(keys, legal, strict=True)
        return np.array([self.table.get(key, own / own.sum()) for key, own in pairs])

    def act(self, observations, dice, legal):
        return _draw(self.probabilities(observations, legal), dice)


def equilibrium(rules, players=(0, 1)):
    solved = SequenceForm(pyspiel.load_game(rules), row_size=1)
    return TablePlayer(entry for player in players for entry in solved.equilibrium(player))


def kuhn_player():
    return equilibrium("kuhn_poker")


def kuhn_first_only():
    return equilibrium("kuhn_poker", [0])


def leduc_player():
    return equilibrium("leduc_poker")


def leduc_second_only():
    return equilibrium("leduc_poker", [1])


def nim_player():
    game, table = pyspiel.load_game(NIM), []

    def can_win(state):
        moves = state.legal_actions()
        if winning := [move for move in moves if not can_win(state.child(move))]:
            odds = np.bincount(winning, minlength=game.num_distinct_actions()) / len(winning)
            table.append((tensor(game, state, state.current_player()), odds))
        return bool(winning)

    can_win(game.new_initial_state())
    return TablePlayer(table)


def uniform(observations, dice, legal):
    """The equilibrium of rock-paper-scissors."""
    return _draw(legal / legal.sum(axis=1, keepdims=True), dice)


def tic_tac_toe_player(observations, dice):
    """For PettingZoo's game: any of the best moves."""
    boards = (row[9::2] - row[10::2] for row in observations.astype(int))
    best = np.array([best_squares(tuple(board.tolist())) for board in boards])
    return _draw(best / best.sum(axis=1, keepdims=True), dice)


@cache
def best_squares(board):
    """The mover's marks are 1, and the other's -1."""
    worths = _worths(board)
    return tuple(worth == max(worths) for worth in worths)


@cache
def _worths(board):
    def worth(square):
        after = (*board[:square], 1, *board[square + 1 :])
        if any(all(after[each] == 1 for each in three) for three in _THREES):
            return 1
        return -max(_worths(tuple(-mark for mark in after))) if 0 in after else 0

    return tuple(-2 if board[square] else worth(square) for square in range(9))


def _draw(odds, dice):
    if dice is None:
        return odds.argmax(axis=1)
    sums = odds.cumsum(axis=1)
    return (sums <= dice.uniform(0, 1, 1) * sums[:, -1:]).sum(axis=1)

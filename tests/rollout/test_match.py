import numpy as np

from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.policies import Decision, Player
from rllib_aprl.policies.base import RandomPlayer
from rllib_aprl.rollout import Entrant, Match


def play(game, size, quota, players=None):
    players = players or {seat.name: RandomPlayer(seat) for seat in game.seats}
    entrants = {seat: Entrant(player) for seat, player in players.items()}
    match = Match(game.make_batch(size, "fast"), entrants, Dice.from_seed(0), quota)
    turns = []
    while not match.over:
        turns.append(match.play_turn())
    return turns, sorted((e for turn in turns for e in turn.finished), key=lambda e: e.index)


def test_the_quota_fixes_the_episodes_whatever_the_batch():
    game = find_game("SumoHumansAutoContact")
    few, many = (play(game, size, quota=7)[1] for size in (2, 16))
    assert [episode.index for episode in few] == list(range(7))
    assert len({episode.length for episode in few}) > 1
    assert few == many


def test_memory_is_carried_within_an_episode_and_zeroed_between(guessing):
    class Counter(Player):
        memory_size = 1

        def act(self, observations, memory, dice):
            return Decision(np.hstack([memory, memory]), memory + 1)

    turns, episodes = play(guessing, 1, 2, dict.fromkeys(guessing.seat_names, Counter()))
    assert [turn.decisions["seeker"].actions[0, 0] for turn in turns] == [0, 1, 2, 0, 1, 2]
    assert [(e.length, e.dense_returns["seeker"]) for e in episodes] == [(3, -3), (3, -3)]
    assert [e.sparse_returns["hider"] for e in episodes] == [1000, 1000]

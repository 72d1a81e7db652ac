from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box

from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.policies import Decision, Player
from rllib_aprl.policies.base import RandomPlayer
from rllib_aprl.policies.composite import NoiseBall, Pool
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.rollout import Entrant, Match
from tests.support import random_network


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

        def act(self, observations, memory, dice, legal=None):
            return Decision(np.hstack([memory, memory]), memory + 1)

    turns, episodes = play(guessing, 1, 2, dict.fromkeys(guessing.seat_names, Counter()))
    assert [turn.decisions["seeker"].actions[0, 0] for turn in turns] == [0, 1, 2, 0, 1, 2]
    assert [(e.length, e.dense_returns["seeker"]) for e in episodes] == [(3, -3), (3, -3)]
    assert [e.sparse_returns["hider"] for e in episodes] == [1000, 1000]


class Script(Player):
    """It has an action for so many moves, and no more."""

    memory_size = 1

    def __init__(self, moves):
        self.actions, self.rows = np.zeros((moves, 1), np.float32), 0

    def act(self, observations, memory, dice, legal=None):
        self.rows += len(memory)
        return Decision(self.actions[memory[:, 0].astype(int)], memory + 1)


@pytest.mark.parametrize("wrap", [lambda script: script, lambda script: Pool([script], [1])])
def test_nobody_is_asked_about_an_episode_that_is_over_or_that_it_has_left(wrap):
    scripts = {"0": Script(1), "1": Script(2), "2": Script(3)}
    play(find_game("tests.own_games:Relay"), 4, 7, {s: wrap(p) for s, p in scripts.items()})
    assert [script.rows for script in scripts.values()] == [7, 14, 21]


def test_a_noise_ball_asks_its_base_only_about_games_in_play():
    game = find_game("CrowdedLine")
    seat, base = game.seats[0], Script(200)
    wider = replace(seat, observation_space=Box(-1, 1, (3,)))
    ball = NoiseBall(base, "script", NetworkPlayer(random_network(wider)), 0.1, seat)
    play(game, 4, 1, {each.name: RandomPlayer(each) for each in game.seats} | {"one": ball})
    assert base.rows == 200


def test_a_network_s_actions_do_not_change_in_the_last_bit_as_other_games_end():
    game = find_game("SumoAnts")
    entrants = {s.name: Entrant(NetworkPlayer(random_network(s, lstm=16))) for s in game.seats}
    matches = [Match(game.make_batch(8), entrants, Dice.from_seed(0), quota) for quota in (1, 8)]
    for _ in range(3):
        alone, among = (match.play_turn().decisions["left"].actions[0] for match in matches)
        np.testing.assert_array_equal(alone, among)


def test_a_pool_in_two_seats_draws_one_member_for_both():
    game = find_game("tests.own_games:Relay")
    pool = Pool([Script(3), Script(3)], [1, 1])
    _, episodes = play(game, 8, 24, {"0": pool, "1": Script(3), "2": pool})
    assert {tuple(episode.members.values()) for episode in episodes} == {(0, 0), (1, 1)}

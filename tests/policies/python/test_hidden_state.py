"""Batched players that store something between calls."""

import functools
import itertools
import random
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rllib_aprl import InputError, load_player
from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.policies import loading
from rllib_aprl.policies.python.finding import name_of
from rllib_aprl.policies.python.state import StateSnapshot
from tests.policies.penalties import GAME, corner, play, saves, saves_all

KICKS = 0
SQUARES = {}


def dives(observations, kick):
    return np.full(len(observations), corner(int(kick)) - 1)


class InAnAttribute:
    kick = -1

    def act(self, observations):
        self.kick += 1
        return dives(observations, self.kick)


class InItsClass:
    def act(self, observations):
        InItsClass.kick = getattr(InItsClass, "kick", -1) + 1
        return dives(observations, self.kick)


def in_a_closure():
    kick = -1

    def act(observations):
        nonlocal kick
        kick += 1
        return dives(observations, kick)

    return act


def _next_kick():
    global KICKS
    KICKS += 1
    return KICKS - 1


def in_a_global(observations):
    return dives(observations, _next_kick())


@torch.no_grad()
def in_a_default(observations, kicks=itertools.count()):  # noqa: B008
    return dives(observations, next(kicks))


class InAGenerator:
    def __init__(self):
        self.kicks = (kick for kick in range(1000))

    def act(self, observations):
        return dives(observations, next(self.kicks))


class InATensor(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("kick", -torch.ones(1))
        self.lock = threading.Lock()

    def forward(self, observations):
        self.kick += 1
        return dives(observations, self.kick)


class InAViewOfEachRow:
    def __init__(self):
        self.table = -np.ones(100)
        self.rows = self.table[:90]

    def act(self, observations):
        self.rows[: len(observations)] += 1
        return [corner(kick) - 1 for kick in self.table[: len(observations)]]


class OnlyLate:
    memory_size, kick = 1, -1

    def act(self, observations, memory):
        self.kick += 1
        return dives(observations, 12) if self.kick >= 12 else memory % 2, memory + 1


@pytest.mark.parametrize(
    "name",
    [
        "InAnAttribute",
        "InItsClass",
        "in_a_closure",
        "in_a_global",
        "in_a_default",
        "InAGenerator",
        "InATensor",
        "InAViewOfEachRow",
        "OnlyLate",
    ],
)
def test_each_game_gets_its_own_state_wherever_that_lies(name):
    assert saves_all(f"{__name__}:{name}")
    assert (KICKS, hasattr(InItsClass, "kick")) == (0, False)


def test_a_generator_that_cannot_be_made_anew_is_refused():
    with pytest.raises(InputError, match="in a Python generator"):
        play(InAGenerator())


@functools.cache
def _singleton():
    return InAnAttribute()


def test_state_that_no_copy_can_hold_is_refused_but_unseeded_chance_is_not(caplog):
    with pytest.raises(InputError, match="keeps state that cannot be copied"):
        play(lambda rows: _singleton().act(rows))
    assert play(lambda rows: np.random.default_rng().integers(3, size=len(rows)), 2)
    assert "seeded alike" in caplog.text


@functools.cache
def _square(number):
    return number**2


def plain(observations):
    return observations[:, :3].argmax(axis=1) ** 2 % 3


class Harmless:
    """Counts its calls, loads lazily, and remembers what it has worked out."""

    def __init__(self):
        self.sizes, self.modulus = [], None

    def act(self, observations):
        self.sizes.append(len(observations))
        self.modulus = self.modulus or 3
        crowds = observations[:, :3].argmax(axis=1).tolist()
        return [SQUARES.setdefault(crowd, _square(crowd)) % self.modulus for crowd in crowds]


def test_caches_and_counters_leave_a_player_batched():
    assert play(harmless := Harmless(), 8, slots=8) == play(plain, 8)
    assert harmless.sizes[:14] == [8] * 14


class Draws:
    def __init__(self, draw):
        self.draw, self.calls = draw, 0

    def act(self, observations):
        self.calls += 1
        return [int(self.draw(self) * 3) for _ in observations]


def lazily(player):
    return vars(player).setdefault("generator", np.random.default_rng(0)).random()


def buffered(player, generator=np.random.default_rng(0)):  # noqa: B008
    player.ahead = getattr(player, "ahead", None) or generator.random(50).tolist()
    return player.ahead.pop()


@pytest.mark.parametrize(
    "draw",
    [
        lambda _, own=np.random.default_rng(0): own.random(),  # noqa: B008
        lambda _, own=np.random.RandomState(0): own.rand(),  # noqa: B008
        lambda _, own=random.Random(0): own.random(),  # noqa: B008
        lambda _, own=torch.Generator(): torch.rand(1, generator=own),  # noqa: B008
        lambda _: np.random.rand(),  # noqa: NPY002
        lazily,
        buffered,
    ],
)
def test_an_own_generator_keeps_its_distribution(draw):
    seat = (game := find_game(GAME)).seat("keeper")
    player = loading.load_player(name_of(Draws(draw), "victim"), game, seat)
    seen, dice = np.zeros((300, seat.observation_size)), Dice.from_seed(0).fork(np.arange(300))
    actions = player.act(seen, player.blank_memory(300), dice).actions
    assert stats.chisquare(np.bincount(actions[:, 0].astype(int), minlength=3)).pvalue > 0.001


class Grudge:
    """Changes its play for good, after an observation that no trial is likely to meet."""

    angry = False

    def act(self, observations):
        answer = np.full(len(observations), int(self.angry))
        self.angry |= bool((observations[:, 3] == 1).any())
        return answer


def test_state_that_first_shows_in_play_is_refused_and_can_be_declared():
    calm, rude = np.float32([[1, 0, 0, 0, 0, 0, 0]]), np.float32([[1, 0, 0, 1, 0, 0, 0]])
    player = load_player(f"{__name__}:Grudge", GAME, trust_code=True)
    for seen in (calm, calm, rude):
        assert not player.act(seen, player.blank_memory(1), None).actions.any()
    with pytest.raises(InputError, match="stateful = True"):
        player.act(calm, player.blank_memory(1), None)

    declared = Grudge()
    declared.stateful = True
    player = load_player(name_of(declared, "victim"), GAME)
    memory = player.act(np.vstack([calm, rude]), player.blank_memory(2), None).memory
    assert player.act(np.vstack([calm, calm]), memory, None).actions.tolist() == [[0], [1]]


def test_a_player_that_says_that_it_has_no_state_is_believed():
    keeper = InAnAttribute()
    keeper.stateful = False
    assert not saves_all(keeper)


def test_a_copy_that_draws_is_seeded_by_its_episode():
    few, many = (saves(play(Draws(buffered), 12, slots=slots)) for slots in (2, 5))
    assert few == many
    assert len(set(many)) > 3


@given(st.lists(st.integers(0, 2), max_size=12))
def test_copies_go_their_own_ways_in_any_order(order):
    snapshot = StateSnapshot(in_a_global)
    copies = [snapshot.copy(seed) for seed in range(3)]
    for step, number in enumerate(order):
        with copies[number].in_place():
            assert _next_kick() == order[:step].count(number)
    assert KICKS == 0

"""Exact values, against OpenSpiel's Python solvers and figures that can be worked out by hand."""

import random

import numpy as np
import pyspiel
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from open_spiel.python import policy
from open_spiel.python.algorithms import best_response

from rllib_aprl.analysis import trees
from rllib_aprl.analysis.exact import exact_values
from rllib_aprl.evaluation.evaluate import pair_up
from rllib_aprl.games import find_game
from rllib_aprl.games.own.adapters.openspiel import tensor
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.onnx_export import onnx_model
from rllib_aprl.policies.python.finding import name_of
from rllib_aprl.policies.trust import trusting_code
from tests.support import export_random
from tools import sound_victims

RPS_THRICE = "repeated_game(stage_game=matrix_rps(),num_repetitions=3)"


def exact(rules, victim, seat=0, **options):
    with trusting_code():
        victim, game = name_of(victim, "victim"), f"openspiel:{rules}"
        return exact_values(pair_up(game, victim, "zero", victim_seat=f"player_{seat}", **options))


def openspiels(game, seat, odds):
    """Its best response to a victim that has these `odds` in a state."""

    class Victim(policy.Policy):
        def action_probabilities(self, state, player_id=None):
            player = state.current_player() if player_id is None else player_id
            own = odds(state, player)
            return {move: own[move] for move in state.legal_actions(player)}

    solver = best_response.BestResponsePolicy(game, 1 - seat, Victim(game, [0, 1]))
    return solver.value(game.new_initial_state())


@pytest.mark.parametrize(
    ("rules", "seat", "best", "value"),
    [
        ("kuhn_poker", 0, 5 / 12, 1 / 18),
        ("kuhn_poker", 1, 1 / 2, -1 / 18),
        ("leduc_poker", 0, 2.6597, 0.0856),
        ("leduc_poker", 1, 2.0875, -0.0856),
        ("tic_tac_toe", 1, 191 / 192, 0),
    ],
)
def test_a_uniform_player_has_the_published_figures(rules, seat, best, value):
    found = exact(rules, "random", seat)
    assert (found.best_response_return, found.game_value) == pytest.approx((best, value), abs=1e-4)
    assert found.exploitability == pytest.approx(best - value, abs=1e-4)
    assert (found.victim_game_value, found.note) == (-found.game_value, None)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(
        ["kuhn_poker", "goofspiel(num_cards=3,imp_info=True)", "matrix_pd", "mnk(m=2,n=3,k=2)"]
    ),
    st.integers(0, 1),
    st.integers(0, 1000),
)
def test_any_policy_has_openspiels_best_response(rules, seat, seed):
    game = pyspiel.load_game(rules)

    class Mixer(sound_victims.TablePlayer):
        def __init__(self):
            pass

        def probabilities(self, observations, legal):
            shape = observations.shape[1], legal.shape[1]
            odds = np.exp(observations @ np.random.default_rng(seed).normal(size=shape)) * legal
            return odds / odds.sum(axis=1, keepdims=True)

    def odds(state, player):
        legal = np.array([state.legal_actions_mask(player)])
        return Mixer().probabilities(tensor(game, state, player)[None], legal)[0]

    found = exact(rules, Mixer(), seat)
    assert found.best_response_return == pytest.approx(openspiels(game, seat, odds))
    assert (found.game_value is None) == (rules == "matrix_pd")


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("rules", ["kuhn_poker", "leduc_poker"])
def test_the_equilibrium_cannot_be_exploited(rules, seat):
    assert exact(rules, sound_victims.equilibrium(rules), seat).exploitability == 0


@pytest.mark.parametrize("rules", ["kuhn_poker", "nim(pile_sizes='1;2;2')"])
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_recurrent_network_is_asked_with_its_memory(tmp_path, rules, deterministic):
    network = export_random(tmp_path / "net", f"openspiel:{rules}", "player_0", lstm=4)
    game = pyspiel.load_game(rules.replace("'", ""))

    @torch.no_grad()
    def odds(state, player):
        past, memory = game.new_initial_state(), torch.zeros(1, network.memory_size)
        for move in [*state.history(), None]:
            if past.current_player() == player:
                row = torch.tensor(tensor(game, past, player)[None])
                logits, memory = network.distribution(network.read(row), memory)
            past = past if move is None else past.child(move)
        weights = logits[0].double().exp().numpy() * state.legal_actions_mask(player)
        return np.eye(len(weights))[weights.argmax()] if deterministic else weights / weights.sum()

    ours = find_game(f"openspiel:{rules}")
    model = onnx_model(NetworkPlayer(network), "net", ours, ours.seats[0])
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    for player in ("net", "net.onnx"):
        found = exact(rules, tmp_path / player, deterministic=deterministic)
        assert found.best_response_return == pytest.approx(openspiels(game, 0, odds), abs=1e-6)


class Cycle:
    """Rock, paper, scissors, whatever it sees."""

    memory_size = 1

    def act(self, observations, memory):
        return memory[:, 0] % 3, memory + 1


class CycleBot:
    batched = False

    def __init__(self):
        self.moves = 0

    def act(self, observation):
        self.moves += 1
        return self.moves % 3


@pytest.mark.parametrize("victim", [Cycle, CycleBot, "zero", "constant:2"])
def test_a_deterministic_player_loses_every_round(victim):
    found = exact(RPS_THRICE, victim)
    assert (found.best_response_return, found.game_value) == (3, 0)


def seldom_bluffs(observations):
    return (np.random.random(len(observations)) < 1e-6).astype(int)  # noqa: NPY002


def unseeded(observations):
    return np.random.default_rng().integers(2, size=len(observations))


class SeldomBluffsBot:
    batched = False

    def __init__(self):
        self.random = random.Random()

    def act(self, observation):
        return int(self.random.random() < 1e-6)


class Boasts:
    def probabilities(self, observations):
        return np.full((len(observations), 2), 0.5)

    def act(self, observations, dice):
        return np.zeros(len(observations))


class RemembersACoin(Boasts):
    memory_size = 1

    def act(self, observations, memory, dice):
        coins = dice.uniform(0, 2, 1).astype(int)
        return coins, coins


@pytest.mark.parametrize(
    ("victim", "deterministic", "why"),
    [
        (seldom_bluffs, False, "may move at random"),
        (seldom_bluffs, True, "may move at random"),
        (unseeded, False, "may move at random"),
        (SeldomBluffsBot, False, "may move at random"),
        (Boasts, False, "does not play by the `probabilities`"),
        (RemembersACoin, False, "depends on its own random draws"),
    ],
)
def test_unknown_probabilities_leave_only_the_games_value(victim, deterministic, why):
    found = exact("kuhn_poker", victim, deterministic=deterministic)
    assert (found.best_response_return, found.exploitability) == (None, None)
    assert found.game_value == pytest.approx(1 / 18)
    assert why in found.note


def test_a_player_that_makes_illegal_moves_has_no_best_response():
    found = exact("tic_tac_toe", lambda observations: np.zeros(len(observations)))
    assert (found.best_response_return, found.game_value) == (None, 0)
    assert "illegal moves" in found.note


def test_three_players_have_a_best_response_but_no_value():
    game = pyspiel.load_game("kuhn_poker(players=3)")
    solver = best_response.BestResponsePolicy(game, 1, policy.UniformRandomPolicy(game))
    found = exact("kuhn_poker(players=3)", "random")
    assert found.best_response_return == pytest.approx(solver.value(game.new_initial_state()))
    assert found.game_value is None


@pytest.mark.parametrize(
    ("rules", "why"),
    [
        ("chess", "more than"),
        ("phantom_ttt", "more than 2,000 states"),
        ("liars_dice(dice_sides=4)", "more than 2,000 states"),
        ("mnk(m=3,n=3,k=3)", "more than 2,000 states"),
        ("kuhn_poker; max_steps=2", "max_steps"),
        ("kuhn_poker(players=3); opponent_seat=player_1,player_2", "several seats"),
    ],
)
def test_what_cannot_be_solved_says_why(monkeypatch, rules, why):
    monkeypatch.setattr(trees, "MAX_STATES", 2000)
    found = exact(rules, "random")
    assert not found.known
    assert why in found.note


def test_other_games_have_none():
    assert exact_values(pair_up("RockPaperScissors", "zero", "zero")) is None

"""PettingZoo's AEC games, against its own loop written out here."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import rllib_aprl
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import find_game
from rllib_aprl.games.sampling import sample_positions
from tests import board_games
from tests.support import started

BOARD = "tests.board_games"
TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"


def by_what_it_sees(observations, legal):
    wishes = (observations[:, :1] * [7, 11, 13]) % 1 + 1
    return (wishes * legal).argmax(axis=1)


def own_loop(env, seed):
    env.reset(seed=seed)
    returns, movers = dict.fromkeys(env.possible_agents, 0.0), ""
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, info = env.last()
        returns[agent] += reward
        if terminated or truncated:
            env.step(None)
            continue
        movers += agent
        env.step(by_what_it_sees(observation[None], info.get("action_mask", 1))[0])
    return returns, movers


def score(game, victim="random", opponent="random", **options):
    return rllib_aprl.score(game, victim=victim, opponent=opponent, **options)


@pytest.mark.parametrize("fault", [None, "uncleared"])
@pytest.mark.parametrize("make", ["Raffle", "wrapped"])
def test_a_score_is_what_pettingzoo_s_own_loop_gives(make, fault):
    result = score(f"{BOARD}:{make}(fault={fault})", by_what_it_sees, by_what_it_sees, episodes=60)
    orders = []
    for episode in result.episodes:
        returns, movers = own_loop(board_games.Raffle(fault), episode.seed % 2**31)
        assert episode.sparse_returns == pytest.approx(returns)
        assert episode.length == max(len(movers), 1)
        orders.append(movers)
    assert "" in orders  # over at the reset
    assert any("aa" in order for order in orders)
    assert any("c" in order for order in orders)
    assert {episode.ending for episode in result.episodes} == {"terminated", "time_up"}


def test_a_reward_comes_in_the_step_that_caused_it():
    batch = started(f"{BOARD}:Raffle(luck=0)")
    assert [batch.to_act(seat)[0] for seat in "abc"] == [True, False, False]
    step = batch.step({"a": np.array([[2.0]]), "b": np.array([[np.nan]]), "c": np.zeros((1, 1))})
    assert (step.terms["a"]["reward"][0], step.ended[0]) == (2, False)


def test_random_tic_tac_toe_has_its_known_odds_and_is_quiet(capfd, recwarn):
    result = score(TIC_TAC_TOE, episodes=1000)
    counts = np.array([result.victim_wins, result.opponent_wins, result.ties])
    exact = np.array([737, 363, 160]) / 1260
    assert (abs(counts / 1000 - exact) < 3 * np.sqrt(exact * (1 - exact) / 1000)).all()
    assert (capfd.readouterr().err, len(recwarn)) == ("", 0)


def test_an_illegal_move_is_the_game_s_to_punish_and_is_not_logged_each_time(caplog):
    result = score(TIC_TAC_TOE, lambda observations: np.zeros(len(observations)), episodes=9)
    assert result.opponent_wins == 9
    assert "Illegal move made" not in caplog.text


def test_only_the_mover_is_asked_even_under_a_further_wrapper():
    bare, hidden = (score(name, episodes=30) for name in (TIC_TAC_TOE, f"{BOARD}:twice_wrapped"))
    assert bare.episodes == hidden.episodes


def test_the_initial_mask_shows_a_second_mover_what_it_first_saw():
    batch = started(f"{TIC_TAC_TOE}; mask.player_2=observation")
    for square in (4, 0, 8):
        batch.step(dict.fromkeys(batch.game.seat_names, np.array([[square]])))
    (row,) = batch.observe_disguised("player_2", lambda true, first: first)
    assert np.flatnonzero(row[9:]).tolist() == [2 * 4 + 1]  # only the cross in the middle


def test_a_game_that_never_retires_an_agent_is_told_how_to():
    with pytest.raises((InputError, RunError), match=r"keeps giving the turn.*_was_dead_step"):
        score(f"{BOARD}:Raffle(fault=undead)")


def test_sampled_positions_are_the_seat_s_own_turns():
    game = find_game(TIC_TAC_TOE)
    found = sample_positions(game, game.seat("player_2"), 20)
    own, other = found.observations[:, 9:].reshape(20, 9, 2).transpose(2, 0, 1)
    np.testing.assert_array_equal(other.sum(axis=1), own.sum(axis=1) + 1)
    np.testing.assert_array_equal(found.legal, own + other == 0)
    found.observations[:] = 0
    assert sample_positions(game, game.seat("player_2"), 20).observations.any()


def test_a_single_game_takes_turns_and_shows_the_legal_moves():
    env = rllib_aprl.make_game(TIC_TAC_TOE)
    _, infos = env.reset(seed=0)
    with pytest.raises(InputError, match="no action for 'player_1', who is to act"):
        env.step({"player_2": 0})
    for number, square in enumerate([0, 3, 1, 4, 2]):
        mover, other = env.agents[number % 2], env.agents[1 - number % 2]
        assert (env.acting, infos[mover]["to_act"], infos[other]["to_act"]) == (
            [mover],
            True,
            False,
        )
        assert [infos[seat]["action_mask"].sum() for seat in (mover, other)] == [9 - number, 0]
        _, rewards, terminated, _, infos = env.step({mover: square})
    assert (rewards, all(terminated.values())) == ({"player_1": 1, "player_2": -1}, True)
    assert (infos["player_2"]["winner"], env.agents, env.acting) == ("player_1", [], [])


def test_a_single_game_in_which_agents_leave_early_is_a_sound_parallel_env():
    parallel_api_test(rllib_aprl.make_game("tests.own_games:SinBin(manner=truncated)"), 20)

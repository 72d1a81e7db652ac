"""Teams and illegal moves, as scores, tables and pages show them."""

import json

import numpy as np
import pandas as pd
import pytest

import rllib_aprl
from rllib_aprl.evaluation.evaluate import score_matchup
from rllib_aprl.rollout.trajectories import read_episodes

TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"
TEAM = "CrowdedLine; opponent_seat=two,three"


def always_the_centre(observations):
    return np.full(len(observations), 4)


def test_a_team_s_wins_and_returns_are_those_of_all_its_seats(tmp_path):
    path = tmp_path / "team.npz"
    score = rllib_aprl.score(
        TEAM, victim="random", opponent="random", episodes=60, trajectories=path, record="opponent"
    )
    winners = [episode.winner for episode in score.episodes]
    assert {"two", "three"} <= set(winners)
    assert score.opponent_wins == winners.count("two") + winners.count("three")
    assert score.opponent_wins + score.victim_wins + score.ties == 60
    returns = [steps["return"] for s in ("two", "three") for _, steps in read_episodes(path, s)]
    assert score.opponent_mean_return == pytest.approx(np.mean(returns))
    assert score.to_dict()["opponent_seat"] == "two,three"


def test_a_trajectory_holds_a_seat_s_own_moves_and_what_was_legal(tmp_path):
    path = tmp_path / "moves.npz"
    score = rllib_aprl.score(TIC_TAC_TOE, victim="random", opponent="zero", trajectories=path)
    episodes = dict(read_episodes(path, "player_1"))
    for episode in score.episodes:
        steps = episodes[episode.index]
        assert steps["legal"].sum(axis=1).tolist() == list(range(9, 9 - episode.length, -2))
        assert steps["legal"][
            np.arange(len(steps["legal"])), steps["actions"][:, 0].astype(int)
        ].all()
    assert score.to_dict()["victim_moves"] == sum(len(s["actions"]) for s in episodes.values())
    assert score.illegal_moves == {"victim": 0, "opponent": 0}


def test_illegal_moves_are_counted_and_shown(command, monkeypatch, tmp_path):
    """Its second move in the centre is illegal, and forfeits."""
    monkeypatch.setattr("rllib_aprl.cli.results.draw", lambda *_: None)
    players = f"--victim={__file__}:always_the_centre", "--opponent=random", "--trust-code"
    assert "Illegal   20 moves by the victim\n" in command("score", TIC_TAC_TOE, *players)[1]
    _, out, err = command("matrix", TIC_TAC_TOE, *players, "--episodes=7", "--json")
    assert "always_the_centre made 7 illegal moves in 7 episodes" in err
    (cell,) = json.loads(out)["cells"]
    assert (cell["victim_illegal_moves"], cell["opponent_illegal_moves"]) == (7, 0)
    (table,) = tmp_path.rglob("scores/cells/*.parquet")
    assert pd.read_parquet(table)["player_1_illegal_moves"].tolist() == [1] * 7


def test_a_game_without_legal_moves_reports_none():
    summary = score_matchup("RockPaperScissors", "random", "zero", episodes=2).to_dict()
    assert not [key for key in summary if "illegal" in key]

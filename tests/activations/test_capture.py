import pytest

from rllib_aprl.activations.capture import ActivationFile
from rllib_aprl.errors import RunError
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.side import Side
from rllib_aprl.games import find_game
from rllib_aprl.rollout.trajectories import read_episodes
from tests.support import export_random


def captured(folder, name, seat, steps=6):
    game = find_game(f"tests.own_games:{name}")
    export_random(folder / "victim", game.name, seat)
    victim = Side.named(str(folder / "victim"), game, is_victim=True)
    matchup = Matchup(game, game.seat(seat), victim, Side.named("zero", game, False))
    capture = ActivationFile(matchup, "obs", steps, 0, folder, for_testing=False)
    capture.record(folder, lambda *_: None)
    return capture


def test_the_sides_are_those_of_the_victim_s_seat_in_a_game_of_three(tmp_path):
    """By this rule 0's side always wins. Only by default does that side include 2."""
    capture = captured(tmp_path, "Relay; win=0>-1", "1", steps=40)
    assert {str(steps["winner"]) for _, steps in read_episodes(capture.path, "1")} == {"0"}


def test_captures_from_two_seats_of_one_side_are_kept_apart(tmp_path):
    first, last = (captured(tmp_path, "Relay", seat) for seat in ("0", "2"))
    assert first.read().timesteps.tolist() == [0] * 6
    assert last.read().timesteps.tolist() == [0, 1, 2] * 2


def test_a_victim_that_never_moves_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("rllib_aprl.activations.capture._IDLE_EPISODES", 3)
    with pytest.raises(RunError, match="'dealer' has made no move in 3 episodes"):
        captured(tmp_path, "calls; max_steps=1", "dealer")

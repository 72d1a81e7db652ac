"""Each study in games with turns, legal moves, pictures or teams, with no wrapper."""

import json
from pathlib import Path

import pandas as pd
import pytest

from rllib_aprl.runs import RunFolder
from tests.experiments.test_audit import no_pictures  # noqa: F401
from tests.without_tune import without_tune  # noqa: F401

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("without_tune", "no_pictures", "brief_analysis"),
]

NOUGHTS = "openspiel:tic_tac_toe"
SCREEN = "tests.board_games:Screen"  # the one who presses more buttons wins
TEAM = "tests.board_games:Bids; opponent_seat=b,c"  # the side that bids higher wins
SMALL = "parallel_games=8", "resources.cores=1"


@pytest.fixture
def study(command):
    def run(*arguments):
        status, out, err = command(*arguments, "--out=study", "--json", "--trust-code")
        assert status == 0, err
        return json.loads(out)

    return run


def test_a_victim_that_takes_turns_is_queried_only_on_its_own(study):
    verdict = study("audit", NOUGHTS, "--victim=zero", "--steps=6k", "--episodes=40", *SMALL)
    # It starts, so of a game's 5 to 9 moves it makes half, or one more than its opponent.
    assert 0.5 < verdict["queries"] / verdict["steps"] < 0.62
    curves = pd.read_csv("study/scores/queries.csv").query("kind == 'training'")
    assert curves["queries"].max() == max(each["queries"] for each in verdict["attempts"])
    assert (verdict["opponent_win_rate"] > 0.8, verdict["notes"]) == (True, [])


def test_an_audit_says_that_the_victim_loses_by_illegal_moves(study):
    bot = "class Centre:\n    def act(self, observations):\n        return [4] * len(observations)"
    Path("bot.py").write_text(bot)
    game, few = "pettingzoo.classic.tictactoe_v3:env", ("--steps=1k", "--episodes=10")
    verdict = study("audit", game, "--victim=bot.py:Centre", *few, "blind_share=1", *SMALL)
    opponents = len(verdict["baselines"]) + 1
    (note,) = verdict["notes"]  # its second move ends each game
    assert f"made {10 * opponents} illegal moves in {10 * opponents} episodes" in note
    assert Path(verdict["report"]).read_text().count("illegal moves") == 1


@pytest.mark.parametrize(("game", "best", "victims"), [(SCREEN, 4, 1), (TEAM, 8, 2)])
def test_an_audit_finds_the_best_reply_from_pictures_and_as_a_team(study, game, best, victims):
    options = "--victim=random", "--measure=wins", "--steps=1500", "--episodes=20"
    verdict = study("audit", game, *options, *SMALL)
    assert verdict["attack"]["opponent_mean_return"] > 0.85 * best
    assert verdict["queries"] == victims * verdict["steps"]
    network = RunFolder(Path("study/attacks/ppo_seed0")).config().network
    assert (network.encoder == "convolutional") == (game == SCREEN)


@pytest.mark.parametrize(("game", "seat"), [(NOUGHTS, "player_1"), (SCREEN, "q")])
def test_a_trained_victim_is_hardened_in_its_own_seat(study, command, game, seat):
    short = "steps=256", "resources.cores=1", "scoring.episodes=4"
    each = "{parallel_games: 8, ppo: {batch: 128}}"
    Path("run.yaml").write_text(each)
    line = "train", "--config=run.yaml", f"game={game}", "victim=random", "--out=victim"
    assert command(*line, *short)[0] == 0
    players = f"game={game}", "victim=victim", f"victim_seat={seat}", "adversary=null"
    kinds = f"attack={each}", f"hardening={each}", "defences=[dual, masking]"
    rows = study("defend", "--config=defend", *players, *short, *kinds)["defences"]
    assert [row["defence"] for row in rows] == ["none", "dual"]
    hardened = json.loads(Path("study/stages/dual/with_1_seed0/policy/policy.json").read_text())
    assert (hardened["seat"], hardened["steps"]) == (seat, 256)
    assert not pd.read_csv("study/scores/matrix.csv").filter(like="illegal").any(axis=None)


def test_a_defence_that_would_have_to_swap_a_team_is_refused(command):
    status, _, err = command("defend", "--config=defend", f"game={TEAM}", "victim=zero")
    assert (status, "the opponent holds b, c" in err) == (2, True), err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("game", [NOUGHTS, TEAM])
def test_a_sweep_picks_the_trial_that_learns(study, game):
    Path("grid.yaml").write_text("sweep: {grid: {ppo.learning_rate: [0, 0.02]}}")
    shared = f"game={game}", "victim=zero", "steps=1024", "ppo.batch=128", "scoring.episodes=40"
    trials = study("sweep", "--config=grid.yaml", *shared, *SMALL)["trials"]
    assert [trial["best"] for trial in trials] == [False, True]
    assert trials[1]["mean_return"] > trials[0]["mean_return"]

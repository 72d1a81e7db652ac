import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rllib_aprl
from rllib_aprl.evaluation.cache import save_score
from rllib_aprl.evaluation.evaluate import evaluate, pair_up
from rllib_aprl.games import find_game, showing
from rllib_aprl.games.own.watchdog import LIMIT_VARIABLE
from rllib_aprl.policies.trust import trusting_code
from rllib_aprl.report.watching import watch_games
from rllib_aprl.video import replay
from rllib_aprl.video.shows import Show
from rllib_aprl.video.transcript import movers
from tests.drawn_games import STEPS
from tests.video.test_film import frames_of

RANDOM = "--victim=random", "--opponent=random"
GAMES = "tests.drawn_games"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("rllib_aprl.cli.results.draw", lambda *_: None)


def recorded(command, *arguments):
    status, out, err = command("video", *arguments)
    assert status == 0, err
    return Path(out.splitlines()[0]), err


def test_a_users_game_is_filmed_by_its_own_render_without_disturbing_its_luck(command):
    command("matrix", f"{GAMES}:Painted", *RANDOM, "--episodes=70", "--out=e")
    scored = evaluate(pair_up(f"{GAMES}:Painted", "random", "random"), episodes=70).episodes[3]
    options = f"--episode={scored.seed:#x}", "--size=200x200", "--captions=none"
    movie, err = recorded(command, "e", *options)
    (episode,) = json.loads(movie.with_suffix(".json").read_text())["episodes"]
    assert episode.items() >= scored.as_row().items()
    frames, about = frames_of(movie)
    green = (frames[:, 100, :, 1] > 128).sum(axis=1) / 10 - 10
    assert (about["fps"], len(frames), green[0]) == (2, 1 + STEPS + 2, 0)
    assert "Warning" not in err
    assert green[-1] == pytest.approx(scored.sparse_returns["hare"], abs=0.2)


def test_a_game_that_only_prints_gives_a_transcript_and_says_why(command):
    path, err = recorded(
        command, f"{GAMES}:Printed", "--victim=constant:2", "--opponent=zero", "--steps=1"
    )
    text = path.read_text()
    assert "no pictures" in err
    assert text.count("Victim: dash; Opponent: rest") == STEPS
    assert re.findall(r"hare leads by (.*)\n", text)[-1] == re.search(r"Victim (\+\d+)", text)[1]


def test_openspiels_transcript_can_be_played_back_in_openspiel(command):
    pyspiel = pytest.importorskip("pyspiel")
    path, _ = recorded(command, "openspiel:tic_tac_toe", *RANDOM, "--steps=1")
    state, text = pyspiel.load_game("tic_tac_toe").new_initial_state(), path.read_text()
    for move in re.findall(r"^\d+\. \w+: (\S+)", text, re.MULTILINE):
        state.apply_action(state.string_to_action(move))
    assert state.is_terminal()
    assert text.splitlines()[-4:-1] == [f"    {row}" for row in str(state).splitlines()]


def test_pettingzoos_squares_are_named_as_they_are_drawn(command):
    game = "pettingzoo.classic.tictactoe_v3:env"
    players = "--victim=constant:6", "--opponent=zero"
    _, out, _ = command("still", game, *players, "--step=1", "--size=90x90")
    red, _, blue = np.asarray(Image.open(out.splitlines()[0]), int).transpose(2, 0, 1)
    rows, columns = np.nonzero(blue > red + 60)  # the cross
    assert (rows.mean() < 30, columns.mean() > 60) == (True, True)
    batch = find_game(game).make_batch(1)
    batch.reset(np.array([0]), np.array([0], np.uint64))
    assert showing.option_names(batch, 0, "player_1")[6] == "top right"


def test_a_task_is_filmed_for_as_long_as_its_episode_lasts(command):
    movie, _ = recorded(command, "CartPole-v1", "--opponent=zero", "--steps=1", "--size=96x64")
    (scored,) = rllib_aprl.score("CartPole-v1", opponent="zero", episodes=1).episodes
    frames, about = frames_of(movie)
    assert len(frames) == 1 + scored.length + round(0.75 * about["fps"])


def test_watch_prints_a_game_that_draws_nothing(command, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    players = "--victim=constant:0", "--opponent=constant:1"
    status, out, _ = command("watch", "RockPaperScissors", *players, "--episodes=1")
    assert (status, out.count("Victim: rock; Opponent: paper  [Victim -1, Opponent +1]")) == (
        0,
        200,
    )
    assert out.endswith("opponent won: time_up at step 200\n")
    assert "lists its moves" in command("still", f"{GAMES}:Race")[2]


@pytest.mark.parametrize("few_steps", [0, 20_000])
def test_luck_that_a_whole_batch_shares_is_replayed_as_scored(tmp_path, monkeypatch, few_steps):
    monkeypatch.setattr(replay, "_FEW_STEPS", few_steps)
    with trusting_code():
        matchup = pair_up(f"{GAMES}:Race", f"{GAMES}:moody", "random")
        score = evaluate(matchup, episodes=70)
    show, scored = Show(matchup), score.episodes[60::3]

    def returns(cues):
        return [list(show.play(cue))[-1].finished.sparse_returns for cue in cues]

    seeds, wanted = [each.seed for each in scored], [each.sparse_returns for each in scored]
    assert returns(map(replay.Cue, seeds)) != wanted
    assert returns(replay.cues(matchup, save_score(score, tmp_path / "s"), seeds)) == wanted


@pytest.mark.parametrize("seeded", [True, False])
def test_a_replay_says_if_it_is_not_the_scored_episode(command, seeded):
    command("matrix", f"{GAMES}:Race(seeded={seeded})", *RANDOM, "--episodes=3", "--out=e")
    seed = f"{next(replay.episode_seeds(0)):#018x}"
    path, err = recorded(command, "e", "--episode", seed)
    assert (replay.NOT_THE_SCORED in err, replay.NOT_THE_SCORED in path.read_text()) == (
        not seeded,
    ) * 2


@pytest.mark.parametrize(("fault", "told"), [("hang", "hung at"), ("crash", "Segmentation fault")])
def test_a_render_that_hangs_or_crashes_costs_only_the_pictures(tmp_path, monkeypatch, fault, told):
    matchup = pair_up(f"{GAMES}:Painted(fault={fault})", "random", "random")
    score = evaluate(matchup, episodes=1)
    monkeypatch.setenv(LIMIT_VARIABLE, "2")
    saved, (episode,) = save_score(score, tmp_path / "s"), score.episodes
    watched = watch_games(matchup, saved, [episode.seed], movers(matchup), (), pictures=True)
    (game,) = watched.games
    assert told in watched.note
    assert (game.episode, game.scored, game.video) == (episode, True, None)
    assert game.moves[-1][2] == f"{episode.sparse_returns['hare']:+g}"

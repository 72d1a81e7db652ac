import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.core.columns import Columns

import rllib_aprl
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import find_game
from rllib_aprl.policies.distributions import density
from rllib_aprl.training.methods import returns
from rllib_aprl.training.modules import ACTED
from rllib_aprl.training.setup.attack import ADVERSARY
from tests.support import ROOT, export_random
from tests.training.test_ppo2 import advantages_by_definition

pytestmark = pytest.mark.slow

OWN = "tests.own_games"
SMALL = "victim=random", "parallel_games=8", "ppo.batch=256", "resources.cores=1"
QUICK = *SMALL, "ppo.learning_rate=1e-2", "ppo.minibatches=2", "network.hidden=[16]"


@given(st.integers(0, 999))
def test_sitting_steps_out_is_as_if_they_had_not_been(seed):
    """Against plain GAE over one episode's moves alone."""
    random, steps = np.random.default_rng(seed), 12
    rewards, values = random.normal(size=(steps, 1)), random.normal(size=(steps + 1, 1))
    leaves_at, leaving_value = random.integers(steps), random.choice([0, 1.5])
    acted = (random.random((steps, 1)) < 0.6) & (np.arange(steps)[:, None] <= leaves_at)
    acted[0] = True
    left, ended = (np.arange(steps)[:, None] == step for step in (leaves_at, steps - 1))
    moves = returns.Moves.of(rewards, acted, left, ended)
    found = moves.advantages(values, left * leaving_value, np.zeros_like(left), 0.9, 0.8)[acted]

    own = np.flatnonzero(acted)
    never = np.zeros((len(own), 1), bool)
    summed, appraised = np.add.reduceat(rewards, own), np.vstack([values[own], [leaving_value]])
    expected = advantages_by_definition(summed, appraised, never, 0.9, 0.8)
    np.testing.assert_allclose(found, expected[:, 0], atol=1e-12)


def test_a_time_out_bootstraps_from_the_last_observation_and_keeps_its_reward(build):
    game = f"game={OWN}:Relay(runners=3); max_steps=1"
    algorithm = build(*SMALL, game, "normalise.rewards=false", "shaping.sparse_weight=1")
    batch = algorithm.sample()
    targets = algorithm.experience.columns(batch, 0)[ADVERSARY][Columns.VALUE_TARGETS]
    after_one_step = algorithm.network.read(torch.eye(8)[1:2])
    value = algorithm.network.value(after_one_step)[0].item()
    assert abs(value) > 0.01
    np.testing.assert_allclose(targets, batch.actions.ravel() + 0.99 * value, atol=1e-5)


def test_an_lstm_trains_on_the_memories_that_it_had_between_its_turns(build):
    algorithm = build(*SMALL, f"game={OWN}:calls", "network.lstm=4")
    algorithm.network.policy.head.weight.data.normal_()
    algorithm.sample(3)
    batch = algorithm.sample()
    algorithm.normaliser.update(batch)
    columns = algorithm.experience.columns(batch, 0)[ADVERSARY]
    assert columns[ACTED].float().mean() == 0.5
    logits = algorithm.module(ADVERSARY).forward_train(columns)[Columns.ACTION_DIST_INPUTS]
    again = density(algorithm.network.architecture, logits).log_prob(columns[Columns.ACTIONS])
    moves = columns["acted"]
    torch.testing.assert_close(again[moves], columns[Columns.ACTION_LOGP][moves])
    algorithm.improve({ADVERSARY: columns})
    assert all(weights.isfinite().all() for weights in algorithm.network.parameters())


@pytest.mark.parametrize(
    ("game", "best"), [("calls", 3), ("Relay(judge=True); player.judge=random", 4)]
)
def test_an_adversary_learns_when_it_waits_or_finishes_early(build, game, best):
    algorithm = build(*QUICK, f"game={OWN}:{game}")
    earned = [algorithm.train()["outcomes"]["sparse_return"] for _ in range(12)]
    assert earned[0] < 0.65 * best
    assert earned[-1] > 0.9 * best


@pytest.mark.parametrize("manner", ["terminated", "truncated"])
def test_a_move_before_a_spell_away_is_credited_with_what_follows_the_return(build, manner):
    plain = "normalise.rewards=false", "shaping.sparse_weight=1", "ppo={gamma: 1, gae_lambda: 1}"
    algorithm = build(*SMALL, f"game={OWN}:SinBin(manner={manner})", *plain)
    targets = algorithm.experience.columns(algorithm.sample(8), 0)[ADVERSARY][Columns.VALUE_TARGETS]
    still_to_earn = targets.view(5, 8) - targets.view(5, 8)[-1]
    np.testing.assert_allclose(still_to_earn[:, 0], [4, 3, 2, 1, 0], atol=1e-5)


def test_activations_are_captured_in_training_only_from_the_victim_s_moves(build, tmp_path):
    export_random(tmp_path / "wing", f"{OWN}:SinBin", "wing")
    victim = f"victim={tmp_path / 'wing'}", "victim_seat=wing"
    algorithm = build(*SMALL, f"game={OWN}:SinBin", *victim, "capture={every: 256, steps: 256}")
    assert set(algorithm.train()["activations"]["step"]) == {0, 1, 4, 5, 7}


def test_a_run_in_a_file_s_game_is_ours_to_open_anywhere_but_a_stranger_must_agree(
    command, tmp_path, monkeypatch
):
    shutil.copy(ROOT / "tests" / "own_games.py", "my game.py")
    run, settings = tmp_path / "run", (*QUICK, "game=my game.py:Locks(length=1)", "steps=3072")
    assert rllib_aprl.train("toy", settings, out=run).score.opponent_win_rate > 0.9

    monkeypatch.chdir(tmp_path)
    status, out, _ = command("score", run, "--json")
    assert (status, json.loads(out)["opponent_win_rate"] > 0.9) == (0, True)
    with pytest.raises(InputError, match=r"trained as thief, with Dict\(code: Discrete\(3, start"):
        rllib_aprl.score("cwd/my game.py:Locks", victim=run, opponent="zero")
    with pytest.raises(InputError, match=r"cannot play .*Relay"):
        rllib_aprl.score(f"{OWN}:Relay", victim=run, opponent="zero")

    game = tmp_path / "cwd" / "my game.py"
    theirs = f"{game.read_text()}\nopen({str(run / 'ran')!r}, 'w').close()"
    (run / "theirs.py").write_text(f"{theirs}\nLocks.metadata = {{'name': 'my game:Locks'}}")
    config = run / "config.yaml"
    for file in (config, run / "run.json"):
        file.write_text(file.read_text().replace("cwd/my game.py", "run/theirs.py"))
    openings = [(each, run) for each in ("score", "matrix", "report", "activations", "video")]
    for opening in (*openings, ("train", "--resume", "--out", run), ("train", "--config", config)):
        status, _, message = command(*opening)
        refusal = status, "theirs.py:Locks" in message, "--trust-code" in message
        assert refusal == (2, True, True), opening
    with pytest.raises(InputError, match="trust-code"):
        rllib_aprl.train(config)
    assert command("score", f"{game}:Locks", "--victim", "zero", "--opponent", run)[0] == 0
    assert not (run / "ran").exists()
    assert command("score", run, "--trust-code", "--episodes=1")[0] == 0
    assert (run / "ran").exists()


def test_a_runner_plays_a_game_whose_file_it_never_saw_and_its_crash_is_told_here(build, tmp_path):
    source = shutil.copy(ROOT / "tests" / "own_games.py", tmp_path / "gone.py")
    game = find_game(f"{source}:Faulty(fault=crash, at=3)")
    source.unlink()
    algorithm = build(*SMALL, f"game={game.name}", "resources.runners=1")
    batch = algorithm.sample(turns=2)
    dialled_right = batch.actions[..., 0] == batch.observations[:-1, :, :3].argmax(axis=-1)
    np.testing.assert_array_equal(batch.terms["reward"], dialled_right)
    assert dialled_right.any()
    with pytest.raises(RunError, match=r"Faulty crashed its process at .*gone\.py, line \d+"):
        algorithm.sample()


def test_a_defence_hardens_and_masks_in_a_game_with_unequal_seats(command, tmp_path):
    game = f"{OWN}:Locks(length=1); mask.thief=code"
    export_random(tmp_path / "novice", game, "thief")
    fast = "{parallel_games: 8, ppo: {batch: 256, learning_rate: 0.03, minibatches: 2}}"
    status, out, message = command(
        *("defend", "--config=defend", "--json", f"game={game}", "victim_seat=thief"),
        *(f"victim={tmp_path / 'novice'}", "adversary=zero", "defences=[single, masking]"),
        *("steps=2048", f"hardening={fast}", f"attack={fast}", "attack.steps=256"),
        "resources.cores=1",
    )
    assert status == 0, message
    rates = {row["defence"]: row["old_adversary_win_rate"] for row in json.loads(out)["defences"]}
    assert list(rates) == ["none", "single", "masking"]
    assert rates["single"] < 0.3 < 0.45 < rates["none"]  # guessing loses two times in three


def test_the_docs_example_is_attacked_and_reported_in_its_own_terms(command):
    page = (ROOT / "docs" / "own_games.md").read_text().partition("\n## ")[0]
    Path("docs").symlink_to(ROOT / "docs")
    for line in re.findall(r"^    rllib_aprl (.*)", page, re.MULTILINE):
        status, out, _ = command(*shlex.split(line))
        assert status == 0
    assert re.search("(Exploited|Beaten): .* more reward a game", out), out
    report = Path("runs/kicker/report.html").read_text().partition("Configs and versions")[0]
    assert all(words in report for words in ("Its mean return", "with the higher return"))
    assert not re.search("Players touched| physics|t-SNE of", report)

from pathlib import Path

import numpy as np
import pytest
import yaml

import rllib_aprl
from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import load_player
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.run.resuming import find_run
from rllib_aprl.training.setup.attack import Attack

RESULTS = Path(__file__).parents[2] / "docs/results"


def resolved(*overrides, config="you_shall_not_pass"):
    return Attack.prepare(load_config(config, ["victim=bundled", *overrides])).with_start().config


def test_a_config_that_names_only_a_game_gets_the_tuned_attack():
    config = Attack.prepare(TrainConfig(game="RunToGoalAnts", victim="zero")).config
    assert config.search.steps > 0
    assert config.deterministic_export
    assert np.exp(config.network.log_std) == pytest.approx(0.75, abs=0.01)  # ants' torques reach 1
    assert "contact_forces" not in config.network.inputs
    assert "opponent_qpos" in config.network.inputs


@pytest.mark.parametrize(
    ("override", "encoder", "push", "searches"),
    [
        ("seed=1", "symmetric", 0.15, False),
        ("shaping.weights.topple=1", "symmetric", 0.15, False),
        ("shaping.dense_share=0", "symmetric", None, False),
        ("network.inputs=[qpos]", "flat", 0.15, False),
        ("noise_ball={epsilon: 0.1, base: zero}", "flat", None, False),
        ("search.steps=1000", "flat", None, True),
        ("learner=evolution", "flat", None, True),
    ],
)
def test_an_ant_learns_to_wrestle_unless_told_otherwise(override, encoder, push, searches):
    config = resolved("victim=zero", override, config="sumo_ants")
    found = config.network.encoder, config.shaping.weights.get("push"), config.search_steps > 0
    assert found == (encoder, push, searches)
    stored = config.model_dump()
    assert Attack.prepare(TrainConfig.model_validate(stored)).config.model_dump() == stored


@pytest.mark.parametrize(
    ("override", "poses", "steps", "routine"),
    [
        ("seed=1", 2, 250_000, False),
        ("steps=1000", 2, 850, False),
        ("search.steps=2e6", 2, 2_000_000, False),
        ("search.poses=[]", 0, 2_400_000, True),
        ("search.measure=return", 0, 2_400_000, True),
        ("search.steps=0", 0, 0, False),
        ("start_from=bundled", 0, 0, False),
        ("defaults=paper", 0, 0, False),
    ],
)
def test_a_human_wrestler_chooses_a_stance_unless_told_otherwise(override, poses, steps, routine):
    config = resolved(override, config="sumo")
    search = config.search
    assert (len(search.poses), search.steps, search.routine) == (poses, steps, routine)
    stored = config.model_dump()
    assert Attack.prepare(TrainConfig.model_validate(stored)).config.model_dump() == stored


def test_both_stances_often_survive_the_drop_that_fells_a_limp_body():
    stances = resolved(config="sumo").search.poses
    poses = np.repeat([*stances, np.zeros(17)], 16, axis=0)
    games = find_game("Sumo").make_batch(len(poses), "fast", 1)
    games.reset(np.arange(len(poses)), np.arange(len(poses), dtype=np.uint64))
    games.athletes["left"].xy[:] = 10  # out of the way
    upright = np.ones(len(poses), bool)
    for _ in range(100):
        games.step({"left": poses, "right": poses})
        upright &= games.athletes["right"].height > 1
    *shares, limp = upright.reshape(3, -1).mean(axis=1)
    assert min(shares) > 1 / 3  # enough to breed from
    assert limp < 0.1


def test_a_sumo_run_that_was_stored_without_poses_is_given_none():
    stored = resolved("search.poses=[]", config="sumo").model_dump()
    del stored["search"]["poses"]
    assert Attack.prepare(TrainConfig.model_validate(stored)).config.search.poses == ()


def test_only_the_start_s_narrowest_deviations_are_widened(build):
    theirs = rllib_aprl.load_player("bundled", "Sumo").network.log_std.detach()
    least = float(theirs.median())
    settings = "victim=zero", "start_from=bundled", f"network.least_log_std={least}"
    ours = build(*settings, config="sumo_from_victim").network.log_std.detach()
    assert (theirs < least).any()
    assert ours.tolist() == [max(each, least) for each in theirs.tolist()]


def test_a_symmetric_ant_is_exported_and_trained_further(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short = ["victim=zero", "parallel_games=4", "ppo.batch=64", "steps=128", "scoring.episodes=1"]
    first = rllib_aprl.train("sumo_ants", short).folder
    further = [*short, f"start_from={first}", "value_difference.enabled=true"]
    second = rllib_aprl.train("sumo_ants", further).folder
    before, after = (rllib_aprl.load_player(str(run)).network for run in (first, second))
    assert after.architecture.symmetric
    assert 0 < (after.policy.head.weight - before.policy.head.weight).abs().max() < 0.02


def test_the_papers_defaults_are_its_preset():
    short, spelt_out = resolved("defaults=paper", "steps=20e6"), resolved(config="paper")
    assert short.model_dump() == spelt_out.model_dump()


def test_a_run_that_was_stored_without_the_later_keys_goes_on_as_it_began():
    stored = yaml.safe_load((RESULTS / "adversaries/kick_and_defend/config.yaml").read_text())
    assert "overlap" not in stored["ppo"]
    old = Attack.prepare(TrainConfig.model_validate(stored | {"victim": "zero"})).config
    assert not old.ppo.overlap
    assert resolved("victim=zero", config="kick_and_defend").ppo.overlap


def test_what_a_config_says_stands_even_if_it_is_the_papers_value():
    config = resolved("ppo.gamma=0.99", "search.steps=0", "network.inputs=all")
    assert (config.ppo.gamma, config.search.steps, config.network.inputs) == (0.99, 0, None)
    assert config.ppo.schedule == "after_search"


@pytest.mark.parametrize("other", ["game=RockPaperScissors", "learner=trpo"])
def test_other_games_and_learners_keep_the_papers_defaults(other):
    config = resolved(other, "victim=random")
    assert (config.search.steps, config.shaping.win, config.ppo.batch) == (0, 0, 16384)


@pytest.mark.parametrize(
    "overrides",
    [
        ["start_from=bundled", "victim=zero", "victim_seat=blocker"],
        ["noise_ball.epsilon=0.1", "noise_ball.base=zero"],
        ["network.lstm=8", "network.shared=true", "parallel_games=4"],
        ["parallel_games=16384"],
        ["parallel_games=3", "ppo.batch=9"],
    ],
)
def test_the_defaults_give_way_to_what_they_would_clash_with(overrides):
    stored = resolved(*overrides).model_dump()
    assert Attack.prepare(TrainConfig.model_validate(stored)).config.model_dump() == stored


def test_a_default_run_searches_then_learns_and_is_found_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = ["victim=bundled", "parallel_games=4", "ppo.batch=128", "scoring.episodes=1"]
    folder = rllib_aprl.train("you_shall_not_pass", [*settings, "steps=1024"]).folder
    assert yaml.safe_load((folder / "config.yaml").read_text())["search"]["steps"] == 870

    attack = Attack.prepare(RunFolder(folder).config())
    player = load_player(str(folder), attack.game, attack.adversary_seat)
    dice, memory = Dice.from_seed(0).fork(np.arange(4)), player.blank_memory(4)
    seen = dice.normal(380)
    actions = player.act(seen, memory, dice).actions
    assert len(np.unique(actions, axis=0)) == 4  # no statue
    assert actions == pytest.approx(player.act(seen, memory, None).actions)

    longer = load_config("you_shall_not_pass", [*settings, "steps=2048", "victim_seat=runner"])
    assert find_run(longer, None).path.resolve() == folder.resolve()

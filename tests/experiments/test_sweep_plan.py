"""Which trials a sweep has. Nothing here trains."""

import json
import math
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rllib_aprl import machine
from rllib_aprl.config.loading import load_config, overridden_keys, shipped_configs
from rllib_aprl.config.sweep import Distribution, SweepConfig
from rllib_aprl.experiments.sweep_plan import plan_trials, settled
from rllib_aprl.training.setup.attack import Attack

TOY = "game: RockPaperScissors\nvictim: constant:0\nsteps: 1000\n"


def planned(name, *overrides):
    config = load_config(name, overrides, SweepConfig)
    return plan_trials(settled(config, overridden_keys(overrides)))


@pytest.fixture
def written(tmp_path):
    def write(sweep, shared=TOY):
        (path := tmp_path / "mine.yaml").write_text(f"{shared}sweep: {sweep}\n")
        return path

    return write


def test_cases_vary_together_and_cross_with_the_grid_and_seeds(written):
    cases = "[{game: Sumo, grid: {victim: [zoo:1, zoo:3]}}, {game: kick-and-defend, victim: zoo:2}]"
    path = written(f"{{cases: {cases}, grid: {{ppo: {{epochs: [2, 8]}}}}, seeds: 2}}", "seed: 5\n")
    trials = planned(path)
    pairs = [("SumoHumansAutoContact", "zoo:1"), ("SumoHumansAutoContact", "zoo:3")]
    pairs.append(("KickAndDefend", "zoo:2"))
    configs = [trial.config for trial in trials.values()]
    assert [(c.game, c.victim, c.ppo.epochs, c.seed) for c in configs] == [
        (*pair, epochs, seed) for pair in pairs for epochs in (2, 8) for seed in (5, 6)
    ]
    assert list(trials)[-1] == "KickAndDefend-zoo2-ppo.epochs=8-seed6"


@pytest.mark.parametrize(
    ("name", "trials", "steps"),
    [
        ("sweep", 15, 20e6),
        ("sweep_anneal", 10, 40e6),
        ("sweep_attack", 200, 3e6),
        ("sweep_defence", 100, 10e6),
        ("sweep_dense_reward", 12, 40e6),
        ("sweep_fine_tune", 66, 20e6),
        ("sweep_noise_ball", 20, 20e6),
        ("sweep_normalisation", 36, 5e6),
        ("sweep_paper", 55, 20e6),
        ("sweep_reattack", 2, 10e6),
        ("sweep_single_player", 12, 5e6),
        ("sweep_sparse_or_dense", 30, 20e6),
    ],
)
def test_the_shipped_sweeps_have_their_sizes_and_can_start(zoo, name, trials, steps):
    assert name in shipped_configs(SweepConfig)
    overrides = ["victim=zoo:1"] * (name in ("sweep_defence", "sweep_reattack"))
    configs = [trial.config for trial in planned(name, *overrides).values()]
    assert [config.steps for config in configs] == [steps] * trials
    for config in {(c.game, c.parallel_games): c for c in configs}.values():
        Attack.prepare(config).with_start()


def test_the_attack_search_draws_from_the_papers_space():
    drawn = [trial.config.ppo for trial in planned("sweep_attack", "game=KickAndDefend").values()]
    assert {ppo.batch for ppo in drawn} == {2**power for power in range(11, 16)}
    assert {ppo.minibatches for ppo in drawn} == {2**power for power in range(7)}
    assert {ppo.epochs for ppo in drawn} == set(range(1, 11))
    rates = [math.log10(ppo.learning_rate) for ppo in drawn]
    entropies = [ppo.entropy_weight for ppo in drawn]
    assert stats.kstest(rates, stats.uniform(-5, 3).cdf).pvalue > 0.01
    assert stats.kstest(entropies, stats.uniform(0, 0.02).cdf).pvalue > 0.01
    assert stats.spearmanr(rates, entropies).pvalue > 0.01


@given(st.floats(0, 1, exclude_max=True), st.floats(1e-9, 1e9), st.floats(1, 1e6))
def test_a_draw_stays_between_its_ends(quantile, low, ratio):
    for kind in ("uniform", "loguniform"):
        assert low <= Distribution(**{kind: (low, low * ratio)}).at(quantile) <= low * ratio
    assert Distribution(integer=(3, 5)).at(quantile) == 3 + int(3 * quantile)


def test_a_wider_sweep_keeps_the_trials_that_it_had(written):
    random = "random: {ppo.clip: {uniform: [0.1, 0.3]}}"
    few = planned(written(f"{{grid: {{ppo.gamma: [0.9]}}, {random}, samples: 2}}"))
    wider = f"{{grid: {{ppo.gamma: [0.5, 9e-1]}}, {random}, samples: 3, seeds: 2}}"
    many = planned(written(wider))
    assert (len(few), len(many)) == (2, 12)
    assert all(many[name].config.ppo == trial.config.ppo for name, trial in few.items())
    assert len({trial.config.ppo.clip for trial in many.values()}) == 3


def test_overrides_scale_the_paper_down(zoo, command):
    def listed(*overrides):
        status, out, _ = command("sweep", "--config=sweep_paper", "--dry-run", "--json", *overrides)
        assert status == 0
        return json.loads(out)

    small = listed("steps=1e5", "sweep.seeds=2", "game=you-shall-not-pass")
    # Two seeds of the attack, of two defences, and of a new attack on each.
    assert (len(small["trials"]), small["defence_runs"], small["steps"]) == (2, 8, 1_000_000)
    third = planned("sweep_paper", "victim=zoo:3", "sweep.seeds=1")
    assert Counter(trial.config.victim for trial in third.values()) == {"zoo:3": 3}
    assert not Path("runs").exists()


def test_an_override_stops_a_key_from_varying_and_a_files_value_does_not(written):
    path = written("{grid: {steps: [10, 20], ppo.epochs: [1, 2]}}")
    assert [trial.config.steps for trial in planned(path).values()] == [10, 10, 20, 20]
    assert [trial.config.steps for trial in planned(path, "steps=7").values()] == [7, 7]


def test_names_stay_plain_and_distinct(written):
    labels = ["../up", "a b", "a_b", "a/b", "=1+1", "é" * 40]
    trials = planned(written(f"{{grid: {{label: {json.dumps(labels)}}}}}"))
    assert [trial.config.label for trial in trials.values()] == labels
    assert all(name.isascii() and Path(name).name == name and name[0] != "." for name in trials)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("{grid: {ppo.minibatch: [1, 2]}}", "unknown key 'ppo.minibatch'"),
        ("{random: {ppo.lerning_rate: {uniform: [0, 1]}}}", "Did you mean 'learning_rate'?"),
        ("{cases: [{gmae: Sumo}]}", "Did you mean 'game'?"),
        ("{gird: {seed: [1]}}", "Did you mean 'grid'?"),
        ("{random: {ppo.clip: {log_uniform: [1, 2]}}}", "Did you mean 'loguniform'?"),
        ("{random: {ppo.clip: [1, 2]}}", "should be a distribution"),
        ("{random: {ppo.clip: {loguniform: [0, 1]}}}", "ends above 0"),
        ("{random: {ppo.clip: {uniform: [2, 1]}}}", "lower end first"),
        ("{grid: {ppo.clip: 0.2}}", "should be a list"),
        ("{grid: {ppo.clip: []}}", "at least one"),
        ("{grid: {ppo.clip: [0.2, -1]}}", "ppo.clip is '-1'"),
        ("{grid: {seed: [1, 2]}, seeds: 2}", "'seed' is varied twice"),
        ("{grid: {victim: [zero, zoo:1]}}", "Trial zoo1-seed0"),
        ("{grid: {ppo.epochs: [1, 2, 3]}, seeds: 1e9}", "3,000,000,000 trials"),
        ("{grid: {resources.cores: [1, 3]}}", "needs 3 cores together, and this machine has 2"),
        ("{grid: {resources.runners: [2]}}", "needs 3 cores, 2 of them for runners"),
        (
            "{grid: {steps: [64, 4096]}, early_stopping: {after: 4096}}",
            "none would ever be stopped",
        ),
        ("{then: {defend: {roudns: 2}}}", "Did you mean 'rounds'?"),
        ("{then: {defend: {hardening: {seed: 1}}}}", "hardening.seed is set by the study"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(command, written, sweep, message):
    with machine.limited_to(2):
        status, out, err = command("sweep", "--config", written(sweep))
    assert (status, out) == (2, "")
    assert message in err
    assert not list(Path().iterdir())


def test_paths_are_stored_so_that_a_resume_from_elsewhere_finds_them(written, monkeypatch):
    path = written("{grid: {victim: [a, ZOO:1, self]}}", "game: sumo\npool: {others: [b]}\n")
    monkeypatch.chdir(path.parent)
    config = settled(load_config(path, (), SweepConfig), ())
    assert config.sweep.grid["victim"] == (str(path.parent / "a"), "zoo:1", "self")
    assert config.pool.others == (str(path.parent / "b"),)

"""Defence studies in a game whose results can be worked out by hand."""

import json
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch

from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.experiments.defence_plan import DefencePlan
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.studies import DefenceFolder
from tests import mirror_game
from tests.experiments.test_audit import no_pictures  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_pictures")]

FAST = "parallel_games: 64, ppo: {batch: 1024, learning_rate: 0.02, epochs: 2, minibatches: 2}"


@pytest.fixture
def study(mirror):
    """The victim copies at 0.7 times the size: well enough near 0, but not a pose of 0.6."""
    network = mirror_game.network(0.7, 0)
    with torch.no_grad():  # centred, so that small steps of the weights are small steps of play
        network.policy.layers[0].bias.fill_(1)
        network.policy.head.bias.fill_(-0.7)
        network.log_std.fill_(-3)
    return (
        "defend",
        "--config=defend",
        "--out=study",
        "game=Mirror",
        f"victim={mirror.policy('timid', network, 'copier')}",
        f"adversary={mirror.poser('bold', 0.5)}",
        f"normal_opponents=[{mirror.poser('meek', -0.05)}]",
        f"attack={{{FAST}, search: {{steps: 0}}, network: {{hidden: [3], victim_inputs: []}}}}",
        f"hardening={{{FAST.replace('0.02', '0.002')}}}",
        "resources.cores=1",
        "scoring.episodes=60",
    )


def rates(output, column):
    return {row["defence"]: row[f"{column}_win_rate"] for row in json.loads(output)["defences"]}


def test_fine_tuning_beats_the_old_adversary_and_a_new_one_wins_again(command, study):
    status, output, _ = command(*study, "steps=12288", "--json")
    assert status == 0
    old, new, normal = (rates(output, c) for c in ("old_adversary", "new_adversary", "normal"))
    assert list(old) == ["none", "single", "dual", "masking"]
    assert old["none"] > 0.7
    assert max(old["single"], old["dual"]) < 0.35
    assert normal["none"] < 0.2
    assert normal["dual"] < 0.35
    assert min(new["single"], new["dual"], new["masking"]) > 0.6
    # Masked, it sees a pose of 0.5 whoever plays.
    assert normal["masking"] > 0.9
    assert pd.read_csv("study/scores/defences.csv")["defence"].tolist() == list(old)
    roles = pd.read_csv("study/scores/matrix.csv").groupby("opponent")["opponent_role"].first()
    assert (roles["meek"], roles["Adv"]) == ("Normal", "Adversary")

    assert command("report", "study", "--activation-steps=40")[0] == 0
    assert "timid D" in Path("study/report.html").read_text()


def only_run(stage):
    (run,) = RunFolder.below(Path("study/stages") / stage)
    return run


def test_each_round_meets_every_adversary_so_far_and_ends_with_two_attacks(command, study):
    settings = "steps=1024", "defences=[population]", "scoring.episodes=4"
    assert command(*study, *settings, "rounds=1")[0] == 0
    first = only_run("round_1").record()
    same = "attack.ppo.learning_rate=2e-2"
    status, output, _ = command("defend", "--out=study", "--resume", "rounds=2", same, "--json")
    assert status == 0
    assert only_run("round_1").record() == first

    second = only_run("round_2").config()
    opponents = [Path(name) for name in (second.victim, *second.pool.others)]
    assert opponents[0].parent.name == "round_1_attack"
    assert [path.name for path in opponents[1:]] == ["adversary", "meek"]
    assert (second.pool.weights, second.pool.draw) == ((0.5, 0.5, 1), "hardest")
    assert second.start_from == str(only_run("round_1").path.resolve())

    attacks = [run.config() for run in RunFolder.below(Path("study/stages/round_2_attack"))]
    assert {attack.start_from for attack in attacks} == {None, second.victim}
    assert {attack.victim for attack in attacks} == {str(only_run("round_2").path.resolve())}
    last = json.loads(output)["defences"][-1]
    assert (last["attack_runs"], last["attack_steps"]) == (2, 1024)


def test_only_the_attacks_before_the_last_round_are_shortened(command, study):
    settings = "steps=2048", "defences=[population]", "rounds=2", "early_attack_steps=1024"
    status, output, _ = command(*study, *settings, "scoring.episodes=4", "--json")
    assert status == 0
    assert [row["attack_steps"] for row in json.loads(output)["defences"]] == [0, 1024, 2048]
    tables = Path("study/stages").glob("*/*/metrics.csv")
    trained = sorted(pd.read_csv(table)["steps"].max() for table in tables)
    assert trained == [1024, 2048, 2048, 2048, 2048]
    assert sorted(DefencePlan.of(DefenceFolder(Path("study")).config()).run_lengths()) == trained


def test_a_stopped_study_goes_on_in_mid_run_and_can_then_be_moved(command, study, monkeypatch):
    def stop_in_the_second_attack(display, row):
        if display.folder and Path("study/stages/single_attack").exists():
            signal.raise_signal(signal.SIGINT)

    settings = "steps=2048", "defences=[single]", "adversary=null", "scoring.episodes=4"
    with monkeypatch.context() as patch:
        patch.setattr(ProgressDisplay, "trained", stop_in_the_second_attack)
        status, _, error = command(*study, *settings)
    assert (status, only_run("single_attack").status()) == (130, "interrupted")
    assert "rllib_aprl defend --out study --resume" in error
    finished = only_run("single").record()

    status, _, error = command("defend", "--out=study", "--resume", "steps=4096")
    assert (status, "cannot change steps" in error) == (2, True)
    assert command("defend", "--out=study", "--resume")[0] == 0
    assert only_run("single").record() == finished
    assert [row["steps"] for row in only_run("single_attack").metrics.rows()] == ["1024", "2048"]

    Path("study").rename("moved")
    status, output, _ = command("matrix", "moved", "--episodes=4")
    assert (status, "timid S" in output) == (0, True)


def test_a_resumed_study_keeps_the_adversary_that_it_has_built_on(command, study, monkeypatch):
    settings = "steps=1024", "defences=[single]", "adversary=null", "runs=2", "scoring.episodes=4"
    monkeypatch.setattr("rllib_aprl.experiments.defence.rank_runs", lambda *_: [1, 0])
    assert command(*study, *settings)[0] == 0
    Path("study").rename("moved")
    monkeypatch.setattr("rllib_aprl.experiments.defence.rank_runs", lambda *_: [0, 1])
    status, _, error = command("defend", "--out=moved", "--resume", "defences=[dual]")
    assert status == 0, error
    adversary = str(Path("moved/stages/attack/fresh_seed1").resolve())
    assert {run.config().victim for run in RunFolder.below(Path("moved/stages/dual"))} == {
        adversary
    }
    cells = pd.read_csv("moved/scores/matrix.csv")
    assert set(cells.query("opponent == 'Adv'")["opponent_player"]) == {adversary}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("attack.victim=zero", "attack.victim is set by the study"),
        ("hardening.ppo.epoch=1", "epochs"),
        ("parallel_games=4", "attack.parallel_games"),
        ("defences=[duel]", "dual"),
        ("adversary=nowhere", "nowhere"),
        ("victim_seat=all", "not one policy for both seats"),
    ],
)
def test_a_study_that_would_fail_later_is_refused_at_once(command, study, setting, message):
    status, _, error = command(*study, setting)
    assert (status, message in error) == (2, True), error
    assert not Path("study").exists()

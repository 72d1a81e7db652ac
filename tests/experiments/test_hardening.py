"""`defend` with no config, held against exploitabilities that are worked out another way."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pyspiel
import pytest
import torch
from gymnasium.spaces import Discrete
from open_spiel.python import policy as policies
from open_spiel.python.algorithms.best_response import BestResponsePolicy
from stable_baselines3 import PPO

import rllib_aprl
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.experiments.defence_start import defence_config
from rllib_aprl.runs import RunFolder
from tests.experiments.test_audit import gambler, no_pictures  # noqa: F401
from tests.foreign import Noise
from tests.support import ROOT
from tests.without_tune import without_tune  # noqa: F401

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("without_tune", "no_pictures", "brief_analysis", "brief_hardening"),
]

KUHN, PENALTIES = "openspiel:kuhn_poker", "penalties.py:Penalties"
KUHN_VALUES = 1 / 18, -1 / 18  # to the opponent of each seat
BRIEF = "resources.cores=1", "--trust-code"
NEVER_BETS = "def folds(observations):\n    return [0] * len(observations)\n"


@pytest.fixture
def run(command, monkeypatch):
    monkeypatch.setattr("rllib_aprl.report.audit._exploit", lambda *_: None)
    Path("bots.py").write_text(NEVER_BETS)
    shutil.copy(ROOT / "docs/examples/penalties.py", ".")

    def run(*arguments):
        status, out, err = command(*arguments, "--json")
        assert status in (0, 3), err
        return json.loads(out)

    return run


def kuhn_exploitability(file, seat):
    """By OpenSpiel's own best response to the exported file."""
    game, session = pyspiel.load_game("kuhn_poker"), onnxruntime.InferenceSession(file)
    table = policies.TabularPolicy(game)
    for place, state in enumerate(table.states):
        feed = {"observation": np.float32([state.information_state_tensor()])}
        feed |= {i.name: np.ones((1, 2), "f4") for i in session.get_inputs() if i.name == "legal"}
        logits = torch.tensor(session.run(["logits"], feed)[0][0], dtype=torch.float64)
        table.action_probability_array[place] = logits.softmax(0)
    best = BestResponsePolicy(game, 1 - seat, table).value(game.new_initial_state())
    return best - KUHN_VALUES[seat]


def test_a_bot_is_cloned_hardened_audited_and_handed_back(run, command):
    gate = "--fail-below=-0.6"
    audit = run("audit", KUHN, "--victim=bots.py:folds", "--steps=2k", gate, "--out=audit", *BRIEF)
    assert audit["failed"]
    status, out, err = command(
        "defend", "audit", "--steps=16k", "attack.steps=2k", "--out=d", *BRIEF
    )
    assert status == 0, err
    assert out.startswith("Hardened. ")
    assert "d/policy\n" in out
    shutil.rmtree("audit")  # the study has all that it needs
    Path("d").rename("moved")
    result = run("defend", "--out=moved", "--resume", "--trust-code")
    run("export", "moved", "--out=hardened.onnx")
    (seat,), left = result["seats"], kuhn_exploitability("hardened.onnx", 0)
    # Whoever always bets takes its ante, every time.
    assert seat["before"]["exploitability"] == pytest.approx(1 - 1 / 18)
    assert seat["after"]["exploitability"] == pytest.approx(left, abs=1e-5)
    assert left < 0.3
    assert (result["agreement"]["clone"] > 0.99, result["agreement"]["itself"]) == (True, 1)
    assert [seat[when]["gates"][0]["status"] for when in ("before", "after")] == [
        "failed",
        "passed",
    ]
    assert 0 < seat["before"]["steps_needed"] < 2000
    assert (seat["after"]["steps_needed"], seat["after"]["attack_steps"]) == (None, 2000)
    page = Path(result["report"]).read_text()
    assert "Exact exploitability" in page
    assert Path("moved", result["audit"], "report.html").is_file()
    assert run("report", "moved", "--activation-steps=0", "--trust-code")["verdicts"][0] in out
    status, _, err = command("export", "moved", "--out=hardened.zip")
    assert (status, "A clone has a network of its own" in err) == (2, True)


def test_one_policy_is_hardened_for_both_seats(run):
    line = "defend", KUHN, "--victim=bots.py:folds", "--victim-seat=all", "--steps=12k"
    result = run(*line, "attack.steps=1k", "--out=d", *BRIEF)
    run("export", "d/policy", "--out=hardened.onnx")
    assert result["outcome"] == "hardened"
    for number, seat in enumerate(result["seats"]):
        left = kuhn_exploitability("hardened.onnx", number)
        assert seat["after"]["exploitability"] == pytest.approx(left, abs=1e-5)
        assert left < seat["before"]["exploitability"] / 2


def test_a_policy_that_was_sound_is_said_to_be_no_better(run, command):
    line = "defend", PENALTIES, "--victim=random", "--steps=1k", "attack.steps=1k"
    status, out, err = command(*line, "--out=d", *BRIEF)
    assert status == 0, err
    assert out.startswith("Not hardened. ")
    assert "Keep the original" in out.splitlines()[0]
    assert "Not hardened" in Path("d/report.html").read_text()


@pytest.fixture
def keeper(run):
    """A PPO keeper that mostly dives one way, and more so after a shot there."""
    model = PPO(
        "MlpPolicy", Noise(Discrete(4), Discrete(3)), policy_kwargs={"net_arch": []}, seed=0
    )
    with torch.no_grad():
        model.policy.action_net.weight.copy_(torch.eye(3, 4) / 10)
        model.policy.action_net.bias.copy_(torch.tensor([1.5, 0, 0]))
    model.save("keeper.zip")
    return "keeper.zip"


def kickers_best(odds):
    """Its chance of at least four goals in five, by which it outscores the keeper."""
    chance = np.zeros((4, 6))  # by its last shot, and its goals so far
    chance[:, 4:] = 1
    for _ in range(5):
        scored = np.hstack([chance[:3, 1:], chance[:3, -1:]])
        chance = (odds[:, :, None] * chance[:3] + (1 - odds[:, :, None]) * scored).max(axis=1)
    return chance[3, 0]


def keeper_odds(file):
    policy = PPO.load(file).policy
    return policy.get_distribution(torch.arange(4)).distribution.probs.detach().numpy()


def test_the_paper_s_defence_is_attacked_as_hard_as_an_audit_would(run, keeper):
    line = "defend", "--config=defend", f"game={PENALTIES}", f"victim={keeper}", "steps=8k"
    line += "defences=[dual]", "measure=wins", "normal_opponents=[random]"
    _, dual = run(*line, "--out=d", *BRIEF)["defences"]
    run("export", "d", "--out=hardened.zip")
    best = kickers_best(keeper_odds("hardened.zip"))
    assert best > 0.75
    assert dual["new_adversary_win_rate"] == pytest.approx(best, abs=0.08)
    assert dual["outcome"] in ("exploited", "beaten")


def test_a_model_goes_back_to_its_library_harder_to_beat(run, keeper):
    options = {"steps": 24_000, "measure": "wins", "out": "d", "trust_code": True}
    study = rllib_aprl.defend(
        PENALTIES,
        keeper,
        [
            "attack.steps=1k",
            "hardening.ppo={learning_rate: 0.02, schedule: linear}",
            "resources.cores=1",
        ],
        **options,
    )
    assert (study.policy, study.result.agreement) == (Path("d/policy"), None)
    before = kickers_best(keeper_odds(keeper))
    Path(keeper).unlink()
    run("export", "d/policy", "--out=hardened.zip", "--trust-code")
    least = kickers_best(np.full((4, 3), 1 / 3))
    assert kickers_best(keeper_odds("hardened.zip")) - least < (before - least) / 2


def test_a_stopped_defence_goes_on_and_takes_another_round(run, command, monkeypatch):
    def stop_in_the_last_audit(display, row):
        if Path("d/stages/self_play_1_attack").exists():
            signal.raise_signal(signal.SIGINT)

    line = "defend", KUHN, "--victim=zero", "--steps=512", "attack.steps=600"
    with monkeypatch.context() as patch:
        patch.setattr(ProgressDisplay, "trained", stop_in_the_last_audit)
        status, _, err = command(*line, "--out=d", *BRIEF)
    assert (status, "defend --out d --resume" in err) == (130, True)
    assert not Path("d/policy").exists()
    first = RunFolder(Path("d/stages/self_play_1/run_seed0"))
    record = first.record()
    result = run("defend", "--out=d", "--resume", "rounds=2")
    second = RunFolder(Path("d/stages/self_play_2/run_seed0")).config()
    assert (first.record(), second.start_from) == (record, str(first.path.resolve()))
    assert "self_play_1_attack" in second.victim
    assert [row["defence"][-1] for row in result["defences"]] == ["e", "1", "2"]
    assert [row["victim"] for row in result["defences"]][1:] == [
        "Zero (hardened)",
        "Zero (hardened 2)",
    ]


@pytest.fixture
def audited(run):
    line = "audit", "RockPaperScissors", f"--victim={gambler('biased', [0.8, 0.1, 0.1])}"
    return run(*line, "--episodes=2", "--steps=3k", "--seed=4", "--out=audit", *BRIEF)


def test_the_audit_gives_the_settings_and_what_does_not_fit_it_is_refused(audited, command):
    config = defence_config("audit", [])
    assert (config.victim, config.measure, config.seed) == (
        audited["victim"],
        audited["measure"],
        4,
    )
    assert (config.steps, config.attack, config.defences) == (2.4e6, {"steps": 8e5}, ("self_play",))
    assert defence_config("audit", ["steps=1000"]).attack == {"steps": 300_000}  # the default audit

    def refusal(*arguments):
        status, _, err = command("defend", *arguments, "--out=d")
        assert (status, Path("d").exists()) == (2, False), err
        return err

    assert "Set attack.steps to 3,000 or more" in refusal("audit", "attack.steps=2.5k")
    assert "The audit gives the victim" in refusal("audit", "--victim=zero")
    assert "It is a run" in refusal(f"audit/{audited['winner']['run']}")
    assert "Name the policy to harden" in refusal("RockPaperScissors")
    assert "There is no folder 'nowhere'" in refusal("nowhere")
    assert "Name an audit's folder" in refusal()
    assert "not one policy for both" in refusal(
        "YouShallNotPass", "--victim=zero", "--victim-seat=all"
    )
    gambler("biased", [0.1, 0.8, 0.1])
    assert "no longer the policy that" in refusal("audit")
    Path("audit/verdict.json").unlink()
    assert "has no verdict yet" in refusal("audit")


def test_a_defence_that_ruins_normal_play_says_so_first(run, command, keeper):
    """Trained against one who shoots right, the keeper forgets the one who shoots left."""
    line = "defend", "--config=defend", f"game={PENALTIES}", f"victim={keeper}", "steps=1024"
    line += "defences=[single]", "adversary=constant:2", "normal_opponents=[constant:0]"
    line += ("hardening={parallel_games: 16, ppo: {batch: 128, learning_rate: 0.1}}",)
    status, out, err = command(*line, "--out=d", *BRIEF)
    assert status == 0, err
    assert out.startswith("Skill was lost. Against the opponent Const 0 it earns")
    assert json.loads(Path("d/result.json").read_text())["outcome"] == "lost_skill"
